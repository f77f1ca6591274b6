//! CSV and JSON Lines.
//!
//! One thread at a time cuts a file into `blocks` of whole records. Any thread then splits a block
//! into a `grid` of cells, which borrow its text. A `survey` gathers the `evidence` of every cell,
//! and so settles each column's type. The file's `parts` then become `columns` of those types.
//!
//! The survey can also parse each block as the block's own cells suggest. Where that proves right,
//! which is usual, the file is read only once.

pub(crate) mod blocks;
mod columns;
mod csv;
mod dates;
mod dialect;
pub(crate) mod evidence;
mod file;
mod grid;
pub(crate) mod guess;
pub(crate) mod json;
mod number;
pub(crate) mod parse;
pub(crate) mod parts;
mod quotes;
pub(crate) mod survey;
