//! Cenote's loader as tch tensors.
