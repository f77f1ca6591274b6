//! What is to be made of an image, as plain data.

use super::{Filter, Rect};

/// What to make of an image: crop it, resize the crop, keep a window of that, and flip it.
///
/// Start from [`Recipe::new`], as in `Recipe { flip: true, ..Recipe::new(crop, 224, 224) }`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Recipe {
    /// The part of the upright image to use.
    pub crop: Rect,
    /// The height that the crop is resized to.
    pub height: usize,
    /// The width that the crop is resized to.
    pub width: usize,
    /// How it is resized.
    pub filter: Filter,
    /// The part of the resized crop to keep, or all of it. Nothing else is computed.
    pub window: Option<Rect>,
    /// Whether to mirror the result from left to right.
    pub flip: bool,
    /// Whether to mirror the result from top to bottom.
    pub flip_vertical: bool,
    /// How the image becomes 8-bit RGB.
    pub decoding: Decoding,
}

impl Recipe {
    /// An exact bilinear resize of a crop, and nothing else.
    pub fn new(crop: Rect, height: usize, width: usize) -> Self {
        Self {
            crop,
            height,
            width,
            filter: Filter::Bilinear,
            window: None,
            flip: false,
            flip_vertical: false,
            decoding: Decoding::default(),
        }
    }
}

/// How an image becomes 8-bit RGB. The default is exact.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Decoding {
    /// Whether a JPEG may be decoded with the faster, less exact DCT.
    pub fast_dct: bool,
    /// How far the decoder may shrink a JPEG, before the resize does the rest.
    pub reduction: Reduction,
    /// Which samples are black and white.
    pub levels: Levels,
}

/// How far the decoder may shrink a JPEG: to 1/2, 1/4 or 1/8 of its sides. The geometry stays
/// exact. A resize by [`Filter::Nearest`] is never reduced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reduction {
    /// Not at all.
    #[default]
    None,
    /// Only a large image, and only while the result stays close to the exact one.
    Close,
    /// As far as the size of the result, for people to look at.
    Coarse,
}

/// Which samples are black and white. NaN is always black.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Levels {
    /// The full range of `uint16`, 0 to 1 for floats and booleans, and 0 to 255 for other
    /// integers. An image with a sample outside is refused.
    #[default]
    Usual,
    /// The usual range, widened to hold every finite sample of the image.
    Widened,
    /// Black and white. Samples beyond them are clipped.
    Between(f64, f64),
}
