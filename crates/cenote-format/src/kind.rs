//! What a column's samples mean.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{BoxFormat, BoxUnit, Codec, DType};

/// What a column's samples mean, which decides what it accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// Any array or number.
    Tensor,
    /// A vector of floats.
    Embedding,
    /// UTF-8 text.
    Text,
    /// A JSON document, kept as its text.
    Json,
    /// Plain bytes.
    Bytes,
    /// Microseconds since 1970 in UTC, as `int64`.
    Timestamp,
    /// One class, or a vector of classes, read as `int32` numbers.
    Label,
    /// Height × width × channels, as an encoded file or an array.
    Image,
    /// n × 4.
    Boxes {
        /// The order of the four numbers.
        format: BoxFormat,
        /// What they count.
        unit: BoxUnit,
    },
    /// n × 9: centre, size and rotation in radians, each as x, y, z.
    Boxes3d,
    /// Height × width, with a class number in each pixel.
    Mask,
    /// n × height × width booleans.
    InstanceMasks,
    /// A sequence of polygons, each k × 2: x and y.
    Polygons,
    /// n × k × 3: x, y and visibility, which is 0 (unlabelled), 1 (hidden) or 2 (visible).
    Keypoints,
    /// n × 2 or n × 3.
    Points,
    /// Frames × height × width × channels, as an encoded file or an array.
    Video,
    /// Samples × channels, as an encoded file or an array.
    Audio,
    /// A medical image of any rank, as a DICOM or NIfTI file or an array.
    Volume,
    /// Points × properties, with x, y and z first, as a PLY file or an array.
    PointCloud,
}

/// Which [`Value`](crate::Value)s a kind is read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Content {
    /// `Value::Tensor`, always of the column's dtype.
    Array,
    /// `Value::Text`.
    Text,
    /// `Value::Bytes`.
    Bytes,
    /// `Value::Media`, or `Value::Tensor` where an array was written. Dtypes may differ by row.
    Media,
}

impl Kind {
    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tensor => "tensor",
            Self::Embedding => "embedding",
            Self::Text => "text",
            Self::Json => "json",
            Self::Bytes => "bytes",
            Self::Timestamp => "timestamp",
            Self::Label => "label",
            Self::Image => "image",
            Self::Boxes { .. } => "boxes",
            Self::Boxes3d => "boxes3d",
            Self::Mask => "mask",
            Self::InstanceMasks => "instance_masks",
            Self::Polygons => "polygons",
            Self::Keypoints => "keypoints",
            Self::Points => "points",
            Self::Video => "video",
            Self::Audio => "audio",
            Self::Volume => "volume",
            Self::PointCloud => "point_cloud",
        }
    }

    /// Which values it is read as.
    #[doc(hidden)]
    pub fn content(self) -> Content {
        match self {
            Self::Text | Self::Json => Content::Text,
            Self::Bytes => Content::Bytes,
            Self::Image | Self::Mask => Content::Media,
            Self::Video | Self::Audio | Self::Volume | Self::PointCloud => Content::Media,
            _ => Content::Array,
        }
    }

    /// The encodings that it takes.
    pub fn codecs(self) -> &'static [Codec] {
        use Codec::*;
        match self {
            Self::Image => &[Raw, Jpeg, Png, Webp, Tiff, TiffStraight, Bmp, Gif, Pnm],
            Self::Mask => &[Raw, Png, Tiff, Bmp, Gif, Pnm],
            Self::Video => &[Raw, Mp4, Mov, Mkv, Webm],
            Self::Audio => &[Raw, Wav, Flac, Mp3, Ogg],
            Self::Volume => &[Raw, Dicom, Nifti, NiftiGz],
            Self::PointCloud => &[Raw, Ply],
            _ => &[Raw],
        }
    }

    pub(crate) fn default_dtype(self) -> Option<DType> {
        match self {
            Self::Timestamp => Some(DType::I64),
            Self::Label => Some(DType::I32),
            Self::InstanceMasks => Some(DType::Bool),
            _ => (self.content() == Content::Array).then_some(DType::F32),
        }
    }

    pub(crate) fn takes_dtype(self, dtype: Option<DType>) -> bool {
        match self {
            Self::Text | Self::Json | Self::Bytes => dtype.is_none(),
            Self::Timestamp | Self::Label | Self::InstanceMasks => dtype == self.default_dtype(),
            Self::Embedding => dtype.is_some_and(|dtype| dtype != DType::Bool),
            Self::Mask => !dtype.is_some_and(DType::is_float),
            _ => dtype.is_some() || self.content() == Content::Media,
        }
    }

    /// The shapes that it takes, the default first; empty for any shape.
    pub(crate) fn shapes(self) -> &'static [&'static [Option<usize>]] {
        match self {
            Self::Tensor | Self::Volume => &[],
            Self::Text | Self::Json | Self::Bytes | Self::Timestamp => &[&[]],
            Self::Label => &[&[], &[None]],
            Self::Embedding => &[&[None]],
            Self::Image | Self::InstanceMasks => &[&[None, None, None]],
            Self::Boxes { .. } => &[&[None, Some(4)]],
            Self::Boxes3d => &[&[None, Some(9)]],
            Self::Mask | Self::Audio | Self::PointCloud => &[&[None, None]],
            Self::Video => &[&[None, None, None, None]],
            Self::Polygons => &[&[None, Some(2)]],
            Self::Keypoints => &[&[None, None, Some(3)]],
            Self::Points => &[&[None, Some(2)], &[None, Some(3)]],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
