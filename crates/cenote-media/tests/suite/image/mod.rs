//! Images, and the small files that their tests are made of.

mod codecs;
mod pillow;
mod reduced;
mod refusals;
mod regions;
mod render;
mod stored;

use cenote_format::{Codec, Kind, Media, Result, Tensor};
use cenote_media::{Decoding, Filter, Levels, Recipe, Rect, Reduction, Renderer};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use rand::prelude::*;

const HAS_TURBOJPEG: bool = cfg!(feature = "turbojpeg");

fn noise(shape: &[usize], seed: u64) -> Tensor {
    let mut data = vec![0u8; shape.iter().product()];
    StdRng::seed_from_u64(seed).fill_bytes(&mut data);
    Tensor::from_vec(shape, data).unwrap()
}

fn inspect(file: &[u8]) -> Result<Media> {
    cenote_media::inspect(Kind::Image, file.to_vec().into())
}

fn decode(file: &[u8]) -> Result<Tensor> {
    cenote_media::decode(Kind::Image, &inspect(file)?)
}

/// A JPEG of noise, from an encoder other than the crate's own.
fn jpeg(
    [height, width]: [usize; 2],
    colours: ColorType,
    configure: impl FnOnce(&mut Encoder<&mut Vec<u8>>),
) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 90);
    encoder.set_sampling_factor(SamplingFactor::F_2_2);
    configure(&mut encoder);
    let pixels = noise(&[height, width, 4], 1);
    encoder.encode(pixels.data(), width as u16, height as u16, colours).unwrap();
    file
}

/// An APP1 payload with an orientation.
fn exif(orientation: u8) -> Vec<u8> {
    let start = b"Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
    [&start[..], &[orientation, 0, 0, 0, 0, 0, 0]].concat()
}

fn oriented_jpeg(size: [usize; 2], orientation: u8) -> Vec<u8> {
    jpeg(size, ColorType::Rgb, |encoder| encoder.add_app_segment(1, exif(orientation)).unwrap())
}

/// A small file of every codec.
fn one_of_each() -> Vec<Vec<u8>> {
    let encode = |codec, channels| {
        cenote_media::encode(&noise(&[13, 19, channels], 2), codec).unwrap().bytes().to_vec()
    };
    vec![
        encode(Codec::Jpeg, 3),
        oriented_jpeg([40, 50], 6),
        jpeg([20, 30], ColorType::Rgb, |encoder| encoder.set_progressive(true)),
        jpeg([20, 30], ColorType::Cmyk, |encoder| encoder.set_restart_interval(1)),
        encode(Codec::Png, 3),
        encode(Codec::Webp, 4),
        encode(Codec::Tiff, 3),
        encode(Codec::Bmp, 3),
        encode(Codec::Bmp, 1),
        encode(Codec::Gif, 1),
        [&b"P6 19 13 255\n"[..], noise(&[13, 19, 3], 2).data()].concat(),
    ]
}

fn random_rect(random: &mut StdRng, height: usize, width: usize) -> Rect {
    let (top, left) = (random.random_range(0..height), random.random_range(0..width));
    let (height, width) =
        (random.random_range(1..=height - top), random.random_range(1..=width - left));
    Rect { top, left, height, width }
}

fn slice(image: &Tensor, Rect { top, left, height, width }: Rect) -> Tensor {
    let mut shape = image.shape().to_vec();
    let depth = image.data().len() / (shape[0] * shape[1]);
    let rows = image.data().chunks(shape[1] * depth).skip(top).take(height);
    let data: Vec<u8> =
        rows.flat_map(|row| &row[left * depth..][..width * depth]).copied().collect();
    shape[..2].copy_from_slice(&[height, width]);
    Tensor::new(image.dtype(), shape, data).unwrap()
}

fn render(
    renderer: &mut Renderer,
    image: impl Into<cenote_format::Value>,
    recipe: &Recipe,
) -> Result<Tensor> {
    let Rect { height, width, .. } =
        recipe.window.unwrap_or(Rect::whole(recipe.height, recipe.width));
    let mut out = vec![77u8; height * width * 3];
    renderer.render(&image.into(), recipe, &mut out)?;
    Tensor::from_vec([height, width, 3], out)
}

/// The largest difference between the bytes of two tensors of one dtype and shape.
fn distance(a: &Tensor, b: &Tensor) -> u8 {
    assert_eq!((a.dtype(), a.shape()), (b.dtype(), b.shape()));
    a.data().iter().zip(b.data()).map(|(a, b)| a.abs_diff(*b)).max().unwrap_or(0)
}
