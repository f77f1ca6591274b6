//! Reading tiles.

use std::{collections::HashMap, ops::Range};

use bytes::Bytes;
use cenote_format::{
    Codec, Error, Form, Result,
    layout::{Extent, Grid, Home, TileMap, copy_overlap},
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::storage::Storage;

/// The chunks of one sample that are read at once.
const CHUNKS_AT_ONCE: usize = 8;

/// Tiles that are wanted from one chunk: each one's number and row.
type Wanted = Vec<(u64, u32)>;

/// `size` zeros, or an error where `Vec` would abort.
pub(crate) fn zeros(size: usize) -> Result<Vec<u8>> {
    bytemuck::allocation::try_zeroed_vec(size).map_err(|()| {
        Error::invalid(format!("{size} bytes do not fit in memory; read a smaller region"))
    })
}

/// A region with a range for every axis.
pub(crate) fn on_all_axes(shape: &[usize], region: &[Range<usize>]) -> Vec<Range<usize>> {
    let whole = shape.iter().skip(region.len()).map(|length| 0..*length);
    region.iter().cloned().chain(whole).collect()
}

/// The form of a part of a sample.
pub(crate) fn form_within(sample: &Form, bounds: &[Range<usize>]) -> Form {
    Form::new(Codec::Raw, sample.dtype, bounds.iter().map(Range::len).collect::<Vec<_>>())
}

impl Storage {
    /// The elements in a region, which is in bounds, of a tiled sample.
    pub(crate) async fn tiled_region(
        &self,
        (form, map): (&Form, &TileMap),
        region: &[Range<usize>],
    ) -> Result<Bytes> {
        let (grid, region) = (map.grid(form), on_all_axes(&form.shape, region));
        let mut elements = zeros(form_within(form, &region).decoded_size())?;
        let stored = grid.touching(&region).filter_map(|number| Some((number, map.find(number)?)));
        self.each_tile(form, &grid, stored.collect(), |number, tile| {
            copy_overlap((&grid.bounds(number), &tile), (&region, &mut elements));
        })
        .await?;
        Ok(elements.into())
    }

    /// Reads tiles, given by number, chunk and row, and hands each to `take` in any order.
    pub(crate) async fn each_tile(
        &self,
        form: &Form,
        grid: &Grid,
        tiles: Vec<(u64, (Extent, u32))>,
        mut take: impl FnMut(u64, Bytes),
    ) -> Result<()> {
        let mut chunks = HashMap::<Extent, Wanted>::new();
        for (number, (chunk, row)) in tiles {
            chunks.entry(chunk).or_default().push((number, row));
        }
        let read = |(chunk, wanted)| self.tiles_in(chunk, wanted, form, grid);
        let reads: Vec<_> = chunks.into_iter().map(read).collect();
        let mut reads = stream::iter(reads).buffer_unordered(CHUNKS_AT_ONCE);
        while let Some(tiles) = reads.try_next().await? {
            tiles.into_iter().for_each(|(number, tile)| take(number, tile));
        }
        Ok(())
    }

    async fn tiles_in(
        &self,
        chunk: Extent,
        wanted: Wanted,
        form: &Form,
        grid: &Grid,
    ) -> Result<Vec<(u64, Bytes)>> {
        let ranges = self.tile_ranges(chunk, &wanted, form, grid).await?;
        let index = self.tile_index(chunk).await?;
        let tiles = self.payloads(&Home::Object(chunk), &index, &ranges).await?;
        Ok(wanted.into_iter().map(|(number, _)| number).zip(tiles).collect())
    }

    /// Where tiles are in their chunk's payload, unless its rows are not what the map says.
    async fn tile_ranges(
        &self,
        chunk: Extent,
        wanted: &[(u64, u32)],
        form: &Form,
        grid: &Grid,
    ) -> Result<Vec<Range<u64>>> {
        let index = self.tile_index(chunk).await?;
        let range = |&(number, row): &(u64, u32)| {
            let form = form_within(form, &grid.bounds(number));
            let sound = row < index.rows()
                && index.is_plain()
                && index.form(row) == Some(&form)
                && index.size(row) == form.decoded_size() as u64;
            sound.then(|| index.payload(row..row + 1))
        };
        let misfit = || self.blame(chunk.object, Error::corrupt("a tile does not fit its place"));
        wanted.iter().map(range).collect::<Option<_>>().ok_or_else(misfit)
    }

    /// Checks every byte of the chunks that hold a sample's tiles, and that the tiles are there.
    pub(crate) async fn verify_tiles(&self, (form, map): (&Form, &TileMap)) -> Result<()> {
        for &chunk in map.chunks() {
            self.verify_object(chunk).await?;
        }
        let grid = map.grid(form);
        for (number, chunk, row) in map.iter() {
            self.tile_ranges(chunk, &[(number, row)], form, &grid).await?;
        }
        Ok(())
    }
}
