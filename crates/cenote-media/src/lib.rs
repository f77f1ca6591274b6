//! Encoded media to pixels and samples, for Cenote.
