//! DICOM's frames in JPEG and JPEG 2000.

use std::borrow::Cow;

use cenote_format::{Codec, Error, Result};
use hayro_jpeg2000::{DecodeSettings, DecoderContext, Image};
use memchr::memmem;

use crate::{
    guard::{self, undecodable},
    image::jpeg::Components,
};

/// What the syntaxes of JPEG and its kin start with.
const JPEG_FAMILY: &str = "1.2.840.10008.1.2.4.";

const JPEG_START: &[u8] = b"\xFF\xD8\xFF";
const CODESTREAM_START: &[u8] = b"\xFF\x4F\xFF\x51";
const JP2_START: &[u8] = b"\0\0\0\x0CjP  ";
/// Where a codestream describes its first component: a bit for its sign, then its precision less 1.
const COMPONENT_AT: usize = 42;

fn damaged(cause: impl std::fmt::Display) -> Error {
    guard::damaged(Codec::Dicom, cause)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compression {
    Jpeg,
    Jpeg2000,
}

impl Compression {
    pub(super) fn of(syntax: &str) -> Result<Self> {
        let name = match syntax.strip_prefix(JPEG_FAMILY) {
            Some("50" | "51" | "53" | "55" | "57" | "70") => return Ok(Self::Jpeg),
            Some("90" | "91") => return Ok(Self::Jpeg2000),
            Some("80" | "81") => "JPEG-LS",
            Some("110" | "111" | "112") => "JPEG XL",
            Some("201" | "202" | "203") => "high-throughput JPEG 2000",
            _ => "compressed",
        };
        let syntax = syntax.chars().take(64).collect::<String>();
        Err(Error::unsupported(format!(
            "a dicom file with {name} pixels (transfer syntax {syntax:?}) cannot be decoded; \
             convert it first, as with pydicom's `Dataset.decompress` or `gdcmconv --raw`"
        )))
    }
}

/// Joins the fragments of each frame. The table of offsets may be empty, so a frame is known by
/// how it starts.
pub(super) fn frames<'a>(fragments: &[&'a [u8]]) -> Vec<Cow<'a, [u8]>> {
    let is_start = |fragment: &[u8]| {
        [JPEG_START, CODESTREAM_START, JP2_START].iter().any(|start| fragment.starts_with(start))
    };
    let join = |run: &[&'a [u8]]| match run {
        [only] => Cow::Borrowed(*only),
        _ => Cow::Owned(run.concat()),
    };
    fragments.chunk_by(|_, next| !is_start(next)).map(join).collect()
}

/// A frame whose header has been read.
pub(super) enum Frame<'a> {
    Jpeg(Components<'a>),
    Jpeg2000 { image: Box<Image<'a>>, is_signed: bool },
}

impl<'a> Frame<'a> {
    /// `shape` is the rows, columns and samples that the file's attributes promise.
    pub(super) fn open(
        compression: Compression,
        data: &'a [u8],
        shape: [usize; 3],
    ) -> Result<Self> {
        let (frame, found) = match compression {
            Compression::Jpeg => {
                let jpeg = Components::open(data)?;
                let found = jpeg.shape;
                (Self::Jpeg(jpeg), found)
            }
            Compression::Jpeg2000 => guard::contain(Codec::Dicom, || Self::open_jpeg2000(data))?,
        };
        if found != shape {
            return Err(damaged(format!(
                "a compressed frame has the shape {found:?}, not {shape:?}"
            )));
        } else if frame.bits() > 16 {
            let feature = format!("{}-bit JPEG 2000 pixels", frame.bits());
            return Err(undecodable(Codec::Dicom, feature));
        }
        Ok(frame)
    }

    fn open_jpeg2000(data: &'a [u8]) -> Result<(Self, [usize; 3])> {
        // DICOM forbids JP2's boxes, and its attributes say what they would. Some files have them.
        let data = &data[memmem::find(data, CODESTREAM_START).unwrap_or(0)..];
        let Some(&[high, low, component]) = data.get(COMPONENT_AT - 2..=COMPONENT_AT) else {
            return Err(damaged("a JPEG 2000 frame has no header"));
        };
        let image =
            Image::from_codestream(data, low, &DecodeSettings::default()).map_err(damaged)?;
        let count = u16::from_be_bytes([high, low]).into();
        let shape = [image.height() as usize, image.width() as usize, count];
        Ok((Self::Jpeg2000 { image: Box::new(image), is_signed: component >= 0x80 }, shape))
    }

    /// The precision of its samples.
    pub(super) fn bits(&self) -> u8 {
        match self {
            Self::Jpeg(jpeg) => jpeg.bits,
            Self::Jpeg2000 { image, .. } => image.original_bit_depth(),
        }
    }

    /// Whether its samples are luma and chroma, if it tells. That outweighs the file's attributes.
    pub(super) fn is_ybr(&self) -> Option<bool> {
        match self {
            Self::Jpeg(jpeg) => jpeg.is_ycbcr,
            Self::Jpeg2000 { .. } => None,
        }
    }

    /// Its samples, pixel by pixel. Negative ones are in two's complement.
    pub(super) fn decode(&self) -> Result<Vec<u16>> {
        match self {
            Self::Jpeg(jpeg) => jpeg.decode(),
            Self::Jpeg2000 { image, is_signed } => {
                guard::contain(Codec::Dicom, || decode_jpeg2000(image, *is_signed))
            }
        }
    }
}

fn decode_jpeg2000(image: &Image<'_>, is_signed: bool) -> Result<Vec<u16>> {
    let mut context = DecoderContext::default();
    let decoded = image.decode(&mut context).map_err(damaged)?;
    let planes = decoded.components();
    // The decoder adds half the range to every sample, though only unsigned ones had lost it.
    let half = 1u16 << (image.original_bit_depth() - 1);
    let excess = if is_signed { half } else { 0 };
    let greatest = 2.0 * f32::from(half) - 1.0;
    let mut samples = vec![0; image.height() as usize * image.width() as usize * planes.len()];
    for (first, plane) in planes.iter().enumerate() {
        for (to, from) in samples[first..].iter_mut().step_by(planes.len()).zip(plane.samples()) {
            *to = (from.clamp(0.0, greatest).round_ties_even() as u16).wrapping_sub(excess);
        }
    }
    Ok(samples)
}
