//! Reads stored cells for the rows that need them, and computes on them at once.

mod compute;
mod exec;
mod node;
mod program;
mod read;
mod run;
mod steps;

pub(crate) use node::{Fetch, FetchPlanner};
pub(crate) use program::{Attempt, Program};
pub(crate) use read::Cores;
