//! Writing one large array, a region at a time, in bounded memory.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use cenote_format::{
    Column, Form, Result, Tensor,
    layout::{
        CHUNK_ROWS, CHUNK_TARGET, ChunkBuilder, ChunkRef, Extent, Grid, TileMap, copy_overlap,
    },
};
use tokio::task::JoinHandle;

use crate::{
    tiles::form_within,
    upload::{Uploader, outcome},
};

/// Tiles that are partly written wait for the rest, so that regions which do not follow the grid
/// store each tile once. Past this size the older half is stored as it is.
const MAX_PARTIAL: usize = 128 << 20;
/// The tiles that are read and written in one step.
const STEP: usize = 32;
const MAX_UPLOADS: usize = 4;

/// A tile's chunk and row.
type Home = (Arc<Extent>, u32);

/// The newest version of a tile is in `partial` or `finished`, or else in the last upload that has
/// it, or else in `stored`, or else it is zeros.
#[derive(Debug)]
pub(crate) struct TileWriter {
    uploader: Uploader,
    column: Arc<Column>,
    form: Form,
    grid: Grid,
    partial: BTreeMap<u64, Partial>,
    partial_size: usize,
    finished: BTreeMap<u64, Vec<u8>>,
    finished_size: usize,
    uploads: VecDeque<Upload>,
    stored: BTreeMap<u64, Home>,
    steps: u64,
}

#[derive(Debug)]
struct Partial {
    elements: Vec<u8>,
    /// Bytes written twice count twice, which only stores the tile sooner.
    written: usize,
    last_step: u64,
}

#[derive(Debug)]
struct Upload {
    /// Ascending.
    tiles: Vec<u64>,
    /// Where each went, or `None` if it was all zeros.
    task: JoinHandle<Result<Vec<Option<Home>>>>,
}

impl TileWriter {
    /// Starts from the tiles in `map`, or with `None` from zeros.
    pub(crate) fn new(
        uploader: Uploader,
        column: Arc<Column>,
        form: Form,
        map: Option<&TileMap>,
    ) -> Self {
        let mut last = None::<Arc<Extent>>;
        let shared = |(number, chunk, row)| {
            last.take_if(|last| **last != chunk);
            (number, (last.get_or_insert_with(|| Arc::new(chunk)).clone(), row))
        };
        Self {
            stored: map.iter().flat_map(|map| map.iter()).map(shared).collect(),
            grid: map.map_or_else(|| Grid::new(column.kind(), &form), |map| map.grid(&form)),
            uploader,
            column,
            form,
            partial: BTreeMap::new(),
            partial_size: 0,
            finished: BTreeMap::new(),
            finished_size: 0,
            uploads: VecDeque::new(),
            steps: 0,
        }
    }

    /// About how much memory its tiles take.
    pub(crate) fn memory(&self) -> usize {
        let uploading = self.uploads.iter().filter(|upload| !upload.task.is_finished()).count();
        self.partial_size + self.finished_size + uploading * CHUNK_TARGET as usize
    }

    /// Writes a region, which has a range in bounds for every axis. After an error or a
    /// cancellation it is partly written.
    pub(crate) async fn write(&mut self, region: &[Range<usize>], elements: &[u8]) -> Result<()> {
        let mut touched = self.grid.touching(region).peekable();
        while touched.peek().is_some() {
            let step: Vec<u64> = touched.by_ref().take(STEP).collect();
            let mut old = self.read_uncovered(&step, region).await?;
            self.steps += 1;
            for number in step {
                let bounds = self.grid.bounds(number);
                let mut tile = self.take(number, &bounds, old.remove(&number));
                tile.written += copy_overlap((region, elements), (&bounds, &mut tile.elements));
                tile.last_step = self.steps;
                if tile.written >= tile.elements.len() {
                    self.finish_tile(number, tile);
                } else {
                    self.partial_size += tile.elements.len();
                    self.partial.insert(number, tile);
                }
            }
            if self.partial_size > MAX_PARTIAL {
                self.give_up_waiting(self.partial.len().div_ceil(2));
            }
            self.upload(CHUNK_TARGET as usize).await?;
        }
        Ok(())
    }

    /// The stored content of those tiles that a region does not replace whole.
    async fn read_uncovered(
        &mut self,
        tiles: &[u64],
        region: &[Range<usize>],
    ) -> Result<BTreeMap<u64, Bytes>> {
        let needed = |number: &u64| {
            let mut axes = self.grid.bounds(*number).into_iter().zip(region);
            axes.any(|(tile, region)| tile.start < region.start || region.end < tile.end)
                && !self.partial.contains_key(number)
                && !self.finished.contains_key(number)
        };
        let needed: Vec<u64> = tiles.iter().copied().filter(needed).collect();
        let has_one = |upload: &Upload| {
            needed.iter().any(|number| upload.tiles.binary_search(number).is_ok())
        };
        if self.uploads.iter().any(has_one) {
            self.settle(0).await?;
        }
        let home = |number| self.stored.get(&number).map(|(chunk, row)| (number, (**chunk, *row)));
        let (stored, mut old) = (needed.into_iter().filter_map(home).collect(), BTreeMap::new());
        let keep = |number, tile| drop(old.insert(number, tile));
        self.uploader.storage.each_tile(&self.form, &self.grid, stored, keep).await?;
        Ok(old)
    }

    fn take(&mut self, number: u64, bounds: &[Range<usize>], old: Option<Bytes>) -> Partial {
        if let Some(tile) = self.partial.remove(&number) {
            self.partial_size -= tile.elements.len();
            return tile;
        }
        let finished = self.finished.remove(&number);
        self.finished_size -= finished.as_ref().map_or(0, Vec::len);
        let elements = (finished.or_else(|| old.map(|old| old.to_vec())))
            .unwrap_or_else(|| vec![0; form_within(&self.form, bounds).decoded_size()]);
        Partial { elements, written: 0, last_step: 0 }
    }

    fn finish_tile(&mut self, number: u64, tile: Partial) {
        self.finished_size += tile.elements.len();
        self.finished.insert(number, tile.elements);
    }

    /// Takes the partial tiles that were written longest ago as finished.
    fn give_up_waiting(&mut self, count: usize) {
        let mut tiles: Vec<_> = std::mem::take(&mut self.partial).into_iter().collect();
        tiles.sort_by_key(|(_, tile)| tile.last_step);
        self.partial = tiles.split_off(count).into_iter().collect();
        for (number, tile) in tiles {
            self.partial_size -= tile.elements.len();
            self.finish_tile(number, tile);
        }
    }

    /// Starts to store finished tiles, until less than `least` bytes of them are left.
    async fn upload(&mut self, least: usize) -> Result<()> {
        while self.finished_size >= least {
            self.settle(MAX_UPLOADS - 1).await?;
            let (mut tiles, mut tensors, mut size) = (Vec::new(), Vec::new(), 0);
            while size < CHUNK_TARGET as usize
                && tiles.len() < CHUNK_ROWS as usize
                && let Some((number, elements)) = self.finished.pop_first()
            {
                size += elements.len();
                let form = form_within(&self.form, &self.grid.bounds(number));
                tensors.push(Tensor::new(form.dtype, form.shape, elements)?);
                tiles.push(number);
            }
            self.finished_size -= size;
            let task = store(self.uploader.clone(), self.column.clone(), tensors);
            self.uploads.push_back(Upload { tiles, task: cenote_store::runtime().spawn(task) });
        }
        Ok(())
    }

    /// Waits for the oldest uploads until at most `room` are left.
    async fn settle(&mut self, room: usize) -> Result<()> {
        while self.uploads.len() > room
            && let Some(mut upload) = self.uploads.pop_front()
        {
            let homes = outcome(&mut upload.task).await?;
            for (number, home) in upload.tiles.into_iter().zip(homes) {
                match home {
                    Some(home) => self.stored.insert(number, home),
                    None => self.stored.remove(&number),
                };
            }
        }
        Ok(())
    }

    /// Stores the rest, and gives the sample's own chunk.
    pub(crate) async fn finish(mut self) -> Result<Arc<ChunkRef>> {
        self.give_up_waiting(self.partial.len());
        self.upload(1).await?;
        self.settle(0).await?;
        let tiles = self.stored.iter().map(|(number, (chunk, row))| (*number, **chunk, *row));
        let map = TileMap::new(&self.grid, tiles);
        self.uploader.chunk(ChunkBuilder::tiled(&self.column, self.form, map)).await
    }
}

/// Stores the tiles that are not all zeros as one chunk.
async fn store(
    uploader: Uploader,
    column: Arc<Column>,
    tiles: Vec<Tensor>,
) -> Result<Vec<Option<Home>>> {
    const ZEROS: &[u8] = &[0; 4096];
    let (mut builder, mut rows) = (ChunkBuilder::new(&column), Vec::new());
    for tile in tiles {
        let blank = tile.data().chunks(ZEROS.len()).all(|bytes| ZEROS.starts_with(bytes));
        rows.push((!blank).then(|| builder.rows()));
        if !blank {
            builder.push(&column, &tile.into())?;
        }
    }
    let chunk = match builder.rows() {
        0 => None,
        _ => Some(Arc::new(uploader.tiles(builder).await?)),
    };
    Ok(rows.into_iter().map(|row| chunk.clone().zip(row)).collect())
}
