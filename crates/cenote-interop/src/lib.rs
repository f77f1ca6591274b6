//! Importers and exporters for Cenote datasets.
//!
//! [`import`] adds a folder, a file or a bucket's objects to a dataset as one commit, and
//! [`export`] writes a dataset or a query's result out again. Both stream in bounded memory, and
//! keep media files byte for byte. [`Format`] lists what they read and write. [`import_batches`] takes
//! Arrow's record batches.
//!
//! ```
//! use cenote_format::{Codec, Tensor};
//! use cenote_interop::{ExportOptions, Format, ImportOptions, export, import};
//! use cenote_store::{Store, block_on};
//! use cenote_version::Dataset;
//!
//! block_on(async {
//!     let photo = cenote_media::encode(&Tensor::from_vec([2, 2, 3], vec![9u8; 12])?, Codec::Png)?;
//!     let photos = Store::open("memory://example/photos")?;
//!     photos.put("train/cat/1.png", vec![photo.bytes().clone()]).await?;
//!
//!     let dataset = Dataset::open_or_new("memory://example/dataset").await?;
//!     let report = import("memory://example/photos", &dataset, ImportOptions::new()).await?;
//!     assert_eq!(report.classes, [("cat".to_owned(), 1)]);
//!
//!     export(&dataset, "memory://example/copy", ExportOptions::new(Format::Folder)).await?;
//!     let copy = Store::open("memory://example/copy")?.get("train/cat/1.png").await?;
//!     assert_eq!(copy, photo.bytes());
//!     Ok::<(), cenote_format::Error>(())
//! })?;
//! # Ok::<(), cenote_format::Error>(())
//! ```

mod export;
mod exporting;
mod format;
mod formats;
mod import;
mod importing;
mod location;
mod paths;
mod progress;
mod source;
mod table;
mod text;
mod thread;
mod warnings;

pub use export::{ExportOptions, ExportReport};
pub use exporting::export;
pub use format::Format;
pub use formats::BatchSource;
pub use import::{ImportOptions, ImportReport, OnError, Skipped, UrlReport};
pub use importing::{import, import_batches};
pub use progress::Progress;
pub use table::TableWriter;

/// What `cenote-crawl` builds its imports of. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::{
        import::{
            Batch, Binding, Destination, Event, JobOptions, Notes, Place, ROW_ID, Row, Slot,
            Updates, UrlOptions, add_metadata,
        },
        importing::{Opened, Origin},
        thread::{panicked, spawn},
        warnings::{Spelling, Warnings},
    };
}
