//! Whether two cells hold the same, at the least cost.

use std::slice;

use cenote_format::{
    Result,
    layout::{CHUNK_TARGET, CHUNK_UPPER, Placement},
};
use futures::future::try_join;

use crate::{
    Cell,
    sample::{Sample, Stored},
    storage::concurrently,
    tiles::on_all_axes,
};

/// The tiles that are compared at once.
const TILES_AT_ONCE: usize = 32;

/// Whether the cells at each place of two lists hold the same.
///
/// It follows no link: a link equals only a link to the same place and content. It holds about a
/// chunk of each list at a time, and never reads a tile that both sides share.
pub async fn same_cells(ours: &[Cell], theirs: &[Cell]) -> Result<Vec<bool>> {
    let mut same = vec![false; ours.len().min(theirs.len())];
    let (mut batches, mut room) = (Vec::<Vec<usize>>::new(), 0);
    for (place, (a, b)) in ours.iter().zip(theirs).enumerate() {
        if a.form() != b.form() || a.size() != b.size() || a.is_link() != b.is_link() {
            continue;
        }
        if a.is_tiled() || b.is_tiled() {
            same[place] = same_tiles(a, b).await?;
        } else if is_long_video(a) && is_long_video(b) {
            same[place] = same_files(a, b).await?;
        } else {
            if room == 0 {
                batches.push(Vec::new());
                room = CHUNK_TARGET;
            }
            if let Some(batch) = batches.last_mut() {
                batch.push(place);
            }
            room = room.saturating_sub(a.read_size().max(b.read_size()));
        }
    }
    for batch in batches {
        let pick = |cells: &[Cell]| batch.iter().map(|at| cells[*at].clone()).collect::<Vec<_>>();
        let (a, b) = (pick(ours), pick(theirs));
        let (a, b) = try_join(Sample::of_cells(&a), Sample::of_cells(&b)).await?;
        for ((place, a), b) in batch.iter().zip(a).zip(b) {
            same[*place] = match (a.0, b.0) {
                (Stored::Whole(a), Stored::Whole(b)) => a == b,
                (Stored::Linked { target: a, .. }, Stored::Linked { target: b, .. })
                | (Stored::Indexed { file: a, .. }, Stored::Indexed { file: b, .. }) => a == b,
                (Stored::Indexed { file, .. }, Stored::Whole(value))
                | (Stored::Whole(value), Stored::Indexed { file, .. }) => {
                    value.as_media().is_some_and(|media| *media.bytes() == file)
                }
                _ => false,
            };
        }
    }
    Ok(same)
}

fn is_long_video(cell: &Cell) -> bool {
    matches!(cell.placement(), Placement::Indexed(size) if size > CHUNK_UPPER)
}

/// Compares two arrays of one form, of which at least one is tiled.
async fn same_tiles(a: &Cell, b: &Cell) -> Result<bool> {
    let tiles = [a, b].map(|cell| cell.row().and_then(|(chunk, _)| chunk.index.tiles()));
    let Some((form, map)) = tiles[0].or(tiles[1]) else { return Ok(false) };
    let grid = map.grid(form);
    let differing: Vec<u64> = match tiles {
        [Some((_, a)), Some((_, b))] if a.grid(form) == b.grid(form) => {
            let only_b = b.iter().filter(|(number, ..)| a.find(*number).is_none());
            let moved =
                a.iter().filter(|(number, chunk, row)| b.find(*number) != Some((*chunk, *row)));
            moved.chain(only_b).map(|(number, ..)| number).collect()
        }
        _ => grid.touching(&on_all_axes(&form.shape, &[])).collect(),
    };
    for numbers in differing.chunks(TILES_AT_ONCE) {
        let same = |number: &u64| {
            let bounds = grid.bounds(*number);
            async move {
                let (a, b) = try_join(a.read_region(&bounds), b.read_region(&bounds)).await?;
                Ok(a == b)
            }
        };
        if concurrently(numbers.iter().map(same).collect()).await?.contains(&false) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Compares two long stored files, a step at a time.
async fn same_files(a: &Cell, b: &Cell) -> Result<bool> {
    let Some((a, b)) = a.row().zip(b.row()) else {
        return Ok(false);
    };
    let size = a.0.index.size(a.1);
    for start in (0..size).step_by(CHUNK_TARGET as usize) {
        let step = start..size.min(start + CHUNK_TARGET);
        let step = slice::from_ref(&step);
        let (a, b) = try_join(a.0.parts(a.1, step), b.0.parts(b.1, step)).await?;
        if a != b {
            return Ok(false);
        }
    }
    Ok(true)
}
