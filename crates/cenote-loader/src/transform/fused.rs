//! Does a run of the last steps in one pass over 8-bit pixels, with the same result.

use cenote_format::{DType, Kind, Result, Tensor, Value, f16};
use cenote_kernels::{Channels, Conversion, Number, cpu, pixel::normalized};

use super::finish::{Finish, are_fractions};
use crate::{allocator::zeroed, layout::Layout};

pub(crate) struct Fused<'a> {
    array: &'a Tensor,
    conversion: Conversion<'a>,
    /// Of one image: its pixels and its channels.
    shape: [usize; 2],
    pub(crate) layout: Layout,
    /// How many steps it stands for.
    pub(crate) steps: usize,
}

impl<'a> Fused<'a> {
    /// Takes as many of the first steps as it can. It leaves those that would fail, to say why.
    pub(crate) fn of(
        kind: Kind,
        value: &'a Value,
        steps: impl IntoIterator<Item = &'a Finish>,
    ) -> Option<Self> {
        let array = value.as_tensor().filter(|array| array.dtype() == DType::U8)?;
        let ((Kind::Image, &[height, width, channels])
        | (Kind::Video, &[_, height, width, channels])) = (kind, array.shape())
        else {
            return None;
        };
        let mut conversion =
            Conversion { number: Number::U8, mean: &[0.0], std: &[1.0], channels: Channels::Last };
        let mut layout = Layout::of(array);
        let mut taken = 0;
        for step in steps {
            let Some(further) = followed_by(conversion, step, channels) else { break };
            conversion = further;
            layout = step.layout(kind, layout);
            taken += 1;
        }
        let shape = [height * width, channels];
        (taken > 0).then_some(Self { array, conversion, shape, layout, steps: taken })
    }

    /// `out` has the bytes of its layout.
    pub(crate) fn write(&self, out: &mut [u8]) {
        cpu::convert(&self.conversion, self.array.data(), self.shape, out);
    }

    pub(crate) fn into_value(self) -> Result<Value> {
        let mut out = zeroed(self.layout.bytes())?;
        self.write(&mut out);
        Tensor::new(self.layout.dtype, self.layout.shape, out).map(Value::Tensor)
    }
}

fn followed_by<'a>(
    so_far: Conversion<'a>,
    step: &'a Finish,
    channels: usize,
) -> Option<Conversion<'a>> {
    let is_unscaled = so_far.mean == [0.0] && so_far.std == [1.0];
    let is_last = so_far.channels == Channels::Last;
    let fits_half = || {
        let fits = |mean, std, byte| normalized(byte, mean, std).abs() <= f16::MAX.to_f32_const();
        so_far
            .mean
            .iter()
            .zip(so_far.std)
            .all(|(&mean, &std)| fits(mean, std, 0) && fits(mean, std, 255))
    };
    let as_number = |number| Conversion { number, ..so_far };
    Some(match (step, so_far.number) {
        (Finish::ToFloat, Number::U8) | (Finish::DType(DType::F32), Number::F32) => {
            as_number(Number::F32)
        }
        (Finish::Normalize { mean, std }, Number::U8 | Number::F32)
            if is_unscaled
                && is_last
                && (so_far.number == Number::F32 || are_fractions(mean))
                && [1, channels].contains(&mean.len()) =>
        {
            Conversion { mean, std, ..as_number(Number::F32) }
        }
        (Finish::DType(DType::F16), Number::F32) if fits_half() => as_number(Number::F16),
        (Finish::DType(DType::BF16), Number::F32) if fits_half() => as_number(Number::BF16),
        (Finish::ChannelsFirst, _) if is_last => {
            Conversion { channels: Channels::ToFirst, ..so_far }
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use cenote_format::RowId;

    use super::*;
    use crate::SampleInfo;

    #[test]
    fn any_run_of_steps_gives_the_same_fused_or_one_by_one() {
        let normalize =
            |mean: &[f32], std: &[f32]| Finish::Normalize { mean: mean.into(), std: std.into() };
        let usual =
            [Finish::ToFloat, normalize(&[0.4, 0.5, 0.6], &[0.2, 0.3, 0.1]), Finish::ChannelsFirst];
        let odd = [normalize(&[0.5], &[1e-6]), normalize(&[0.5; 2], &[0.5; 2])];
        let casts = [DType::F16, DType::BF16, DType::F32, DType::U8].map(Finish::DType);
        let all = [&usual[..], &odd, &casts].concat();
        let info = SampleInfo { id: RowId(0), seed: 0 };
        for (kind, shape) in [(Kind::Image, &[4, 22, 3][..]), (Kind::Video, &[2, 4, 11, 3])] {
            let bytes = (0..264).map(|at| at as u8).collect();
            let value = Value::Tensor(Tensor::from_vec(shape, bytes).unwrap());
            for choice in 0..all.len().pow(3) {
                let steps = [0, 1, 2].map(|place| &all[choice / all.len().pow(place) % all.len()]);
                let Some(fused) = Fused::of(kind, &value, steps) else { continue };
                let apply = |value, step: &&Finish| step.apply(kind, value, info);
                let wanted = steps[..fused.steps].iter().try_fold(value.clone(), apply).unwrap();
                assert!(fused.into_value().unwrap() == wanted, "{steps:?}");
            }
            assert_eq!(Fused::of(kind, &value, usual.iter().chain(&casts)).unwrap().steps, 4);
        }
    }
}
