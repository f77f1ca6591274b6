//! Operations on pixels, written once for every processor.
//!
//! An operation is described by plain data, such as a [`Colour`] or a [`Warp`]. Its arithmetic is
//! one function of a pixel or a byte, which needs no standard library, allocates nothing and cannot
//! panic. It uses only integers and the basic operations on floats, so it gives the same bytes
//! wherever it runs. The [`cpu`] module runs these functions over whole images.
//!
//! An image is 8-bit RGB, height × width × 3, and a size is `[height, width]`.
//!
//! ```
//! use cenote_kernels::{Colour, Filter, Warp, cpu};
//!
//! let mut image = [200, 0, 0, 0, 0, 100];
//! let mut scratch = cpu::Scratch::default();
//! cpu::recolour(Colour::Hue(1.0 / 3.0), &mut image, [1, 2], &mut scratch);
//! assert_eq!(image, [0, 200, 0, 100, 0, 0]);
//!
//! // Each pixel comes from one to its left, so the picture moves to the right.
//! let inverse = [1.0, 0.0, -1.0, 0.0, 1.0, 0.0];
//! let warp = Warp { inverse, filter: Filter::Bilinear, fill: [9; 3] };
//! let mut moved = [0; 6];
//! cpu::warp(&warp, &image, [1, 2], &mut moved, [1, 2]);
//! assert_eq!(moved, [9, 9, 9, 0, 200, 0]);
//! ```
#![cfg_attr(not(feature = "std"), no_std)]

mod colour;
mod convert;
mod convolve;
#[cfg(feature = "std")]
pub mod cpu;
mod noise;
mod number;
mod warp;

pub use colour::Colour;
pub use convert::{Channels, Conversion, Number};
pub use noise::Noise;
pub use warp::{Filter, Warp};

/// The functions of one pixel or byte, which a back end runs.
pub mod pixel {
    #[cfg(feature = "std")]
    pub use crate::convolve::blur_weights;
    pub use crate::{
        colour::{
            blended, equalizer, grey, hsv_scaled, hue_turned, lifted, mean_grey, mixed, posterized,
            saturated, solarized, stretched,
        },
        convert::{bf16_bits, f16_bits, normalized},
        convolve::{blurred, sharpened},
        warp::{nearest, warped},
    };
}
