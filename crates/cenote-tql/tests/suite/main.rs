//! TQL as a user meets it.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, in its fixtures too")]

mod blocks;
mod boxes;
mod changes;
mod classes;
mod clauses;
mod datafusion;
mod deeplake;
mod fixture;
mod floats;
mod frames;
mod functions;
mod labels;
mod log;
mod manual;
mod memory;
mod mistakes;
mod mutations;
mod numpy;
mod order;
mod own_context;
mod reads;
mod released_views;
mod saved;
mod similarities;
mod slt;
mod sorts;
mod sql;
mod statements;
mod streaming;
mod subqueries;
mod tables;
mod tensors;
mod views;
