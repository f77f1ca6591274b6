//! A large array as tiles: their grid, and the map of where each is stored.

use std::{collections::HashMap, ops::Range};

use serde::{Deserialize, Serialize};

use super::{CHUNK_ROWS, CHUNK_UPPER, Extent, record::malformed};
use crate::{Form, Kind, Result, Shape, tensor::byte_size};

/// A writer's tiles have up to this many bytes, which is one block.
const MAX_TILE: usize = 256 << 10;
/// Smaller tiles are refused, so that the work of a read follows its size.
const MIN_TILE: u64 = 4 << 10;

/// How an array that is not empty is cut. Tiles are numbered in row-major order, and those at the
/// far edges are smaller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    shape: Shape,
    tile: Shape,
}

impl Grid {
    /// Tiles that are about as long on each axis, but of one frame or mask where one fills them.
    pub fn new(kind: Kind, form: &Form) -> Self {
        let shape = form.shape.clone();
        let mut tile: Shape = shape.iter().map(|_| 1).collect();
        let planes = matches!(kind, Kind::Video | Kind::InstanceMasks);
        for first in [usize::from(planes), 0] {
            // Enough rounds of doubling to fill a tile along one axis.
            for axis in (0..MAX_TILE.ilog2()).flat_map(|_| (first..shape.len()).rev()) {
                let longer = shape[axis].min(2 * tile[axis]);
                let size = tile.iter().product::<usize>() / tile[axis] * longer;
                if size * form.dtype.size() <= MAX_TILE {
                    tile[axis] = longer;
                }
            }
        }
        Self { shape, tile }
    }

    fn counts(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        self.shape.iter().zip(&self.tile).map(|(length, tile)| length.div_ceil(*tile))
    }

    /// The part of the array that a tile holds.
    pub fn bounds(&self, mut number: u64) -> Vec<Range<usize>> {
        let mut bounds = vec![0..0; self.shape.len()];
        for (axis, count) in self.counts().enumerate().rev() {
            let start = number as usize % count * self.tile[axis];
            bounds[axis] = start..self.shape[axis].min(start + self.tile[axis]);
            number /= count as u64;
        }
        bounds
    }

    /// The tiles that a region touches, ascending. It has a range in bounds for every axis.
    pub fn touching(&self, region: &[Range<usize>]) -> impl Iterator<Item = u64> + use<> {
        let places = |(range, tile): (&Range<usize>, &usize)| match range.is_empty() {
            true => 0..0,
            false => range.start / tile..range.end.div_ceil(*tile),
        };
        let axes: Vec<_> = region.iter().zip(&self.tile).map(places).zip(self.counts()).collect();
        (0..axes.iter().map(|(places, _)| places.len()).product()).map(move |mut nth: usize| {
            let (mut number, mut stride) = (0, 1);
            for (places, count) in axes.iter().rev() {
                number += (places.start + nth % places.len()) * stride;
                nth /= places.len();
                stride *= count;
            }
            number as u64
        })
    }
}

/// Where the tiles of one sample are. Each is a row of some chunk, and one that is not here is
/// all zeros.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TileMap {
    /// The shape of a tile.
    shape: Shape,
    /// The index of each chunk that holds some.
    chunks: Vec<Extent>,
    runs: Vec<Run>,
}

/// Consecutive tiles in consecutive rows: the first tile, how many, their chunk and the first row.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Run(u64, u32, u32, u32);

impl TileMap {
    /// From each stored tile's number, chunk and row, in ascending order of the numbers.
    pub fn new(grid: &Grid, tiles: impl Iterator<Item = (u64, Extent, u32)>) -> Self {
        let (mut chunks, mut codes, mut runs) = (Vec::new(), HashMap::new(), Vec::new());
        for (number, extent, row) in tiles {
            let code = *codes.entry(extent).or_insert_with(|| {
                chunks.push(extent);
                chunks.len() as u32 - 1
            });
            match runs.last_mut() {
                Some(Run(first, count, chunk, first_row))
                    if (*first + u64::from(*count), *chunk, *first_row + *count)
                        == (number, code, row) =>
                {
                    *count += 1;
                }
                _ => runs.push(Run(number, 1, code, row)),
            }
        }
        Self { shape: grid.tile.clone(), chunks, runs }
    }

    /// The grid over its sample.
    pub fn grid(&self, sample: &Form) -> Grid {
        Grid { shape: sample.shape.clone(), tile: self.shape.clone() }
    }

    /// The chunks that hold its tiles.
    pub fn chunks(&self) -> &[Extent] {
        &self.chunks
    }

    /// The chunk and row of a tile, unless it is all zeros.
    pub fn find(&self, number: u64) -> Option<(Extent, u32)> {
        let after = self.runs.partition_point(|run| run.0 <= number);
        let Run(first, count, chunk, row) = self.runs[after.checked_sub(1)?];
        (number - first < count.into())
            .then(|| (self.chunks[chunk as usize], row + (number - first) as u32))
    }

    /// Each stored tile's number, chunk and row, ascending.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Extent, u32)> {
        self.runs.iter().flat_map(move |&Run(first, count, chunk, row)| {
            (0..count).map(move |at| (first + u64::from(at), self.chunks[chunk as usize], row + at))
        })
    }

    pub(super) fn memory(&self) -> usize {
        size_of_val(&self.chunks[..]) + size_of_val(&self.runs[..])
    }

    pub(super) fn check(&self, sample: &Form) -> Result<()> {
        let size = |shape| byte_size(sample.dtype, shape).filter(|size| *size > 0);
        if self.shape.len() != sample.shape.len()
            || size(&sample.shape).is_none()
            || size(&self.shape)
                .is_none_or(|size| !(MIN_TILE..=CHUNK_UPPER).contains(&(size as u64)))
        {
            return Err(malformed("its tiles have an impossible shape"));
        }
        let (tiles, mut end) = (self.grid(sample).counts().product::<usize>() as u64, 0);
        let sound = self.runs.iter().all(|&Run(first, count, chunk, row)| {
            std::mem::replace(&mut end, first.saturating_add(count.into())) <= first
                && end <= tiles
                && (chunk as usize) < self.chunks.len()
                && row.saturating_add(count) <= CHUNK_ROWS
        });
        if sound { Ok(()) } else { Err(malformed("a run of tiles is out of bounds")) }
    }
}

/// Copies what two parts of one array have in common, and says how many bytes that was.
/// Each part is its bounds on every axis, and its elements.
pub fn copy_overlap(
    (source, from): (&[Range<usize>], &[u8]),
    (target, to): (&[Range<usize>], &mut [u8]),
) -> usize {
    let (([own, source @ ..], [other, target @ ..]), false) = ((source, target), source == target)
    else {
        to.copy_from_slice(from);
        return to.len();
    };
    let shared = own.start.max(other.start)..own.end.min(other.end);
    if shared.is_empty() || from.is_empty() || to.is_empty() {
        return 0;
    }
    let strides = (from.len() / own.len(), to.len() / other.len());
    let from = &from[(shared.start - own.start) * strides.0..][..shared.len() * strides.0];
    let to = &mut to[(shared.start - other.start) * strides.1..][..shared.len() * strides.1];
    if source == target {
        to.copy_from_slice(from);
        return to.len();
    }
    let planes = from.chunks_exact(strides.0).zip(to.chunks_exact_mut(strides.1));
    planes.map(|(from, to)| copy_overlap((source, from), (target, to))).sum()
}
