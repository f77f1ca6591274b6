//! Reads the stored samples of one Deep Lake tensor, a chunk at a time.

use std::collections::HashMap;

use bytes::Bytes;
use cenote_format::{Context, Error, Result};

use super::{
    encoding::{self, Chunk, Runs, Tiles},
    head::Head,
    meaning::Meta,
};
use crate::import::Input;

/// A sample or a tile as its chunk has it.
pub(super) struct Piece {
    pub(super) bytes: Bytes,
    pub(super) shape: Vec<usize>,
}

pub(super) enum Stored {
    /// The tensor ends before this row.
    Absent,
    Whole(Piece),
    Tiled {
        shape: Vec<usize>,
        tile_shape: Vec<usize>,
        tiles: Vec<Piece>,
    },
    Sequence(Vec<Stored>),
}

impl Stored {
    /// About the memory that its value takes, at `size` bytes an element.
    pub(super) fn size(&self, size: usize) -> u64 {
        let product = |shape: &[usize]| {
            shape.iter().fold(size as u64, |all, &own| all.saturating_mul(own as u64))
        };
        match self {
            Self::Absent => 0,
            Self::Whole(piece) => product(&piece.shape).max(piece.bytes.len() as u64),
            Self::Tiled { shape, .. } => product(shape),
            Self::Sequence(items) => items
                .iter()
                .map(|item| item.size(size).saturating_add(64))
                .fold(0, u64::saturating_add),
        }
    }
}

pub(super) struct Samples {
    key: String,
    /// How many rows it has.
    pub(super) rows: u64,
    chunks: Runs,
    tiles: Tiles,
    sequences: Option<Runs>,
    paths: HashMap<String, String>,
    is_packed: bool,
    /// The one shape and size of all samples, if their chunks need not say.
    fixed: Option<(Vec<usize>, u64)>,
    rank: usize,
    /// The chunk that was read last, by its row in `chunks`.
    current: Option<(usize, Chunk)>,
}

impl Samples {
    pub(super) fn open(
        head: &Head,
        key: &str,
        meta: &Meta,
        fixed_size: Option<u64>,
    ) -> Result<Self> {
        let index = |name: &str| format!("{key}/{name}_index/unsharded");
        let sequences = meta
            .is_sequence
            .then(|| head.read(&index("sequence"), Runs::of_sequences))
            .transpose()?;
        let last = |runs: &Runs| runs.row(runs.len().checked_sub(1)?).map(|(_, last)| last + 1);
        Ok(Self {
            key: key.to_owned(),
            rows: sequences.as_ref().map_or(meta.length, |runs| last(runs).unwrap_or(0)),
            chunks: head.read(&index("chunks"), Runs::of_chunks)?,
            tiles: head.read(&index("tiles"), encoding::tiles)?,
            sequences,
            paths: head.chunk_paths(key)?,
            is_packed: meta.chunk_compression.is_some(),
            fixed: fixed_size.map(|size| (meta.max_shape.clone(), size)),
            rank: meta.max_shape.len(),
            current: None,
        })
    }

    pub(super) fn row(&mut self, input: &Input, row: u64) -> Result<Stored> {
        if row >= self.rows {
            return Ok(Stored::Absent);
        }
        let Some(sequences) = &self.sequences else { return self.sample(input, row) };
        let (start, end) = sequences.range(row).ok_or_else(unindexed)?;
        input.check_row_size("a sequence", (end - start).saturating_mul(64))?;
        (start..end).map(|at| self.sample(input, at)).collect::<Result<_>>().map(Stored::Sequence)
    }

    fn sample(&mut self, input: &Input, at: u64) -> Result<Stored> {
        let (first, place) = self.chunks.find(at).ok_or_else(unindexed)?;
        let Some((shape, tile_shape)) = self.tiles.get(&at).cloned() else {
            return self.piece(input, first, Some(place)).map(Stored::Whole);
        };
        // Each tile is a chunk of its own, and they all end at this sample.
        let rows = (first..).take_while(|&row| self.chunks.row(row).is_some_and(|own| own.1 == at));
        let tiles = rows.collect::<Vec<_>>().into_iter().map(|row| self.piece(input, row, None));
        Ok(Stored::Tiled { shape, tile_shape, tiles: tiles.collect::<Result<_>>()? })
    }

    /// The sample at `place` of a chunk, or with `None` the tile that it holds.
    fn piece(&mut self, input: &Input, row: usize, place: Option<u64>) -> Result<Piece> {
        let Some((&[id], _)) = self.chunks.row(row) else { return Err(unindexed()) };
        let path = || {
            let name = format!("{id:x}");
            self.paths.get(&name).cloned().unwrap_or_else(|| format!("{}/chunks/{name}", self.key))
        };
        let chunk = match self.current.take().filter(|(own, _)| *own == row) {
            Some((_, chunk)) => chunk,
            None => {
                let mut chunk = input.source.read(&path()).and_then(Chunk::parse).within(path)?;
                if self.is_packed {
                    chunk.data = encoding::unpack(input, &chunk.data).within(path)?;
                }
                chunk
            }
        };
        let (at, whole) = (place.unwrap_or(0), (0, chunk.data.len() as u64));
        let (shape, range) = match self.fixed.as_ref().filter(|_| place.is_some()) {
            Some((shape, size)) => (
                shape.clone(),
                at.checked_mul(*size).map(|start| (start, start.saturating_add(*size))),
            ),
            None => {
                let shape = chunk.shapes.find(at).and_then(|(row, _)| chunk.shapes.row(row));
                let shape = shape.map_or(vec![0; self.rank], |(own, _)| {
                    own.iter().map(|&length| length as usize).collect()
                });
                let is_alone = place.is_none() || (at == 0 && chunk.positions.len() == 0);
                (shape, if is_alone { Some(whole) } else { chunk.positions.range(at) })
            }
        };
        let range = range.filter(|(_, end)| *end <= whole.1);
        let (start, end) =
            range.ok_or_else(|| Error::invalid("it lacks this sample")).within(path)?;
        let bytes = chunk.data.slice(start as usize..end as usize);
        self.current = Some((row, chunk));
        Ok(Piece { bytes, shape })
    }
}

fn unindexed() -> Error {
    Error::invalid("its index lacks this sample")
}
