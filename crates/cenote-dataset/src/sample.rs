//! Values as they go into chunks: whole, indexed, in tiles, or left behind links.

use std::sync::Arc;

use bytes::Bytes;
use cenote_format::{
    Column, Error, Form, Kind, Result, Tensor, Value,
    layout::{CHUNK_UPPER, CellBuffer, ChunkRef, Placement, Target},
};
use cenote_media::VideoIndex;

use crate::{Cell, chunk::read_many, place::Place};

/// The content of one cell, in the form in which it is stored.
#[derive(Clone, Debug)]
pub struct Sample(pub(crate) Stored);

#[derive(Clone, Debug)]
pub(crate) enum Stored {
    Whole(Value),
    Indexed {
        form: Form,
        file: Bytes,
        index: Bytes,
    },
    Linked {
        form: Form,
        size: u64,
        target: Bytes,
    },
    /// An array that is still to be cut into tiles.
    Large(Tensor),
    /// The chunk of a sample that already is.
    Tiled(Arc<ChunkRef>),
}

/// The contents of many cells of one column, in the form in which they are stored.
#[derive(Clone, Debug)]
pub enum Samples {
    /// Arrays, text or bytes that need no tiles.
    Buffer(CellBuffer),
    /// Any contents.
    Each(Vec<Sample>),
}

impl Samples {
    pub(crate) fn are_all_null(&self) -> bool {
        match self {
            Self::Buffer(buffer) => buffer.is_all_null(),
            Self::Each(samples) => {
                samples.iter().all(|sample| matches!(sample.0, Stored::Whole(Value::Null)))
            }
        }
    }

    pub(crate) fn take(&self, rows: &[usize]) -> Self {
        match self {
            Self::Buffer(buffer) => Self::Buffer(buffer.take(rows)),
            Self::Each(samples) => {
                Self::Each(rows.iter().map(|&row| samples[row].clone()).collect())
            }
        }
    }
}

impl From<CellBuffer> for Samples {
    fn from(buffer: CellBuffer) -> Self {
        Self::Buffer(buffer)
    }
}

impl From<Vec<Sample>> for Samples {
    fn from(samples: Vec<Sample>) -> Self {
        Self::Each(samples)
    }
}

impl Sample {
    /// From a value that its column has admitted.
    pub(crate) fn new(column: &Column, value: Value) -> Result<Self> {
        let form = value.form();
        Ok(Self(match (value, form) {
            (Value::Link(link), Some(form)) => {
                let index = frame_index(column, link.sample())?;
                let target = Target::new(&link, Place::stored(link.location())?, index);
                let size = link.sample().size() as u64;
                Stored::Linked { form, size, target: target.to_payload()? }
            }
            (Value::Tensor(array), _)
                if array.data().len() as u64 > CHUNK_UPPER && column.kind() != Kind::Label =>
            {
                Stored::Large(array)
            }
            (value, form) => match (frame_index(column, &value)?, value.as_media().zip(form)) {
                (Some(index), Some((video, form))) => {
                    Stored::Indexed { form, file: video.bytes().clone(), index }
                }
                _ => Stored::Whole(value),
            },
        }))
    }

    /// Reads cells to be written again. It follows no link, reads no tile and indexes no video.
    pub async fn of_cells(cells: &[Cell]) -> Result<Vec<Self>> {
        let stored = cells.iter().filter_map(Cell::row);
        let wanted: Vec<_> =
            stored.map(|(chunk, row)| (chunk, chunk.index.payload(row..row + 1))).collect();
        let mut payloads = read_many(&wanted).await?.into_iter();
        let sample = |cell: &Cell| {
            let Some(((chunk, row), form)) = cell.row().zip(cell.form().cloned()) else {
                return Ok(Stored::Whole(cell.in_memory()));
            };
            let mut payload = payloads.next().unwrap_or_default();
            Ok(match chunk.index.placement(row) {
                _ if chunk.index.tiles().is_some() => Stored::Tiled(chunk.stored.clone()),
                Placement::Whole => Stored::Whole(chunk.value(row, payload)?),
                Placement::Indexed(size) => {
                    Stored::Indexed { form, file: payload.split_to(size as usize), index: payload }
                }
                Placement::Linked(size) => Stored::Linked { form, size, target: payload },
            })
        };
        cells.iter().map(sample).map(|stored| stored.map(Self)).collect()
    }
}

fn frame_index(column: &Column, value: &Value) -> Result<Option<Bytes>> {
    let Some(video) = value.as_media().filter(|_| column.kind() == Kind::Video) else {
        return Ok(None);
    };
    let index = VideoIndex::new(video.bytes())?;
    if index.form() != *video.form() {
        return Err(Error::invalid(format!("the file is {}, not {}", index.form(), video.form())));
    }
    Ok(Some(index.to_bytes().into()))
}
