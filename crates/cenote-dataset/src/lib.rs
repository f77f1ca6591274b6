//! Reading and writing one snapshot of a Cenote dataset.
