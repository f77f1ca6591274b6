//! Consecutive cells of one column, read together.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use cenote_format::{Form, Result, Value, layout::decode_value};

use crate::chunk::{Chunk, read_many, read_samples};

/// Consecutive rows of one chunk, or with no chunk, that many nulls.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) chunk: Option<Arc<Chunk>>,
    pub(crate) rows: Range<u32>,
}

/// A chunk's row with its form, and where its sample is in the bytes of its run.
type Row<'a> = (&'a Chunk, u32, &'a Form, &'a Bytes, Range<usize>);

/// The payloads of consecutive cells of one column.
#[derive(Debug)]
pub struct Cells(Vec<(Run, Bytes)>);

impl Cells {
    pub(crate) async fn read(runs: Vec<Run>) -> Result<Self> {
        let (mut pieces, mut plain, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for run in &runs {
            match &run.chunk {
                // These samples do not lie end to end, so each is a run of its own.
                Some(chunk) if !chunk.index.is_plain() => {
                    for row in run.rows.clone() {
                        others.push((chunk, row));
                        pieces.push(Run { chunk: Some(chunk.clone()), rows: row..row + 1 });
                    }
                }
                chunk => {
                    let rows = run.rows.clone();
                    plain.extend(chunk.as_ref().map(|chunk| (chunk, chunk.index.payload(rows))));
                    pieces.push(run.clone());
                }
            }
        }
        let mut plain = read_many(&plain).await?.into_iter();
        let mut others = read_samples(&others).await?.into_iter();
        let with_bytes = |run: Run| {
            let bytes = match &run.chunk {
                None => None,
                Some(chunk) if !chunk.index.is_plain() => others.next(),
                Some(chunk) => plain.next().map(|codes| chunk.renumber(codes)).transpose()?,
            };
            Ok((run, bytes.unwrap_or_default()))
        };
        pieces.into_iter().map(with_bytes).collect::<Result<_>>().map(Self)
    }

    /// How many cells there are.
    pub fn len(&self) -> usize {
        self.0.iter().map(|(run, _)| run.rows.len()).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All payloads end to end, if it is cheap to see that none is null and that all have one form
    /// and size. The bytes may be unaligned.
    pub fn dense(&self) -> Option<(&Form, Bytes)> {
        let mut layouts = self.0.iter().map(|(run, _)| {
            run.chunk.as_ref().filter(|chunk| chunk.column.nesting() == 0)?.index.uniform()
        });
        let first = layouts.next()??;
        layouts.all(|layout| layout == Some(first)).then(|| match &self.0[..] {
            [(_, payload)] => (first.0, payload.clone()),
            runs => (
                first.0,
                runs.iter().map(|(_, payload)| &payload[..]).collect::<Vec<_>>().concat().into(),
            ),
        })
    }

    fn rows(&self) -> impl Iterator<Item = Option<Row<'_>>> {
        self.0.iter().flat_map(|(run, payloads)| {
            let mut start = 0;
            run.rows.clone().map(move |row| {
                let chunk = run.chunk.as_deref()?;
                let end = start + chunk.index.size(row) as usize;
                let range = std::mem::replace(&mut start, end)..end;
                Some((chunk, row, chunk.index.form(row)?, payloads, range))
            })
        })
    }

    /// Each cell's form and bytes, or `None` for a null: an array's elements, UTF-8 or a file.
    /// Labels are `int32` class numbers. For a column of sequences, use [`Cells::values`].
    pub fn iter(&self) -> impl Iterator<Item = Option<(&Form, &[u8])>> {
        self.rows().map(|row| row.map(|(_, _, form, payloads, range)| (form, &payloads[range])))
    }

    /// Each cell's value.
    pub fn values(&self) -> Result<Vec<Value>> {
        let value = |cell: Option<Row<'_>>| match cell {
            None => Ok(Value::Null),
            Some((chunk, row, _, payloads, range)) if chunk.column.nesting() > 0 => {
                chunk.value(row, payloads.slice(range))
            }
            Some((chunk, _, form, payloads, range)) => {
                decode_value(&chunk.column, form, payloads.slice(range), None)
                    .map_err(|error| chunk.blame(error))
            }
        };
        self.rows().map(value).collect()
    }
}
