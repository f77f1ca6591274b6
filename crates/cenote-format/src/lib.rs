//! Cenote's Tensor Storage Format as types and bytes. It does no I/O.
//!
//! The top level has what every part of Cenote speaks: [`Schema`], [`Column`], [`Value`],
//! [`Tensor`], [`Cells`] and [`Error`]. The [`layout`] module has what is stored: chunks, manifests and log
//! entries, as `docs/format.md` specifies them.
//!
//! ```
//! use cenote_format::{Column, DType, Schema, Tensor, Value};
//!
//! let schema = Schema::new([
//!     Column::label("label", ["cat", "dog"]),
//!     Column::tensor("features", DType::F32).with_shape([None, Some(2)]),
//! ])?;
//! assert_eq!(schema.column("label")?.admit("dog".into())?, Value::from(1));
//!
//! let features = Tensor::from_vec([3], vec![1.0f32, 2.0, 3.0])?;
//! assert!(schema.column("features")?.admit(features.into()).is_err());
//! # Ok::<(), cenote_format::Error>(())
//! ```

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("Cenote needs a 64-bit little-endian target");

mod admit;
mod boxes;
mod cells;
mod classes;
mod column;
mod dtype;
mod error;
mod form;
mod ids;
mod kind;
pub mod layout;
mod link;
mod on_error;
mod schema;
mod suggest;
mod tensor;
mod value;

pub use boxes::{BoxFormat, BoxUnit};
pub use cells::Cells;
pub use classes::Classes;
pub use column::{Column, ColumnId, Compression, Metadata};
pub use dtype::{DType, Element, Number};
pub use error::{Context, Error, ErrorKind, ErrorPlace, Result, Setting};
pub use form::{Codec, Form, Media, Rate};
pub use half::{bf16, f16};
pub use ids::{IdSet, RowId};
pub use kind::{Content, Kind};
pub use link::Link;
pub use on_error::OnError;
pub use schema::Schema;
pub use suggest::suggest;
pub use tensor::{Shape, Tensor, region_shape};
pub use value::Value;
