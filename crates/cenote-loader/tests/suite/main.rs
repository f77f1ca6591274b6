//! The loader through its public API.

#![allow(clippy::unwrap_used)]

mod annotations;
mod augmentation;
mod closures;
mod collate;
mod epochs;
mod failures;
mod mixing;
mod prefetch;
mod resume;
mod rows;
mod small_rows;
mod sources;
mod timing;
mod transforms;
mod values;
