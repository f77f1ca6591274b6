//! Audio as floats, at another sample rate.

use std::{cell::RefCell, ops::Range};

use cenote_format::{DType, Error, Rate, Result, Tensor};
use rubato::{
    Async, FixedAsync, Resampler, SincInterpolationParameters, SincInterpolationType,
    WindowFunction, audioadapter_buffers::direct::InterleavedSlice,
};

use crate::guard;

/// Taps of the filter for each sample at the lower of the two rates.
const TAPS: usize = 64;
const CHUNK: usize = 512;
/// Bounds the filter's length, and the work that a header can ask for.
const MAX_RATIO: u64 = 256;

/// With the number of channels that it is for.
type Filter = ((Resampling, usize), Async<f32>);

thread_local! {
    /// The last filter, since making one costs about as much as resampling a second of sound.
    static FILTER: RefCell<Option<Filter>> = const { RefCell::new(None) };
}

/// The samples of decoded audio from -1 to 1. Integers are scaled from their full range.
pub fn audio_floats(sound: &Tensor) -> Vec<f32> {
    let data = sound.data();
    let (zero, full) = match sound.dtype() {
        DType::F32 => return data.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)).collect(),
        DType::I16 => {
            let scaled = |&x| f32::from(i16::from_le_bytes(x)) / 32768.0;
            return data.as_chunks().0.iter().map(scaled).collect();
        }
        dtype if !dtype.is_integer() => (0.0, 1.0),
        dtype => {
            let half = 2f64.powi(8 * dtype.size() as i32 - 1);
            let is_signed = matches!(dtype, DType::I8 | DType::I32 | DType::I64);
            (if is_signed { 0.0 } else { half }, half)
        }
    };
    sound.numbers().map(|number| ((number.as_f64() - zero) / full) as f32).collect()
}

/// A change of sample rate by a windowed sinc filter, with no delay: sample 0 stays at time 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resampling {
    /// So many samples become `given`, in lowest terms.
    taken: u64,
    given: u64,
}

impl Resampling {
    /// From a file's rate to `to` samples a second.
    pub fn new(from: Rate, to: u32) -> Result<Self> {
        let (count, seconds) = from.fraction();
        let ratio = to.checked_mul(seconds).and_then(|to| Rate::new(count, to));
        let ratio = ratio.map(|ratio| <[u32; 2]>::from(ratio.fraction()).map(u64::from));
        match ratio {
            Some([taken, given]) if taken.max(given) <= taken.min(given) * MAX_RATIO => {
                Ok(Self { taken, given })
            }
            _ => Err(Error::invalid(format!(
                "{from} Hz cannot be resampled to {to} Hz: they differ over {MAX_RATIO} times"
            ))),
        }
    }

    /// How many samples `len` become.
    pub fn output_len(self, len: usize) -> usize {
        let len = (len as u128 * u128::from(self.given)).div_ceil(self.taken.into());
        len.try_into().unwrap_or(usize::MAX)
    }

    /// Some samples of the result, interleaved, as they are when all of the sound is resampled.
    ///
    /// The sound has `len` samples of `channels` each. `read` gives those that are needed.
    pub fn run(
        self,
        [len, channels]: [usize; 2],
        wanted: Range<usize>,
        read: impl FnOnce(Range<usize>) -> Result<Vec<f32>>,
    ) -> Result<Vec<f32>> {
        if self.taken == self.given {
            return read(wanted);
        } else if wanted.is_empty() || channels == 0 {
            return Ok(Vec::new());
        }
        let bytes = wanted.len().saturating_mul(channels).saturating_mul(size_of::<f32>());
        guard::check_bytes(bytes, "the resampled audio")?;
        let (taken, given) = (i128::from(self.taken), i128::from(self.given));
        let taps = self.taps() as i128;
        // Rubato's k-th output is at (k + 1) × taken ÷ given - taps ÷ 2 samples after its first
        // input. It is started where the two rates have a sample in common, a filter's length early.
        let early = wanted.start as i128 - 2 - taps * given / taken;
        let periods = early.div_euclid(given);
        let first = periods * taken + taps / 2;
        let end = wanted.end as i128 * taken / given + taps;
        let [from, to] = [first, end].map(|at| at.clamp(0, len as i128) as usize);
        let mut input = vec![0.0; (from as i128 - first).max(0) as usize * channels];
        input.extend(read(from..to)?);

        let skipped = (wanted.start as i128 - periods * given - 1) as usize;
        let mut output = self.filter(input, channels, skipped + wanted.len())?;
        output.drain(..skipped * channels);
        Ok(output)
    }

    fn taps(self) -> usize {
        ((TAPS as u64 * self.taken).div_ceil(self.given) as usize).max(TAPS).next_multiple_of(8)
    }

    /// The filter's first `count` samples, with silence after the input.
    fn filter(self, mut input: Vec<f32>, channels: usize, count: usize) -> Result<Vec<f32>> {
        let failed = |error: &dyn std::fmt::Display| Error::invalid(format!("resampling: {error}"));
        let mut filter = match FILTER.take() {
            Some((key, filter)) if key == (self, channels) => filter,
            _ => {
                let parameters = SincInterpolationParameters {
                    sinc_len: self.taps(),
                    f_cutoff: Some(0.94),
                    oversampling_factor: 256,
                    interpolation: SincInterpolationType::Linear,
                    window: WindowFunction::Blackman,
                };
                let ratio = self.given as f64 / self.taken as f64;
                Async::new_sinc(ratio, 1.0, &parameters, CHUNK, channels, FixedAsync::Output)
                    .map_err(|error| failed(&error))?
            }
        };
        filter.reset();
        let (mut output, mut used) = (vec![0.0; count.next_multiple_of(CHUNK) * channels], 0);
        for chunk in output.chunks_exact_mut(CHUNK * channels) {
            let needed = filter.input_frames_next();
            input.resize(input.len().max(used + needed * channels), 0.0);
            let from = InterleavedSlice::new(&input[used..], channels, needed);
            let to = InterleavedSlice::new_mut(chunk, channels, CHUNK);
            let (from, mut to) = from.and_then(|from| Ok((from, to?))).map_err(|e| failed(&e))?;
            filter.process_into_buffer(&from, &mut to, None).map_err(|error| failed(&error))?;
            used += needed * channels;
        }
        FILTER.set(Some(((self, channels), filter)));
        output.truncate(count * channels);
        Ok(output)
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;

    /// Two tones, one in each channel.
    fn tones(pitches: [f64; 2], rate: u32, samples: Range<usize>) -> Vec<f32> {
        let tone = |at, pitch: f64| (TAU * pitch * at as f64 / f64::from(rate)).sin() as f32;
        samples.flat_map(|at| pitches.map(|pitch| tone(at, pitch))).collect()
    }

    fn resampled(pitches: [f64; 2], from: u32, to: u32, wanted: Range<usize>) -> Vec<f32> {
        let resampling = Resampling::new(Rate::new(from, 1).unwrap(), to).unwrap();
        assert_eq!(resampling.output_len(from as usize), to as usize);
        resampling.run([from as usize, 2], wanted, |part| Ok(tones(pitches, from, part))).unwrap()
    }

    fn difference(a: &[f32], b: &[f32]) -> f32 {
        assert_eq!(a.len(), b.len());
        a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
    }

    #[test]
    fn tones_keep_their_pitch_and_phase_and_a_window_is_a_slice_of_the_whole() {
        let pitches = [440.0, 1900.0];
        for (from, to) in [(44_100, 16_000), (8000, 22_050), (48_000, 8000), (11_025, 11_027)] {
            let (len, whole) = (to as usize, resampled(pitches, from, to, 0..to as usize));
            let exact = tones(pitches, to, 200..len - 200);
            assert!(difference(&whole[400..2 * len - 400], &exact) < 0.01, "{from} to {to}");
            for window in [0..1, 3..900, 4001..5000, len - 7..len] {
                let slice = &whole[2 * window.start..2 * window.end];
                assert!(difference(&resampled(pitches, from, to, window), slice) < 1e-4);
            }
        }
    }

    #[test]
    fn what_the_lower_rate_cannot_hold_is_removed() {
        let left = resampled([8400.0, 15_000.0], 44_100, 16_000, 1000..3000);
        assert!(difference(&left, &[0.0; 4000]) < 1e-3);
        assert!(Resampling::new(Rate::new(1, 1).unwrap(), 16_000).is_err());
    }
}
