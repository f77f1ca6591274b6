//! An open lakehouse for deep learning: versioned tensor datasets in a folder or a bucket, queried
//! in SQL and streamed into training.
//!
//! Operations that may wait for a store are `async` and run on any executor. A plain `fn main`
//! calls them through [`block_on`], and a [`Loader`] is an ordinary iterator.
//!
//! ```
//! use cenote::prelude::*;
//!
//! let dataset = block_on(async {
//!     let schema = Schema::new([
//!         Column::embedding("features", 2),
//!         Column::label("label", ["cat", "dog"]),
//!     ])?;
//!     let dataset = Dataset::create("memory://pets", schema).await?;
//!     let mut tx = dataset.transaction("First rows").await?;
//!     tx.append([("features", vec![0.1f32, 0.9].into()), ("label", "dog".into())]).await?;
//!     tx.append([("features", vec![0.8f32, 0.3].into()), ("label", "cat".into())]).await?;
//!     tx.commit().await?;
//!     Ok::<_, cenote::Error>(dataset)
//! })?;
//!
//! for batch in Loader::builder(&dataset).batch_size(2).build()?.epoch(0) {
//!     assert_eq!(batch?.array("label")?.to_vec::<i64>()?, [1, 0]);
//! }
//! # Ok::<(), cenote::Error>(())
//! ```
//!
//! | Feature | Default | Gives |
//! |---|---|---|
//! | `tql` | yes | Queries, on DataFusion |
//! | `turbojpeg` | yes | SIMD libjpeg-turbo, built with cmake and nasm; without it, a pure-Rust decoder |
//! | `viewer` | no | The server of the browser viewer |
//! | `cluster` | no | Queries on a Ballista cluster |
//! | `tch` | no | Batches as `tch` tensors; links libtorch |

pub use bytes::Bytes;
pub use cenote_arrow as arrow;
#[cfg(feature = "cluster")]
pub use cenote_cluster as cluster;
pub use cenote_dataset::*;
#[doc(hidden)]
pub use cenote_format::Content;
pub use cenote_format::{
    BoxFormat, BoxUnit, Cells, Classes, Codec, Column, ColumnId, Compression, DType, Element,
    Error, ErrorKind, ErrorPlace, Form, IdSet, Kind, Link, Media, Metadata, Number, Rate, Result,
    RowId, Schema, Setting, Shape, Tensor, Value, bf16, f16,
};
pub use cenote_loader::*;
pub use cenote_media as media;
pub use cenote_store::{Stats, Store, block_on, object_store};
#[cfg(feature = "tch")]
pub use cenote_tch::*;
#[cfg(feature = "tql")]
pub use cenote_tql::{self as tql, Query, Session, TensorFunction, View};
pub use cenote_version::*;
#[cfg(feature = "viewer")]
pub use cenote_viewer as viewer;

/// Imports and exports: all of [`cenote_interop`], with imports that can download too.
pub mod interop {
    pub use cenote_crawl::{import, import_batches};
    pub use cenote_interop::*;
}

/// The names that most programs need. It leaves out [`Tensor`] and [`Kind`], which `tch` has too.
pub mod prelude {
    #[cfg(feature = "tql")]
    pub use crate::Query;
    pub use crate::{
        Collate, Column, DType, Dataset, Loader, LoaderState, RowId, RowSource, Schema, Shuffle,
        Transform, Value, block_on,
    };
    #[cfg(feature = "tch")]
    pub use crate::{ToDevice, tch::Device};
}
