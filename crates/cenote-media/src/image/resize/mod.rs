//! An antialiased bilinear resize of 8-bit RGB, with the same result on every processor.
//!
//! Each output row is blended from source rows and then resampled along its length while it is in
//! the cache. Going down first leaves the costlier pass across with only the output's rows.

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
}

impl Resizer {
    /// Sets up a resize, and gives the pixels that it reads.
    pub(super) fn prepare(&mut self, down: &Axis, across: &Axis) -> Rect {
        let needed = Rect::spanning(self.down.set(down), self.across.set(across));
        let padded = 3 * (needed.width + 2 * self.across.pairs) + 16;
        self.blended.iter_mut().for_each(|row| row.resize(padded, 0));
        needed
    }

    /// Resizes exactly the pixels that [`Self::prepare`] asked for.
    pub(super) fn run(&mut self, source: Pixels<'_>, out: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if avx2::try_run(self, source, out) {
            return;
        }
        portable::run(self, source, out);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_kernel_gives_the_same_bytes() {
        let mut random = StdRng::seed_from_u64(1);
        let mut resizer = Resizer::default();
        for _ in 0..300 {
            let [down, across] = [(); 2].map(|()| {
                let (source, length) = (0..random.random_range(1..120), random.random_range(1..50));
                Axis { source, length, kept: 0..length, reverse: random.random() }
            });
            let needed = resizer.prepare(&down, &across);
            let mut data = vec![0; needed.area() * 3];
            random.fill_bytes(&mut data);
            let [mut best, mut plain] = [0, 1].map(|x| vec![x; down.length * across.length * 3]);
            resizer.run(Pixels::new(&data, needed, 3), &mut best);
            portable::run(&mut resizer, Pixels::new(&data, needed, 3), &mut plain);
            assert_eq!(best, plain);
        }
    }
}
