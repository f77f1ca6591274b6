//! TQL as a user meets it.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, in its fixtures too")]

mod changes;
mod fixture;
mod functions;
mod labels;
mod manual;
mod memory;
mod mistakes;
mod numpy;
mod order;
mod own_context;
mod reads;
mod saved;
mod sql;
mod statements;
mod streaming;
mod tensors;
mod views;
