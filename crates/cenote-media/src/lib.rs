//! Encoded media to pixels and samples, and back, for Cenote. It does no I/O.
//!
//! [`inspect`] reads a file's header and refuses what could not be decoded later. [`decode`] gives
//! its elements, and [`encode`] makes a file.
//!
//! ```
//! use cenote_format::{Codec, Kind, Tensor};
//!
//! let pixels = Tensor::from_vec([48, 64, 3], vec![200u8; 48 * 64 * 3])?;
//! let file = cenote_media::encode(&pixels, Codec::Png)?.bytes().clone();
//!
//! let media = cenote_media::inspect(Kind::Image, file)?;
//! assert_eq!(media.form().to_string(), "png 48×64×3");
//! assert_eq!(cenote_media::decode(Kind::Image, &media)?, pixels);
//! # Ok::<(), cenote_format::Error>(())
//! ```
//!
//! Video, audio, medical volumes and point clouds go through the same [`inspect`] and [`decode`],
//! and [`decode_slice`] gives a part of any kind. Decoding video, and nothing else, runs the
//! `ffmpeg` program, over pipes.
//!
//! The `turbojpeg` feature, on by default, decodes JPEG with libjpeg-turbo, whose build needs cmake
//! and nasm. Without it the decoder is pure Rust.

mod audio;
mod cursor;
mod dispatch;
#[doc(hidden)]
pub mod file;
mod guard;
mod image;
#[doc(hidden)]
pub mod npy;
mod ply;
mod video;
mod volume;

pub use audio::encode_wav;
pub use dispatch::{decode, decode_slice, inspect};
pub use guard::size_limit;
pub use image::{JPEG_DECODER, encode};
pub use ply::point_properties;

// For the loader, the viewer and the importers.
#[doc(hidden)]
pub use {
    audio::{Resampling, WavLayout, audio_floats, decode_samples},
    dispatch::{decode_region, kind_of_name},
    image::{Decoding, Filter, Levels, Recipe, Rect, Reduction, Renderer, is_image_name},
    video::{VideoIndex, decode_frames},
    volume::{Slice, Stack, is_dicom, series_of},
};
