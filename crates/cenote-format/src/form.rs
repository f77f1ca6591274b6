//! What is known about a sample without its payload, and encoded files.

use std::{fmt, num::NonZeroU32};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{DType, Shape};

macro_rules! codecs {
    ($($(#[$doc:meta])* $variant:ident $name:literal $extension:literal,)*) => {
        /// How a sample's bytes are encoded.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Codec {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl Codec {
            /// Its name in lower case.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The usual extension of its files, without the dot.
            pub fn extension(self) -> &'static str {
                match self { $(Self::$variant => $extension,)* }
            }
        }
    };
}

codecs! {
    /// Not encoded: an array's elements, text or bytes.
    #[default]
    Raw "raw" "bin",
    /// JPEG.
    Jpeg "jpeg" "jpg",
    /// PNG.
    Png "png" "png",
    /// WebP.
    Webp "webp" "webp",
    /// TIFF.
    Tiff "tiff" "tif",
    /// BMP.
    Bmp "bmp" "bmp",
    /// GIF.
    Gif "gif" "gif",
    /// Video in MP4.
    Mp4 "mp4" "mp4",
    /// Video in QuickTime.
    Mov "mov" "mov",
    /// Video in Matroska.
    Mkv "mkv" "mkv",
    /// Video in WebM.
    Webm "webm" "webm",
    /// WAV.
    Wav "wav" "wav",
    /// FLAC.
    Flac "flac" "flac",
    /// MP3.
    Mp3 "mp3" "mp3",
    /// Vorbis or FLAC in Ogg.
    Ogg "ogg" "ogg",
    /// DICOM.
    Dicom "dicom" "dcm",
    /// NIfTI-1 or NIfTI-2.
    Nifti "nifti" "nii",
    /// NIfTI-1 or NIfTI-2 in gzip.
    NiftiGz "nifti_gz" "nii.gz",
    /// PLY.
    Ply "ply" "ply",
    /// Netpbm's PBM, PGM or PPM.
    Pnm "pnm" "pnm",
    /// TIFF of 16 bits or extra bands, whose premultiplied colours are divided by their alpha.
    TiffStraight "tiff_straight" "tif",
}

impl Codec {
    /// The reader feature of a dataset that holds it, if format version 1 did not begin with it.
    pub(crate) fn feature(self) -> Option<&'static str> {
        match self {
            Self::Pnm => Some(CODEC_PNM),
            Self::TiffStraight => Some(CODEC_TIFF_STRAIGHT),
            _ => None,
        }
    }

    /// Whether a column with this codec takes a file with that one.
    pub(crate) fn takes(self, file: Self) -> bool {
        self == file || (self, file) == (Self::Tiff, Self::TiffStraight)
    }
}

pub(crate) const CODEC_PNM: &str = "codec_pnm";
pub(crate) const CODEC_TIFF_STRAIGHT: &str = "codec_tiff_straight";

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Audio samples or video frames a second, as a fraction. It is stored as `[count, seconds]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rate(NonZeroU32, NonZeroU32);

impl Rate {
    /// `count` in every `seconds`, in lowest terms, unless either is 0.
    pub fn new(count: u32, seconds: u32) -> Option<Self> {
        let (mut divisor, mut rest) = (count, seconds);
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        let reduced = |term: u32| NonZeroU32::new(term.checked_div(divisor)?);
        Some(Self(reduced(count)?, reduced(seconds)?))
    }

    /// The numerator and the denominator.
    pub fn fraction(self) -> (u32, u32) {
        (self.0.get(), self.1.get())
    }

    /// How many there are in a second.
    pub fn per_second(self) -> f64 {
        f64::from(self.0.get()) / f64::from(self.1.get())
    }
}

/// As in `44100` or `29.97`.
impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ((self.per_second() * 1000.0).round() / 1000.0).fmt(f)
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A sample's dtype and shape once decoded, and how it is encoded.
///
/// Text and bytes have the shape `[]`, and a sequence has its length as its shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Form {
    /// The type of the decoded elements.
    pub dtype: DType,
    /// The decoded shape. An image's is height, width and channels, after `orientation`.
    pub shape: Shape,
    /// How the bytes are encoded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub codec: Codec,
    /// The EXIF orientation that decoding applies, from 2 to 8, or 0 for none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orientation: u8,
    /// An audio file's sample rate, or a video's mean frame rate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rate: Option<Rate>,
    /// The degrees by which decoding turns a video clockwise: 0, 90, 180 or 270. `shape` is that
    /// of the turned frames.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rotation: u16,
}

impl Form {
    /// The form of an upright sample.
    pub fn new(codec: Codec, dtype: DType, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref().into();
        Self { dtype, shape, codec, orientation: 0, rate: None, rotation: 0 }
    }

    /// Bytes in the decoded sample, saturating.
    pub fn decoded_size(&self) -> usize {
        self.shape.iter().fold(self.dtype.size(), |size, &axis| size.saturating_mul(axis))
    }
}

/// As in `jpeg 375×500×3` or `float32 128`.
impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.codec == Codec::Raw { self.dtype.name() } else { self.codec.name() })?;
        for (axis, length) in self.shape.iter().enumerate() {
            write!(f, "{}{length}", if axis == 0 { " " } else { "×" })?;
        }
        Ok(())
    }
}

/// An encoded file, byte for byte, with the form that its header gives.
#[derive(Clone, PartialEq, Eq)]
pub struct Media {
    form: Form,
    bytes: Bytes,
}

impl Media {
    /// Pairs a file with its form. `cenote_media::inspect` does so from the file alone.
    pub fn new(form: Form, bytes: Bytes) -> Self {
        Self { form, bytes }
    }

    /// What it decodes to.
    pub fn form(&self) -> &Form {
        &self.form
    }

    /// The file.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The same file, to be decoded as it is stored, whatever its EXIF orientation.
    #[must_use]
    #[doc(hidden)]
    pub fn ignoring_orientation(mut self) -> Self {
        if self.form.orientation >= 5 && self.form.shape.len() >= 2 {
            self.form.shape.swap(0, 1);
        }
        self.form.orientation = 0;
        self
    }
}

impl fmt::Debug for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} bytes)", self.form, self.bytes.len())
    }
}
