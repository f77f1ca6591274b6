//! Conversions of whole images, in one pass.

use super::loops::{BLOCK, split, vectorised};
use crate::{
    Channels, Conversion, Number,
    pixel::{bf16_bits, f16_bits, normalized},
};

/// Converts any number of images, each of `[pixels, channels]`, that lie end to end.
pub fn convert(conversion: &Conversion<'_>, images: &[u8], shape: [usize; 2], out: &mut [u8]) {
    let &Conversion { number, mean, std, .. } = conversion;
    assert_eq!(out.len(), images.len() * number.size(), "the result is not of the images' size");
    if images.is_empty() {
        return;
    }
    assert!(images.len().is_multiple_of(shape[0] * shape[1]), "the images are not of their size");
    assert!(mean.len() == std.len() && [1, shape[1]].contains(&mean.len()), "the means do not fit");
    let (half, brain) = (|n| f16_bits(n).to_le_bytes(), |n| bf16_bits(n).to_le_bytes());
    match number {
        Number::U8 => run(conversion, images, shape, out, |byte, _| [byte]),
        Number::F16 => run(conversion, images, shape, out, |_, float| half(float)),
        Number::BF16 => run(conversion, images, shape, out, |_, float| brain(float)),
        Number::F32 => run(conversion, images, shape, out, |_, float| float.to_le_bytes()),
    }
}

/// `encode` takes a byte and its float.
fn run<const SIZE: usize>(
    &Conversion { mean, std, channels: order, .. }: &Conversion<'_>,
    images: &[u8],
    [pixels, channels]: [usize; 2],
    out: &mut [u8],
    encode: impl Fn(u8, f32) -> [u8; SIZE],
) {
    let out = out.as_chunks_mut::<SIZE>().0;
    let convert_run = |bytes: &[u8], channel: usize, out: &mut [[u8; SIZE]]| {
        let (mean, std) = (mean[channel % mean.len()], std[channel % std.len()]);
        vectorised(
            #[inline(always)]
            || {
                for (number, &byte) in out.iter_mut().zip(bytes) {
                    *number = encode(byte, normalized(byte, mean, std));
                }
            },
        );
    };
    if order == Channels::ToFirst && channels > 1 {
        let mut planes = [[0; BLOCK]; 3];
        let length = pixels * channels;
        for (image, out) in images.chunks_exact(length).zip(out.chunks_exact_mut(length)) {
            for (first, block) in (0..).step_by(BLOCK).zip(image.chunks(BLOCK * channels)) {
                if channels == 3 {
                    vectorised(
                        #[inline(always)]
                        || split(block.as_chunks().0, &mut planes),
                    );
                }
                for channel in 0..channels {
                    let plane = &mut planes[channel % 3][..block.len() / channels];
                    if channels != 3 {
                        for (byte, pixel) in plane.iter_mut().zip(block.chunks_exact(channels)) {
                            *byte = pixel[channel];
                        }
                    }
                    convert_run(plane, channel, &mut out[channel * pixels + first..]);
                }
            }
        }
    } else if mean.len() == 1 {
        convert_run(images, 0, out);
    } else if order == Channels::First {
        for (channel, (plane, out)) in images.chunks(pixels).zip(out.chunks_mut(pixels)).enumerate()
        {
            convert_run(plane, channel, out);
        }
    } else {
        // The numbers are repeated, since a loop over three channels would not vectorise.
        let (means, stds) = (mean.repeat(128), std.repeat(128));
        vectorised(
            #[inline(always)]
            || {
                for (bytes, out) in images.chunks(means.len()).zip(out.chunks_mut(means.len())) {
                    for (((number, &byte), &mean), &std) in
                        out.iter_mut().zip(bytes).zip(&means).zip(&stds)
                    {
                        *number = encode(byte, normalized(byte, mean, std));
                    }
                }
            },
        );
    }
}
