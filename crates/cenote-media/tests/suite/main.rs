//! The crate's tests, one module for each kind of media.

#![allow(clippy::unwrap_used)]

mod audio;
mod damage;
mod image;
mod point_cloud;
mod references;
mod video;
mod volume;
