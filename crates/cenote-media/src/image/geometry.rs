//! Rectangles, and the eight ways to turn an image.

use std::{fmt, ops::Range};

use cenote_format::{Error, Result};

/// A rectangle of pixels, in an image that has its orientation applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rect {
    /// Its first row.
    pub top: usize,
    /// Its first column.
    pub left: usize,
    /// How many rows it has.
    pub height: usize,
    /// How many columns it has.
    pub width: usize,
}

impl Rect {
    /// All of an image of this size.
    pub fn whole(height: usize, width: usize) -> Self {
        Self { top: 0, left: 0, height, width }
    }

    pub(super) fn spanning(rows: Range<usize>, columns: Range<usize>) -> Self {
        Self { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() }
    }

    pub(super) fn rows(self) -> Range<usize> {
        self.top..self.top.saturating_add(self.height)
    }

    pub(super) fn columns(self) -> Range<usize> {
        self.left..self.left.saturating_add(self.width)
    }

    pub(super) fn area(self) -> usize {
        self.height.saturating_mul(self.width)
    }

    pub(super) fn check_within(self, whole: Self, name: &str, whole_name: &str) -> Result<()> {
        let Self { height, width, .. } = whole;
        if self.rows().end <= height && self.columns().end <= width {
            return Ok(());
        }
        Err(Error::invalid(format!("the {name} {self} leaves the {height}×{width} {whole_name}")))
    }
}

/// As the NumPy subscript `[top:bottom, left:right]`.
impl fmt::Display for Rect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}:{}, {}:{}]", self.top, self.rows().end, self.left, self.columns().end)
    }
}

/// From stored to upright: reverse some of the stored axes, and then perhaps swap them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Turn {
    pub(super) reverse_rows: bool,
    pub(super) reverse_columns: bool,
    pub(super) transpose: bool,
}

impl Turn {
    pub(super) const NONE: Self = Self::of(0);

    pub(super) const fn of(orientation: u8) -> Self {
        Self {
            reverse_rows: matches!(orientation, 3 | 4 | 6 | 7),
            reverse_columns: matches!(orientation, 2 | 3 | 7 | 8),
            transpose: matches!(orientation, 5..=8),
        }
    }

    /// This turn, followed by flips from top to bottom and from left to right.
    pub(super) fn flipped(mut self, vertically: bool, horizontally: bool) -> Self {
        let (rows, columns) = self.sides(vertically, horizontally);
        self.reverse_rows ^= rows;
        self.reverse_columns ^= columns;
        self
    }

    /// A height and a width on the other side of the turn.
    pub(super) fn sides<T>(self, height: T, width: T) -> (T, T) {
        if self.transpose { (width, height) } else { (height, width) }
    }

    /// Where `part` of the image `upright` is stored.
    pub(super) fn to_stored(self, part: Rect, upright: Rect) -> Rect {
        let (all_rows, all_columns) = self.sides(upright.height, upright.width);
        let (height, width) = self.sides(part.height, part.width);
        let (top, left) = self.sides(part.top, part.left);
        let top = if self.reverse_rows { all_rows - top - height } else { top };
        let left = if self.reverse_columns { all_columns - left - width } else { left };
        Rect { top, left, height, width }
    }
}

/// The pixels of one rectangle of a stored image. It is never empty.
#[derive(Clone, Copy)]
pub(super) struct Pixels<'a> {
    data: &'a [u8],
    rect: Rect,
    /// Bytes in a pixel.
    depth: usize,
    /// Bytes from one row to the next.
    stride: usize,
}

impl<'a> Pixels<'a> {
    pub(super) fn new(data: &'a [u8], rect: Rect, depth: usize) -> Self {
        Self { data, rect, depth, stride: rect.width * depth }
    }

    /// `rect` is in the image's coordinates, and lies within these pixels.
    pub(super) fn part(self, rect: Rect) -> Self {
        let (down, right) = (rect.top - self.rect.top, rect.left - self.rect.left);
        Self { data: &self.data[down * self.stride + right * self.depth..], rect, ..self }
    }

    /// `index` counts from the top of the rectangle.
    #[inline]
    pub(super) fn row(&self, index: usize) -> &'a [u8] {
        &self.data[index * self.stride..][..self.rect.width * self.depth]
    }

    pub(super) fn rows(self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        (0..self.rect.height).map(move |index| self.row(index))
    }

    /// Copies the pixels, turned, into a buffer of exactly their size.
    pub(super) fn turn_into(self, turn: Turn, out: &mut [u8]) {
        // A constant depth makes each pixel's copy a move instead of a call.
        match self.depth {
            1 => self.turn_with(1, turn, out),
            3 => self.turn_with(3, turn, out),
            4 => self.turn_with(4, turn, out),
            depth => self.turn_with(depth, turn, out),
        }
    }

    #[inline(always)]
    fn turn_with(self, depth: usize, turn: Turn, out: &mut [u8]) {
        let Rect { height, width, .. } = self.rect;
        let row = |y| self.row(if turn.reverse_rows { height - 1 - y } else { y });
        if !turn.transpose {
            for (y, target) in out.chunks_exact_mut(width * depth).enumerate() {
                if turn.reverse_columns {
                    let pairs = target.chunks_exact_mut(depth).zip(row(y).rchunks_exact(depth));
                    pairs.for_each(|(to, from)| to.copy_from_slice(from));
                } else {
                    target.copy_from_slice(row(y));
                }
            }
            return;
        }
        // A band of rows at a time, so that what is read and what is written stay in the cache.
        const BAND: usize = 32;
        for first in (0..height).step_by(BAND) {
            let band: [&[u8]; BAND] = std::array::from_fn(|y| row((first + y).min(height - 1)));
            for (x, target) in out.chunks_exact_mut(height * depth).enumerate() {
                let x = if turn.reverse_columns { width - 1 - x } else { x };
                for (to, row) in target[first * depth..].chunks_exact_mut(depth).zip(band) {
                    to.copy_from_slice(&row[x * depth..][..depth]);
                }
            }
        }
    }
}
