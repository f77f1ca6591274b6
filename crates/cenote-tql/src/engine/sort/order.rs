//! The order of rows by keys that are numbers, each compared as one 64-bit word.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    compute::{SortOptions, cast},
    datatypes::{DataType, Float64Type, Int64Type, UInt64Type},
};

use crate::error::DfResult;

/// Fewer rows are not worth another thread.
const ROWS_FOR_A_THREAD: usize = 1 << 16;

/// A word of a row's keys, and the row.
type Entry = (u64, u32);

/// Whether [`Keys::push`] takes a type.
pub(super) fn is_key(data_type: &DataType) -> bool {
    data_type.is_integer()
        || matches!(data_type, DataType::Boolean | DataType::Float32 | DataType::Float64)
        || matches!(data_type, DataType::Timestamp(..))
}

/// Words for each row, which compare as its keys do, the most significant first.
#[derive(Default)]
pub(super) struct Keys {
    words: Vec<Vec<u64>>,
}

/// Of each group of rows that are equal in their first `words`, only the first `rows` are wanted,
/// with those that tie with them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Top {
    pub(super) words: usize,
    pub(super) rows: usize,
}

impl Keys {
    /// How many words each row has so far.
    pub(super) fn len(&self) -> usize {
        self.words.len()
    }

    /// Adds a key. Floats are in IEEE's total order, as Arrow has them.
    pub(super) fn push(&mut self, key: &ArrayRef, options: SortOptions) -> DfResult<()> {
        const SIGN: u64 = 1 << 63;
        let mut words: Vec<u64> = if key.data_type().is_floating() {
            let flip = |bits: u64| if bits & SIGN == 0 { bits | SIGN } else { !bits };
            let floats = cast(key, &DataType::Float64)?;
            floats
                .as_primitive::<Float64Type>()
                .values()
                .iter()
                .map(|float| flip(float.to_bits()))
                .collect()
        } else if let Some(unsigned) = key.as_primitive_opt::<UInt64Type>() {
            unsigned.values().to_vec()
        } else {
            let signed = cast(key, &DataType::Int64)?;
            signed
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .map(|int| *int as u64 ^ SIGN)
                .collect()
        };
        if options.descending {
            words.iter_mut().for_each(|word| *word = !*word);
        }
        if let Some(nulls) = key.nulls().filter(|nulls| nulls.null_count() > 0) {
            words
                .iter_mut()
                .zip(nulls)
                .filter(|(_, is_valid)| !is_valid)
                .for_each(|(word, _)| *word = 0);
            self.words.push(
                nulls.iter().map(|is_valid| (is_valid == options.nulls_first).into()).collect(),
            );
        }
        self.words.push(words);
        Ok(())
    }

    /// The rows in their order, or those of them that are at the top of their groups.
    pub(super) fn order(&self, top: Option<Top>, threads: usize) -> Vec<u32> {
        let rows = self.words.first().map_or(0, Vec::len);
        let mut entries: Vec<Entry> = (0..rows as u32).map(|row| (0, row)).collect();
        let mut order = Vec::with_capacity(if top.is_some() { 0 } else { rows });
        self.sort(&mut entries, 0, (top, threads), &mut order);
        order
    }

    /// Adds rows that are equal before the word `depth` to `order`.
    fn sort(
        &self,
        mut entries: &mut [Entry],
        depth: usize,
        (top, threads): (Option<Top>, usize),
        order: &mut Vec<u32>,
    ) {
        let Some(words) = self.words.get(depth) else {
            return order.extend(entries.iter().map(|(_, row)| row));
        };
        entries.iter_mut().for_each(|(word, row)| *word = words[*row as usize]);
        if let Some(top) = top.filter(|top| top.words == depth && top.rows < entries.len()) {
            entries = least(entries, top.rows);
        }
        sort_words(entries, threads);
        for ties in entries.chunk_by_mut(|a, b| a.0 == b.0) {
            match ties {
                [(_, row)] => order.push(*row),
                _ => self.sort(ties, depth + 1, (top, threads), order),
            }
        }
    }
}

/// The `count` least of more entries, with all that equal the greatest of those.
fn least(entries: &mut [Entry], count: usize) -> &mut [Entry] {
    let bound = entries.select_nth_unstable_by_key(count - 1, |(word, _)| *word).1.0;
    let mut end = count;
    for at in count..entries.len() {
        if entries[at].0 == bound {
            entries.swap(end, at);
            end += 1;
        }
    }
    &mut entries[..end]
}

fn sort_words(entries: &mut [Entry], threads: usize) {
    if threads < 2 || entries.len() < 2 * ROWS_FOR_A_THREAD {
        return entries.sort_unstable_by_key(|(word, _)| *word);
    }
    let (low, _, high) = entries.select_nth_unstable_by_key(entries.len() / 2, |(word, _)| *word);
    std::thread::scope(|scope| {
        scope.spawn(|| sort_words(low, threads / 2));
        sort_words(high, threads - threads / 2);
    });
}
