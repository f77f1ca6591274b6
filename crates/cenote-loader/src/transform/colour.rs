//! The steps that change colours.

use cenote_kernels::Colour;
use cenote_order::engine::Random;

use super::{
    draws::{uniform, up_to},
    plan::Plan,
    values::Spread,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Tint {
    Jitter { brightness: Spread<1>, contrast: Spread<1>, saturation: Spread<1>, hue: Spread<0> },
    HsvJitter { hue: f64, saturation: f64, value: f64 },
    Blur { size: usize, sigma: [f64; 2] },
    Grey,
    Invert,
    Equalize,
    Autocontrast,
    Solarize(f64),
    Posterize(usize),
    Sharpness(f64),
}

impl Tint {
    pub(super) fn draw(&self, plan: &mut Plan, random: &mut Random) {
        let colour = match *self {
            Self::Jitter { brightness, contrast, saturation, hue } => {
                let mut drawn = [
                    brightness.draw(random).map(Colour::Brightness),
                    contrast.draw(random).map(Colour::Contrast),
                    saturation.draw(random).map(Colour::Saturation),
                    hue.draw(random).map(Colour::Hue),
                ];
                for last in 1..drawn.len() {
                    drawn.swap(last, up_to(random, last));
                }
                drawn.into_iter().flatten().for_each(|colour| plan.recolour(colour));
                return;
            }
            Self::HsvJitter { hue, saturation, value } => {
                Colour::Hsv([hue, saturation, value].map(|most| random.between(-most, most) as f32))
            }
            Self::Blur { size, sigma } => {
                Colour::Blur { size: size as u32, sigma: uniform(random, sigma) as f32 }
            }
            Self::Grey => Colour::Grey,
            Self::Invert => Colour::Invert,
            Self::Equalize => Colour::Equalize,
            Self::Autocontrast => Colour::Autocontrast,
            Self::Solarize(threshold) => Colour::Solarize(threshold as f32),
            Self::Posterize(bits) => Colour::Posterize(bits as u8),
            Self::Sharpness(factor) => Colour::Sharpness(factor as f32),
        };
        plan.recolour(colour);
    }
}

impl<const CENTRE: u8> Spread<CENTRE> {
    /// `None` if the range asks for no change.
    fn draw(self, random: &mut Random) -> Option<f32> {
        (self != Self::around(0.0)).then(|| uniform(random, self.0) as f32)
    }
}
