//! Small rows that a shuffling loader reads once, in long runs, and keeps across epochs.

use std::{
    fmt,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytes::{Bytes, BytesMut};
use cenote_dataset::engine::{Located, Runs};
use cenote_format::{Form, Result, RowId, layout::CellBuffer};
use futures::{StreamExt, future, stream};
use parking_lot::Mutex;

use crate::{
    allocator::prefer_huge_pages,
    loader::Config,
    panic::contained_async,
    skip::may_be_of_a_row,
    small::{RowSize, locate_columns, read_columns},
    task::spawn,
};

/// Of one column of a piece. It is checked and copied while it is in a core's cache.
const READ_BYTES: u64 = 512 << 10;
/// Of all the columns of a piece.
const PIECE_BYTES: u64 = 8 << 20;
const MAX_PIECE_ROWS: u64 = 1 << 16;
/// Enough to hide a bucket's latency.
const MAX_PIECES_AT_ONCE: u64 = 32;
/// Memory is mapped in parts this large, which get huge pages, and is taken as it is written.
const SLAB_BYTES: usize = 64 << 20;
const CACHE_LINE: usize = 64;

/// The small rows that a loader keeps. Loaders of the same rows, columns and budget may share one.
#[doc(hidden)]
#[derive(Clone, Default)]
pub struct RowCache(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    rows: Option<Arc<CachedRows>>,
    /// The rows of all passes so far.
    asked: u64,
}

impl RowCache {
    pub(crate) fn get(&self) -> Option<Arc<CachedRows>> {
        self.0.lock().rows.clone()
    }

    pub(crate) fn set(&self, rows: Arc<CachedRows>) {
        self.0.lock().rows = Some(rows);
    }

    /// Counts the rows of a pass, and gives those of all passes.
    pub(crate) fn count(&self, rows: u64) -> u64 {
        let mut state = self.0.lock();
        state.asked = state.asked.saturating_add(rows);
        state.asked
    }
}

impl fmt::Debug for RowCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RowCache({} bytes)", self.get().map_or(0, |rows| rows.bytes))
    }
}

/// Checked rows, in pieces of a power of two of consecutive positions. Any piece may be missing.
pub(crate) struct CachedRows {
    pub(crate) size: RowSize,
    /// What it takes of the budget.
    pub(crate) bytes: u64,
    piece_bits: u32,
    /// For each piece.
    ids: Vec<Ids>,
    pub(crate) columns: Vec<CachedColumn>,
}

#[derive(Clone, Default)]
pub(crate) struct CachedColumn {
    /// A missing piece has no cells.
    pub(crate) pieces: Vec<CellBuffer>,
    /// The form of all its cells, if they share one and none is null.
    pub(crate) form: Option<Form>,
}

enum Ids {
    Missing,
    CountingFrom(u64),
    Listed(Vec<RowId>),
}

struct Piece {
    ids: Ids,
    columns: Vec<CellBuffer>,
}

impl CachedRows {
    /// No rows.
    pub(crate) fn empty(config: &Config, size: RowSize) -> Self {
        let columns = vec![CachedColumn::default(); config.columns.len()];
        Self { size, bytes: 0, piece_bits: 0, ids: Vec::new(), columns }
    }

    /// Reads rows from the first on, on all cores, until the cache's share of the budget is full.
    pub(crate) async fn read(config: &Arc<Config>, size: RowSize) -> Result<Self> {
        let limit = config.memory.for_cache();
        let room = config.memory.beside_cache(limit);
        let piece_rows = (READ_BYTES / size.widest).min(PIECE_BYTES.min(room / 8) / size.stored);
        let piece_bits = piece_rows.clamp(1, MAX_PIECE_ROWS).ilog2();
        // A piece may be four times as large as expected, and is held both packed and unpacked.
        let at_once = (room / 8 / (size.stored << piece_bits)).clamp(1, MAX_PIECES_AT_ONCE);
        let largest = room / 2 / at_once;

        let arena = Arc::new(Arena::new(limit));
        let rows = config.source.len();
        let read = |first: u64| {
            let positions = first..rows.min(first + (1 << piece_bits));
            let piece = read_piece(Arc::clone(config), Arc::clone(&arena), positions, largest);
            spawn(contained_async(piece))
        };
        let firsts = stream::iter((0..rows).step_by(1 << piece_bits));
        let firsts = firsts.take_while(|_| future::ready(!arena.is_full.load(Relaxed)));
        let mut pieces = firsts.map(read).buffered(at_once as usize);
        let mut cached = Self { piece_bits, ..Self::empty(config, size) };
        while let Some(piece) = pieces.next().await {
            match piece {
                // The step that needs the damaged row will find it.
                Err(error) if may_be_of_a_row(&error) => cached.push(None),
                piece => cached.push(piece?),
            }
        }
        cached.bytes = limit - arena.free.lock().room;
        for column in &mut cached.columns {
            let pieces = column.pieces.iter().filter(|piece| !piece.is_empty());
            let mut forms = pieces.map(|piece| piece.table().uniform().map(|(form, _)| form));
            let first = forms.next().flatten();
            column.form = first.filter(|_| forms.all(|form| form == first)).cloned();
        }
        Ok(cached)
    }

    fn push(&mut self, piece: Option<Piece>) {
        let nothing = || vec![CellBuffer::nulls(0); self.columns.len()];
        let piece = piece.unwrap_or_else(|| Piece { ids: Ids::Missing, columns: nothing() });
        self.ids.push(piece.ids);
        for (column, cells) in self.columns.iter_mut().zip(piece.columns) {
            column.pieces.push(cells);
        }
    }

    /// The piece that holds a position, its row there and its id.
    #[inline]
    pub(crate) fn find(&self, position: u64) -> Option<(usize, usize, RowId)> {
        let piece = (position >> self.piece_bits) as usize;
        let row = position & ((1 << self.piece_bits) - 1);
        let id = match self.ids.get(piece)? {
            Ids::Missing => return None,
            Ids::CountingFrom(first) => RowId(first + row),
            Ids::Listed(ids) => ids[row as usize],
        };
        Some((piece, row as usize, id))
    }
}

/// `None` if the rows are not plain, have more than `largest` bytes or find no room.
async fn read_piece(
    config: Arc<Config>,
    arena: Arc<Arena>,
    positions: Range<u64>,
    largest: u64,
) -> Result<Option<Piece>> {
    let (ids, located) = locate_columns(&config, &Runs::from(positions)).await?;
    let bytes = located.iter().map(Located::size).fold(0, u64::saturating_add);
    if bytes > largest || !located.iter().all(Located::are_plain) {
        return Ok(None);
    }
    let read = read_columns(&config, located).await?;
    let buffers: Option<Vec<_>> = read.iter().map(|cells| cells.as_buffer()).collect();
    let Some(buffers) = buffers else { return Ok(None) };

    let are_consecutive = ids.is_sorted_by(|id, next| id.0.checked_add(1) == Some(next.0));
    let id_bytes = if are_consecutive { 0 } else { size_of_val(&ids[..]) };
    // A table holds most forms twice, to look them up.
    let size = |cells: &&CellBuffer| {
        cells.data().len() + CACHE_LINE + 2 * cells.table().memory() + size_of::<CellBuffer>()
    };
    if !arena.reserve((id_bytes + buffers.iter().map(size).sum::<usize>()) as u64) {
        return Ok(None);
    }
    let keep = |cells: &CellBuffer| {
        CellBuffer::new(cells.content(), cells.table().clone(), arena.copy(cells.data()))
    };
    let columns = buffers.into_iter().map(keep).collect::<Result<_>>()?;
    let ids = if are_consecutive { Ids::CountingFrom(ids[0].0) } else { Ids::Listed(ids) };
    Ok(Some(Piece { ids, columns }))
}

/// Memory for payloads. Left in the buffers that they were read into, they would cost a fault for
/// each small page, and a shuffled gather a miss of the TLB for each row.
struct Arena {
    free: Mutex<Free>,
    is_full: AtomicBool,
}

struct Free {
    /// Bytes that may still be reserved.
    room: u64,
    slab: BytesMut,
}

impl Arena {
    fn new(room: u64) -> Self {
        Self { free: Mutex::new(Free { room, slab: BytesMut::new() }), is_full: false.into() }
    }

    fn reserve(&self, bytes: u64) -> bool {
        let mut free = self.free.lock();
        let Some(room) = free.room.checked_sub(bytes) else {
            self.is_full.store(true, Relaxed);
            return false;
        };
        free.room = room;
        true
    }

    /// A copy of bytes that have been reserved.
    fn copy(&self, bytes: &[u8]) -> Bytes {
        let padded = bytes.len().next_multiple_of(CACHE_LINE);
        let mut free = self.free.lock();
        if free.slab.len() < padded {
            let ahead = free.room.min(SLAB_BYTES as u64) as usize;
            free.slab = BytesMut::zeroed(padded + ahead + CACHE_LINE);
            prefer_huge_pages(&free.slab);
            let unaligned = free.slab.as_ptr().addr().wrapping_neg() % CACHE_LINE;
            drop(free.slab.split_to(unaligned));
        }
        let mut copy = free.slab.split_to(padded);
        drop(free);
        copy.truncate(bytes.len());
        copy.copy_from_slice(bytes);
        copy.freeze()
    }
}
