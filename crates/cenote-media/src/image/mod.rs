//! Still images: JPEG, PNG, WebP, TIFF, BMP, GIF and PNM.
//!
//! Each codec's module has `header`, which also proves that the file is whole, and `samples`, which
//! gives the stored values in stored order, or `decode`, which gives a region of them. Palettes and
//! orientation are applied here, once.

mod bmp;
mod encode;
mod filter;
mod geometry;
mod gif;
mod header;
mod ifd;
pub(crate) mod jpeg;
mod native;
mod orientation;
mod png;
mod pnm;
mod recipe;
mod render;
mod resize;
mod samples;
mod tiff;
mod webp;

use std::path::Path;

use cenote_format::{Codec, Error, Form, Kind, Media, Result, Tensor};

pub use self::{
    encode::encode,
    filter::Filter,
    geometry::Rect,
    jpeg::JPEG_DECODER,
    recipe::{Decoding, Levels, Recipe, Reduction},
    render::Renderer,
};
use self::{
    geometry::{Pixels, Turn},
    header::Header,
};
use crate::guard;

/// Whether a file's name has an image's extension, in any case.
pub fn is_image_name(name: &str) -> bool {
    const EXTENSIONS: [&str; 15] = [
        "jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff", "bmp", "gif", "mpo", "pbm",
        "pgm", "ppm", "pnm",
    ];
    let extension = Path::new(name).extension();
    extension.is_some_and(|given| EXTENSIONS.iter().any(|known| given.eq_ignore_ascii_case(known)))
}

pub(crate) fn inspect(kind: Kind, file: &[u8]) -> Result<Form> {
    let header = read_header(file)?;
    let form = header.form(kind == Kind::Mask, header.orientation)?;
    guard::check_size(&form)?;
    Ok(form)
}

pub(crate) fn decode(media: &Media, region: Option<Rect>) -> Result<Tensor> {
    let (form, file) = (media.form(), &media.bytes()[..]);
    let header = open(media)?;
    let upright = Rect::whole(form.shape[0], form.shape[1]);
    let region = region.unwrap_or(upright);
    region.check_within(upright, "region", "image")?;

    let mut shape = form.shape.clone();
    shape[..2].copy_from_slice(&[region.height, region.width]);
    if region.area() == 0 {
        return Tensor::new(form.dtype, shape, Vec::new());
    }
    let turn = Turn::of(form.orientation);
    let wanted = turn.to_stored(region, upright);
    let depth = form.decoded_size() / upright.area();
    let mut data = Vec::new();
    let covered = match header.codec {
        Codec::Jpeg => {
            let request = jpeg::Request { wanted, by: 1, channels: depth, fast_dct: false };
            jpeg::decode(file, &header, request, &mut data)?
        }
        Codec::Webp => webp::decode(file, &header, wanted, depth, &mut data)?,
        _ => {
            let samples = read_samples(file, &header)?;
            data = match &header.palette {
                Some(palette) if shape.len() == 3 => palette.apply(&samples),
                _ => samples,
            };
            header.rect()
        }
    };
    data.truncate(covered.area() * depth);
    if covered == wanted && turn == Turn::NONE {
        return Tensor::new(form.dtype, shape, data);
    }
    let mut turned = vec![0; region.area() * depth];
    Pixels::new(&data, covered, depth).part(wanted).turn_into(turn, &mut turned);
    Tensor::new(form.dtype, shape, turned)
}

/// The header of a file that is about to be decoded, once it is known to agree with its form.
fn open(media: &Media) -> Result<Header> {
    let (mut header, form) = (read_header(media.bytes())?, media.form());
    if (header.codec, form.codec) == (Codec::TiffStraight, Codec::Tiff) {
        header.codec = Codec::Tiff;
    }
    let actual = header.form(form.shape.len() == 2, form.orientation)?;
    if (actual.codec, actual.dtype, &actual.shape) != (form.codec, form.dtype, &form.shape) {
        let (found, recorded) = (actual.dtype, form.dtype);
        return Err(Error::corrupt(format!(
            "the file is {actual} of {found}, but is recorded as {form} of {recorded}"
        )));
    }
    guard::check_size(form)?;
    Ok(header)
}

fn read_header(file: &[u8]) -> Result<Header> {
    let header = match file {
        [0xFF, 0xD8, 0xFF, ..] => jpeg::header(file),
        [0x89, b'P', b'N', b'G', ..] => png::header(file),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => {
            guard::contain(Codec::Webp, || webp::header(file))
        }
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => {
            guard::contain(Codec::Tiff, || tiff::header(file))
        }
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => gif::header(file),
        _ if pnm::is_pnm(file) => pnm::header(file),
        _ if bmp::is_bmp(file) => guard::contain(Codec::Bmp, || bmp::header(file)),
        _ => Err(foreign(file)),
    }?;
    if header.height == 0 || header.width == 0 {
        return Err(guard::damaged(header.codec, "its header gives it no pixels"));
    }
    Ok(header)
}

fn read_samples(file: &[u8], header: &Header) -> Result<Vec<u8>> {
    let samples = guard::contain(header.codec, || match header.codec {
        Codec::Png => png::samples(file, header),
        Codec::Tiff | Codec::TiffStraight => tiff::samples(file, header),
        Codec::Pnm => pnm::samples(file),
        Codec::Bmp => bmp::samples(file, header),
        _ => gif::samples(file, header),
    })?;
    if samples.len() != header.sample_bytes() {
        return Err(guard::damaged(header.codec, "its pixels do not match its header"));
    }
    Ok(samples)
}

/// Says what a file is instead, for the files that are most often taken for images.
fn foreign(file: &[u8]) -> Error {
    let other_image = match (file, file.get(4..12)) {
        (_, Some(b"ftypavif" | b"ftypavis")) => Some("AVIF"),
        (_, Some(b"ftypheic" | b"ftypheix" | b"ftypmif1")) => Some("HEIF"),
        (_, Some(b"jP  \r\n\x87\n")) | ([0xFF, 0x4F, 0xFF, 0x51, ..], _) => Some("JPEG 2000"),
        (_, Some(b"JXL \r\n\x87\n")) | ([0xFF, 0x0A, ..], _) => Some("JPEG XL"),
        ([b'P', b'7', b'\n', ..], _) => Some("PAM"),
        ([b'P', b'f' | b'F', b'\n', ..], _) => Some("PFM"),
        _ => None,
    };
    if let Some(name) = other_image {
        return Error::unsupported(format!("{name} images cannot be decoded; convert it first"));
    }
    let hint = match file.trim_ascii_start() {
        [b'<', ..] => " (it looks like HTML or XML)",
        text if text.starts_with(b"version https://git-lfs") => " (it is a Git LFS pointer)",
        _ if file.get(128..132) == Some(b"DICM") => " (it is DICOM, which is a volume)",
        _ => "",
    };
    Error::corrupt(format!("the file is not a JPEG, PNG, WebP, TIFF, BMP, GIF or PNM image{hint}"))
}
