//! Cenote's loader as [`tch`] tensors, on the CPU or on CUDA. The CUDA path has never run on a GPU.
//!
//! ```
//! use cenote_dataset::Snapshot;
//! use cenote_format::{Column, Schema, Tensor, Value};
//! use cenote_loader::{Loader, Transform};
//! use cenote_store::{Store, block_on};
//! use cenote_tch::{Pixels, ToDevice, tch::{Device, Kind}};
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
//!     .to_device(Device::cuda_if_available())?
//!     .pixels(Pixels::IMAGENET);
//! for batch in loader.epoch(0) {
//!     let batch = batch?;
//!     assert_eq!(batch["image"].size(), [5, 3, 32, 32]);
//!     assert_eq!((batch["image"].kind(), batch["label"].kind()), (Kind::Float, Kind::Int64));
//! }
//! # Ok::<(), cenote_format::Error>(())
//! ```
//!
//! It builds against the libtorch that `tch` is given, and needs a C++ compiler as `tch` does.

mod batch;
mod epoch;
mod host;
mod library;
mod loader;
mod pixels;
mod shim;
mod transfer;

pub use batch::DeviceBatch;
pub use epoch::DeviceEpoch;
pub use loader::{DeviceLoader, ToDevice};
pub use pixels::Pixels;
pub use tch;
