//! Pieces of JSON set aside until their row's turn: in memory at first, then in a temporary file.

use std::{
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    sync::Mutex,
};

use cenote_format::{Context, Result};
use tempfile::SpooledTempFile;

use crate::thread::lock;

const IN_MEMORY: usize = 16 << 20;
const PLACE: &str = "a temporary file (TMPDIR says where)";

/// Where one piece is.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    start: u64,
    pub(super) length: u32,
}

pub(super) struct Spool {
    file: Mutex<BufWriter<SpooledTempFile>>,
    length: u64,
}

impl Spool {
    pub(super) fn new() -> Self {
        let file = BufWriter::with_capacity(256 << 10, SpooledTempFile::new(IN_MEMORY));
        Self { file: Mutex::new(file), length: 0 }
    }

    /// Adds a piece. All are added before any is read.
    pub(super) fn add(&mut self, text: &str) -> Result<Piece> {
        let length =
            u32::try_from(text.len()).map_err(io::Error::other).within(|| "an item over 4 GiB")?;
        lock(&self.file).write_all(text.as_bytes()).within(|| PLACE)?;
        self.length += u64::from(length);
        Ok(Piece { start: self.length - u64::from(length), length })
    }

    pub(super) fn read(&self, piece: Piece) -> Result<Vec<u8>> {
        let mut bytes = vec![0; piece.length as usize];
        let mut file = lock(&self.file);
        let sought = file.seek(SeekFrom::Start(piece.start));
        sought.and_then(|_| file.get_mut().read_exact(&mut bytes)).within(|| PLACE)?;
        Ok(bytes)
    }
}
