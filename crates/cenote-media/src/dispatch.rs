//! Sends a file to the module for its kind.

use std::ops::Range;

use bytes::Bytes;
use cenote_format::{Error, Kind, Media, Result, Tensor, region_shape};

use crate::{
    audio, guard,
    image::{self, Rect},
    ply,
    video::{self, VideoIndex},
    volume,
};

/// The kind of column for a file, from its name's extension in any case.
///
/// A few formats that [`inspect`] refuses, such as AVI and M4A, are included, so that an import
/// names those files and says how to convert them, instead of passing over them.
pub fn kind_of_name(name: &str) -> Option<Kind> {
    let lower = name.to_ascii_lowercase();
    match lower.rsplit_once('.')? {
        _ if image::is_image_name(name) => Some(Kind::Image),
        (_, "mp4" | "m4v" | "mov" | "mkv" | "webm" | "avi" | "flv" | "mpg" | "mpeg" | "wmv") => {
            Some(Kind::Video)
        }
        (_, "wav" | "flac" | "mp3" | "ogg" | "oga" | "opus" | "m4a" | "aac" | "aif" | "aiff") => {
            Some(Kind::Audio)
        }
        (_, "dcm" | "dicom" | "ima" | "nii") => Some(Kind::Volume),
        (stem, "gz") if stem.ends_with(".nii") => Some(Kind::Volume),
        (_, "ply") => Some(Kind::PointCloud),
        _ => None,
    }
}

/// Pairs a file with the form that its header gives. The codec comes from the bytes.
///
/// It decodes no image and no video; `docs/kinds.md` says what it reads of each kind. An empty,
/// foreign, truncated or oversized file is [`ErrorKind::InvalidInput`](cenote_format::ErrorKind::InvalidInput), and an encoding that this
/// build cannot decode is [`ErrorKind::Unsupported`](cenote_format::ErrorKind::Unsupported).
pub fn inspect(kind: Kind, bytes: Bytes) -> Result<Media> {
    let form = match kind {
        _ if bytes.is_empty() => Err(Error::invalid("the file is empty")),
        Kind::Image | Kind::Mask => image::inspect(kind, &bytes),
        Kind::Video => VideoIndex::new(&bytes).map(|index| index.form()),
        Kind::Audio => audio::inspect(&bytes),
        Kind::Volume => volume::inspect(&bytes),
        Kind::PointCloud => ply::inspect(&bytes),
        _ => Err(takes_no_files(kind)),
    };
    form.map(|form| Media::new(form, bytes)).map_err(guard::as_input)
}

/// Decodes a file to exactly the dtype and shape of its form. Damage is [`ErrorKind::Corrupt`](cenote_format::ErrorKind::Corrupt).
///
/// An image is height × width × channels with the form's orientation applied. It keeps its
/// channels and depth, except that palettes and CMYK become RGB, and grey of under 8 bits is scaled
/// to 8. A mask is height × width, and keeps its palette indexes and its values.
///
/// Video is frames × height × width × 3, and needs FFmpeg: see
/// [`decode_frames`](crate::decode_frames). Audio is samples × channels. A volume has pydicom's or
/// nibabel's values, and a point cloud is points × [properties](crate::point_properties).
pub fn decode(kind: Kind, media: &Media) -> Result<Tensor> {
    let form = media.form();
    let whole = 0..form.shape.first().copied().unwrap_or(0);
    let tensor = match kind {
        Kind::Image | Kind::Mask => return image::decode(media, None),
        Kind::Video => video::decode(media.bytes(), whole)?,
        Kind::Audio => audio::decode_samples(media, whole)?,
        Kind::Volume => volume::decode(media.bytes())?,
        Kind::PointCloud => ply::decode(media.bytes())?,
        _ => return Err(takes_no_files(kind)),
    };
    if (tensor.dtype(), tensor.shape()) != (form.dtype, &form.shape) {
        return Err(Error::corrupt(format!("the file does not decode to its form, {form}")));
    }
    Ok(tensor)
}

/// The part of [`decode`] in these ranges of its leading axes, decoding as little else as it can:
/// a rectangle of a JPEG, some frames of a video, or some samples of audio.
pub fn decode_slice(kind: Kind, media: &Media, region: &[Range<usize>]) -> Result<Tensor> {
    let shape = region_shape(&media.form().shape, region)?;
    let start = |axis: usize| region.get(axis).map_or(0, |range| range.start);
    let (part, cut_axes) = match (kind, region.first(), &shape[..]) {
        _ if shape.contains(&0) => return Tensor::new(media.form().dtype, shape, Bytes::new()),
        (Kind::Image | Kind::Mask, Some(_), &[height, width, ..]) => {
            (image::decode(media, Some(Rect { top: start(0), left: start(1), height, width }))?, 2)
        }
        (Kind::Video, Some(frames), _) => (video::decode(media.bytes(), frames.clone())?, 1),
        (Kind::Audio, Some(samples), _) => (audio::decode_samples(media, samples.clone())?, 1),
        _ => (decode(kind, media)?, 0),
    };
    let mut rest = region.to_vec();
    rest.iter_mut().take(cut_axes).for_each(|range| *range = 0..range.len());
    part.slice(&rest)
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
