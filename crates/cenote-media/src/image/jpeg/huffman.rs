//! The entropy-coded data of a baseline JPEG, read for as few of its coefficients as possible.

/// The first of the eight markers that end restart intervals in turn.
const RESTART: u8 = 0xD0;
/// Codes of up to this many bits are found by one lookup.
const SYMBOL_BITS: usize = 10;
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
    /// Reads up to the first marker that is not the next restart.
    pub(super) fn new(file: &[u8]) -> Option<Self> {
        let (mut data, mut ends, mut from) = (Vec::with_capacity(file.len() + 16), Vec::new(), 0);
        for at in memchr::memchr_iter(0xFF, file) {
            let marker = *file.get(at + 1)?;
            data.extend_from_slice(file.get(from..at + usize::from(marker == 0))?);
            from = at + 2;
            if marker != 0 {
                let restart = RESTART + (ends.len() % 8) as u8;
                ends.push(data.len());
                if marker != restart {
                    break;
                }
            }
        }
        data.extend([0; 16]);
        Some(Self { data, ends })
    }

    pub(super) fn bits_from(&self, byte: usize) -> Bits<'_> {
        Bits { data: &self.data, next: byte, word: 0, count: 0 }
    }
}

/// A place in a scan. Reading far past its end gives `None`.
pub(super) struct Bits<'a> {
    data: &'a [u8],
    /// The first byte that is not among the `count` bits at the top of `word`.
    next: usize,
    word: u64,
    count: u32,
}

impl Bits<'_> {
    /// How many bytes have been read, or begun.
    pub(super) fn bytes_read(&self) -> usize {
        self.next - self.count as usize / 8
    }

    /// Makes at least 56 bits ready, with no branch that depends on how many were.
    #[inline(always)]
    fn refill(&mut self) -> Option<()> {
        let bytes = self.data.get(self.next..self.next + 8)?.try_into().ok()?;
        self.word |= u64::from_be_bytes(bytes) >> self.count;
        self.next += (63 - self.count as usize) / 8;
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

    /// The next symbol's run of zeros, and the value that follows it.
    #[inline(always)]
    pub(super) fn coefficient(&mut self, table: &Table) -> Option<(usize, i32)> {
        self.refill()?;
        let [length, symbol] = match table.symbols[self.peek(SYMBOL_BITS)] {
            [0, _] => table.long_code(self.peek(16))?,
            found => found,
        };
        let size = symbol & 15;
        let value = ((self.word << length >> 32) << size >> 32) as i32;
        self.consume(length + size);
        // A first bit of 0 makes it negative.
        let all = (1 << size) - 1;
        Some((usize::from(symbol >> 4), value - (all & ((2 * value - all) >> 31))))
    }

    /// Gives each AC coefficient of a block that is not zero, with its place in the zigzag.
    #[inline(always)]
    pub(super) fn read_block(
        &mut self,
        table: &Table,
        mut visit: impl FnMut(usize, i32),
    ) -> Option<()> {
        let mut place = 1;
        while place < 64 {
            let (run, value) = self.coefficient(table)?;
            if value == 0 && run != 15 {
                break;
            }
            visit((place + run).min(63), value);
            place += run + 1;
        }
        Some(())
    }

    /// Passes over the AC coefficients of a block.
    #[inline(always)]
    pub(super) fn skip_block(&mut self, table: &Table, skips: &Skips) -> Option<()> {
        let mut place = 1;
        while place < 64 {
            self.refill()?;
            let [length, passed] = skips.0[self.peek(SKIP_BITS)];
            // A block may also end with its last coefficient, and then the next code is another's.
            if (place + usize::from(passed)) & 64 == 0 {
                self.consume(length);
                place += usize::from(passed);
                continue;
            }
            match self.coefficient(table)? {
                (..15, 0) => break,
                (run, _) => place += run + 1,
            }
        }
        Some(())
    }
}

/// A Huffman table.
pub(super) struct Table {
    /// By the next bits, the length of their code, or 0 if it is longer, and its symbol.
    symbols: [[u8; 2]; 1 << SYMBOL_BITS],
    /// For each code in order, the 16-bit numbers below which it ends, its length and its symbol.
    codes: Vec<(usize, [u8; 2])>,
}

impl Table {
    /// `counts` has the number of codes of each length.
    pub(super) fn new(counts: &[u8; 16], symbols: &[u8]) -> Option<Self> {
        let mut table = Self { symbols: [[0; 2]; _], codes: Vec::with_capacity(symbols.len()) };
        let lengths =
            (1..).zip(counts).flat_map(|(length, &count)| (0..count).map(move |_| length));
        let mut start = 0;
        for (length, &symbol) in lengths.zip(symbols) {
            let end = start + (1 << (16 - length));
            if usize::from(length) <= SYMBOL_BITS {
                let entries = start >> (16 - SYMBOL_BITS)..end >> (16 - SYMBOL_BITS);
                table.symbols.get_mut(entries)?.fill([length, symbol]);
            }
            table.codes.push((end, [length, symbol]));
            start = end;
        }
        (start < 1 << 16).then_some(table)
    }

    #[cold]
    fn long_code(&self, bits: usize) -> Option<[u8; 2]> {
        Some(self.codes.get(self.codes.partition_point(|&(end, _)| end <= bits))?.1)
    }
}

/// By the next bits, how many belong to whole AC codes and their values, and how many coefficients
/// those pass, with [`ENDED`]. It is 64 coefficients where not even one code is whole.
pub(super) struct Skips([[u8; 2]; 1 << SKIP_BITS]);

impl Skips {
    pub(super) fn new(table: &Table) -> Self {
        let mut skips = Self([[0, 64]; _]);
        skips.fill(table, 0, [0, 0]);
        skips
    }

    /// Fills in the entries from `first` on, which all begin with the same `used` bits.
    fn fill(&mut self, table: &Table, first: usize, [used, passed]: [u8; 2]) {
        let free = SKIP_BITS - usize::from(used);
        for &(end, [length, symbol]) in &table.codes {
            let Some(rest) = free.checked_sub(length.into()) else { break };
            let (run, size) = (symbol >> 4, symbol & 15);
            let has_ended = size == 0 && run != 15;
            let entry = [used + length + size, passed + if has_ended { ENDED } else { run + 1 }];
            if entry[1] & 64 != 0 {
                continue;
            }
            let start = first + (end >> (16 - free)) - (1 << rest);
            self.0[start..][..1 << rest].fill(entry);
            if !has_ended && usize::from(size) < rest {
                for value in 0..1 << size {
                    self.fill(table, start + (value << (rest - usize::from(size))), entry);
                }
            }
        }
    }
}
