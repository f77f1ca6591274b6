//! The one mapping between Cenote's columns and Apache Arrow's arrays.
//!
//! [`Batches`] reads a dataset or a view as record batches. [`to_array`] and [`to_cells`] convert one
//! column, and share its memory where the layouts agree. [`to_columns`] makes a record batch ready for
//! a transaction, and a [`Mapping`] finds the columns of any table.
//!
//! ```
//! use cenote_arrow::{Batches, arrow::array::AsArray};
//! use cenote_dataset::Snapshot;
//! use cenote_format::{Column, Schema, Value};
//! use cenote_store::{Store, block_on};
//!
//! let schema = Schema::new([Column::text("name"), Column::embedding("features", 2)])?;
//! let rows = [vec![Value::from("ant"), vec![0.5f32, 1.0].into()]];
//! let snapshot = block_on(Snapshot::from_rows(Store::memory(), schema, rows))?;
//!
//! for batch in block_on(Batches::new(snapshot))?.reader() {
//!     assert_eq!(batch?["name"].as_string::<i32>().value(0), "ant");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batches;
mod cells;
mod encode;
mod fields;
mod inbound;
mod numbers;

pub use arrow;
pub use batches::Batches;
pub use cells::to_cells;
pub use encode::to_array;
pub use fields::{SAMPLE_MEMBERS, file_type};
pub use inbound::{ColumnCells, MappedColumn, Mapping, Warning, to_columns};
#[doc(hidden)]
pub use inbound::{column_name, distinct};
pub use numbers::{dtype_of, number_type};

/// Arrow's refusal as our error.
pub fn misfit(error: arrow::error::ArrowError) -> cenote_format::Error {
    cenote_format::Error::invalid(error.to_string()).with_source(error)
}
