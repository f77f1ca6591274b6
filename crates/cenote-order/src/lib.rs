//! Which row a loader delivers in each slot of each step, and the state that it resumes from.
//!
//! An [`Order`] is a pure function of the number of rows and the settings, so it answers for any
//! step without running one. `docs/loader.md` specifies the algorithm.
//!
//! ```
//! use cenote_dataset::Snapshot;
//! use cenote_format::{Column, DType, Schema};
//! use cenote_order::{Order, Shuffle};
//! use cenote_store::{Store, block_on};
//!
//! let schema = Schema::new([Column::scalar("x", DType::I32)])?;
//! let rows = (0..13).map(|row| vec![row.into()]);
//! let snapshot = block_on(Snapshot::from_rows(Store::memory(), schema, rows))?;
//!
//! let order = block_on(Order::new(&snapshot, 4, Shuffle::Full, 7))?;
//! assert_eq!(order.steps(), 4);
//! assert_eq!(order.positions(0, 1), [9, 5, 8, 4]);
//! # Ok::<(), cenote_format::Error>(())
//! ```

mod order;
mod random;
mod state;

pub use order::{Order, Shuffle};
pub use state::LoaderState;

/// What the loader builds on. Applications do not need it, and it may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::{
        order::Share,
        random::{Purpose, Random},
    };
}
