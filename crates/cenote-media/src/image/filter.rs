//! The filters of a resize, as Pillow defines them.

use std::ops::Range;

/// How a resize finds a pixel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    /// The pixel under its centre, which keeps class numbers whole.
    Nearest,
    /// Antialiased bilinear.
    #[default]
    Bilinear,
    /// Antialiased bicubic, by Keys' kernel with a = -0.5.
    Bicubic,
}

/// A filter along one axis: which source positions each output reads, and how much of each.
pub(super) struct Kernel {
    filter: Filter,
    available: usize,
    scale: f64,
    /// The kernel widens with the scale when shrinking, which is what antialiases.
    stretch: f64,
    /// For [`Filter::Nearest`], each output's source.
    picks: Vec<usize>,
}

impl Kernel {
    /// From `available` positions to `length`.
    pub(super) fn new(filter: Filter, available: usize, length: usize) -> Self {
        let scale = available as f64 / length as f64;
        let mut picks = Vec::new();
        if filter == Filter::Nearest {
            // Pillow sums the centres one by one, which decides those on a pixel's edge.
            let centres = std::iter::successors(Some(scale / 2.0), |centre| Some(centre + scale));
            picks.extend(centres.take(length).map(|centre| (centre as usize).min(available - 1)));
        }
        Self { filter, available, scale, stretch: scale.max(1.0), picks }
    }

    /// The same resize of an axis that is stored last to first. Only nearest is not symmetric.
    pub(super) fn mirror(&mut self) {
        self.picks.reverse();
        self.picks.iter_mut().for_each(|pick| *pick = self.available - 1 - *pick);
    }

    fn centre(&self, output: usize) -> f64 {
        (output as f64 + 0.5) * self.scale - 0.5
    }

    /// The positions strictly within the kernel, so that no tap at an end has a weight of zero.
    #[inline]
    pub(super) fn run(&self, output: usize) -> Range<usize> {
        let radius = match self.filter {
            Filter::Nearest => return self.picks[output]..self.picks[output] + 1,
            Filter::Bilinear => self.stretch,
            Filter::Bicubic => 2.0 * self.stretch,
        };
        let centre = self.centre(output);
        let (low, high) = (centre - radius + 1.0, centre + radius + 1.0 - 1e-9);
        (low as usize).min(self.available - 1)..(high as usize).min(self.available)
    }

    /// The weights of an output's run, before they are divided by their sum.
    #[inline]
    pub(super) fn heights(&self, output: usize, run: Range<usize>) -> impl Iterator<Item = f64> {
        let centre = self.centre(output);
        run.map(move |source| {
            let distance = (source as f64 - centre).abs();
            match self.filter {
                Filter::Nearest => 1.0,
                Filter::Bilinear => self.stretch - distance,
                Filter::Bicubic => cubic(distance / self.stretch),
            }
        })
    }
}

fn cubic(x: f64) -> f64 {
    if x < 1.0 { (1.5 * x - 2.5) * x * x + 1.0 } else { ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0 }
}
