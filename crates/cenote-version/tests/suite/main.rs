//! The tests of `cenote-version`, a module a topic. Those that need processes or a server are in
//! `integration-tests`.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod batches;
mod concurrency;
mod costs;
mod crashes;
mod damage;
mod erasure;
mod faulty;
mod hazards;
mod history;
mod holes;
mod lineage;
mod maintenance;
mod mapping;
mod merges;
mod parts;
mod pets;
mod simulation;
mod targets;
mod transactions;
