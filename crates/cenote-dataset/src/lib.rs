//! One immutable snapshot of a Cenote dataset: scan it, take rows, read regions, write new rows.
//!
//! It knows no branch and no log; `cenote-version` adds those. A read has two steps. *Locating* a
//! [`Cell`] gives its shape and size from metadata, and [`fetch`] then reads its payload.
//!
//! ```
//! use cenote_dataset::Snapshot;
//! use cenote_format::{Column, DType, RowId, Schema, Value};
//! use cenote_store::{Store, block_on};
//!
//! block_on(async {
//!     let schema = Schema::new([Column::tensor("x", DType::U8)])?;
//!     let rows = [vec![vec![1u8, 2, 3].into()], vec![Value::Null]];
//!     let snapshot = Snapshot::from_rows(Store::memory(), schema, rows).await?;
//!
//!     let cells = snapshot.cells("x", &[RowId(0)]).await?;
//!     assert_eq!(cells[0].size(), 3);
//!     assert_eq!(cells[0].read_region(&[1..3]).await?.to_vec::<u8>()?, [2, 3]);
//!     Ok::<(), cenote_format::Error>(())
//! })?;
//! # Ok::<(), cenote_format::Error>(())
//! ```

mod admit;
mod cell;
mod chunk;
mod compare;
mod draft;
mod link;
mod link_check;
mod locate;
mod located;
mod parts;
mod place;
mod random;
mod region;
mod repack;
mod runs;
mod sample;
mod scan;
mod segment;
mod snapshot;
mod source;
mod storage;
mod stored_cells;
mod tile_writer;
mod tiles;
mod tree;
mod upload;
mod writer;

pub use cell::{Cell, fetch};
pub use link::{link_to, link_to_range};
#[doc(hidden)]
pub use segment::{Bounds, Segment};
pub use snapshot::{Snapshot, Summary};
pub use source::{IntoRowSource, Origin, RowSource};

/// What the other crates build on. Applications do not need it, and it may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::{
        admit::{Admitted, admit_row},
        compare::same_cells,
        link_check::StoredLink,
        located::Located,
        random::os_random,
        runs::Runs,
        sample::{Sample, Samples},
        scan::{Scan, locate_column, read_columns},
        source::{Derivation, Framing},
        storage::{Storage, concurrently},
        writer::Writer,
    };
}
