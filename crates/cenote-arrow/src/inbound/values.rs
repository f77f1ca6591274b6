//! Makes cells of one leaf's lists and elements.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray},
    buffer::NullBuffer,
    datatypes::{Int64Type, TimeUnit},
};
use bytes::Bytes;
use cenote_format::{
    Cells, Codec, Content, DType, Error, Form, Result, Shape, Tensor, Value,
    layout::{CellBuffer, RowTable},
};

use super::leaf::{Leaf, Lists, Sort};
use crate::{numbers::elements_of, to_cells};

/// One column of a record batch.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ColumnCells {
    /// A cell for each row.
    pub cells: Cells,
    /// For a column of files, the path that each has, in the same sequences. A file that has a path
    /// and no bytes is null.
    pub paths: Option<Cells>,
    /// The rows that have no such cell, counted from 0, each with the reason.
    pub failures: Vec<(usize, Error)>,
    /// The rows with a time that was rounded down to the microsecond.
    pub rounded: Vec<usize>,
}

/// A leaf in one batch.
pub(super) struct Values {
    levels: Vec<Lists>,
    elements: ArrayRef,
    sort: Sort,
    nesting: usize,
}

impl Values {
    pub(super) fn new(leaf: &Leaf, root: &ArrayRef) -> Result<Self> {
        let (levels, elements) = leaf.find(root)?;
        Ok(Self { levels, elements, sort: leaf.sort, nesting: leaf.nesting })
    }

    /// The fewest levels of sequence, from its own on, below which all lists make tensors.
    pub(super) fn least_nesting(&self) -> usize {
        let mut shape = Shape::new();
        let mut makes_tensors = |depth: usize| {
            let lists = &self.levels[depth];
            (0..lists.offsets.len() - 1)
                .all(|at| self.extent(depth, at, &mut shape).is_ok() || !self.is_reached(depth, at))
        };
        let depths = self.nesting..self.levels.len();
        depths.into_iter().find(|depth| makes_tensors(*depth)).unwrap_or(self.levels.len())
    }

    /// Its cells. With a `shape`, each tensor's elements are in one list.
    pub(super) fn cells(mut self, shape: Option<&[usize]>) -> Result<ColumnCells> {
        let mut column = ColumnCells::default();
        if let Sort::Time(unit) = self.sort {
            self.count_microseconds(unit, &mut column);
        }
        if self.levels.is_empty() {
            return Ok(ColumnCells { cells: to_cells(&self.elements)?, ..column });
        }
        // Sequences hold tensors if there are lists below them, and else elements.
        let mut failures = Vec::new();
        let (mut cells, depth) = match self.sort {
            Sort::Numbers(dtype) if self.nesting < self.levels.len() => {
                (self.tensors(dtype, shape, &mut failures)?, self.nesting)
            }
            _ => (to_cells(&self.elements)?, self.levels.len()),
        };
        let reached = failures.into_iter().filter(|(at, _)| self.is_reached(depth, *at));
        column.failures.extend(reached.map(|(at, error)| (self.row_of(depth, at), error)));
        for lists in self.levels[..depth].iter().rev() {
            let mut items = cells.into_values()?.into_iter();
            let sequence = |(at, bounds): (usize, &[usize; 2])| {
                let sequence = items.by_ref().take(bounds[1] - bounds[0]).collect();
                if is_null(&lists.nulls, at) { Value::Null } else { Value::Sequence(sequence) }
            };
            cells = lists.offsets.array_windows().enumerate().map(sequence).collect();
        }
        Ok(ColumnCells { cells, ..column })
    }

    /// Whether an element is null, in their order.
    pub(super) fn nulls(&self) -> impl Iterator<Item = bool> {
        (0..self.elements.len()).map(|at| self.elements.is_null(at))
    }

    /// The tensors at the depth of its nesting, with a null for each failure.
    fn tensors(
        &self,
        dtype: DType,
        shape: Option<&[usize]>,
        failures: &mut Vec<(usize, Error)>,
    ) -> Result<Cells> {
        let lists = &self.levels[self.nesting];
        let (_, elements) = elements_of(&self.elements)?;
        let fixed = shape.map(|shape| Form::new(Codec::Raw, dtype, shape));
        let mut found = Form::new(Codec::Raw, dtype, []);
        let (mut table, mut runs) = (RowTable::default(), Vec::<Range<usize>>::new());
        for at in 0..lists.offsets.len() - 1 {
            if is_null(&lists.nulls, at) {
                table.push(None, 0, 1);
                continue;
            }
            let extent = self.extent(self.nesting, at, &mut found.shape).and_then(|range| {
                let bytes = range.start * dtype.size()..range.end * dtype.size();
                match &fixed {
                    Some(form) if !has_size(&form.shape, range.len()) => {
                        Tensor::new(dtype, &form.shape, elements.slice(bytes.clone()))
                            .map(|_| bytes)
                    }
                    _ => Ok(bytes),
                }
            });
            match extent {
                Ok(bytes) => {
                    table.push(Some(fixed.as_ref().unwrap_or(&found)), bytes.len() as u64, 1);
                    match runs.last_mut() {
                        Some(run) if run.end == bytes.start => run.end = bytes.end,
                        _ => runs.push(bytes),
                    }
                }
                Err(error) => {
                    table.push(None, 0, 1);
                    failures.push((at, error));
                }
            }
        }
        let data: Bytes = match &runs[..] {
            [run] => elements.slice(run.clone()),
            _ => runs.into_iter().map(|run| &elements[run]).collect::<Vec<_>>().concat().into(),
        };
        CellBuffer::new(Content::Array, table, data).map(Cells::from)
    }

    /// The elements of one list at a depth, if it is a tensor, whose shape it sets.
    fn extent(&self, depth: usize, at: usize, shape: &mut Shape) -> Result<Range<usize>> {
        let check_nulls = |nulls: Option<&NullBuffer>, range: &Range<usize>| {
            let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
            if nulls.is_some_and(|nulls| nulls.slice(range.start, range.len()).null_count() > 0) {
                return Err(Error::invalid("a tensor has a null in it"));
            }
            Ok(())
        };
        let mut range = at..at + 1;
        shape.clear();
        for (below, Lists { nulls, offsets, length }) in self.levels[depth..].iter().enumerate() {
            check_nulls(nulls.as_ref().filter(|_| below > 0), &range)?;
            let mut lengths = offsets[range.start..=range.end].array_windows().map(|[a, b]| b - a);
            let first = lengths.next().or(*length).unwrap_or(0);
            if lengths.any(|other| other != first) {
                return Err(Error::invalid("the lists of a tensor differ in length"));
            }
            shape.push(first);
            range = offsets[range.start]..offsets[range.end];
        }
        check_nulls(self.elements.nulls(), &range).map(|()| range)
    }

    fn count_microseconds(&mut self, unit: TimeUnit, column: &mut ColumnCells) {
        let counts = self.elements.as_primitive::<Int64Type>();
        let rows_where = |test: &dyn Fn(i64) -> bool| -> Vec<usize> {
            let found = counts.iter().enumerate().filter(|(_, count)| count.is_some_and(test));
            let reached = found.filter(|(at, _)| self.is_reached(self.levels.len(), *at));
            reached.map(|(at, _)| self.row_of(self.levels.len(), at)).collect()
        };
        let factor = match unit {
            TimeUnit::Second => 1_000_000,
            TimeUnit::Millisecond => 1000,
            TimeUnit::Microsecond => return,
            TimeUnit::Nanosecond => {
                column.rounded = rows_where(&|count| count % 1000 != 0);
                self.elements =
                    Arc::new(counts.unary::<_, Int64Type>(|count| count.div_euclid(1000)));
                return;
            }
        };
        for row in rows_where(&|count| count.checked_mul(factor).is_none()) {
            column.failures.push((row, Error::invalid("the time is out of range")));
        }
        self.elements = Arc::new(counts.unary::<_, Int64Type>(|count| count.wrapping_mul(factor)));
    }

    /// The row that has a list or an element at a depth.
    fn row_of(&self, depth: usize, at: usize) -> usize {
        self.levels[..depth].iter().rev().fold(at, |at, lists| holder(lists, at))
    }

    /// Whether a list or an element at a depth counts. Arrow lets a null list have items.
    fn is_reached(&self, depth: usize, mut at: usize) -> bool {
        if self.levels.get(depth).is_some_and(|lists| is_null(&lists.nulls, at)) {
            return false;
        }
        self.levels[..depth].iter().rev().all(|lists| {
            at = holder(lists, at);
            !is_null(&lists.nulls, at)
        })
    }
}

/// Which list has an item.
fn holder(lists: &Lists, item: usize) -> usize {
    lists.offsets.partition_point(|start| *start <= item) - 1
}

fn is_null(nulls: &Option<NullBuffer>, at: usize) -> bool {
    nulls.as_ref().is_some_and(|nulls| nulls.is_null(at))
}

fn has_size(shape: &[usize], elements: usize) -> bool {
    shape.iter().try_fold(1usize, |size, axis| size.checked_mul(*axis)) == Some(elements)
}
