//! The `cenote` command, run as users run it.

mod harness;
mod importing;
mod output;
mod streaming;
mod versioning;
