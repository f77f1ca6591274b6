//! A batch as lines of text, which are formatted on all cores.

use std::{io::Write, ops::Range};

use cenote_format::{
    Cells, Column, Content, Context, DType, ErrorPlace, Form, Result, Value, layout::CellBuffer,
};

use super::{Out, csv, json, parallel};
use crate::warnings::Warnings;

/// The bytes of cells that one thread formats at a time.
const PART_BYTES: u64 = 256 << 10;
/// What a cell counts for beside its payload.
const CELL_BYTES: u64 = 4;

/// One cell, borrowed from its batch.
#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Null,
    Text(&'a str),
    Bytes(&'a [u8]),
    Array(&'a Form, &'a [u8]),
    /// It is in no buffer, and is not null.
    Other(&'a Value),
}

/// The cells of one column.
pub(super) enum Fields<'a> {
    Texts(&'a CellBuffer, &'a str),
    Buffer(&'a CellBuffer),
    /// With the decoded bytes before each value, and after the last.
    Values(Vec<Value>, Vec<u64>),
}

impl<'a> Fields<'a> {
    fn new(cells: &'a Cells) -> Result<Self> {
        Ok(match cells.as_buffer() {
            Some(buffer) if buffer.content() == Content::Text => {
                Self::Texts(buffer, buffer.as_text()?)
            }
            Some(buffer) => Self::Buffer(buffer),
            None => {
                let values = cells.clone().into_values()?;
                let mut starts = vec![0u64];
                for (row, value) in values.iter().enumerate() {
                    starts.push(starts[row].saturating_add(decoded_size(value)));
                }
                Self::Values(values, starts)
            }
        })
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> Field<'_> {
        match self {
            Self::Texts(buffer, _) if buffer.table().is_null(row) => Field::Null,
            Self::Texts(buffer, text) => {
                let bytes = buffer.table().payload(row..row + 1);
                Field::Text(&text[bytes.start as usize..bytes.end as usize])
            }
            Self::Buffer(buffer) => match buffer.get(row) {
                None => Field::Null,
                Some((_, bytes)) if buffer.content() == Content::Bytes => Field::Bytes(bytes),
                Some((form, bytes)) => Field::Array(form, bytes),
            },
            Self::Values(values, _) => Field::from(&values[row]),
        }
    }

    fn size_of(&self, rows: Range<usize>) -> u64 {
        let bytes = match self {
            Self::Texts(buffer, _) | Self::Buffer(buffer) => buffer.table().payload(rows.clone()),
            Self::Values(_, starts) => starts[rows.start]..starts[rows.end],
        };
        (bytes.end - bytes.start).saturating_add(rows.len() as u64 * CELL_BYTES)
    }
}

impl<'a> Field<'a> {
    /// The dtype and the bytes of a single number.
    pub(super) fn as_scalar(self) -> Option<(DType, &'a [u8])> {
        match self {
            Self::Array(form, bytes) if form.shape.is_empty() => Some((form.dtype, bytes)),
            Self::Other(Value::Tensor(array)) if array.shape().is_empty() => {
                Some((array.dtype(), array.data()))
            }
            _ => None,
        }
    }
}

impl<'a> From<&'a Value> for Field<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Text(text) => Self::Text(text),
            Value::Bytes(bytes) => Self::Bytes(bytes),
            other => Self::Other(other),
        }
    }
}

fn decoded_size(value: &Value) -> u64 {
    match value {
        Value::Sequence(items) => items.iter().map(decoded_size).fold(0, u64::saturating_add),
        Value::Media(media) => media.form().decoded_size() as u64,
        _ => value.size() as u64,
    }
}

/// How a row becomes a line.
pub(super) enum Lines {
    Csv(csv::Lines),
    Json(json::Lines),
}

impl Lines {
    /// Writes a batch, whose first row has the number `first`.
    pub(super) fn write(
        &self,
        out: &mut Out<'_>,
        columns: &[Column],
        batch: &[Cells],
        first: u64,
        warnings: &mut Warnings,
    ) -> Result<()> {
        let fields = columns
            .iter()
            .zip(batch)
            .map(|(column, cells)| Fields::new(cells).in_column(column.name()));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        let size_of = |rows: Range<usize>| {
            fields.iter().map(|fields| fields.size_of(rows.clone())).fold(0, u64::saturating_add)
        };
        let parts = parallel::parts(batch.first().map_or(0, Cells::len), PART_BYTES, size_of);
        let mut escaped = Vec::new();
        for wave in parts.chunks(*parallel::CORES) {
            let rows = wave[0].start..wave[wave.len() - 1].end;
            // The text of very large rows is not held in memory.
            if wave.len() == 1 || size_of(rows.clone()) > 32 * PART_BYTES {
                escaped.extend(self.write_rows(out, columns, &fields, rows, first)?);
                continue;
            }
            let format = |rows: Range<usize>| {
                let mut text = Vec::with_capacity(2 * size_of(rows.clone()) as usize);
                let escaped = self.write_rows(&mut text, columns, &fields, rows, first)?;
                Ok((text, escaped))
            };
            for (text, more) in parallel::map(wave, format)? {
                out.write_all(&text)?;
                escaped.extend(more);
            }
        }
        escaped.into_iter().for_each(|at| csv::warn_of_formula(&columns[at], warnings));
        Ok(())
    }

    /// It gives the column of each cell that was escaped as a formula.
    fn write_rows(
        &self,
        out: &mut impl Write,
        columns: &[Column],
        fields: &[Fields<'_>],
        rows: Range<usize>,
        first: u64,
    ) -> Result<Vec<usize>> {
        let (mut scratch, mut escaped) = (Vec::new(), Vec::new());
        for row in rows {
            let cells =
                columns.iter().zip(fields).map(|(column, fields)| (column, fields.get(row)));
            let written = match self {
                Self::Csv(csv) => csv.write(out, cells, &mut scratch, &mut escaped),
                Self::Json(json) => json.write(out, cells),
            };
            written.at(|| ErrorPlace::Row(first + row as u64))?;
        }
        Ok(escaped)
    }
}
