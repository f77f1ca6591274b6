//! WAV whose samples each stand alone, and so need no decoder.

use std::ops::Range;

use bytes::Bytes;
use cenote_format::{Codec, DType, Error, Form, Media, Rate, Result, Tensor};

use crate::{
    cursor::{Cursor, swap_bytes},
    guard::{damaged, truncated, undecodable},
};

const INTEGERS: u64 = 1;
const MICROSOFT_ADPCM: u64 = 2;
const FLOATS: u64 = 3;
const A_LAW: u64 = 6;
const MU_LAW: u64 = 7;
const IMA_ADPCM: u64 = 0x11;
const EXTENSIBLE: u64 = 0xfffe;

/// Programs that write to a pipe leave a length of 0, or of about 2 or 4 GiB.
fn is_placeholder(length: u64) -> bool {
    matches!(length, 0x7fff_0000..=0x8000_0000 | 0xffff_0000..=0xffff_ffff)
}

/// The value of each byte in ITU-T G.711's A-law, which inverts every other bit.
fn from_a_law(byte: u8) -> i16 {
    let (byte, is_positive) = (byte ^ 0x55, byte >= 0x80);
    let step = i16::from(byte & 15) << 4 | 8;
    let size = match byte >> 4 & 7 {
        0 => step,
        segment => (step + 0x100) << (segment - 1),
    };
    if is_positive { size } else { -size }
}

/// The same for its µ-law, which inverts every bit, and adds a bias before it takes the segment.
fn from_mu_law(byte: u8) -> i16 {
    const BIAS: i16 = 0x84;
    let (byte, is_positive) = (!byte, byte >= 0x80);
    let size = ((i16::from(byte & 15) * 8 + BIAS) << (byte >> 4 & 7)) - BIAS;
    if is_positive { size } else { -size }
}

/// Names an encoding that cannot be decoded.
fn unknown_encoding(tag: u64, bits: u64) -> Error {
    let name = match tag {
        INTEGERS => format!("{bits}-bit integers"),
        FLOATS => format!("{bits}-bit floats"),
        MICROSOFT_ADPCM | IMA_ADPCM => "big-endian ADPCM".into(),
        0x14 | 0x40 | 0x45 | 0x64 => "G.721, G.723 or G.726 ADPCM".into(),
        0x20 => "Yamaha ADPCM".into(),
        0x31 => "GSM 6.10".into(),
        0x38 => "NMS ADPCM".into(),
        0x50 | 0x55 => "MPEG audio".into(),
        0x65 | 0x28f => "G.722".into(),
        _ => format!("the encoding number {tag:#x}"),
    };
    undecodable(Codec::Wav, name)
}

pub(super) struct Wav<'a> {
    dtype: DType,
    /// The number of its encoding.
    tag: u64,
    big_endian: bool,
    /// Bytes in one stored value.
    width: usize,
    channels: usize,
    rate: Option<Rate>,
    data: &'a [u8],
}

impl<'a> Wav<'a> {
    /// Gives `None` for a whole file whose samples are ADPCM.
    pub(super) fn read(file: &'a [u8]) -> Result<Option<Self>> {
        Self::parse(file, false)
    }

    /// Of a file's first bytes, the samples are all that follows the header.
    fn parse(file: &'a [u8], is_start: bool) -> Result<Option<Self>> {
        let cut = |_| truncated(Codec::Wav, file);
        let big_endian = file.starts_with(b"RIFX");
        let mut chunks = Cursor { rest: file, big_endian }.after(4)?;
        let unfinished = chunks.uint(4)? <= 36;
        chunks.take(4)?;
        let (mut format, mut long_length) = (None, None);
        let data = loop {
            let (name, length) = (chunks.take(4).map_err(cut)?, chunks.uint(4).map_err(cut)?);
            if name == b"data" && is_start {
                break chunks.rest;
            } else if name == b"data" {
                let length = long_length.filter(|&long| long > 0).unwrap_or(length);
                break match chunks.take(length) {
                    Ok([]) if unfinished => chunks.rest,
                    Err(_) if is_placeholder(length) => chunks.rest,
                    data => data.map_err(cut)?,
                };
            }
            let body = Cursor { rest: chunks.take(length + length % 2).map_err(cut)?, big_endian };
            match name {
                b"fmt " => format = Some(body),
                b"ds64" => long_length = Some(body.after(8)?.uint(8)?),
                _ => {}
            }
        };

        let format = format.ok_or_else(|| damaged(Codec::Wav, "it has no fmt chunk"))?;
        let field = |offset, width| format.after(offset)?.uint(width);
        let tag = if field(0, 2)? == EXTENSIBLE { field(24, 4)? & 0xffff } else { field(0, 2)? };
        let (channels, block, bits) =
            (field(2, 2)? as usize, field(12, 2)? as usize, field(14, 2)?);
        let is_law = matches!(tag, A_LAW | MU_LAW);
        let width = if is_law { 1 } else { bits.div_ceil(8) as usize };
        let rate = Rate::new(field(4, 4)? as u32, 1);
        let dtype = match (tag, width) {
            _ if channels == 0 || rate.is_none() => {
                return Err(damaged(Codec::Wav, "it has no channels or no sample rate"));
            }
            (INTEGERS, 1) => DType::U8,
            (INTEGERS, 2) | (A_LAW | MU_LAW, _) => DType::I16,
            (INTEGERS, 3 | 4) => DType::I32,
            (FLOATS, 4) => DType::F32,
            (FLOATS, 8) => DType::F64,
            (MICROSOFT_ADPCM | IMA_ADPCM, _) if !big_endian => return Ok(None),
            _ => return Err(unknown_encoding(tag, bits)),
        };
        if !is_law && ![0, width, channels * width].contains(&block) {
            let layout = format!("{channels} × {bits} bits in blocks of {block} bytes");
            return Err(undecodable(Codec::Wav, layout));
        }
        Ok(Some(Self { dtype, tag, big_endian, width, channels, rate, data }))
    }

    pub(super) fn form(&self) -> Form {
        let shape = [self.data.len() / (self.width * self.channels), self.channels];
        let mut form = Form::new(Codec::Wav, self.dtype, shape);
        form.rate = self.rate;
        form
    }

    /// `file` is what this was read from.
    pub(super) fn samples(&self, file: &Bytes, samples: Range<usize>) -> Result<Bytes> {
        let offset = |sample: usize| sample.saturating_mul(self.width * self.channels);
        let data = self.data.get(offset(samples.start)..offset(samples.end));
        let data = data.ok_or_else(|| truncated(Codec::Wav, file))?;
        let mut data = file.slice_ref(data);
        if self.big_endian {
            let mut swapped = data.to_vec();
            swap_bytes(&mut swapped, self.width);
            data = swapped.into();
        }
        Ok(match (self.tag, self.width) {
            (A_LAW, _) => data.iter().flat_map(|&byte| from_a_law(byte).to_le_bytes()).collect(),
            (MU_LAW, _) => data.iter().flat_map(|&byte| from_mu_law(byte).to_le_bytes()).collect(),
            (_, 3) => data
                .as_chunks()
                .0
                .iter()
                .flat_map(|&[low, mid, high]| [0, low, mid, high])
                .collect(),
            _ => data,
        })
    }
}

/// Where a WAV file's samples are, so that some can be decoded from a part of the file.
pub struct WavLayout {
    /// With no samples.
    format: Wav<'static>,
    start: u64,
}

impl WavLayout {
    /// From a file's first bytes, if they hold its whole header and its samples are plain.
    pub fn new(first_bytes: &[u8]) -> Option<Self> {
        let wav = Wav::parse(first_bytes, true).ok()??;
        let start = (first_bytes.len() - wav.data.len()) as u64;
        let Wav { dtype, tag, big_endian, width, channels, rate, .. } = wav;
        Some(Self {
            format: Wav { dtype, tag, big_endian, width, channels, rate, data: &[] },
            start,
        })
    }

    /// The bytes of the file that hold some samples.
    pub fn range(&self, samples: Range<usize>) -> Range<u64> {
        let size = (self.format.width * self.format.channels) as u64;
        let offset = |sample: usize| size.saturating_mul(sample as u64).saturating_add(self.start);
        offset(samples.start)..offset(samples.end)
    }

    /// The samples in the bytes of a [`range`](Self::range), as samples × channels.
    pub fn decode(&self, part: &Bytes) -> Result<Tensor> {
        let wav = Wav { data: part, ..self.format };
        let form = wav.form();
        Tensor::new(form.dtype, &form.shape, wav.samples(part, 0..form.shape[0])?)
    }
}

/// Makes a WAV file of samples × channels, or of a vector, so that an array can keep its rate.
///
/// The dtype is `uint8`, `int16`, `int32`, `float32` or `float64`, and decodes unchanged.
pub fn encode_wav(samples: &Tensor, rate: u32) -> Result<Media> {
    let refuse = |what: String| Error::invalid(format!("WAV cannot hold {what}"));
    let (dtype, data) = (samples.dtype(), samples.data());
    let tag = match dtype {
        DType::U8 | DType::I16 | DType::I32 => INTEGERS,
        DType::F32 | DType::F64 => FLOATS,
        _ => return Err(refuse(format!("{dtype}; use uint8, int16, int32, float32 or float64"))),
    };
    let channels = match *samples.shape() {
        [_] => 1,
        [_, channels @ 1..=1024] => channels as u64,
        ref shape => {
            return Err(refuse(format!("the shape {shape:?}; give samples × 1 to 1,024 channels")));
        }
    };
    let (size, width, rate) = (data.len() as u64, dtype.size() as u64, u64::from(rate));
    if rate == 0 || (rate * channels * width).max(size + 37) > u32::MAX.into() {
        return Err(refuse(format!("{size} bytes at {rate} samples a second")));
    }

    let mut file = Vec::with_capacity(data.len() + 45);
    let mut put = |name: &[u8], fields: &[(u64, usize)]| {
        file.extend(name);
        fields.iter().for_each(|(number, width)| file.extend(&number.to_le_bytes()[..*width]));
    };
    put(b"RIFF", &[(36 + size + size % 2, 4)]);
    put(b"WAVEfmt ", &[(16, 4), (tag, 2), (channels, 2), (rate, 4)]);
    put(b"", &[(rate * channels * width, 4), (channels * width, 2), (8 * width, 2)]);
    put(b"data", &[(size, 4)]);
    put(data, &[(0, data.len() % 2)]);
    Ok(Media::new(super::inspect(&file)?, file.into()))
}
