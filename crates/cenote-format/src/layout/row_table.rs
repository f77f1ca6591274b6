//! The form and the size of each of some rows, whose payloads lie end to end.

use std::ops::Range;

use foldhash::fast::RandomState;

use crate::Form;

/// The first forms are searched for, and only later ones are hashed.
const SEARCHED_FORMS: usize = 4;

/// The form and the size of each of some rows. Rows that are all alike take no memory each.
///
/// It is the index of a chunk, of one that is being filled, and of a [`CellBuffer`](super::CellBuffer).
#[derive(Clone, Debug, Default)]
pub struct RowTable {
    len: usize,
    pub(super) forms: Vec<Form>,
    /// For each row, 0 if it is null or else 1 + its form. It is empty if all rows have the first
    /// form, or if there is none and all are null.
    pub(super) codes: Vec<u32>,
    /// Where each row's payload ends. It is empty if each has `stride` bytes.
    pub(super) ends: Vec<u64>,
    stride: u64,
    later_forms: std::collections::HashMap<Form, u32, RandomState>,
}

impl RowTable {
    /// Rows of one form and size, or with `None` nulls.
    pub fn repeat(form: Option<&Form>, size: u64, count: usize) -> Self {
        let mut table = Self::default();
        table.push(form, size, count);
        table
    }

    /// Rows of one form that have these sizes, with `None` for a null.
    pub fn of_one_form(form: &Form, sizes: impl ExactSizeIterator<Item = Option<u64>>) -> Self {
        let len = sizes.len();
        let (mut codes, mut ends, mut end) = (Vec::with_capacity(len), Vec::with_capacity(len), 0);
        for size in sizes {
            end += size.unwrap_or(0);
            codes.push(u32::from(size.is_some()));
            ends.push(end);
        }
        let forms = if codes.contains(&1) { vec![form.clone()] } else { Vec::new() };
        if forms.is_empty() || !codes.contains(&0) {
            codes = Vec::new();
        }
        let stride = ends.first().copied().unwrap_or(0);
        if ends.array_windows().all(|[before, end]| end - before == stride) {
            ends = Vec::new();
        }
        Self { len, forms, codes, ends, stride, later_forms: Default::default() }
    }

    /// The table of stored fields, unless they contradict each other. With no `ends`, the rows
    /// share `size` bytes equally.
    pub(super) fn from_stored(
        len: usize,
        forms: Vec<Form>,
        codes: Vec<u32>,
        ends: Vec<u64>,
        size: u64,
    ) -> Option<Self> {
        let stride = size.checked_div(len as u64)?;
        let is_sound = [0, len].contains(&codes.len())
            && [0, len].contains(&ends.len())
            && codes.iter().copied().max().unwrap_or(0) as usize <= forms.len();
        let table = Self { len, forms, codes, ends, stride, later_forms: Default::default() };
        (is_sound && table.size() == size).then_some(table)
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The forms that occur.
    pub fn forms(&self) -> &[Form] {
        &self.forms
    }

    /// The form of a row, unless it is null.
    #[inline]
    pub fn form(&self, row: usize) -> Option<&Form> {
        let code = self.codes.get(row).copied().unwrap_or(1);
        self.forms.get(code.checked_sub(1)? as usize)
    }

    /// Whether a row is null.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.codes.get(row).map_or(self.forms.is_empty(), |code| *code == 0)
    }

    /// How many rows are null.
    pub fn null_count(&self) -> usize {
        if self.forms.is_empty() {
            return self.len;
        }
        self.codes.iter().filter(|code| **code == 0).count()
    }

    /// The one form and size of all rows, if none is null or differs.
    #[inline]
    pub fn uniform(&self) -> Option<(&Form, u64)> {
        let are_alike = self.codes.is_empty() && self.ends.is_empty();
        self.forms.first().filter(|_| are_alike).map(|form| (form, self.stride))
    }

    /// Bytes in all the payloads.
    pub fn size(&self) -> u64 {
        self.start(self.len)
    }

    /// Where a row's payload starts. The row after the last starts at the end.
    #[inline]
    pub fn start(&self, row: usize) -> u64 {
        match (row.min(self.len), self.ends.is_empty()) {
            (0, _) => 0,
            (row, true) => self.stride * row as u64,
            (row, false) => self.ends[row - 1],
        }
    }

    /// Where the payloads of some rows are.
    #[inline]
    pub fn payload(&self, rows: Range<usize>) -> Range<u64> {
        self.start(rows.start)..self.start(rows.end)
    }

    /// Bytes in a row's payload.
    #[inline]
    pub fn size_of(&self, row: usize) -> u64 {
        self.start(row + 1) - self.start(row)
    }

    /// How many rows, from `first` on, fit in so many bytes.
    pub fn rows_within(&self, first: usize, bytes: u64) -> usize {
        if self.ends.is_empty() {
            let fitting = bytes.checked_div(self.stride).unwrap_or(u64::MAX);
            return (fitting as usize).min(self.len - first);
        }
        let limit = self.start(first).saturating_add(bytes);
        self.ends[first..].partition_point(|end| *end <= limit)
    }

    /// Adds rows of one form and size, or with `None` and 0 nulls.
    #[inline]
    pub fn push(&mut self, form: Option<&Form>, size: u64, count: usize) {
        if count > 0 {
            self.push_forms(self.len, form, count);
            self.push_sizes(size, count);
            self.len += count;
        }
    }

    /// Adds some rows of another table.
    #[inline]
    pub fn extend(&mut self, other: &Self, rows: Range<usize>) {
        if rows.is_empty() {
            return;
        }
        if other.codes.is_empty() {
            self.push_forms(self.len, other.forms.first(), rows.len());
        } else {
            let mut done = 0;
            for alike in other.codes[rows.clone()].chunk_by(|a, b| a == b) {
                self.push_forms(self.len + done, other.form(rows.start + done), alike.len());
                done += alike.len();
            }
        }
        let size = other.size_of(rows.start);
        if other.ends.is_empty() || rows.clone().skip(1).all(|row| other.size_of(row) == size) {
            self.push_sizes(size, rows.len());
        } else {
            let (from, to) = (other.start(rows.start), self.size());
            self.spell_out_ends();
            self.ends.extend(other.ends[rows.clone()].iter().map(|end| end - from + to));
        }
        self.len += rows.len();
    }

    /// The same rows with each form changed, and each size multiplied by a fraction.
    #[must_use]
    pub(super) fn rescaled(&self, change: impl Fn(&Form) -> Form, from: u64, to: u64) -> Self {
        Self {
            len: self.len,
            forms: self.forms.iter().map(change).collect(),
            codes: self.codes.clone(),
            ends: self.ends.iter().map(|end| end / from * to).collect(),
            stride: self.stride / from * to,
            later_forms: Default::default(),
        }
    }

    /// Whether each null has no bytes, and each other row those that `expected` gives for its form,
    /// if it gives any. `Some(None)` is a size that no row has.
    pub(super) fn sizes_fit(&self, expected: impl Fn(&Form) -> Option<Option<usize>>) -> bool {
        let of_null = Some(Some(0));
        let by_code: Vec<_> =
            [of_null].into_iter().chain(self.forms.iter().map(expected)).collect();
        let implied = u32::from(!self.forms.is_empty());
        let fits = |row: usize| {
            let code = self.codes.get(row).copied().unwrap_or(implied);
            by_code[code as usize].is_none_or(|size| size == Some(self.size_of(row) as usize))
        };
        let first_tells = self.ends.is_empty() || by_code[implied as usize].is_none();
        let rows = if self.codes.is_empty() && first_tells { self.len.min(1) } else { self.len };
        (0..rows).all(fits)
    }

    /// About how many bytes of memory it takes.
    pub fn memory(&self) -> usize {
        size_of_val(&self.forms[..]) + size_of_val(&self.codes[..]) + size_of_val(&self.ends[..])
    }

    /// Gives `count` rows a form, after the `before` rows that have one.
    #[inline]
    fn push_forms(&mut self, before: usize, form: Option<&Form>, count: usize) {
        let implied = u32::from(!self.forms.is_empty());
        let code = form.map_or(0, |form| self.code_of(form));
        if !self.codes.is_empty() || (before > 0 && code != implied) {
            self.codes.resize(before, implied);
            self.codes.resize(before + count, code);
        }
    }

    #[inline]
    fn code_of(&mut self, form: &Form) -> u32 {
        if let Some(at) = self.forms.iter().take(SEARCHED_FORMS).position(|known| known == form) {
            return at as u32 + 1;
        }
        if let Some(code) = self.later_forms.get(form) {
            return *code;
        }
        self.forms.push(form.clone());
        if self.forms.len() > SEARCHED_FORMS {
            self.later_forms.insert(form.clone(), self.forms.len() as u32);
        }
        self.forms.len() as u32
    }

    #[inline]
    fn push_sizes(&mut self, size: u64, count: usize) {
        if self.ends.is_empty() && (self.len == 0 || size == self.stride) {
            self.stride = size;
            return;
        }
        let start = self.size();
        self.spell_out_ends();
        self.ends.extend((1..count as u64 + 1).map(|rows| start + rows * size));
    }

    #[inline]
    fn spell_out_ends(&mut self) {
        if self.ends.is_empty() {
            let stride = self.stride;
            self.ends.extend((1..self.len as u64 + 1).map(|rows| rows * stride));
        }
    }
}
