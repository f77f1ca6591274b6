//! What Cenote's fuzz targets share. `docs/development.md` says how to run them.

#![warn(clippy::undocumented_unsafe_blocks)]

mod faults;

pub use faults::watch;

/// Prints what came of an input, if `CENOTE_FUZZ_SHOW` is set.
pub fn show(outcome: &impl std::fmt::Debug) {
    if std::env::var_os("CENOTE_FUZZ_SHOW").is_some() {
        eprintln!("{outcome:?}");
    }
}
