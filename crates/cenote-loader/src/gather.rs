//! A batch of small rows that need no decoding: a copy of each into the batch's buffers.

use std::sync::Arc;

use cenote_format::{DType, Form, Kind, Result, Value, layout::CellBuffer};

use crate::{
    Allocator, Array, Batch, Collate, Samples, allocator::allocate, collate::Collation,
    column::ColumnConfig, layout::Layout, loader::Config, picked::Picked, sample::widen,
};

pub(crate) struct Gather {
    picked: Picked,
    /// For each column, that of its slots, or `None` if it is collated from values.
    layouts: Vec<Option<Layout>>,
    pub(crate) decoded_bytes: u64,
}

impl Gather {
    /// Gives the rows back if one must be decoded or transformed.
    pub(crate) fn new(config: &Config, picked: Picked) -> Result<Self, Box<Picked>> {
        if !config.rows.is_by_column {
            return Err(Box::new(picked));
        }
        let mut layouts = Vec::with_capacity(config.columns.len());
        let mut decoded_bytes = 0u64;
        for (number, column) in config.columns.iter().enumerate() {
            let Some((layout, bytes)) = measure(column, number, &picked) else {
                return Err(Box::new(picked));
            };
            layouts.push(layout);
            decoded_bytes = decoded_bytes.saturating_add(bytes);
        }
        Ok(Self { picked, layouts, decoded_bytes })
    }

    pub(crate) fn run<A: Allocator>(
        self,
        config: &Config,
        allocator: &A,
    ) -> Result<Batch<A::Buffer>> {
        let Self { picked, layouts, .. } = self;
        let rows = picked.ids.len();
        let mut columns = Vec::with_capacity(layouts.len());
        for (number, (column, layout)) in config.columns.iter().zip(layouts).enumerate() {
            let is_label = column.column.kind() == Kind::Label;
            let samples = if let Some((layout, cells)) = layout.zip(picked.cells(number)) {
                let mut buffer = allocate(allocator, layout.bytes() * rows)?;
                if is_label {
                    widen_labels(cells, buffer.as_mut(), layout.bytes());
                } else {
                    copy_cells(cells, buffer.as_mut(), layout.bytes());
                }
                Samples::Stacked(Array::stacked(rows, &layout, buffer))
            } else {
                let mut values = picked.values(config, number)?;
                for value in values.iter_mut().filter(|_| is_label) {
                    if let Value::Tensor(classes) = value {
                        *classes = classes.cast(DType::I64)?;
                    }
                }
                column.collate(values, &picked.ids, allocator)?
            };
            columns.push((Arc::clone(&column.name), samples));
        }
        Ok(Batch { step: picked.step, ids: picked.ids, columns, skipped: Vec::new() })
    }
}

/// A column's slots, and its bytes in the batch. `None` if it is not delivered as it is stored.
fn measure(column: &ColumnConfig, number: usize, picked: &Picked) -> Option<(Option<Layout>, u64)> {
    if column.has_transforms() {
        return None;
    }
    let is_label = column.column.kind() == Kind::Label;
    let is_unchanged = |form: &Form| match column.picture_size(form) {
        Some(_) => form.dtype == DType::U8 && form.shape.get(2) == Some(&3),
        None => !is_label || form.dtype == DType::I32,
    };
    let rows = picked.ids.len() as u64;
    if matches!(column.collation, Collation::As(Collate::Stack) | Collation::StackOrList)
        && let Some(form) = picked.shared_form(number)
    {
        let layout = column.layout(form, Default::default()).ok().filter(|_| is_unchanged(form))?;
        let bytes = layout.bytes() as u64 * rows;
        return Some((Some(layout), bytes));
    }
    let mut bytes = 0;
    let mut largest = 0;
    for (cells, row) in picked.cells(number)? {
        if !cells.table().form(row).is_none_or(is_unchanged) {
            return None;
        }
        let size = cells.table().size_of(row) * if is_label { 2 } else { 1 };
        bytes += size + size_of::<Value>() as u64;
        largest = size.max(largest);
    }
    let is_padded = matches!(column.collation, Collation::As(Collate::Pad(_)));
    Some((None, if is_padded { bytes + largest * rows } else { bytes }))
}

#[inline]
fn payload((cells, row): (&CellBuffer, usize), size: usize) -> &[u8] {
    &cells.data()[cells.table().start(row) as usize..][..size]
}

/// Copies cells of one size end to end.
fn copy_cells<'a>(
    cells: impl Iterator<Item = (&'a CellBuffer, usize)>,
    out: &mut [u8],
    size: usize,
) {
    /// With its size known, a number is one move and not a call.
    fn numbers<'a, const SIZE: usize>(
        cells: impl Iterator<Item = (&'a CellBuffer, usize)>,
        out: &mut [u8],
    ) {
        for (slot, cell) in out.as_chunks_mut::<SIZE>().0.iter_mut().zip(cells) {
            slot.copy_from_slice(payload(cell, SIZE));
        }
    }
    match size {
        0 => {}
        1 => numbers::<1>(cells, out),
        4 => numbers::<4>(cells, out),
        8 => numbers::<8>(cells, out),
        _ => {
            for (slot, cell) in out.chunks_exact_mut(size).zip(cells) {
                slot.copy_from_slice(payload(cell, size));
            }
        }
    }
}

/// Copies cells of `int32` class numbers into slots of `size` bytes of `int64`.
fn widen_labels<'a>(
    cells: impl Iterator<Item = (&'a CellBuffer, usize)>,
    out: &mut [u8],
    size: usize,
) {
    for (slot, cell) in out.chunks_exact_mut(size.max(1)).zip(cells) {
        widen(payload(cell, size / 2), slot);
    }
}
