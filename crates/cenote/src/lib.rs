//! An open lakehouse for deep learning.
