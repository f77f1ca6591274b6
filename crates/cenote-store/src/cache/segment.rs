//! What is cached of 4 MiB of one object, as two files that only grow.
//!
//! `STORE-OBJECT-NUMBER.bytes` holds pieces in the order of their arrival, and `….index` has an entry
//! for each. Bytes are written before their entries, so a kill leaves only bytes that nothing
//! points to, or part of an entry. Nothing is synced: what a power cut garbles fails its checksum.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ring::digest::{SHA256, digest};

use super::folder::open_to_write;
use super::ledger::{Ledger, footprint};

/// Small enough that every read can afford to go through its whole index.
const SEGMENT: u64 = 4 << 20;
/// The most bytes under one checksum, and so the most that a read wastes at either end.
const PIECE: u64 = 32 << 10;
const ENTRY: usize = 16;
/// How exactly an index's modification time tells its last use.
const TOUCH_AFTER: Duration = Duration::from_secs(60);

fn hash(text: &str, bytes: usize) -> String {
    digest(&SHA256, text.as_bytes()).as_ref()[..bytes].iter().map(|b| format!("{b:02x}")).collect()
}

pub(super) fn store_name(location: &str) -> String {
    hash(location, 8)
}

/// Names an object in the cache.
pub(super) struct Key(String);

impl Key {
    pub(super) fn new(store: &str, path: &str) -> Self {
        Self(format!("{store}-{}", hash(path, 16)))
    }
}

/// Stored as four little-endian `u32`.
struct Entry {
    /// In the object. It is stored as a start from the segment's, and a length.
    range: Range<u64>,
    /// In the file of bytes.
    position: u64,
    checksum: u32,
}

pub(super) struct Segment<'a> {
    folder: &'a Path,
    name: String,
    start: u64,
}

impl<'a> Segment<'a> {
    /// The segments of a range that is not empty, each with its part of the range.
    pub(super) fn covering(
        folder: &'a Path,
        key: &Key,
        range: Range<u64>,
    ) -> impl Iterator<Item = (Self, Range<u64>)> {
        (range.start / SEGMENT..range.end.div_ceil(SEGMENT)).map(move |number| {
            let start = number * SEGMENT;
            let part = range.start.max(start)..range.end.min(start.saturating_add(SEGMENT));
            (Self { folder, name: format!("{}-{number}", key.0), start }, part)
        })
    }

    /// Hands over the intact pieces of `range` in ascending order, each with its start.
    pub(super) fn read(&self, range: &Range<u64>, found: &mut impl FnMut(u64, &[u8])) {
        let [index, bytes] = files(self.folder, &self.name);
        let Ok(index) = File::open(index) else { return };
        let mut read = || {
            let entries = self.entries(&index, range)?;
            let (file, mut piece, mut done) = (File::open(&bytes)?, Vec::new(), range.start);
            for Entry { range: held, position, checksum } in entries {
                piece.resize((held.end - held.start) as usize, 0);
                file.read_exact_at(&mut piece, position)?;
                if self.checksum(held.start, &piece) != checksum {
                    return Err(io::ErrorKind::InvalidData.into());
                }
                let (start, end) = (held.start.max(done), held.end.min(range.end));
                if start < end {
                    found(
                        start,
                        &piece[(start - held.start) as usize..(end - held.start) as usize],
                    );
                    done = end;
                }
            }
            io::Result::Ok(())
        };
        use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
        match read().map_err(|error| error.kind()) {
            // Its entries would keep the same bytes from being cached again.
            Err(InvalidData | NotFound | UnexpectedEof) => self.remove(),
            _ => drop(touch(&index)),
        }
    }

    /// Adds those of the bytes that are not here yet, if the ledger has room for them.
    pub(super) fn append(&self, start: u64, bytes: &[u8], ledger: &mut Ledger) -> io::Result<()> {
        let range = start..start + bytes.len() as u64;
        let paths = files(self.folder, &self.name);
        // Room is made first, for that may remove this very segment.
        if !ledger.has_room(bytes.len() as u64)? {
            return Ok(());
        }
        let held = File::open(&paths[0]).and_then(|index| self.entries(&index, &range));
        let missing = gaps(&range, held.into_iter().flatten().map(|entry| entry.range));
        let [index_size, size] =
            paths.each_ref().map(|path| path.metadata().map_or(0, |file| file.len()));
        let of =
            |part: &Range<u64>| &bytes[(part.start - start) as usize..(part.end - start) as usize];

        let (mut entries, mut end) = (Vec::new(), size);
        for gap in &missing {
            for first in gap.clone().step_by(PIECE as usize) {
                let piece = of(&(first..gap.end.min(first + PIECE)));
                let position = u32::try_from(end).map_err(io::Error::other)?;
                let checksum = self.checksum(first, piece);
                let fields = [(first - self.start) as u32, piece.len() as u32, position, checksum];
                entries.extend(fields.map(u32::to_le_bytes).as_flattened());
                end += piece.len() as u64;
            }
        }
        let index_end = index_size - index_size % ENTRY as u64;
        let after = footprint(index_end + entries.len() as u64) + footprint(end);
        if missing.is_empty() || !ledger.charge(after - footprint(index_size) - footprint(size))? {
            return Ok(());
        }
        let (file, mut position) = (open_to_write(&paths[1])?, size);
        for gap in &missing {
            // A disk that has just filled up gets its space back.
            file.write_all_at(of(gap), position).inspect_err(|_| drop(file.set_len(size)))?;
            position += gap.end - gap.start;
        }
        open_to_write(&paths[0])?.write_all_at(&entries, index_end)
    }

    /// This needs no lock: the ledger counts too much until its next sweep, which is safe.
    pub(super) fn remove(&self) {
        remove(self.folder, &self.name);
    }

    /// The entries that overlap `range`, in ascending order.
    fn entries(&self, mut index: &File, range: &Range<u64>) -> io::Result<Vec<Entry>> {
        let mut stored = Vec::new();
        index.read_to_end(&mut stored)?;
        let parse = |fields: &[[u8; 4]; 4]| {
            let [start, length, position, checksum] = fields.map(u32::from_le_bytes);
            let start = self.start.saturating_add(start.into());
            let held = start..start.saturating_add(PIECE.min(length.into()));
            let overlaps = held.start < range.end && range.start < held.end;
            overlaps.then(|| Entry { range: held, position: position.into(), checksum })
        };
        let mut entries: Vec<_> =
            stored.as_chunks().0.as_chunks().0.iter().filter_map(parse).collect();
        entries.sort_unstable_by_key(|entry| entry.range.start);
        Ok(entries)
    }

    /// It covers the piece's place too, so intact bytes from elsewhere do not pass.
    fn checksum(&self, start: u64, piece: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for part in [self.name.as_bytes(), &start.to_le_bytes(), piece] {
            hasher.update(part);
        }
        hasher.finalize()
    }
}

/// A segment's index and its bytes.
fn files(folder: &Path, name: &str) -> [PathBuf; 2] {
    ["index", "bytes"].map(|extension| folder.join(format!("{name}.{extension}")))
}

/// The store and the segment that a file belongs to.
pub(super) fn owners(file: &str) -> Option<(&str, &str)> {
    let name = file.strip_suffix(".index").or(file.strip_suffix(".bytes"))?;
    Some((name.split_once('-')?.0, name))
}

/// Says whether both of the segment's files are gone.
pub(super) fn remove(folder: &Path, name: &str) -> bool {
    let removed = files(folder, name).map(fs::remove_file);
    removed.iter().all(|it| it.as_ref().err().is_none_or(|e| e.kind() == io::ErrorKind::NotFound))
}

fn touch(index: &File) -> io::Result<()> {
    match index.metadata()?.modified()?.elapsed() {
        Ok(age) if age < TOUCH_AFTER => Ok(()),
        _ => index.set_modified(SystemTime::now()),
    }
}

/// The parts of `range` outside `held`, whose ranges overlap it and ascend by their starts.
pub(super) fn gaps(
    range: &Range<u64>,
    held: impl IntoIterator<Item = Range<u64>>,
) -> Vec<Range<u64>> {
    let (mut gaps, mut done) = (Vec::new(), range.start);
    for held in held.into_iter().chain(std::iter::once(range.end..range.end)) {
        if held.start > done {
            gaps.push(done..held.start);
        }
        done = done.max(held.end);
    }
    gaps
}
