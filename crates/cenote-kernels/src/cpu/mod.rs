//! Runs the operations over whole images, on the calling thread.
//!
//! Each function panics if a slice's length does not suit the size given with it.

#[cfg(target_arch = "x86_64")]
mod blur_avx2;
mod convert;
mod convolve;
mod loops;
mod recolour;
mod warp;
#[cfg(target_arch = "x86_64")]
mod warp_avx2;

pub use convert::convert;
pub use convolve::Scratch;
pub use recolour::{blend, noise, recolour};
pub use warp::{warp, warp_nearest};
