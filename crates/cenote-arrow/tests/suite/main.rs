//! The tests of `cenote-arrow`. Those beside pyarrow are with the Python package.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod arrays;
