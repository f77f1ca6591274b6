//! Cenote's Tensor Storage Format as types and bytes.
