//! What is stored, as `docs/format.md` specifies it: chunks, manifests and log entries.
//!
//! The crates above build on this module. Applications do not need it, and its Rust names may
//! change in any release; the bytes may not.

mod blocks;
mod branches;
mod buffer;
mod chunk;
mod chunk_builder;
mod fragment;
mod lineage;
mod log;
mod node;
mod object;
mod page;
mod payload;
mod placement;
mod record;
mod row_table;
mod span;
mod stats;
#[cfg(test)]
mod tests;
mod tiles;
mod view;

pub use branches::{BRANCH_TABLE, BranchNode};
pub use buffer::CellBuffer;
pub use chunk::{ChunkIndex, ChunkRef, Home};
pub use chunk_builder::{CHUNK_ROWS, CHUNK_TARGET, CHUNK_UPPER, ChunkBuilder, SealedChunk};
pub use fragment::{Fragment, Patch};
pub use lineage::{Operation, Provenance, Recipe, Source, Traced};
pub use log::{CommitId, CommitRecord, Entry, Hint, Refs};
pub use node::{Child, FANOUT, Link, ManifestBuilder, Node, Tree};
pub use object::{DATA_FOLDER, Extent, ObjectName, ObjectType};
pub use page::{PAGE_ROWS, Page};
pub use payload::{ClassMap, decode_value};
pub use placement::{Placement, Target};
pub use record::Record;
pub use row_table::RowTable;
pub use span::{Share, Span, Spans, Stamp};
pub use stats::{Forms, Stats};
pub use tiles::{Grid, TileMap, copy_overlap};
pub use view::{Outside, Pins, ViewRecord, Views};

pub use crate::tensor::array_size;
