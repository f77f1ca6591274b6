//! Cenote's benchmarks.
