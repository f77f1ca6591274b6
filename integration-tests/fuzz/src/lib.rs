//! What Cenote's fuzz targets share. `docs/development.md` says how to run them.

#![warn(clippy::undocumented_unsafe_blocks)]

mod faults;

pub use faults::watch;
