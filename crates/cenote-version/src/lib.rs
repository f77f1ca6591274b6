//! Git for datasets: transactions, branches, tags, diff, cell-level merge and maintenance.
//!
//! Any number of processes may write one [`Dataset`] at once, on a disk or in a bucket, with no
//! lock. `docs/versioning.md` states the guarantees.
//!
//! ```
//! use cenote_format::{Column, Schema};
//! use cenote_store::{Store, block_on};
//! use cenote_version::Dataset;
//!
//! block_on(async {
//!     let schema = Schema::new([Column::label("label", ["cat", "dog"])])?;
//!     let main = Dataset::create(Store::memory(), schema).await?;
//!     let mut tx = main.transaction("First row").await?;
//!     let row = tx.append([("label", "cat".into())]).await?;
//!     let row = tx.commit().await?.id_of(row);
//!
//!     let fix = main.create_branch("fix").await?;
//!     let mut tx = fix.transaction("It is a dog").await?;
//!     tx.update(row, [("label", "dog".into())]).await?;
//!     tx.commit().await?;
//!
//!     assert_eq!(main.diff("main", "fix").await?.updated().len(), 1);
//!     main.merge("fix").await?.commit(None).await?;
//!     assert_eq!(main.snapshot().get("label", row).await?, 1.into());
//!     Ok::<(), cenote_format::Error>(())
//! })?;
//! # Ok::<(), cenote_format::Error>(())
//! ```

mod commit;
mod compact;
mod compare;
mod conflict;
mod copy;
mod dataset;
mod diff;
mod gc;
mod heads;
mod history;
mod holes;
mod lineage;
mod links;
mod log;
mod mapping;
mod materialize;
mod merge;
mod parts;
mod place;
mod protocol;
mod reach;
mod rebase;
mod reconcile;
mod redact;
mod refs;
mod region;
mod rows;
mod stage;
mod sweep;
mod targets;
mod transaction;
mod untidy;
mod verify;
mod views;

pub use cenote_format::layout::{CommitId, Operation, Source};
pub use commit::Commit;
pub use compact::Compaction;
pub use conflict::{Conflict, Resolution, Side};
pub use copy::Copied;
pub use dataset::Dataset;
pub use diff::{Diff, SchemaChange};
pub use gc::{Collection, GcOptions};
pub use lineage::{Derivation, Lineage};
pub use mapping::{Mapping, Row};
pub use materialize::Materialization;
pub use merge::{Merge, MergeOutcome};
pub use place::IntoStore;
pub use reach::Damage;
pub use redact::without_values;
pub use refs::parse_time;
pub use stage::Staged;
pub use targets::LinkedPlace;
pub use transaction::{Committed, Transaction};
pub use verify::Verification;
#[doc(hidden)]
pub use views::IfTaken;
pub use views::SavedView;
