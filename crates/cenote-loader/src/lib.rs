//! Shuffled, prefetched, decoded batches from a Cenote dataset or view, for any framework.
//!
//! The order is a pure function of the rows and the settings, so any step can be replayed or
//! resumed. Reads run ahead on the I/O runtime under one byte budget, and a thread on every core
//! decodes straight into the batch's buffer. Small rows are read once and kept, and a batch of them
//! is a gather. `docs/loader.md` is the manual.
//!
//! ```
//! use cenote_dataset::Snapshot;
//! use cenote_format::{Column, Schema, Tensor, Value};
//! use cenote_loader::{Loader, Transform};
//! use cenote_store::{Store, block_on};
//!
//! let schema = Schema::new([Column::image("image"), Column::label("label", ["cat", "dog"])])?;
//! let image = Tensor::from_vec([48, 64, 3], vec![0u8; 48 * 64 * 3])?;
//! let rows: Vec<Vec<Value>> = (0..10).map(|row| vec![image.clone().into(), (row % 2).into()]).collect();
//! let snapshot = block_on(Snapshot::from_rows(Store::memory(), schema, rows))?;
//!
//! let loader = Loader::builder(snapshot)
//!     .batch_size(5)
//!     .shuffle(42)
//!     .transform("image", [Transform::random_resized_crop(32), Transform::flip()])
//!     .build()?;
//! for batch in loader.epoch(0) {
//!     let batch = batch?;
//!     assert_eq!(batch.array("image")?.shape(), [5, 32, 32, 3]);
//!     let labels = batch.array("label")?.to_vec::<i64>()?;
//!     assert_eq!(labels[0] as u64, batch.ids()[0].0 % 2);
//! }
//! # Ok::<(), cenote_format::Error>(())
//! ```

mod ahead;
mod allocator;
mod assembly;
mod batch;
mod budget;
mod builder;
mod cache;
mod collate;
mod column;
mod compute;
mod deal;
mod epoch;
mod fetch;
mod follow;
mod gather;
mod layout;
mod loader;
mod panic;
mod picked;
mod queue;
mod reader;
mod rows;
mod sample;
mod scheduling;
mod skip;
mod slots;
mod small;
mod small_reader;
mod stats;
mod step;
mod task;
mod transform;
mod turns;

pub use allocator::{Allocator, Heap, HeapBuffer};
pub use batch::{Array, Batch, Samples};
pub use builder::LoaderBuilder;
#[doc(hidden)]
pub use cache::RowCache;
pub use cenote_format::OnError;
pub use cenote_kernels::Filter as Interpolation;
pub use cenote_order::{LoaderState, Order, Shuffle};
pub use collate::Collate;
pub use column::Decode;
pub use deal::LastBatch;
pub use epoch::Epoch;
pub use loader::Loader;
#[doc(hidden)]
pub use rows::Role;
pub use rows::{DecodedRow, DropObjects, Mix};
pub use skip::Skipped;
pub use stats::EpochStats;
pub use transform::{PaddingMode, SampleInfo, Transform};
