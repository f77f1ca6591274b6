//! Reads a file from start to end, or with seeks.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
};

use bytes::{Buf, Bytes};
use cenote_store::{Store, block_on, runtime};
use tokio::task::JoinHandle;

const DISK_BUFFER: usize = 256 << 10;
/// A request after a seek is small. Requests grow, and overlap, while reading goes straight on.
const FIRST_BLOCK: u64 = 256 << 10;
const LARGEST_BLOCK: u64 = 8 << 20;
const BLOCKS_AHEAD: usize = 4;

/// A buffered file, on a disk or in a bucket.
pub struct Reader(Box<dyn Stream>);

trait Stream: BufRead + Seek + Send + Sync {}
impl<T: BufRead + Seek + Send + Sync> Stream for T {}

impl Reader {
    pub(crate) fn of_file(file: File) -> Self {
        Self(Box::new(BufReader::with_capacity(DISK_BUFFER, file)))
    }

    pub(crate) fn of_object(store: Store, path: String, size: u64) -> Self {
        let (block, ahead) = (Bytes::new(), VecDeque::new());
        let block_size = FIRST_BLOCK;
        Self(Box::new(Object {
            store,
            path,
            size,
            position: 0,
            block,
            ahead,
            asked: 0,
            block_size,
        }))
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.0.consume(count);
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.0.stream_position()
    }
}

struct Object {
    store: Store,
    path: String,
    size: u64,
    position: u64,
    /// The bytes from `position` on that have arrived.
    block: Bytes,
    /// Requests for what follows `block`, up to `asked`.
    ahead: VecDeque<JoinHandle<io::Result<Bytes>>>,
    asked: u64,
    block_size: u64,
}

impl Object {
    fn restart(&mut self, position: u64) {
        self.ahead.drain(..).for_each(|request| request.abort());
        (self.position, self.asked) = (position, position);
        (self.block, self.block_size) = (Bytes::new(), FIRST_BLOCK);
    }
}

impl BufRead for Object {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.block.is_empty() {
            let wanted = if self.block_size == FIRST_BLOCK { 1 } else { BLOCKS_AHEAD };
            while self.ahead.len() < wanted && self.asked < self.size {
                let range = self.asked..self.size.min(self.asked + self.block_size);
                (self.asked, self.block_size) = (range.end, LARGEST_BLOCK.min(2 * self.block_size));
                let (store, path) = (self.store.clone(), self.path.clone());
                let request = async move { store.get_range(&path, range).await };
                self.ahead.push_back(runtime().spawn(request));
            }
            if let Some(request) = self.ahead.pop_front() {
                let block = block_on(request).unwrap_or_else(|error| Err(io::Error::other(error)));
                // A retry must ask for the failed block again, not go on with the next.
                self.block = block.inspect_err(|_| self.restart(self.position))?;
            }
        }
        Ok(&self.block)
    }

    fn consume(&mut self, count: usize) {
        self.block.advance(count);
        self.position += count as u64;
    }
}

impl Read for Object {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl Seek for Object {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        let before_start =
            || io::Error::new(io::ErrorKind::InvalidInput, "a seek before the start");
        let position = position.ok_or_else(before_start)?;
        match position.checked_sub(self.position) {
            Some(gap) if gap <= self.block.len() as u64 => self.consume(gap as usize),
            _ => self.restart(position),
        }
        Ok(position)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        self.restart(0);
    }
}
