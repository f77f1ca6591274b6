//! A cache on disk for objects that never change, shared by a user's processes with no daemon.
//!
//! It holds whatever ranges were read, so a later read hits whatever its boundaries. Readers take
//! no lock and trust nothing but checksums. Writers take turns, and never hold up a read.

mod folder;
mod ledger;
mod segment;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Mutex, Semaphore};

use self::folder::Folder;
use self::ledger::Ledger;
use self::segment::{Key, Segment};
use crate::process::PerProcess;
use crate::ranges::buffer;
use crate::runtime::{blocking, runtime};

/// Bytes that may wait in memory for the disk. What comes faster is not cached.
const MAX_PENDING: u32 = 64 << 20;
/// A read that the cache holds in part costs at most this many requests.
const MAX_GAPS: usize = 4;

/// One store's view of the cache.
pub(crate) struct Cache {
    folder: Folder,
    limit: u64,
    /// The start of the name of each of this store's files.
    store: String,
    writes: PerProcess<Writes>,
}

struct Writes {
    room: Arc<Semaphore>,
    /// Keeps all but one write from taking a thread to wait in.
    turn: Mutex<()>,
}

/// What the cache has of a range.
pub(crate) struct Found {
    /// The whole range, with anything in the gaps, or empty if nothing was found.
    pub(crate) bytes: Vec<u8>,
    /// Ascending ranges of the object that must be fetched.
    pub(crate) gaps: Vec<Range<u64>>,
}

impl Cache {
    pub(crate) fn new(parent: &Path, limit: u64, location: &str) -> Arc<Self> {
        let (folder, store) = (Folder::under(parent), segment::store_name(location));
        Arc::new(Self { folder, limit, store, writes: PerProcess::new() })
    }

    /// Fails only if the folder is not fit to be a cache.
    pub(crate) async fn find(self: &Arc<Self>, path: &str, range: Range<u64>) -> io::Result<Found> {
        let (this, key) = (self.clone(), Key::new(&self.store, path));
        blocking(move || this.find_now(&key, range)).await
    }

    fn find_now(&self, key: &Key, range: Range<u64>) -> io::Result<Found> {
        let (mut bytes, mut held) = (Vec::new(), Vec::new());
        let length = range.end - range.start;
        if let Some(folder) = self.folder.enter()?.filter(|_| length <= self.limit) {
            let mut found = |start: u64, piece: &[u8]| {
                if bytes.is_empty() {
                    let Ok(room) = buffer(length) else { return };
                    bytes = room;
                }
                // Pieces come in ascending order, so only gaps are ever zeroed.
                bytes.resize((start - range.start) as usize, 0);
                bytes.extend_from_slice(piece);
                held.push(start..start + piece.len() as u64);
            };
            for (segment, part) in Segment::covering(folder, key, range.clone()) {
                segment.read(&part, &mut found);
            }
        }
        if !held.is_empty() {
            bytes.resize(length as usize, 0);
        }
        Ok(Found { bytes, gaps: fewest(segment::gaps(&range, held)) })
    }

    /// Starts to write bytes of an object, if there is room for them.
    pub(crate) fn keep(self: &Arc<Self>, path: &str, start: u64, bytes: Bytes) {
        let weight = bytes.len().clamp(4096, MAX_PENDING as usize) as u32;
        let Ok(room) = self.writes().room.clone().try_acquire_many_owned(weight) else { return };
        let (this, key) = (self.clone(), Key::new(&self.store, path));
        runtime().spawn(async move {
            let (_room, _turn, cache) = (room, this.writes().turn.lock().await, this.clone());
            if let Err(cause) = blocking(move || cache.keep_now(&key, start, &bytes)).await {
                tracing::warn!(%cause, "the disk cache could not keep some bytes");
            }
        });
    }

    fn keep_now(&self, key: &Key, start: u64, bytes: &[u8]) -> io::Result<()> {
        let Some(folder) = self.folder.enter()? else { return Ok(()) };
        let mut ledger = Ledger::lock(folder, self.limit, &self.store)?;
        for (segment, part) in Segment::covering(folder, key, start..start + bytes.len() as u64) {
            let bytes = &bytes[(part.start - start) as usize..(part.end - start) as usize];
            segment.append(part.start, bytes, &mut ledger)?;
        }
        Ok(())
    }

    /// Drops the bytes of a range, with their neighbours.
    pub(crate) async fn forget(self: &Arc<Self>, path: &str, range: Range<u64>) -> io::Result<()> {
        let (this, key) = (self.clone(), Key::new(&self.store, path));
        blocking(move || {
            if let Some(folder) = this.folder.enter()? {
                Segment::covering(folder, &key, range).for_each(|(segment, _)| segment.remove());
            }
            Ok(())
        })
        .await
    }

    /// Waits for the writes that have been started.
    pub(crate) async fn flush(&self) {
        drop(self.writes().room.acquire_many(MAX_PENDING).await);
    }

    fn writes(&self) -> &Writes {
        self.writes.get_or_init(|| Writes {
            room: Arc::new(Semaphore::new(MAX_PENDING as usize)),
            turn: Mutex::new(()),
        })
    }
}

/// Joins the nearest gaps, since a request costs more than a few bytes fetched again.
fn fewest(mut gaps: Vec<Range<u64>>) -> Vec<Range<u64>> {
    if gaps.len() > MAX_GAPS {
        let mut islands: Vec<_> =
            gaps.windows(2).map(|pair| (pair[1].start - pair[0].end, pair[1].start)).collect();
        islands.sort_unstable();
        let kept = &islands[islands.len() + 1 - MAX_GAPS..];
        gaps.dedup_by(|next, joined| {
            let joins = kept.iter().all(|&(_, end)| end != next.start);
            if joins {
                joined.end = next.end;
            }
            joins
        });
    }
    gaps
}
