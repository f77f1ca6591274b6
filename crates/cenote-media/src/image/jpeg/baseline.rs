//! The usual kind of JPEG, block by block: one Huffman-coded scan of grey, or of luma and chroma.
//!
//! libjpeg spends most of its time on the Huffman codes, and decodes them all, even of blocks that
//! a crop leaves out. Any other kind of file gives `None` here, as does any damage, and is left to it.

use std::{cell::Cell, num::NonZero, rc::Rc, slice};

use super::{
    huffman::{Bits, Scan, Tables},
    markers,
};

/// The row and the column of each coefficient in coded order, as 8 × row + column.
#[rustfmt::skip]
pub(super) const ZIGZAG: [u8; 64] = [
    0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25, 18, 11, 4, 5, 12, 19, 26, 33, 40, 48, 41, 34, 27, 20,
    13, 6, 7, 14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51, 58, 59,
    52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
];

pub(super) struct Baseline<'a> {
    pub(super) luma: Component<'a>,
    /// Blue and red, or none.
    pub(super) chroma: Vec<Component<'a>>,
    /// How many blocks of luma, down and across, make a unit with one block of each chroma.
    pub(super) unit: [usize; 2],
    restart_interval: usize,
    scan: Scan,
}

pub(super) struct Component<'a> {
    tables: Rc<Tables>,
    /// The quantiser, in coded order.
    pub(super) steps: &'a [u8; 64],
    /// The latest DC coefficient, from which the next is coded.
    level: Cell<i16>,
}

impl<'a> Baseline<'a> {
    pub(super) fn open(file: &'a [u8]) -> Option<Self> {
        let segments = Segments::read(file)?;
        let unit = match *segments.frame {
            [_] => [1, 1],
            [[_, luma @ (0x11 | 0x21 | 0x22), _], [_, 0x11, _], [_, 0x11, _]] => {
                [luma & 15, luma >> 4].map(usize::from)
            }
            _ => return None,
        };
        let chroma = (1..segments.frame.len()).map(|index| segments.component(index));
        Some(Self {
            luma: segments.component(0)?,
            chroma: chroma.collect::<Option<_>>()?,
            unit,
            restart_interval: segments
                .restart_interval
                .map_or(usize::MAX, |units| units.get().into()),
            scan: Scan::new(segments.data)?,
        })
    }

    #[inline(always)]
    pub(super) fn reader(&self) -> Option<Reader<'_>> {
        let mut ends = self.scan.ends.iter();
        let (bits, end) = (self.scan.bits_from(0)?, *ends.next()?);
        Some(Reader { file: self, bits, end, ends, left: self.restart_interval })
    }
}

/// Goes through the blocks in their order. It is all inlined, to use its caller's instructions.
pub(super) struct Reader<'a> {
    file: &'a Baseline<'a>,
    bits: Bits<'a>,
    /// Where this restart interval ends, and the later ones.
    end: usize,
    ends: slice::Iter<'a, usize>,
    /// The units that this interval still has.
    left: usize,
}

impl Reader<'_> {
    /// Comes before the blocks of each unit.
    #[inline(always)]
    pub(super) fn start_unit(&mut self) -> Option<()> {
        if self.left == 0 {
            if self.bits.bytes_read() != self.end {
                return None;
            }
            self.bits = self.file.scan.bits_from(self.end)?;
            self.end = *self.ends.next()?;
            self.left = self.file.restart_interval;
            self.file.luma.level.set(0);
            self.file.chroma.iter().for_each(|component| component.level.set(0));
        }
        self.left -= 1;
        Some(())
    }

    #[inline(always)]
    fn dc(&mut self, Component { tables, level, .. }: &Component<'_>) -> Option<i16> {
        level.set(level.get().wrapping_add(self.bits.coefficient(&tables.dc)?.1));
        Some(level.get())
    }

    /// Gives the next block's DC coefficient, and passes over the others.
    #[inline(always)]
    pub(super) fn skip(&mut self, component: &Component<'_>) -> Option<i16> {
        let dc = self.dc(component)?;
        self.bits.skip_ac(&component.tables).map(|()| dc)
    }

    /// Visits the next block's coefficients with their places in coded order. Those that it leaves
    /// out are zero, and a place from 128 on stands for nothing.
    #[inline(always)]
    pub(super) fn read(
        &mut self,
        component: &Component<'_>,
        mut visit: impl FnMut(u8, i16),
    ) -> Option<()> {
        visit(0, self.dc(component)?);
        let (mut bits, mut place) = (self.bits, 1);
        while place < 64 {
            let (run, value) = bits.coefficient(&component.tables.ac)?;
            visit(place + run, value);
            place += run + 1;
        }
        self.bits = bits;
        // No run may leave its block.
        (place == 64 || place >= 128).then_some(())
    }

    /// Whether all that was read was in the file.
    #[inline(always)]
    pub(super) fn is_sound(&self) -> bool {
        self.bits.bytes_read() <= self.end
    }
}

/// The segments before a file's first scan.
#[derive(Default)]
struct Segments<'a> {
    /// For each component, its name, its sampling factors and its quantisation table.
    frame: &'a [[u8; 3]],
    /// For each component, its name and its Huffman tables.
    scan: &'a [[u8; 2]],
    /// With the number of each. A later table replaces an earlier one.
    quantisers: Vec<(u8, &'a [u8; 64])>,
    codes: Vec<(u8, &'a [u8])>,
    restart_interval: Option<NonZero<u16>>,
    /// The scan's data, and the rest of the file.
    data: &'a [u8],
}

impl<'a> Segments<'a> {
    fn read(file: &'a [u8]) -> Option<Self> {
        let (mut segments, mut is_usual) = (Self::default(), true);
        let visit = |marker, at: usize, segment: &'a [u8]| {
            if segments.data.is_empty() {
                is_usual &= segments.add(marker, segment, &file[at + segment.len()..]).is_some();
            }
            Ok(())
        };
        markers::walk(file, visit).ok()?;
        let names = || segments.frame.iter().map(|component| component[0]);
        let is_one_scan = names().eq(segments.scan.iter().map(|component| component[0]));
        (is_usual && is_one_scan && names().ne(*b"RGB")).then_some(segments)
    }

    fn add(&mut self, marker: u8, mut segment: &'a [u8], rest: &'a [u8]) -> Option<()> {
        match marker {
            0xC0 | 0xC1 if self.frame.is_empty() => self.frame = segment.get(6..)?.as_chunks().0,
            _ if markers::is_frame(marker) => return None,
            0xC4 => {
                while let Some((&number, table)) = segment.split_first() {
                    let symbols: usize = table.get(..16)?.iter().copied().map(usize::from).sum();
                    let codes;
                    (codes, segment) = table.split_at_checked(16 + symbols)?;
                    self.codes.push((number, codes));
                }
            }
            0xDB => {
                // A number from 16 on has steps of two bytes.
                while let Some((&number, table)) = segment.split_first() {
                    let steps;
                    (steps, segment) = table.split_first_chunk().filter(|_| number < 16)?;
                    self.quantisers.push((number, steps));
                }
            }
            0xDD => {
                self.restart_interval = NonZero::new(u16::from_be_bytes(*segment.first_chunk()?))
            }
            0xDA => {
                let [_, components @ .., 0, 63, 0] = segment else { return None };
                (self.scan, self.data) = (components.as_chunks().0, rest);
            }
            // Adobe's segment may say that the components are not luma and chroma.
            0xEE if segment.starts_with(b"Adobe") && segment.get(11) != Some(&1) => return None,
            _ => {}
        }
        Some(())
    }

    fn component(&self, index: usize) -> Option<Component<'a>> {
        let ([_, _, quantiser], [_, tables]) = (self.frame[index], self.scan[index]);
        let codes = |number| Some(self.codes.iter().rfind(|table| table.0 == number)?.1);
        Some(Component {
            tables: Tables::get(codes(tables >> 4)?, codes(16 + (tables & 15))?)?,
            steps: self.quantisers.iter().rfind(|table| table.0 == quantiser)?.1,
            level: Cell::new(0),
        })
    }
}
