use cenote_kernels::{Channels, Conversion, Number, cpu, pixel};
use half::{bf16, f16};

use crate::images::speckled;

#[test]
fn every_byte_has_the_bits_of_a_division() {
    for byte in 0..=255 {
        assert_eq!(pixel::normalized(byte, 0.0, 1.0), f32::from(byte) / 255.0);
    }
}

#[test]
fn short_floats_round_to_even() {
    // Each exponent, and each tie of either type with its neighbours.
    let ties = (0..1 << 20).map(|upper: u32| upper << 12);
    for number in ties.flat_map(|tie| [tie.wrapping_sub(1), tie, tie + 1]).map(f32::from_bits) {
        let (half, brain) = (pixel::f16_bits(number), pixel::bf16_bits(number));
        if number.is_nan() {
            assert!(f16::from_bits(half).is_nan() && bf16::from_bits(brain).is_nan());
        } else {
            assert_eq!(half, f16::from_f32(number).to_bits(), "{number}");
            assert_eq!(brain, bf16::from_f32(number).to_bits(), "{number}");
        }
    }
}

fn expected(conversion: &Conversion<'_>, images: &[u8], [pixels, channels]: [usize; 2]) -> Vec<u8> {
    let number = |mut at: usize| {
        if conversion.channels == Channels::ToFirst {
            let within = at % (pixels * channels);
            at = at - within + within % pixels * channels + within / pixels;
        }
        let step = if conversion.channels == Channels::First { pixels } else { 1 };
        let channel = at / step % conversion.mean.len();
        let float =
            (f32::from(images[at]) / 255.0 - conversion.mean[channel]) / conversion.std[channel];
        match conversion.number {
            Number::U8 => vec![images[at]],
            Number::F16 => f16::from_f32(float).to_le_bytes().to_vec(),
            Number::BF16 => bf16::from_f32(float).to_le_bytes().to_vec(),
            Number::F32 => float.to_le_bytes().to_vec(),
        }
    };
    (0..images.len()).flat_map(number).collect()
}

#[test]
fn conversions_equal_their_steps() {
    let (mean, std) = ([0.485, 0.456, 0.406, -3.0, 0.0], [0.229, 0.224, 0.225, 70.0, -0.5]);
    for shape @ [pixels, channels] in
        [[0, 3], [1, 3], [256, 3], [601, 3], [300, 1], [300, 2], [300, 5]]
    {
        let images = speckled([pixels, channels]);
        for number in [Number::U8, Number::F16, Number::BF16, Number::F32] {
            let orders = [Channels::Last, Channels::First, Channels::ToFirst];
            for (means, channels) in
                orders.into_iter().flat_map(|order| [(1, order), (channels, order)])
            {
                let conversion =
                    Conversion { number, mean: &mean[..means], std: &std[..means], channels };
                let mut out = vec![77; images.len() * number.size()];
                cpu::convert(&conversion, &images, shape, &mut out);
                assert!(
                    out == expected(&conversion, &images, shape),
                    "{conversion:?} of {shape:?}"
                );
            }
        }
    }
}
