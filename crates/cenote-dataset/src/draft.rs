//! Samples that are being written region by region.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use cenote_format::{
    Codec, Column, Context, DType, Error, Form, Result, RowId, Tensor,
    layout::{CHUNK_UPPER, TileMap, array_size, copy_overlap},
    region_shape,
};

use crate::{
    Cell,
    tile_writer::TileWriter,
    tiles::{form_within, on_all_axes},
    writer::Writer,
};

/// Beside the one that is being written, at most this many drafts stay open, in this much memory.
const MAX_IDLE: (usize, usize) = (64, 96 << 20);

/// The tiles that a copy reads at once.
const TILES_AT_ONCE: usize = 64;

/// The content of a cell between two region writes.
#[derive(Debug)]
pub(crate) struct Draft {
    pub(crate) column: Arc<Column>,
    pub(crate) id: RowId,
    form: Form,
    body: Body,
}

#[derive(Debug)]
enum Body {
    Small(Vec<u8>),
    Tiled(Box<TileWriter>),
}

impl Draft {
    fn memory(&self) -> usize {
        match &self.body {
            Body::Small(elements) => elements.len(),
            Body::Tiled(tiles) => tiles.memory(),
        }
    }
}

impl Writer {
    /// Sets a cell to zeros, and opens its draft.
    pub fn write_zeros(
        &mut self,
        column: &Column,
        id: RowId,
        dtype: DType,
        shape: &[usize],
    ) -> Result<()> {
        let form = Form::new(Codec::Raw, dtype, shape);
        let size = takes_regions(column).and_then(|()| column.check_form(&form));
        let size = size.and_then(|()| array_size(dtype, shape)).within(|| place(column, id))?;
        let column = Arc::new(column.clone());
        let body = match size as u64 > CHUNK_UPPER {
            true => self.tiled(&column, &form, None),
            false => Body::Small(vec![0; size]),
        };
        self.open_draft(Draft { column, id, form, body })
    }

    /// Whether a cell has a draft, so that [`write_region`](Self::write_region) can go on with it.
    pub fn has_draft(&self, column: &Column, id: RowId) -> bool {
        self.draft(column.id(), id).is_some()
    }

    /// Opens the draft of a cell, whose present content is `cell`. This may be cancelled.
    pub async fn revise(&mut self, column: &Column, id: RowId, cell: &Cell) -> Result<()> {
        let refuse = |fault: &str| Err(Error::invalid(fault).within(place(column, id)));
        takes_regions(column).within(|| place(column, id))?;
        let form = match cell.form() {
            None => return refuse("it is null; give it a shape with `write_zeros` first"),
            Some(_) if cell.is_link() => return refuse("a link has no regions to write"),
            Some(form) if form.codec != Codec::Raw => {
                return refuse("an encoded file has no regions to write; store it as an array");
            }
            Some(form) => form.clone(),
        };
        let column = Arc::new(column.clone());
        let body = match cell.row().and_then(|(chunk, _)| chunk.index.tiles()) {
            Some((_, map)) => self.tiled(&column, &form, Some(map)),
            None => Body::Small(cell.read_region(&[]).await?.data().to_vec()),
        };
        self.open_draft(Draft { column, id, form, body })
    }

    fn tiled(&self, column: &Arc<Column>, form: &Form, map: Option<&TileMap>) -> Body {
        let tiles = TileWriter::new(self.uploader.clone(), column.clone(), form.clone(), map);
        Body::Tiled(Box::new(tiles))
    }

    /// Makes a draft the newest, in place of any other of its cell.
    fn open_draft(&mut self, draft: Draft) -> Result<()> {
        self.drop_draft(draft.column.id(), draft.id);
        while self.drafts.len() > MAX_IDLE.0
            || self.drafts.iter().map(Draft::memory).sum::<usize>() > MAX_IDLE.1
        {
            self.close_oldest_draft()?;
        }
        self.drafts.push_back(draft);
        Ok(())
    }

    /// Writes an array into a cell's draft, from `offset` on its leading axes.
    ///
    /// A refused region changes nothing. After any other error, or a cancellation, the writer has
    /// failed for good, so that half a region is never committed.
    pub async fn write_region(
        &mut self,
        column: &Column,
        id: RowId,
        offset: &[usize],
        array: &Tensor,
    ) -> Result<()> {
        self.ready().await?;
        let lost = || Error::invalid(format!("{} has no draft", place(column, id)));
        let at = self.draft(column.id(), id).ok_or_else(lost)?;
        let region =
            region_of(&self.drafts[at].form, offset, array).within(|| place(column, id))?;
        if let Some(draft) = self.drafts.remove(at) {
            self.open_draft(draft)?;
        }
        let draft = self.drafts.back_mut().ok_or_else(lost)?;
        match &mut draft.body {
            Body::Small(elements) => {
                let whole = on_all_axes(&draft.form.shape, &[]);
                copy_overlap((&region, array.data()), (&whole, elements));
            }
            Body::Tiled(tiles) => {
                let cancelled = Error::invalid("a region write was cancelled halfway; start again");
                self.failure = Some(cancelled);
                self.failure = tiles.write(&region, array.data()).await.err();
            }
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Writes a copy of a tiled sample of any dataset, reading only the tiles that it stores.
    pub async fn copy_tiles(&mut self, column: &Column, id: RowId, cell: &Cell) -> Result<()> {
        let tiled = cell.row().and_then(|(chunk, _)| Some((chunk, chunk.index.tiles()?)));
        let (chunk, (form, map)) =
            tiled.ok_or_else(|| Error::invalid("the sample has no tiles"))?;
        self.write_zeros(column, id, form.dtype, &form.shape)?;
        let grid = map.grid(form);
        let stored: Vec<_> = map.iter().map(|(number, home, row)| (number, (home, row))).collect();
        for step in stored.chunks(TILES_AT_ONCE) {
            let mut tiles = BTreeMap::new();
            let keep = |number, tile| drop(tiles.insert(number, tile));
            chunk.storage.each_tile(form, &grid, step.to_vec(), keep).await?;
            for (number, elements) in tiles {
                let bounds = grid.bounds(number);
                let offset: Vec<usize> = bounds.iter().map(|range| range.start).collect();
                let tile = Tensor::new(form.dtype, form_within(form, &bounds).shape, elements)?;
                self.write_region(column, id, &offset, &tile).await?;
            }
        }
        self.close_oldest_draft()
    }

    /// Writes the oldest draft as its cell.
    pub(crate) fn close_oldest_draft(&mut self) -> Result<()> {
        let Some(Draft { column, id, form, body }) = self.drafts.pop_front() else { return Ok(()) };
        match body {
            Body::Small(elements) => {
                let array = Tensor::new(form.dtype, form.shape, elements)?;
                self.put(&column, id, self.stamp(), &array.into())
            }
            Body::Tiled(tiles) => {
                let size = tiles.memory() as u64;
                self.put_chunk(column.id(), id, self.stamp(), size, tiles.finish());
                Ok(())
            }
        }
    }
}

fn place(column: &Column, id: RowId) -> String {
    match id >= RowId::PROVISIONAL {
        true => format!("column {:?} of a new row", column.name()),
        false => format!("column {:?} of row {id}", column.name()),
    }
}

fn takes_regions(column: &Column) -> Result<()> {
    if column.takes_any_elements() {
        return Ok(());
    }
    let name = column.type_name();
    Err(Error::invalid(format!("{name} is written whole, not region by region")))
}

/// Where an array goes in a sample, unless it does not fit there.
fn region_of(sample: &Form, offset: &[usize], array: &Tensor) -> Result<Vec<Range<usize>>> {
    let (rank, shape) = (sample.shape.len(), array.shape());
    if array.dtype() != sample.dtype || shape.len() != rank || offset.len() > rank {
        return Err(Error::invalid(format!(
            "it is {sample}, so it takes {} of rank {rank}, not {} {shape:?} at {offset:?}",
            sample.dtype,
            array.dtype()
        )));
    }
    let starts = offset.iter().copied().chain(std::iter::repeat(0));
    let range = |(start, length): (usize, &usize)| start..start.saturating_add(*length);
    let region: Vec<_> = starts.zip(shape).map(range).collect();
    region_shape(&sample.shape, &region).map(|_| region)
}
