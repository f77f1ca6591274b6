//! The count of the cache's bytes that all processes share, and what is dropped when it is full.
//!
//! An epoch reads each row once, so dropping the least recently used would drop every row just
//! before its next use. A full cache therefore keeps what it has, and drops only what is idle.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use super::folder::open_to_write;
use super::segment;

/// The seconds without use after which another store's bytes make way, and after which any do.
const IDLE_STORE: u64 = 15 * 60;
const IDLE_SEGMENT: u64 = 7 * 24 * 3600;
/// The seconds between sweeps of a full cache that has nothing to drop, and of any cache.
const SWEEP_WHEN_FULL: u64 = 60;
const SWEEP_ANYWAY: u64 = 3600;
const DISK_BLOCK: u64 = 4096;
const FOLDER_ENTRY: u64 = 256;
/// The folder itself and the ledger.
const OVERHEAD: u64 = 3 * DISK_BLOCK;
/// The cache leaves this much of the disk free, or a twentieth if that is less.
const KEPT_FREE: u64 = 2 << 30;

/// What a file of this length takes on disk.
pub(super) fn footprint(length: u64) -> u64 {
    if length == 0 { 0 } else { length.next_multiple_of(DISK_BLOCK) + FOLDER_ENTRY }
}

/// The right to add to the cache. The kernel takes it back from a process that is killed.
pub(super) struct Ledger<'a> {
    file: File,
    folder: &'a Path,
    limit: u64,
    /// The store that wants room.
    store: &'a str,
    /// It is raised before a write, so it is never too low.
    used: u64,
    /// When the files were last counted, in seconds since 1970.
    swept: u64,
}

impl<'a> Ledger<'a> {
    pub(super) fn lock(folder: &'a Path, limit: u64, store: &'a str) -> io::Result<Self> {
        let file = open_to_write(&folder.join("ledger"))?;
        file.lock()?;
        let mut fields = [[0; 8]; 3];
        let read = file.read_exact_at(fields.as_flattened_mut(), 0);
        let [used, swept, sum] = fields.map(u64::from_le_bytes);
        let mut ledger = Self { file, folder, limit, store, used, swept };
        if read.is_err() || sum != checksum(used, swept) || ledger.age() >= SWEEP_ANYWAY {
            ledger.sweep(0)?;
        }
        Ok(ledger)
    }

    /// Whether so many more bytes fit, once idle ones have made way.
    pub(super) fn has_room(&mut self, bytes: u64) -> io::Result<bool> {
        let bytes = footprint(bytes) + footprint(bytes / 1024 + 1);
        if bytes > self.room()? && self.age() >= self.pause() {
            self.sweep(bytes.max(self.limit / 10))?;
        }
        Ok(bytes <= self.room()?)
    }

    /// Counts bytes that are about to be written, unless they would pass the limit.
    pub(super) fn charge(&mut self, bytes: u64) -> io::Result<bool> {
        if self.used.saturating_add(bytes) > self.limit {
            return Ok(false);
        }
        self.used += bytes;
        self.save().map(|()| true)
    }

    fn room(&self) -> io::Result<u64> {
        let disk = rustix::fs::fstatvfs(&self.file)?;
        let [free, size] = [disk.f_bavail, disk.f_blocks].map(|n| n.saturating_mul(disk.f_frsize));
        Ok(self.limit.saturating_sub(self.used).min(free.saturating_sub(KEPT_FREE.min(size / 20))))
    }

    /// A second more for each GiB, since a sweep looks at every file.
    fn pause(&self) -> u64 {
        SWEEP_WHEN_FULL + (self.used >> 30)
    }

    fn age(&self) -> u64 {
        seconds(SystemTime::now()).abs_diff(self.swept)
    }

    /// Counts the files, and drops idle segments, oldest first, until there is the `wanted` room.
    fn sweep(&mut self, wanted: u64) -> io::Result<()> {
        let now = seconds(SystemTime::now());
        let mut files = Vec::new();
        for entry in fs::read_dir(self.folder)? {
            let entry = entry?;
            if let (Ok(name), Ok(file)) = (entry.file_name().into_string(), entry.metadata()) {
                files.push((name, seconds(file.modified()?), footprint(file.len())));
            }
        }
        // Each with its last use, and each segment with its bytes.
        let (mut stores, mut segments) =
            (HashMap::<_, u64>::new(), HashMap::<_, (u64, u64)>::new());
        self.used = OVERHEAD;
        for (name, used_at, bytes) in &files {
            let Some(owners) = segment::owners(name) else { continue };
            let (store, segment) =
                (stores.entry(owners.0).or_default(), segments.entry(owners).or_default());
            (*store, *segment) =
                (*used_at.max(store), (segment.0.max(*used_at), segment.1 + bytes));
            self.used += bytes;
        }
        let is_idle = |store: &str, used_at: u64| {
            now.saturating_sub(used_at) >= IDLE_SEGMENT
                || (store != self.store && now.saturating_sub(stores[store]) >= IDLE_STORE)
        };
        let mut idle: Vec<_> =
            segments.into_iter().filter(|&((store, _), (at, _))| is_idle(store, at)).collect();
        idle.sort_unstable_by_key(|&(_, (used_at, _))| used_at);
        self.swept = now;
        for ((_, name), (_, bytes)) in idle {
            if self.room()? >= wanted {
                // More is idle, so the next writer that finds no room need not wait.
                self.swept = now.saturating_sub(self.pause());
                break;
            }
            if segment::remove(self.folder, name) {
                self.used -= bytes;
            }
        }
        self.save()
    }

    fn save(&self) -> io::Result<()> {
        let fields = [self.used, self.swept, checksum(self.used, self.swept)];
        self.file.write_all_at(fields.map(u64::to_le_bytes).as_flattened(), 0)
    }
}

impl Drop for Ledger<'_> {
    fn drop(&mut self) {
        // Closing is not enough if a child that was forked meanwhile has the file too.
        let _ = self.file.unlock();
    }
}

fn checksum(used: u64, swept: u64) -> u64 {
    crc32fast::hash([used, swept].map(u64::to_le_bytes).as_flattened()).into()
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
