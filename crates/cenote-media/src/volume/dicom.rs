//! A DICOM file's pixels, as pydicom's `pixel_array` gives them.

use std::io::Read;

use cenote_format::{Codec, DType, Error, Form, Result, Tensor};
use flate2::bufread::DeflateDecoder;

use super::dicom_frames::{self, Compression, Frame};
use super::dicom_tags::{self, Attributes, DOUBLE_PIXELS, FLOAT_PIXELS, Pixels};
use crate::{
    cursor::{Cursor, swap_bytes},
    guard::{self, undecodable},
};

pub(super) const BIG_ENDIAN: &str = "1.2.840.10008.1.2.2";
pub(super) const DEFLATED: &str = "1.2.840.10008.1.2.1.99";
const RUN_LENGTH: &str = "1.2.840.10008.1.2.5";

const SAMPLES: u32 = 0x0028_0002;
const COLOUR_MODEL: u32 = 0x0028_0004;
const PLANAR: u32 = 0x0028_0006;
const FRAMES: u32 = 0x0028_0008;
const ROWS: u32 = 0x0028_0010;
const COLUMNS: u32 = 0x0028_0011;
const BITS_ALLOCATED: u32 = 0x0028_0100;
const BITS_STORED: u32 = 0x0028_0101;
const SIGNED: u32 = 0x0028_0103;

fn damaged(cause: impl std::fmt::Display) -> Error {
    guard::damaged(Codec::Dicom, cause)
}

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    /// Pixel by pixel.
    Plain,
    /// Each frame colour by colour.
    Planar,
    /// Eight pixels in a byte.
    Bits,
    /// Two pixels in four bytes: both lumas, then the chromas that they share.
    HalfChroma,
    RunLength,
    Frames(Compression),
}

pub(super) struct Dicom<'a> {
    pub(super) form: Form,
    pub(super) attributes: Attributes<'a>,
    pixels: Pixels<'a>,
    storage: Storage,
    big_endian: bool,
    rows: usize,
    columns: usize,
    samples: usize,
    /// High bits of each value that are no part of it.
    unused_bits: u32,
    is_ybr: bool,
}

impl Dicom<'_> {
    /// Parses a file, which may first have to be inflated, and lends it to `task`.
    pub(super) fn with<T>(elements: &[u8], task: fn(Dicom<'_>) -> Result<T>) -> Result<T> {
        let (syntax, data_set) = dicom_tags::split(elements)?;
        if syntax != DEFLATED {
            return task(Dicom::parse(syntax, data_set)?);
        }
        let (mut inflated, most) = (Vec::new(), guard::size_limit()?.saturating_add(1));
        DeflateDecoder::new(data_set)
            .take(most)
            .read_to_end(&mut inflated)
            .map_err(|error| super::explain(Codec::Dicom, elements, &error))?;
        guard::check_bytes(inflated.len(), "the inflated file")?;
        task(Dicom::parse(syntax, &inflated)?)
    }
}

impl<'a> Dicom<'a> {
    fn parse(syntax: &str, data_set: &'a [u8]) -> Result<Self> {
        let big_endian = syntax == BIG_ENDIAN;
        let mut attributes = Attributes::new();
        let pixels = dicom_tags::walk(Cursor { rest: data_set, big_endian }, &mut attributes)?;
        let pixels = pixels.ok_or_else(|| {
            Error::invalid("the dicom file has no pixels: it is truncated, or is not an image")
        })?;
        let number = |tag| Cursor { rest: attributes.get(&tag)?, big_endian }.uint(2).ok();
        let text = |tag| attributes.get(&tag).map_or("", |value| dicom_tags::text(value));
        let required = |tag, name: &str| {
            let number = number(tag).filter(|&number| number > 0);
            number.map(|number| number as usize).ok_or_else(|| damaged(format!("it has no {name}")))
        };

        let (rows, columns) = (required(ROWS, "Rows")?, required(COLUMNS, "Columns")?);
        let (samples, bits) =
            (number(SAMPLES).unwrap_or(1), required(BITS_ALLOCATED, "BitsAllocated")?);
        let frames = match text(FRAMES) {
            "" => 1,
            count => {
                count.parse::<usize>().map_err(|_| damaged("NumberOfFrames is not a count"))?
            }
        };
        let dtype = match (pixels.tag, bits, number(SIGNED) == Some(1)) {
            (FLOAT_PIXELS, ..) => DType::F32,
            (DOUBLE_PIXELS, ..) => DType::F64,
            (_, 1, _) | (_, 8, false) => DType::U8,
            (_, 8, true) => DType::I8,
            (_, 16, false) => DType::U16,
            (_, 16, true) => DType::I16,
            (_, 32, false) => DType::U32,
            (_, 32, true) => DType::I32,
            (_, 64, false) => DType::U64,
            (_, 64, true) => DType::I64,
            _ => return Err(undecodable(Codec::Dicom, format!("{bits} bits a value"))),
        };
        let model = text(COLOUR_MODEL);
        let is_ybr = samples == 3 && model.starts_with("YBR_FULL");
        if !matches!(samples, 1 | 3) || (is_ybr && (dtype != DType::U8 || bits == 1)) {
            return Err(undecodable(Codec::Dicom, format!("{samples} such values a pixel")));
        }
        let storage = if pixels.encapsulated && syntax == RUN_LENGTH && bits > 1 {
            Storage::RunLength
        } else if pixels.encapsulated {
            Storage::Frames(Compression::of(syntax)?)
        } else if bits == 1 {
            Storage::Bits
        } else if is_ybr && model == "YBR_FULL_422" {
            Storage::HalfChroma
        } else if samples == 3 && number(PLANAR) == Some(1) {
            Storage::Planar
        } else {
            Storage::Plain
        };

        let samples = samples as usize;
        let shape = [(frames, frames > 1), (rows, true), (columns, true), (samples, samples > 1)];
        let shape: Vec<usize> = shape.iter().filter(|axis| axis.1).map(|axis| axis.0).collect();
        let form = Form::new(Codec::Dicom, dtype, shape);
        guard::check_size(&form)?;
        let stored_bits = number(BITS_STORED).filter(|&stored| stored > 0 && dtype.is_integer());
        let unused_bits =
            stored_bits.map_or(0, |stored| (bits as u32).saturating_sub(stored as u32));
        Ok(Self {
            form,
            attributes,
            pixels,
            storage,
            big_endian,
            rows,
            columns,
            samples,
            unused_bits,
            is_ybr,
        })
    }

    /// Pixels in a frame.
    fn area(&self) -> usize {
        self.rows * self.columns
    }

    /// The bytes of uncompressed pixels, with any padding to a whole word.
    fn plain(&self) -> Result<&'a [u8]> {
        let size = match (self.storage, self.form.decoded_size()) {
            (Storage::Bits, size) => size.div_ceil(8),
            (Storage::HalfChroma, size) => size.div_ceil(6) * 4,
            (_, size) => size,
        };
        let data = self.pixels.fragments[0];
        if data.len() < size {
            let (form, given) = (&self.form, data.len());
            return Err(damaged(format!("{form} needs {size} bytes of pixels, not {given}")));
        }
        Ok(&data[..data.len().min(size.next_multiple_of(2))])
    }

    pub(super) fn check(self) -> Result<Form> {
        match self.storage {
            Storage::RunLength => self.run_lengths().map(drop)?,
            Storage::Frames(compression) => self.for_each_frame(compression, |_| Ok(()))?,
            _ => self.plain().map(drop)?,
        }
        Ok(self.form)
    }

    pub(super) fn decode(self) -> Result<Tensor> {
        let (dtype, size) = (self.form.dtype, self.form.decoded_size());
        let mut data = match self.storage {
            Storage::RunLength => self.run_lengths()?,
            Storage::Frames(compression) => return self.decode_frames(compression),
            _ => self.unpack(self.plain()?.to_vec()),
        };
        data.truncate(size);
        clear_unused_bits(&mut data, dtype, self.unused_bits);
        if self.is_ybr {
            data.as_chunks_mut().0.iter_mut().for_each(to_rgb);
        }
        Tensor::new(dtype, &self.form.shape, data)
    }

    fn for_each_frame(
        &self,
        compression: Compression,
        mut visit: impl FnMut(Frame<'_>) -> Result<()>,
    ) -> Result<()> {
        let (width, frames) =
            (self.form.dtype.size(), dicom_frames::frames(&self.pixels.fragments));
        if width > 2 {
            return Err(undecodable(
                Codec::Dicom,
                format!("compressed {} pixels", self.form.dtype),
            ));
        } else if frames.len() * self.area() * self.samples * width != self.form.decoded_size() {
            return Err(damaged(format!("its compressed frames do not make {}", self.form)));
        }
        for data in &frames {
            let frame = Frame::open(compression, data, [self.rows, self.columns, self.samples])?;
            if usize::from(frame.bits()) > 8 * width {
                return Err(damaged(format!(
                    "a compressed frame has {} bits a value",
                    frame.bits()
                )));
            }
            visit(frame)?;
        }
        Ok(())
    }

    fn decode_frames(&self, compression: Compression) -> Result<Tensor> {
        let (dtype, mut data) = (self.form.dtype, Vec::new());
        self.for_each_frame(compression, |frame| {
            let (start, samples) = (data.len(), frame.decode()?);
            match dtype.size() {
                1 => data.extend(samples.iter().map(|&sample| sample as u8)),
                _ => data.extend(samples.iter().flat_map(|sample| sample.to_le_bytes())),
            }
            // As in pydicom, JPEG 2000's own precision outweighs `BitsStored`.
            let unused_bits = match compression {
                Compression::Jpeg => self.unused_bits,
                Compression::Jpeg2000 => 8 * dtype.size() as u32 - u32::from(frame.bits()),
            };
            clear_unused_bits(&mut data[start..], dtype, unused_bits);
            if self.samples == 3 && dtype == DType::U8 && frame.is_ybr().unwrap_or(self.is_ybr) {
                data[start..].as_chunks_mut().0.iter_mut().for_each(to_rgb);
            }
            Ok(())
        })?;
        Tensor::new(dtype, &self.form.shape, data)
    }

    fn unpack(&self, mut data: Vec<u8>) -> Vec<u8> {
        let width = self.form.dtype.size();
        if self.big_endian {
            let word = if self.pixels.in_words && self.storage != Storage::Bits { 2 } else { 1 };
            swap_bytes(&mut data, width.max(word));
        }
        match self.storage {
            Storage::Bits => {
                data.iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1)).collect()
            }
            Storage::HalfChroma => (data.as_chunks().0.iter())
                .flat_map(|&[left, right, blue, red]| [left, blue, red, right, blue, red])
                .collect(),
            Storage::Planar => {
                let mut pixels = Vec::with_capacity(data.len());
                for frame in data.chunks_exact(3 * self.area() * width) {
                    let places =
                        (0..self.area()).flat_map(|at| [0, 1, 2].map(|c| c * self.area() + at));
                    places.for_each(|place| pixels.extend(&frame[place * width..][..width]));
                }
                pixels
            }
            Storage::Plain | Storage::RunLength | Storage::Frames(_) => data,
        }
    }

    /// Each frame has one segment for each byte of each colour, the highest byte first.
    fn run_lengths(&self) -> Result<Vec<u8>> {
        let (width, size) = (self.form.dtype.size(), self.form.decoded_size());
        let (step, fragments) = (width * self.samples, &self.pixels.fragments);
        // Two bytes stand for 128 at most.
        let most = 64 * fragments.iter().map(|fragment| fragment.len()).sum::<usize>();
        if fragments.len() * self.area() * step != size || size > most {
            return Err(damaged(format!("its compressed frames do not make {}", self.form)));
        }
        let (mut data, mut plane) = (vec![0; size], Vec::new());
        for (frame, fragment) in data.chunks_exact_mut(self.area() * step).zip(fragments) {
            let mut header = Cursor::little(fragment);
            if header.uint(4)? != step as u64 || step > 15 {
                return Err(damaged("a compressed frame has the wrong number of segments"));
            }
            for segment in 0..step {
                let mut runs = Cursor::little(fragment).after(header.uint(4)?)?;
                plane.clear();
                while plane.len() < self.area() {
                    match runs.int(1)? {
                        -128 => {}
                        count @ 0.. => plane.extend(runs.take(count as u64 + 1)?),
                        count => plane.resize(plane.len() + (1 - count) as usize, runs.take(1)?[0]),
                    }
                }
                let place = segment / width * width + (width - 1 - segment % width);
                frame[place..]
                    .iter_mut()
                    .step_by(step)
                    .zip(&plane)
                    .for_each(|(to, from)| *to = *from);
            }
        }
        Ok(data)
    }
}

/// Replaces the unused bits of each value with zeros, or with its sign.
fn clear_unused_bits(data: &mut [u8], dtype: DType, unused: u32) {
    let signed = matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64);
    match dtype.size() {
        _ if unused == 0 => {}
        1 => clear_high_bits::<1>(data, unused, signed),
        2 => clear_high_bits::<2>(data, unused, signed),
        4 => clear_high_bits::<4>(data, unused, signed),
        _ => clear_high_bits::<8>(data, unused, signed),
    }
}

fn clear_high_bits<const N: usize>(data: &mut [u8], unused: u32, signed: bool) {
    let shift = 64 - 8 * N as u32 + unused;
    for value in data.as_chunks_mut::<N>().0 {
        let mut wide = [0; 8];
        wide[..N].copy_from_slice(value);
        let high = u64::from_le_bytes(wide) << shift;
        let kept = if signed { (high as i64 >> shift) as u64 } else { high >> shift };
        value.copy_from_slice(&kept.to_le_bytes()[..N]);
    }
}

/// ITU-T T.871's conversion, in single precision as pydicom does it.
fn to_rgb(pixel: &mut [u8; 3]) {
    const BLUE_IN_GREEN: f32 = (-0.114 * 1.772 / 0.587f64) as f32;
    const RED_IN_GREEN: f32 = (-0.299 * 1.402 / 0.587f64) as f32;
    let [luma, blue, red] = pixel.map(f32::from);
    let (blue, red) = (blue - 128.0, red - 128.0);
    let green = luma + blue * BLUE_IN_GREEN + red * RED_IN_GREEN;
    *pixel = [luma + red * 1.402, green, luma + blue * 1.772].map(|value| (value + 0.5) as u8);
}
