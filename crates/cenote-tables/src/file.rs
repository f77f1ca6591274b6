//! One file, on a disk or in a bucket, behind a blocking interface.

use std::{
    fs,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use bytes::Bytes;
use cenote_format::{Context, Error, ErrorPlace, Result};
use cenote_store::{Store, block_on};

use crate::reader::Reader;

/// A file, on a disk or in a bucket. Clones are cheap, and reads block.
#[derive(Clone)]
pub struct File {
    name: Arc<str>,
    address: Arc<Address>,
    /// Where it starts, if it is a part of what is at its address.
    start: u64,
    size: u64,
}

enum Address {
    Disk(PathBuf),
    Object(Store, String),
    Open(Arc<Mutex<fs::File>>),
}

impl File {
    /// The file at a path or a URL.
    pub fn open(location: &str) -> Result<Self> {
        Self::of_store(Store::open(location)?)
    }

    /// The file that is a store's root.
    pub fn of_store(store: Store) -> Result<Self> {
        let name = store.location();
        let file = match store.local_path() {
            Some(path) => Self::on_disk(name, path.to_owned()),
            None => block_on(store.size(""))
                .map(|size| Self::in_store(name, store.clone(), String::new(), size))
                .map_err(Error::from),
        };
        file.at(|| ErrorPlace::Object(name.to_owned()))
    }

    /// A file on a disk, which messages will call `name`.
    pub fn on_disk(name: &str, path: PathBuf) -> Result<Self> {
        // Checked here, since opening a pipe waits for its writer.
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(Error::invalid("it is not a file"));
        }
        Ok(Self::at(name, Address::Disk(path), metadata.len()))
    }

    /// An object of a known size, which messages will call `name`.
    pub fn in_store(name: &str, store: Store, path: String, size: u64) -> Self {
        Self::at(name, Address::Object(store, path), size)
    }

    /// The first bytes of an open file, such as a temporary one that has no path.
    pub fn in_open_file(name: &str, file: Arc<Mutex<fs::File>>, size: u64) -> Self {
        Self::at(name, Address::Open(file), size)
    }

    fn at(name: &str, address: Address, size: u64) -> Self {
        Self { name: name.into(), address: address.into(), start: 0, size }
    }

    /// Some of its bytes as a file of their own, such as a member of an archive.
    pub fn part(&self, name: &str, range: Range<u64>) -> Result<Self> {
        let Range { start, end } = self.locate(&range)?;
        Ok(Self { name: name.into(), address: self.address.clone(), start, size: end - start })
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Exactly these bytes.
    pub fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range])?.pop().unwrap_or_default())
    }

    pub(crate) fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let ranges = ranges.iter().map(|range| self.locate(range)).collect::<Result<Vec<_>>>()?;
        Ok(match &*self.address {
            Address::Disk(path) => {
                let file = fs::File::open(path)?;
                ranges.iter().map(|range| read_exactly(&file, range)).collect::<io::Result<_>>()?
            }
            Address::Object(store, path) => block_on(store.get_ranges(path, &ranges))?,
            Address::Open(file) => {
                let file = file.lock().unwrap_or_else(PoisonError::into_inner);
                ranges.iter().map(|range| read_exactly(&file, range)).collect::<io::Result<_>>()?
            }
        })
    }

    /// Where some of its bytes are at its address.
    fn locate(&self, range: &Range<u64>) -> Result<Range<u64>> {
        if range.start > range.end || range.end > self.size {
            return Err(Error::invalid(format!("it has {} bytes, not {range:?}", self.size)));
        }
        Ok(self.start + range.start..self.start + range.end)
    }

    /// The file as a buffered stream that can seek.
    pub fn reader(&self) -> Result<Reader> {
        let (start, size) = (self.start, self.size);
        Ok(match &*self.address {
            Address::Disk(path) => {
                Reader::of_file(Arc::new(fs::File::open(path)?.into()), start, size)
            }
            Address::Object(store, path) => {
                Reader::of_object(store.clone(), path.clone(), start, size)
            }
            Address::Open(file) => Reader::of_file(file.clone(), start, size),
        })
    }
}

fn read_exactly(mut file: &fs::File, range: &Range<u64>) -> io::Result<Bytes> {
    let length = range.end - range.start;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize)?;
    file.seek(SeekFrom::Start(range.start))?;
    if file.take(length).read_to_end(&mut bytes)? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes.into())
}
