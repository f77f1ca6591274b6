//! The entropy-coded data of a baseline JPEG, and its tables.

use std::{cell::RefCell, hint::select_unpredictable, rc::Rc};

use super::markers::END_OF_IMAGE;

/// The first of the eight markers that end restart intervals in turn.
const RESTART: u8 = 0xD0;
/// Codes of up to this many bits are found by one lookup.
const SYMBOL_BITS: usize = 11;
/// As many AC codes as fit in this many bits are passed over by one lookup.
const SKIP_BITS: usize = 12;
/// In a count of coefficients, that the block has ended with its code for "all the rest are zero".
const ENDED: u8 = 128;

/// A scan's bytes without their escapes and markers.
pub(super) struct Scan {
    /// With padding, so that a word can be loaded anywhere.
    data: Vec<u8>,
    /// Where each restart interval ends.
    pub(super) ends: Vec<usize>,
}

impl Scan {
    /// Its only markers must be restarts in their turn, and the file's end.
    pub(super) fn new(file: &[u8]) -> Option<Self> {
        let (mut data, mut ends, mut from) = (Vec::with_capacity(file.len() + 16), Vec::new(), 0);
        for at in memchr::memchr_iter(0xFF, file) {
            let marker = *file.get(at + 1)?;
            data.extend_from_slice(file.get(from..at + usize::from(marker == 0))?);
            from = at + 2;
            if marker != 0 {
                let restart = RESTART + (ends.len() % 8) as u8;
                ends.push(data.len());
                if marker == END_OF_IMAGE {
                    data.extend([0; 16]);
                    return Some(Self { data, ends });
                } else if marker != restart {
                    break;
                }
            }
        }
        None
    }

    #[inline(always)]
    pub(super) fn bits_from(&self, byte: usize) -> Option<Bits<'_>> {
        let mut bits = Bits { data: &self.data, next: byte, word: 0, count: 0 };
        bits.refill().map(|()| bits)
    }
}

/// A place in a scan. Reading far past its end gives `None`.
///
/// A symbol takes at most 31 bits, so a lookup always has its bits and need not wait for a refill.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    data: &'a [u8],
    /// The first byte that is not among the `count` bits at the top of `word`.
    next: usize,
    word: u64,
    count: u32,
}

impl Bits<'_> {
    /// How many bytes have been read, or begun.
    #[inline(always)]
    pub(super) fn bytes_read(&self) -> usize {
        self.next - self.count as usize / 8
    }

    /// Makes at least 56 bits ready, with no branch that depends on how many were.
    #[inline(always)]
    fn refill(&mut self) -> Option<()> {
        let bytes = self.data.get(self.next..self.next + 8)?.try_into().ok()?;
        self.word |= u64::from_be_bytes(bytes) >> self.count;
        self.next += (self.count as usize ^ 63) / 8;
        self.count |= 56;
        Some(())
    }

    #[inline(always)]
    fn peek(&self, bits: usize) -> usize {
        (self.word >> (64 - bits)) as usize
    }

    #[inline(always)]
    fn consume(&mut self, bits: u8) {
        self.word <<= bits;
        self.count -= u32::from(bits);
    }

    /// The next symbol's run of zeros, or [`ENDED`], and the value that follows it.
    #[inline(always)]
    pub(super) fn coefficient(&mut self, table: &Table) -> Option<(u8, i16)> {
        let mut symbol = table.symbols[self.peek(SYMBOL_BITS)];
        if symbol.bits == 0 {
            symbol = table.long_code(self.peek(16))?;
        }
        self.refill()?;
        let mask = i32::from(symbol.mask);
        let value = self.word.rotate_left(symbol.bits.into()) as i32 & mask;
        self.consume(symbol.bits);
        // A first bit of 0 makes it negative.
        Some((symbol.run, select_unpredictable(2 * value < mask, value - mask, value) as i16))
    }

    /// Passes over the AC coefficients of a block.
    #[inline(always)]
    pub(super) fn skip_ac(&mut self, tables: &Tables) -> Option<()> {
        let mut place = 1;
        while place < 64 {
            let [bits, passed] = tables.skips[self.peek(SKIP_BITS)];
            // A block may also end with its last coefficient, and then the next code is another's.
            if (place + passed) & 64 == 0 {
                self.refill()?;
                self.consume(bits);
                place += passed;
            } else {
                place += self.coefficient(&tables.ac)?.0 + 1;
            }
        }
        Some(())
    }
}

#[derive(Clone, Copy, Default)]
struct Symbol {
    /// The length of its code and its value together.
    bits: u8,
    run: u8,
    /// Of the value's bits.
    mask: u16,
}

/// A Huffman table.
pub(super) struct Table {
    /// By the next bits. It has no bits if its code is longer than those.
    symbols: [Symbol; 1 << SYMBOL_BITS],
    /// For each code in order, the 16-bit number before which it ends, its length and its symbol.
    codes: Vec<(usize, usize, Symbol)>,
    /// How many of them are in `symbols`.
    short_codes: usize,
}

impl Table {
    /// From the number of codes of each length, and then their symbols.
    fn new(stored: &[u8]) -> Option<Self> {
        let (counts, symbols) = stored.split_first_chunk::<16>()?;
        let lengths =
            (1..).zip(counts).flat_map(|(length, &count)| (0..count).map(move |_| length));
        let mut table = Self { symbols: [Symbol::default(); _], codes: Vec::new(), short_codes: 0 };
        let mut start = 0;
        for (length, &byte) in lengths.zip(symbols) {
            let (run, size) = (byte >> 4, byte & 15);
            let run = if size == 0 && run != 15 { ENDED } else { run };
            let symbol = Symbol { bits: length as u8 + size, run, mask: (1 << size) - 1 };
            let end = start + (1 << (16 - length));
            if length <= SYMBOL_BITS {
                let entries = start >> (16 - SYMBOL_BITS)..end >> (16 - SYMBOL_BITS);
                table.symbols.get_mut(entries)?.fill(symbol);
                table.short_codes += 1;
            }
            table.codes.push((end, length, symbol));
            start = end;
        }
        (start < 1 << 16).then_some(table)
    }

    /// A call here would push the caller's bits out of their registers.
    #[inline(always)]
    fn long_code(&self, bits: usize) -> Option<Symbol> {
        std::hint::cold_path();
        Some(self.codes.iter().skip(self.short_codes).find(|code| bits < code.0)?.2)
    }
}

/// The tables of one component.
pub(super) struct Tables {
    /// As the file has them.
    stored: [Vec<u8>; 2],
    pub(super) dc: Table,
    pub(super) ac: Table,
    /// By the next bits, how many belong to whole AC codes and their values, and how many
    /// coefficients those pass, with [`ENDED`]. That is 64 where not even one code is whole.
    skips: [[u8; 2]; 1 << SKIP_BITS],
}

impl Tables {
    /// Most files have the same tables, so a thread keeps its latest.
    pub(super) fn get(dc: &[u8], ac: &[u8]) -> Option<Rc<Self>> {
        const KEPT: usize = 4;
        thread_local!(static LATEST: RefCell<Vec<Rc<Tables>>> = const { RefCell::new(Vec::new()) });
        LATEST.with_borrow_mut(|latest| {
            let tables = match latest.iter().position(|tables| tables.stored == [dc, ac]) {
                Some(place) => latest.remove(place),
                None => Rc::new(Self::new(dc, ac)?),
            };
            latest.truncate(KEPT - 1);
            latest.insert(0, Rc::clone(&tables));
            Some(tables)
        })
    }

    fn new(dc: &[u8], ac: &[u8]) -> Option<Self> {
        if dc.get(16..)?.iter().any(|&size| size > 15) {
            return None;
        }
        let stored = [dc.to_vec(), ac.to_vec()];
        let (dc, ac, mut skips) = (Table::new(dc)?, Table::new(ac)?, [[0, 64]; _]);
        fill_skips(&ac, &mut skips, [0, 0]);
        Some(Self { stored, dc, ac, skips })
    }
}

/// Fills in entries that all begin with the same whole symbols, of which the last argument tells.
fn fill_skips(table: &Table, skips: &mut [[u8; 2]], [used, passed]: [u8; 2]) {
    let free = SKIP_BITS - usize::from(used);
    for &(end, length, Symbol { bits, run, .. }) in &table.codes {
        let Some(rest) = free.checked_sub(length) else { break };
        let entry = [used + bits, passed + if run == ENDED { ENDED } else { run + 1 }];
        if entry[1] & 64 != 0 {
            continue;
        }
        let entries = &mut skips[(end >> (16 - free)) - (1 << rest)..][..1 << rest];
        entries.fill(entry);
        if run != ENDED && usize::from(bits) < free {
            // What follows is the same after each of its values.
            let (first, others) = entries.split_at_mut(1 << (free - usize::from(bits)));
            fill_skips(table, first, entry);
            others.chunks_exact_mut(first.len()).for_each(|other| other.copy_from_slice(first));
        }
    }
}
