//! Noise that depends only on a key and a position.

use crate::number::rounded;

/// Bell-shaped noise for erasing. Any part of it can be made alone, in any order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    /// Chooses the noise.
    pub key: u64,
    /// Of red, green and blue, in levels of 255.
    pub mean: [f32; 3],
    /// Of red, green and blue, in levels of 255, before the noise is cut to fit a byte.
    pub std: [f32; 3],
}

impl Noise {
    /// Noise that has a mean of 0 and a deviation of about 1 once it is normalised for ImageNet.
    pub const fn imagenet(key: u64) -> Self {
        Self { key, mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375] }
    }

    /// The pixel at a position.
    #[inline(always)]
    pub fn pixel(&self, position: u32) -> [u8; 3] {
        let level = |channel: u32, mean: f32, std: f32| {
            rounded(mean + std * self.normal(position.wrapping_mul(3).wrapping_add(channel)))
        };
        let Self { mean, std, .. } = *self;
        [level(0, mean[0], std[0]), level(1, mean[1], std[1]), level(2, mean[2], std[2])]
    }

    /// A number with a mean of 0 and a deviation of 1. It is the sum of four uniform ones, so its
    /// distribution is within 0.01 of the normal one, and it stays within ±3.46.
    #[inline(always)]
    pub fn normal(&self, counter: u32) -> f32 {
        let stir = |bits: u32, odd: u32| (bits ^ (bits >> 16)).wrapping_mul(odd);
        let bits = stir(counter.wrapping_add(self.key as u32), 0x9e37_79b1);
        let bits = stir(stir(bits ^ (self.key >> 32) as u32, 0x85eb_ca6b), 0xc2b2_ae35);
        let bits = bits ^ (bits >> 16);
        let pairs = (bits & 0x00ff_00ff) + ((bits >> 8) & 0x00ff_00ff);
        let sum = (pairs & 0xffff) + (pairs >> 16);
        (sum as i32 - 510) as f32 * (1.0 / 147.8)
    }
}
