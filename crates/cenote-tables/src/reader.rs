//! Reads a file from start to end, or with seeks.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    sync::{Arc, Mutex, PoisonError},
};

use bytes::{Buf, Bytes};
use cenote_store::{Store, block_on, runtime};
use tokio::task::JoinHandle;

const DISK_BUFFER: u64 = 256 << 10;
/// A request after a seek is small. Requests grow, and overlap, while reading goes straight on.
const FIRST_BLOCK: u64 = 256 << 10;
const LARGEST_BLOCK: u64 = 8 << 20;
const BLOCKS_AHEAD: usize = 4;

/// A buffered file, on a disk or in a bucket.
pub struct Reader(Box<dyn Stream>);

trait Stream: BufRead + Seek + Send + Sync {}
impl<T: BufRead + Seek + Send + Sync> Stream for T {}

impl Reader {
    /// Reads `size` bytes from `start` on. Other readers may share the file.
    pub(crate) fn of_file(file: Arc<Mutex<File>>, start: u64, size: u64) -> Self {
        let window = Window { file, start, size, position: 0 };
        Self(Box::new(BufReader::with_capacity(size.min(DISK_BUFFER) as usize, window)))
    }

    pub(crate) fn of_object(store: Store, path: String, start: u64, size: u64) -> Self {
        let (block, ahead) = (Bytes::new(), VecDeque::new());
        let block_size = FIRST_BLOCK;
        Self(Box::new(Object {
            store,
            path,
            start,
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
        let SeekFrom::Start(target) = to else { return self.0.seek(to) };
        // Only a relative seek keeps the buffer, and a ZIP's directory takes a seek for each file.
        match target.checked_signed_diff(self.0.stream_position()?) {
            Some(offset) => self.0.seek_relative(offset).map(|()| target),
            None => self.0.seek(to),
        }
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.0.stream_position()
    }
}

/// The position that a seek leads to.
fn target(to: SeekFrom, position: u64, size: u64) -> io::Result<u64> {
    let target = match to {
        SeekFrom::Start(target) => Some(target),
        SeekFrom::End(offset) => size.checked_add_signed(offset),
        SeekFrom::Current(offset) => position.checked_add_signed(offset),
    };
    target.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "a seek before the start"))
}

/// A range of a file on a disk.
struct Window {
    file: Arc<Mutex<File>>,
    start: u64,
    size: u64,
    position: u64,
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.size {
            return Ok(0);
        }
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.start + self.position))?;
        let count = (&*file).take(self.size - self.position).read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Window {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = target(to, self.position, self.size)?;
        Ok(self.position)
    }
}

/// A range of an object in a bucket.
struct Object {
    store: Store,
    path: String,
    start: u64,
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
                let range = self.start + range.start..self.start + range.end;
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
        let position = target(to, self.position, self.size)?;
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
