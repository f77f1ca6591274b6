//! Shuffled, prefetched, decoded batches from Cenote datasets.
