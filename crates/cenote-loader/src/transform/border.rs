//! Padding that repeats an image's own pixels.

use super::Size;

/// What the pixels of padding are. These are NumPy's and torchvision's modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PaddingMode {
    /// The fill.
    Constant,
    /// The nearest pixel of the image.
    Edge,
    /// A mirror image, which does not repeat the pixel at the edge.
    Reflect,
    /// A mirror image, which repeats it.
    Symmetric,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Border {
    /// Of the result.
    pub(super) size: Size,
    /// The rows above the image, and the columns to its left.
    pub(super) before: [usize; 2],
    pub(super) mode: PaddingMode,
}

impl Border {
    pub(super) fn extend(&self, image: &[u8], [height, width]: Size, out: &mut [u8]) {
        let pixel = image.len() / (height * width);
        let [top, left] = self.before;
        for (y, target) in out.chunks_exact_mut(self.size[1] * pixel).enumerate() {
            let row = &image[self.source(y, top, height) * width * pixel..][..width * pixel];
            target[left * pixel..][..row.len()].copy_from_slice(row);
            for x in (0..left).chain(left + width..self.size[1]) {
                let shown = &row[self.source(x, left, width) * pixel..][..pixel];
                target[x * pixel..][..pixel].copy_from_slice(shown);
            }
        }
    }

    /// The position in the image that a position of the result shows.
    fn source(&self, position: usize, before: usize, len: usize) -> usize {
        let (at, len) = (position as isize - before as isize, len as isize);
        let source = match self.mode {
            PaddingMode::Reflect if len > 1 => {
                len - 1 - (at.rem_euclid(2 * len - 2) - len + 1).abs()
            }
            PaddingMode::Symmetric => at.rem_euclid(2 * len).min((-1 - at).rem_euclid(2 * len)),
            _ => at.clamp(0, len - 1),
        };
        source as usize
    }
}
