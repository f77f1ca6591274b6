//! TrivialAugment and RandAugment, which draw their operations from a fixed list.

use cenote_kernels::Colour;
use cenote_order::engine::Random;

use super::{
    Sampling,
    affine::Affine,
    draws::{happens, normal, up_to},
    geometry::round,
    plan::Plan,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Policy {
    /// torchvision's `TrivialAugmentWide`.
    Trivial { bins: usize },
    /// torchvision's.
    Rand { count: usize, magnitude: usize, bins: usize },
    /// timm's, with the operations that grow stronger with the magnitude (`inc1`).
    Timm { count: usize, magnitude: f64, deviation: f64 },
}

#[derive(Clone, Copy)]
enum Action {
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Saturation,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    Autocontrast,
    Equalize,
    Invert,
    SolarizeAdd,
}

/// torchvision has all but the last two, and timm all but the first.
const ACTIONS: [Action; 16] = [
    Action::Identity,
    Action::ShearX,
    Action::ShearY,
    Action::TranslateX,
    Action::TranslateY,
    Action::Rotate,
    Action::Brightness,
    Action::Saturation,
    Action::Contrast,
    Action::Sharpness,
    Action::Posterize,
    Action::Solarize,
    Action::Autocontrast,
    Action::Equalize,
    Action::Invert,
    Action::SolarizeAdd,
];

/// How strong each operation is.
struct Strengths {
    shear: f64,
    /// In pixels, along x and y.
    shift: [f64; 2],
    degrees: f64,
    /// How far a factor is from 1.
    gain: f64,
    bits: usize,
    threshold: f64,
    addition: f64,
}

impl Policy {
    pub(super) fn draw(&self, plan: &mut Plan, sampling: Sampling, random: &mut Random) {
        let (count, actions) = match *self {
            Self::Trivial { .. } => (1, &ACTIONS[..14]),
            Self::Rand { count, .. } => (count, &ACTIONS[..14]),
            Self::Timm { count, .. } => (count, &ACTIONS[1..]),
        };
        for _ in 0..count {
            let action = actions[up_to(random, actions.len() - 1)];
            if matches!(self, Self::Timm { .. }) && happens(random, 0.5) {
                continue;
            }
            let strengths = self.strengths(plan, random);
            let sign = if happens(random, 0.5) { -1.0 } else { 1.0 };
            action.add(plan, &strengths, sign, sampling);
        }
    }

    fn strengths(&self, plan: &Plan, random: &mut Random) -> Strengths {
        let sides = [plan.size()[1] as f64, plan.size()[0] as f64];
        // From 0 to 1.
        let level = match *self {
            Self::Trivial { bins } => up_to(random, bins - 1) as f64 / (bins - 1) as f64,
            Self::Rand { magnitude, bins, .. } => magnitude as f64 / (bins - 1) as f64,
            Self::Timm { magnitude, deviation, .. } => {
                (magnitude + deviation * normal(random)).clamp(0.0, 10.0) / 10.0
            }
        };
        let usual = Strengths {
            shear: 0.3 * level,
            shift: sides.map(|len| (150.0 / 331.0 * len * level).trunc()),
            degrees: 30.0 * level,
            gain: 0.9 * level,
            bits: round(8.0 - 4.0 * level),
            threshold: 255.0 * (1.0 - level),
            addition: 110.0 * level,
        };
        match self {
            Self::Trivial { .. } => Strengths {
                shear: 0.99 * level,
                shift: [(32.0 * level).trunc(); 2],
                degrees: 135.0 * level,
                gain: 0.99 * level,
                bits: round(8.0 - 6.0 * level),
                ..usual
            },
            Self::Rand { .. } => usual,
            Self::Timm { .. } => Strengths {
                shift: sides.map(|len| 0.45 * len * level),
                bits: 4 - (4.0 * level) as usize,
                threshold: 256.0 - (256.0 * level).trunc(),
                ..usual
            },
        }
    }
}

impl Action {
    fn add(self, plan: &mut Plan, strengths: &Strengths, sign: f64, sampling: Sampling) {
        let size = plan.size();
        let shear = sign * strengths.shear;
        let [right, down] = strengths.shift.map(|shift| sign * shift);
        let turn = || Affine::rotation(sign * strengths.degrees).centred(size, size);
        let factor = (1.0 + sign * strengths.gain) as f32;
        let mut warp = |map| plan.warp(map, size, sampling);
        match self {
            Self::Identity => {}
            // Both libraries shear around the top left corner.
            Self::ShearX => warp(Affine([1.0, shear, 0.0, 0.0, 1.0, 0.0])),
            Self::ShearY => warp(Affine([1.0, 0.0, 0.0, shear, 1.0, 0.0])),
            Self::TranslateX => warp(Affine::IDENTITY.shifted([right, 0.0])),
            Self::TranslateY => warp(Affine::IDENTITY.shifted([0.0, down])),
            Self::Rotate => warp(turn()),
            Self::Brightness => plan.recolour(Colour::Brightness(factor)),
            Self::Saturation => plan.recolour(Colour::Saturation(factor)),
            Self::Contrast => plan.recolour(Colour::Contrast(factor)),
            Self::Sharpness => plan.recolour(Colour::Sharpness(factor)),
            Self::Posterize => plan.recolour(Colour::Posterize(strengths.bits as u8)),
            Self::Solarize => plan.recolour(Colour::Solarize(strengths.threshold as f32)),
            Self::Autocontrast => plan.recolour(Colour::Autocontrast),
            Self::Equalize => plan.recolour(Colour::Equalize),
            Self::Invert => plan.recolour(Colour::Invert),
            Self::SolarizeAdd => plan.recolour(Colour::SolarizeAdd(strengths.addition as u8)),
        }
    }
}
