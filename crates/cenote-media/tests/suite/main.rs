//! The crate's tests, one module for each kind of media.

#![allow(clippy::unwrap_used)]

mod image;
