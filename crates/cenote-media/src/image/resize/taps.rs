//! The weights of a filter along one axis, in fixed point.

use std::ops::Range;

use crate::image::filter::{Filter, Kernel};

/// Weights are fixed-point numbers with this many bits after the point.
pub(super) const PRECISION: i32 = 14;
/// Added to a sum of weighted samples so that the shift rounds it.
pub(super) const HALF: i32 = 1 << (PRECISION - 1);

/// How one axis is resized.
pub(in crate::image) struct Axis {
    pub(in crate::image) filter: Filter,
    /// The positions that are resized. The filter sees none beyond them.
    pub(in crate::image) source: Range<usize>,
    /// How many of those the decoder averages into one pixel.
    pub(in crate::image) by: usize,
    /// The length that they are resized to.
    pub(in crate::image) length: usize,
    /// The positions of the result that are computed.
    pub(in crate::image) kept: Range<usize>,
    /// Whether the image is stored last to first.
    pub(in crate::image) mirrored: bool,
    /// Whether the kept positions are written last to first.
    pub(in crate::image) reverse: bool,
}

impl Axis {
    /// The decoder's pixels that stand for a run of the kernel.
    fn pixels(&self, run: Range<usize>) -> Range<usize> {
        let Self { ref source, by, .. } = *self;
        let (start, end) = (source.start + run.start, source.start + run.end);
        if by == 1 {
            return start..end;
        }
        // With one more on each side, for the sharpening.
        start.saturating_sub(by).max(source.start) / by..(end + by).min(source.end).div_ceil(by)
    }

    /// The weights of an output's `pixels`, before they are divided by their sum.
    ///
    /// A reduced pixel gets the weights of all the positions that it stands for, so a crop may
    /// start and end within one, and nothing shifts.
    fn weigh(&self, kernel: &Kernel, output: usize, pixels: &Range<usize>, heights: &mut Vec<f64>) {
        heights.clear();
        if self.by == 1 {
            let run = pixels.start - self.source.start..pixels.end - self.source.start;
            return heights.extend(kernel.heights(output, run));
        }
        heights.resize(pixels.len(), 0.0);
        let run = kernel.run(output);
        for (position, height) in (self.source.start + run.start..).zip(kernel.heights(output, run))
        {
            heights[position / self.by - pixels.start] += height;
        }
        // Averaging the pixels and summing the weights each blur by a box of this variance.
        let variance = (1.0 - 1.0 / (self.by * self.by) as f64) / 12.0;
        // Taking the second difference from the weights undoes both, and keeps their sum.
        let mut before = heights[0];
        for at in 1..heights.len() {
            let moved = variance * (heights[at] - before);
            before = heights[at];
            heights[at - 1] -= moved;
            heights[at] += moved;
        }
    }
}

/// Rounding the running sum keeps the total exact, so flat colour stays flat.
fn round(heights: &[f64], weights: &mut [i16]) {
    let unit = f64::from(1 << PRECISION) / heights.iter().sum::<f64>();
    let (mut sum, mut given) = (0.0, 0);
    for (weight, height) in weights.iter_mut().zip(heights) {
        sum += height;
        let scaled = sum * unit + 0.5;
        *weight = scaled as i16 - i16::from(scaled < 0.0) - given;
        given += *weight;
    }
}

/// For each output position, a run of source positions and their weights, which add up to 1.
#[derive(Default)]
pub(super) struct Taps {
    /// Counted from the first source position that any output needs.
    pub(super) runs: Vec<Range<usize>>,
    /// [`Self::pairs`] for each output, padded with zeros. SIMD multiplies two taps at once.
    pub(super) weights: Vec<[i16; 2]>,
    pub(super) pairs: usize,
    /// One output's weights, before they are rounded.
    heights: Vec<f64>,
}

impl Taps {
    /// Computes the taps, and gives the decoder's pixels that they read.
    pub(super) fn set(&mut self, axis: &Axis) -> Range<usize> {
        let mut kernel = Kernel::new(axis.filter, axis.source.len(), axis.length);
        if axis.mirrored {
            kernel.mirror();
        }
        self.runs.clear();
        self.runs.extend(axis.kept.clone().map(|output| axis.pixels(kernel.run(output))));
        let last = self.runs.len() - 1;
        let span = self.runs[0].start..self.runs[last].end;
        self.pairs = self.runs.iter().map(Range::len).max().unwrap_or(1).div_ceil(2);
        self.weights.clear();
        self.weights.resize(self.runs.len() * self.pairs, [0; 2]);
        for (index, (run, output)) in self.runs.iter_mut().zip(axis.kept.clone()).enumerate() {
            axis.weigh(&kernel, output, run, &mut self.heights);
            let slot = if axis.reverse { last - index } else { index };
            round(
                &self.heights,
                self.weights[slot * self.pairs..][..self.pairs].as_flattened_mut(),
            );
            *run = run.start - span.start..run.end - span.start;
        }
        if axis.reverse {
            self.runs.reverse();
        }
        span
    }

    /// One output's run, and as many pairs of weights as cover it.
    #[inline]
    pub(super) fn get(&self, output: usize) -> (Range<usize>, &[[i16; 2]]) {
        let run = self.runs[output].clone();
        let weights = &self.weights[output * self.pairs..][..run.len().div_ceil(2)];
        (run, weights)
    }
}
