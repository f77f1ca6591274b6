//! Encoded media to pixels and samples, and back, for Cenote. It does no I/O.
//!
//! [`inspect`] reads a file's header and refuses what could not be decoded later. [`decode`] and
//! [`decode_region`] give its elements, and [`encode`] makes a file. A [`Renderer`] decodes, crops,
//! resizes and flips an image straight into its place in a batch.
//!
//! ```
//! use cenote_format::{Codec, Kind, Tensor};
//! use cenote_media::{Recipe, Rect, Renderer};
//!
//! let pixels = Tensor::from_vec([48, 64, 3], vec![200u8; 48 * 64 * 3])?;
//! let file = cenote_media::encode(&pixels, Codec::Png)?.bytes().clone();
//!
//! let media = cenote_media::inspect(Kind::Image, file)?;
//! assert_eq!(media.form().to_string(), "png 48×64×3");
//! assert_eq!(cenote_media::decode(Kind::Image, &media)?, pixels);
//!
//! let crop = Rect { top: 8, left: 16, height: 32, width: 32 };
//! let recipe = Recipe { crop, height: 8, width: 8, window: None, flip: true, fast_dct: false };
//! let mut slot = [0; 8 * 8 * 3];
//! Renderer::new().render(&media.into(), &recipe, &mut slot)?;
//! assert_eq!(slot, [200; 8 * 8 * 3]);
//! # Ok::<(), cenote_format::Error>(())
//! ```
//!
//! Video, audio, medical volumes and point clouds go through the same [`inspect`] and [`decode`],
//! and [`decode_slice`] gives a part of any kind. A [`VideoIndex`] says which bytes of a file a clip
//! needs. Decoding video, and nothing else, runs the `ffmpeg` program, over pipes.
//!
//! The `turbojpeg` feature, on by default, decodes JPEG with libjpeg-turbo, whose build needs cmake
//! and nasm. Without it the decoder is pure Rust.

mod audio;
mod cursor;
mod dispatch;
mod guard;
mod image;
mod ply;
mod video;
mod volume;

pub use audio::{Resampling, WavLayout, audio_floats, decode_samples, encode_wav};
pub use dispatch::{decode, decode_region, decode_slice, inspect, kind_of_name};
pub use guard::size_limit;
pub use image::{Filter, JPEG_DECODER, Recipe, Rect, Renderer, encode, is_image_name};
pub use ply::point_properties;
pub use video::{VideoIndex, decode_frames};
