//! The loader through its public API.

#![allow(clippy::unwrap_used)]

mod collate;
mod epochs;
mod failures;
mod prefetch;
mod resume;
mod sources;
mod transforms;
