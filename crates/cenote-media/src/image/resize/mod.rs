//! A resize of 8-bit RGB, with the same result on every processor.
//!
//! Each output row is blended from source rows and then resampled along its length while it is in
//! the cache. Going down first leaves the costlier pass across with only the output's rows. Where
//! the order of the passes shows in the result, it can go across first.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;
mod taps;

pub(super) use taps::Axis;
use taps::Taps;

use super::{Rect, geometry::Pixels};

#[derive(Default)]
pub(super) struct Resizer {
    down: Taps,
    across: Taps,
    /// Two blended rows, each padded so that a kernel may load past its last tap.
    blended: [Vec<u8>; 2],
    across_first: bool,
    /// The source's rows at the width of the result, when it goes across first.
    narrowed: Vec<u8>,
}

impl Resizer {
    /// Sets up a resize, and gives the pixels that it reads.
    pub(super) fn prepare(&mut self, down: &Axis, across: &Axis, across_first: bool) -> Rect {
        self.across_first = across_first;
        let needed = Rect::spanning(self.down.set(down), self.across.set(across));
        let padded = 3 * (needed.width + 2 * self.across.pairs) + 16;
        self.blended.iter_mut().for_each(|row| row.resize(padded, 0));
        needed
    }

    /// Resizes exactly the pixels that [`Self::prepare`] asked for.
    pub(super) fn run(&mut self, source: Pixels<'_>, out: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if let Some(passes) = avx2::Avx2::detect() {
            return self.run_with(passes, source, out);
        }
        self.run_with(portable::Portable, source, out);
    }

    fn run_with(&mut self, passes: impl Passes, source: Pixels<'_>, out: &mut [u8]) {
        let Self { down, across, blended, across_first, narrowed } = self;
        if !*across_first {
            let blend = |y, row: &mut [u8]| passes.blend(source, down, y, row);
            return resample_rows(passes, blend, blended, across, out);
        }
        let size = Rect::whole(source.rows().len(), across.runs.len());
        narrowed.resize(3 * size.area(), 0);
        let copy = |y, row: &mut [u8]| row[..source.row(y).len()].copy_from_slice(source.row(y));
        resample_rows(passes, copy, blended, across, narrowed);
        for (y, row) in out.chunks_exact_mut(3 * size.width).enumerate() {
            passes.blend(Pixels::new(narrowed, size, 3), down, y, row);
        }
    }
}

/// The two passes, in one processor's instructions.
trait Passes: Copy {
    /// Blends the source rows of output row `y` into the start of `out`.
    fn blend(self, source: Pixels<'_>, down: &Taps, y: usize, out: &mut [u8]);

    /// Resamples two padded rows along their length.
    fn resample(self, from: [&[u8]; 2], across: &Taps, to: [&mut [u8]; 2]);
}

/// Makes each row of `out` from the row that `fill` gives for it, two at a time.
fn resample_rows(
    passes: impl Passes,
    fill: impl Fn(usize, &mut [u8]),
    [upper, lower]: &mut [Vec<u8>; 2],
    across: &Taps,
    out: &mut [u8],
) {
    let row_bytes = 3 * across.runs.len();
    for (pair, rows) in out.chunks_mut(2 * row_bytes).enumerate() {
        let (first, second) = rows.split_at_mut(row_bytes);
        fill(2 * pair, upper);
        if second.is_empty() {
            return portable::resample(upper, across, 0, first);
        }
        fill(2 * pair + 1, lower);
        passes.resample([upper, lower], across, [first, second]);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::Filter;

    #[test]
    fn every_kernel_gives_the_same_bytes() {
        let mut random = StdRng::seed_from_u64(1);
        let mut resizer = Resizer::default();
        for _ in 0..900 {
            let [down, across] = [(); 2].map(|()| {
                let (source, length) = (0..random.random_range(1..120), random.random_range(1..50));
                let filter =
                    [Filter::Nearest, Filter::Bilinear, Filter::Bicubic][random.random_range(0..3)];
                let by = 1 << random.random_range(0..3);
                let (mirrored, reverse) = random.random();
                Axis { filter, source, by, length, kept: 0..length, mirrored, reverse }
            });
            let needed = resizer.prepare(&down, &across, random.random());
            let mut data = vec![0; needed.area() * 3];
            random.fill_bytes(&mut data);
            let [mut best, mut plain] = [0, 1].map(|x| vec![x; down.length * across.length * 3]);
            resizer.run(Pixels::new(&data, needed, 3), &mut best);
            resizer.run_with(portable::Portable, Pixels::new(&data, needed, 3), &mut plain);
            assert_eq!(best, plain);
        }
    }
}
