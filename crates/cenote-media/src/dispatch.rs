//! Sends a file to the module for its kind.

use bytes::Bytes;
use cenote_format::{Error, ErrorKind, Kind, Media, Result, Tensor};

use crate::image::{self, Rect};

/// Pairs a file with the form that its header gives. The codec comes from the bytes.
///
/// It decodes nothing. An empty, foreign, truncated or oversized file is
/// [`ErrorKind::InvalidInput`], and an encoding that this build cannot decode is
/// [`ErrorKind::Unsupported`].
pub fn inspect(kind: Kind, bytes: Bytes) -> Result<Media> {
    let form = match kind {
        _ if bytes.is_empty() => Err(Error::invalid("the file is empty")),
        Kind::Image | Kind::Mask => image::inspect(kind, &bytes),
        _ => Err(takes_no_files(kind)),
    };
    // Nothing is stored yet, so damage is a fault of the input.
    form.map(|form| Media::new(form, bytes)).map_err(|error| match error.kind() {
        ErrorKind::Corrupt => Error::invalid(error.to_string()),
        _ => error,
    })
}

/// Decodes a file to exactly the dtype and shape of its form. Damage is [`ErrorKind::Corrupt`].
///
/// An image is height × width × channels with the form's orientation applied. It keeps its
/// channels and depth, except that palettes and CMYK become RGB, and grey of under 8 bits is scaled
/// to 8. A mask is height × width, and keeps its palette indexes and its values.
pub fn decode(kind: Kind, media: &Media) -> Result<Tensor> {
    match kind {
        Kind::Image | Kind::Mask => image::decode(media, None),
        _ => Err(takes_no_files(kind)),
    }
}

/// The same pixels as a slice of [`decode`]. Of a JPEG, little more than the region is decoded.
pub fn decode_region(kind: Kind, media: &Media, region: Rect) -> Result<Tensor> {
    match kind {
        Kind::Image | Kind::Mask => image::decode(media, Some(region)),
        _ => Err(Error::invalid(format!("only images and masks have regions, not {kind}"))),
    }
}

fn takes_no_files(kind: Kind) -> Error {
    Error::invalid(format!("the kind {kind} takes no encoded files"))
}
