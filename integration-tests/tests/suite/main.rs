//! Tests of Cenote as a whole, in one binary with a module a topic.

mod commits;
mod format;
mod loader;
mod stores;
mod views;
