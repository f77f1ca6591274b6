//! Arrays to image files.

use std::{borrow::Cow, io::Cursor};

use cenote_format::{Codec, DType, Error, Form, Media, Result, Tensor};
use image::{ExtendedColorType, codecs::bmp::BmpEncoder};
use tiff::{encoder::TiffEncoder, tags::Tag};

use super::jpeg;
use crate::guard;

type Encoded = Result<Vec<u8>, Box<dyn std::error::Error>>;

/// Encodes height × width × channels, or a mask's height × width, as a file of the same form.
///
/// It refuses a dtype or a number of channels that the codec would not give back. Only JPEG loses
/// anything: it has quality 95 and no chroma subsampling.
///
/// | Codec | Dtypes | Channels |
/// |---|---|---|
/// | JPEG | `uint8` | 1, 3 |
/// | PNG | `uint8`, `uint16` | 1 to 4 |
/// | WebP | `uint8` | 3, 4 |
/// | TIFF | all but `bool` and `bfloat16` | any |
/// | BMP | `uint8` | 1, 3, 4 |
/// | GIF | `uint8` | 1 |
pub fn encode(tensor: &Tensor, codec: Codec) -> Result<Media> {
    let (dtype, data) = (tensor.dtype(), &tensor.data()[..]);
    let shape @ [height, width, channels] = match *tensor.shape() {
        [height, width] if !data.is_empty() && !dtype.is_float() => [height, width, 1],
        [height, width, channels] if !data.is_empty() => [height, width, channels],
        ref shape => {
            return Err(Error::invalid(format!(
                "an image is height × width × channels and a mask is height × width whole numbers, \
                 with at least one pixel; this is {dtype} of shape {shape:?}"
            )));
        }
    };
    let max_side = match (codec, dtype, channels) {
        (Codec::Jpeg, DType::U8, 1 | 3) => 65_500,
        (Codec::Webp, DType::U8, 3 | 4) => 16_383,
        (Codec::Bmp, DType::U8, 1 | 3 | 4) | (Codec::Gif, DType::U8, 1) => 65_535,
        (Codec::Png, DType::U8 | DType::U16, 1..=4) => i32::MAX as usize,
        (Codec::Tiff, _, ..=65_535) if !matches!(dtype, DType::Bool | DType::BF16) => {
            i32::MAX as usize
        }
        _ => {
            return Err(Error::invalid(format!(
                "{codec} cannot keep pixels of {channels} × {dtype}; choose another codec, or none"
            )));
        }
    };
    if height.max(width) > max_side {
        return Err(Error::invalid(format!(
            "{codec} cannot keep {height}×{width} pixels: its longest side is {max_side}"
        )));
    }
    let form = Form::new(codec, dtype, tensor.shape());
    guard::check_size(&form)?;
    let file = match codec {
        Codec::Jpeg => jpeg::encode(data, shape).map_err(Into::into),
        Codec::Png => png(data, shape, dtype),
        Codec::Webp => webp(data, shape),
        Codec::Bmp => bmp(data, shape),
        Codec::Gif => gif(data, shape),
        _ => tiff(data, shape, dtype),
    };
    let file = file.map_err(|error| Error::invalid(format!("cannot encode {codec}: {error}")))?;
    Ok(Media::new(form, file.into()))
}

fn png(data: &[u8], [height, width, channels]: [usize; 3], dtype: DType) -> Encoded {
    use png::ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
    let (mut file, mut data) = (Vec::new(), Cow::Borrowed(data));
    let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color([Grayscale, GrayscaleAlpha, Rgb, Rgba][channels - 1]);
    encoder.set_compression(png::Compression::Fast);
    if dtype == DType::U16 {
        encoder.set_depth(png::BitDepth::Sixteen);
        data.to_mut().as_chunks_mut::<2>().0.iter_mut().for_each(|sample| sample.reverse());
    }
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&data)?;
    writer.finish()?;
    Ok(file)
}

fn webp(data: &[u8], [height, width, channels]: [usize; 3]) -> Encoded {
    use image_webp::{ColorType, WebPEncoder};
    let colours = if channels == 3 { ColorType::Rgb8 } else { ColorType::Rgba8 };
    let mut file = Vec::new();
    WebPEncoder::new(&mut file).encode(data, width as u32, height as u32, colours)?;
    Ok(file)
}

fn bmp(data: &[u8], [height, width, channels]: [usize; 3]) -> Encoded {
    let colours = match channels {
        1 => ExtendedColorType::L8,
        3 => ExtendedColorType::Rgb8,
        _ => ExtendedColorType::Rgba8,
    };
    let mut file = Vec::new();
    BmpEncoder::new(&mut file).encode(data, width as u32, height as u32, colours)?;
    Ok(file)
}

fn gif(data: &[u8], [height, width, _]: [usize; 3]) -> Encoded {
    let (height, width) = (height as u16, width as u16);
    let greys: Vec<u8> = (0..=255).flat_map(|grey| [grey; 3]).collect();
    let mut encoder = gif::Encoder::new(Vec::new(), width, height, &greys)?;
    encoder.write_frame(&gif::Frame {
        width,
        height,
        buffer: data.into(),
        ..Default::default()
    })?;
    Ok(encoder.into_inner()?)
}

/// One uncompressed strip. The tags are written one by one, to allow any dtype and channels.
fn tiff(data: &[u8], [height, width, channels]: [usize; 3], dtype: DType) -> Encoded {
    const UNSPECIFIED: u16 = 0;
    const ALPHA: u16 = 2;
    let (colour_space, extra) = match channels {
        2 => (1u16, vec![ALPHA]),
        3 => (2, vec![]),
        4 => (2, vec![ALPHA]),
        _ => (1, vec![UNSPECIFIED; channels - 1]),
    };
    let format: u16 = match dtype {
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => 2,
        _ if dtype.is_float() => 3,
        _ => 1,
    };
    let mut file = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut file)?;
    let mut page = encoder.image_directory()?;
    let strip = page.write_data(data)?;
    page.write_tag(Tag::ImageWidth, width as u32)?;
    page.write_tag(Tag::ImageLength, height as u32)?;
    page.write_tag(Tag::BitsPerSample, &vec![8 * dtype.size() as u16; channels][..])?;
    page.write_tag(Tag::Compression, 1u16)?;
    page.write_tag(Tag::PhotometricInterpretation, colour_space)?;
    page.write_tag(Tag::StripOffsets, u32::try_from(strip)?)?;
    page.write_tag(Tag::SamplesPerPixel, channels as u16)?;
    page.write_tag(Tag::RowsPerStrip, height as u32)?;
    page.write_tag(Tag::StripByteCounts, u32::try_from(data.len())?)?;
    page.write_tag(Tag::SampleFormat, &vec![format; channels][..])?;
    if !extra.is_empty() {
        page.write_tag(Tag::ExtraSamples, &extra[..])?;
    }
    page.finish()?;
    Ok(file.into_inner())
}
