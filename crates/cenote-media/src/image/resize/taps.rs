//! The weights of an antialiased bilinear filter along one axis, as Pillow defines it.

use std::ops::Range;

/// Weights are fixed-point numbers with this many bits after the point.
pub(super) const PRECISION: i32 = 14;
/// Added to a sum of weighted samples so that the shift rounds it.
pub(super) const HALF: i32 = 1 << (PRECISION - 1);

/// How one axis is resized.
pub(in crate::image) struct Axis {
    /// The positions that are resized. The filter sees none beyond them.
    pub(in crate::image) source: Range<usize>,
    /// The length that they are resized to.
    pub(in crate::image) length: usize,
    /// The positions of the result that are computed.
    pub(in crate::image) kept: Range<usize>,
    /// Whether those are written last to first.
    pub(in crate::image) reverse: bool,
}

/// For each output position, a run of source positions and their weights, which add up to 1.
#[derive(Default)]
pub(super) struct Taps {
    /// Counted from the first source position that any output needs.
    pub(super) runs: Vec<Range<usize>>,
    /// [`Self::pairs`] for each output, padded with zeros. SIMD multiplies two taps at once.
    pub(super) weights: Vec<[i16; 2]>,
    pub(super) pairs: usize,
}

impl Taps {
    /// Computes the taps, and gives the source positions that they read.
    pub(super) fn set(&mut self, axis: &Axis) -> Range<usize> {
        let available = axis.source.len();
        let scale = available as f64 / axis.length as f64;
        // The triangle widens with the scale when shrinking, which is what antialiases.
        let radius = scale.max(1.0);
        let centre = |output: usize| (output as f64 + 0.5) * scale - 0.5;
        // Strictly within the radius, so that no tap is spent on a weight of zero.
        let run = |output| {
            let (low, high) = (centre(output) - radius + 1.0, centre(output) + radius + 1.0 - 1e-9);
            (low as usize).min(available - 1)..(high as usize).min(available)
        };
        let span = run(axis.kept.start).start..run(axis.kept.end - 1).end;

        self.runs.clear();
        self.runs.extend(axis.kept.clone().map(run));
        self.pairs = self.runs.iter().map(Range::len).max().unwrap_or(1).div_ceil(2);
        self.weights.clear();
        self.weights.resize(self.runs.len() * self.pairs, [0; 2]);
        let last = self.runs.len() - 1;
        for (index, (run, output)) in self.runs.iter_mut().zip(axis.kept.clone()).enumerate() {
            let slot = if axis.reverse { last - index } else { index };
            let weights = self.weights[slot * self.pairs..][..self.pairs].as_flattened_mut();
            let height = |source: usize| radius - (source as f64 - centre(output)).abs();
            let unit = f64::from(1 << PRECISION) / run.clone().map(height).sum::<f64>();
            // Rounding the running sum keeps the total exact, so flat colour stays flat.
            let (mut sum, mut given) = (0.0, 0);
            for (weight, source) in weights.iter_mut().zip(run.clone()) {
                sum += height(source);
                *weight = (sum * unit + 0.5) as i16 - given;
                given += *weight;
            }
            *run = run.start - span.start..run.end - span.start;
        }
        if axis.reverse {
            self.runs.reverse();
        }
        axis.source.start + span.start..axis.source.start + span.end
    }

    /// One output's run, and as many pairs of weights as cover it.
    #[inline]
    pub(super) fn get(&self, output: usize) -> (Range<usize>, &[[i16; 2]]) {
        let run = self.runs[output].clone();
        let weights = &self.weights[output * self.pairs..][..run.len().div_ceil(2)];
        (run, weights)
    }
}
