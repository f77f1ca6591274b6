//! Each operation against its definition in `f64`, and the CPU's loops against the pixel functions.

mod colour;
mod convert;
mod images;
mod noise;
mod warp;
