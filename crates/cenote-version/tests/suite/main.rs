//! The tests of `cenote-version`, a module a topic. Those that need processes or a server are in
//! `integration-tests`.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod concurrency;
mod faulty;
mod history;
mod maintenance;
mod merges;
mod pets;
mod transactions;
