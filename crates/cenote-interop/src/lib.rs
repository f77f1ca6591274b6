//! Importers and exporters for Cenote datasets.
//!
//! [`import`] adds a folder, a file or a bucket's objects to a dataset as one commit, and
//! [`export`] writes a dataset or a query's result out again. Both stream in bounded memory, and
//! keep media files byte for byte. [`Format`] lists what they read and write.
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
mod format;
mod formats;
mod import;
mod location;
mod paths;
mod progress;
mod source;
mod table;
mod text;
mod thread;
mod warnings;

pub use export::{ExportOptions, ExportReport, export};
pub use format::Format;
pub use import::{ImportOptions, ImportReport, OnError, Skipped, UrlReport, import};
pub use progress::Progress;
pub use table::TableWriter;
