//! The directories of tags that TIFF files and EXIF blocks are made of.
//!
//! Every method gives `None` where what it needs lies past the end of the bytes.

use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) struct Directory<'a> {
    bytes: &'a [u8],
    little_endian: bool,
    /// Bytes in an offset: 4, or 8 in BigTIFF.
    word: usize,
    entries_at: usize,
    entries: usize,
}

/// A tag, and where its values are.
pub(super) struct Entry {
    tag: u16,
    /// Bytes in one value.
    size: usize,
    pub(super) place: Range<usize>,
}

impl<'a> Directory<'a> {
    pub(super) fn first(bytes: &'a [u8]) -> Option<Self> {
        let (little_endian, version) = match *bytes {
            [b'I', b'I', version, ..] => (true, version),
            [b'M', b'M', _, version, ..] => (false, version),
            _ => return None,
        };
        let word = if version == 43 { 8 } else { 4 };
        let start = Self { bytes, little_endian, word, entries_at: 0, entries: 0 };
        start.at(start.number(word, word)?)
    }

    /// Another directory of the same bytes.
    pub(super) fn at(self, offset: usize) -> Option<Self> {
        let size = if self.word == 8 { 8 } else { 2 };
        let entries = self.number(offset, size)?.min(self.bytes.len());
        Some(Self { entries_at: offset + size, entries, ..self })
    }

    /// The offset of the next directory, which is 0 after the last.
    pub(super) fn next_offset(self) -> Option<usize> {
        self.number(self.entry_offset(self.entries), self.word)
    }

    pub(super) fn is_little_endian(self) -> bool {
        self.little_endian
    }

    pub(super) fn entries(self) -> impl Iterator<Item = Entry> {
        (0..self.entries).map_while(move |index| {
            let at = self.entry_offset(index);
            let size = match self.number(at + 2, 2)? {
                3 | 8 => 2,
                4 | 9 | 11 | 13 => 4,
                5 | 10 | 12 | 16..=18 => 8,
                _ => 1,
            };
            let length = self.number(at + 4, self.word)?.saturating_mul(size);
            let inline = at + 4 + self.word;
            let start = if length <= self.word { inline } else { self.number(inline, self.word)? };
            let place = start..start.saturating_add(length);
            Some(Entry { tag: self.number(at, 2)? as u16, size, place })
        })
    }

    pub(super) fn entry(self, tag: u16) -> Option<Entry> {
        self.entries().find(|entry| entry.tag == tag)
    }

    /// The values of a tag of unsigned integers; none if it is absent.
    pub(super) fn values(self, tag: u16) -> impl Iterator<Item = usize> {
        self.entry(tag).into_iter().flat_map(move |Entry { size, place, .. }| {
            place.step_by(size).map_while(move |at| self.number(at, size))
        })
    }

    fn entry_offset(self, index: usize) -> usize {
        self.entries_at + index * (4 + 2 * self.word)
    }

    fn number(self, at: usize, size: usize) -> Option<usize> {
        let bytes = self.bytes.get(at..)?.get(..size)?.iter();
        let push = |number: usize, &byte: &u8| number << 8 | usize::from(byte);
        Some(if self.little_endian { bytes.rfold(0, push) } else { bytes.fold(0, push) })
    }
}
