//! JPEG in pure Rust. It always decodes the whole image, with its one DCT.

use cenote_format::{Codec, Result};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use zune_jpeg::{
    JpegDecoder,
    zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions},
};

use crate::{
    guard,
    image::{Rect, header::Header},
};

pub(super) const NAME: &str = "zune-jpeg";
pub(super) const DECODES_ARITHMETIC: bool = false;
pub(super) const DECODES_ALL_PRECISIONS: bool = false;
pub(super) const REDUCES: bool = false;

pub(super) struct Decoder<'a> {
    file: &'a [u8],
    whole: Rect,
}

impl<'a> Decoder<'a> {
    pub(super) fn open(file: &'a [u8], header: &Header, _wanted: Rect, _by: usize) -> Result<Self> {
        Ok(Self { file, whole: header.rect() })
    }

    pub(super) fn covered(&self) -> Rect {
        self.whole
    }

    /// Fills `out` with grey, RGB or CMYK.
    pub(super) fn run(self, channels: usize, _fast_dct: bool, out: &mut [u8]) -> Result<()> {
        let colours = match channels {
            1 => ColorSpace::Luma,
            3 => ColorSpace::RGB,
            _ => ColorSpace::CMYK,
        };
        let options = DecoderOptions::default()
            .set_strict_mode(false)
            .set_max_height(self.whole.height)
            .set_max_width(self.whole.width)
            .jpeg_set_out_colorspace(colours);
        guard::contain(Codec::Jpeg, || {
            let damaged = |error| guard::damaged(Codec::Jpeg, error);
            let mut decoder = JpegDecoder::new_with_options(ZCursor::new(self.file), options);
            decoder.decode_headers().map_err(damaged)?;
            if decoder.output_buffer_size() != Some(out.len()) {
                return Err(guard::damaged(Codec::Jpeg, "its headers disagree about its size"));
            }
            decoder.decode_into(out).map_err(damaged)
        })
    }
}

pub(in crate::image) fn encode(pixels: &[u8], shape: [usize; 3]) -> Result<Vec<u8>, String> {
    let [height, width, channels] = shape;
    let colours = if channels == 1 { ColorType::Luma } else { ColorType::Rgb };
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, super::QUALITY);
    encoder.set_sampling_factor(SamplingFactor::F_1_1);
    let done = encoder.encode(pixels, width as u16, height as u16, colours);
    done.map(|()| file).map_err(|error| error.to_string())
}
