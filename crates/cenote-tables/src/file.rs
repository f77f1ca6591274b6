//! One file, on a disk or in a bucket, behind a blocking interface.

use std::{
    fs,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    path::PathBuf,
    sync::Arc,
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
    size: u64,
}

enum Address {
    Disk(PathBuf),
    Object(Store, String),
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
        Ok(Self { name: name.into(), address: Address::Disk(path).into(), size: metadata.len() })
    }

    /// An object of a known size, which messages will call `name`.
    pub fn in_store(name: &str, store: Store, path: String, size: u64) -> Self {
        Self { name: name.into(), address: Address::Object(store, path).into(), size }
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
        let is_outside = |range: &&Range<u64>| range.start > range.end || range.end > self.size;
        if let Some(range) = ranges.iter().find(is_outside) {
            return Err(Error::invalid(format!("it has {} bytes, not {range:?}", self.size)));
        }
        Ok(match &*self.address {
            Address::Disk(path) => {
                let file = fs::File::open(path)?;
                ranges.iter().map(|range| read_exactly(&file, range)).collect::<io::Result<_>>()?
            }
            Address::Object(store, path) => block_on(store.get_ranges(path, ranges))?,
        })
    }

    /// The file as a buffered stream that can seek.
    pub fn reader(&self) -> Result<Reader> {
        Ok(match &*self.address {
            Address::Disk(path) => Reader::of_file(fs::File::open(path)?),
            Address::Object(store, path) => {
                Reader::of_object(store.clone(), path.clone(), self.size)
            }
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
