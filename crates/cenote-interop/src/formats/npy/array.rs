//! One array in an NPY file or an NPZ archive, some rows at a time.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use bytes::Bytes;
use cenote_format::{Context, Error, Result};
use cenote_media::npy::{Header, transpose};
use flate2::{CrcReader, bufread::DeflateDecoder};
use zip::{CompressionMethod, ZipArchive, result::ZipError};

use crate::{
    paths,
    source::{Entry, Source, is_junk},
};

/// Where an array's bytes are in an archive.
#[derive(Clone, Copy)]
struct Member {
    start: u64,
    stored_size: u64,
    is_deflated: bool,
    checksum: u32,
}

pub(super) struct Array {
    /// The name of its file or member, without the extension.
    pub(super) name: String,
    /// For messages.
    pub(super) place: String,
    pub(super) header: Header,
    path: String,
    member: Option<Member>,
}

impl Array {
    /// The arrays in a file, which is an archive if its first bytes say so.
    pub(super) fn all_in(source: &Source, file: &Entry) -> Result<(Vec<Self>, bool)> {
        let path = &file.path;
        if source.read_range(path, 0..file.size.min(2))? != b"PK"[..] {
            let header = Header::read(&mut source.reader(path)?, file.size)?;
            let (name, place) = (paths::file_name(paths::stem(path)).to_owned(), path.clone());
            return Ok((
                vec![Self { name, place, header, path: path.clone(), member: None }],
                false,
            ));
        }
        let mut archive = ZipArchive::new(source.reader(path)?).map_err(damaged)?;
        let mut arrays = Vec::new();
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(damaged)?;
            let name = entry.name().map_err(damaged)?.into_owned();
            if entry.is_dir() || name.split('/').any(is_junk) {
                continue;
            }
            let is_deflated = entry.compression() == CompressionMethod::DEFLATE;
            let is_readable = is_deflated || entry.compression() == CompressionMethod::STORE;
            let Some(start) = entry.data_start().filter(|_| is_readable && !entry.encrypted())
            else {
                return Err(Error::unsupported(format!(
                    "{name} is not packed as NumPy packs arrays"
                )));
            };
            let (stored_size, checksum) = (entry.compressed_size(), entry.crc32());
            let member = Some(Member { start, stored_size, is_deflated, checksum });
            let header =
                open(source, path, member).and_then(|mut own| Header::read(&mut own, entry.size()));
            let header = header.within(|| &name)?;
            let place = format!("{path}, {name}");
            let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
            arrays.push(Self { name, place, header, path: path.clone(), member });
        }
        Ok((arrays, true))
    }

    /// Its bytes as an NPY file.
    pub(super) fn file(&self, source: &Source) -> Result<Bytes> {
        let elements = self.header.shape.iter().product::<usize>();
        let mut file = vec![0; self.header.size as usize + elements * self.header.item_size];
        let mut stream = open(source, &self.path, self.member)?;
        stream.read_exact(&mut file).map_err(cut_short)?;
        verify(&stream, self.member.map(|member| member.checksum))?;
        Ok(file.into())
    }

    /// The length of its first axis, unless it has none.
    pub(super) fn rows(&self) -> Option<usize> {
        self.header.shape.first().copied()
    }

    /// The shape of one row.
    pub(super) fn row_shape(&self) -> &[usize] {
        self.header.shape.get(1..).unwrap_or_default()
    }

    /// Whether a row's elements lie apart, and come in Fortran's order.
    pub(super) fn is_scattered(&self) -> bool {
        self.header.is_fortran && self.header.shape.len() > 1
    }

    /// Starts to read `step` rows at a time. Scattered rows are gathered about `budget` bytes at a time.
    pub(super) fn cursor(&self, source: &Source, step: usize, budget: usize) -> Result<Cursor> {
        let (item, rows) = (self.header.item_size, self.rows().unwrap_or(1));
        let elements = self.row_shape().iter().product::<usize>();
        let mut stream = open(source, &self.path, self.member)?;
        io::copy(&mut stream.by_ref().take(self.header.size), &mut io::sink())?;
        let checksum = self.member.map(|member| member.checksum);
        let (supply, block_rows) = if self.is_scattered() {
            // Each block takes a piece from all over the array, which a stream cannot give.
            let mut file = tempfile::tempfile()?;
            let size = (rows * elements * item) as u64;
            io::copy(&mut stream.by_ref().take(size), &mut file).map_err(cut_short)?;
            verify(&stream, checksum)?;
            (Supply::Scattered(file), (budget / (elements * item).max(1) / step).max(1) * step)
        } else {
            (Supply::Stream(stream, checksum), step)
        };
        Ok(Cursor { supply, rows, elements, item, block_rows, next: 0, block: Bytes::new() })
    }
}

type Stream = CrcReader<Box<dyn Read + Send>>;

fn open(source: &Source, path: &str, member: Option<Member>) -> Result<Stream> {
    let mut reader = source.reader(path)?;
    let Some(member) = member else { return Ok(CrcReader::new(Box::new(reader))) };
    reader.seek(SeekFrom::Start(member.start))?;
    let stored = reader.take(member.stored_size);
    Ok(CrcReader::new(match member.is_deflated {
        true => Box::new(BufReader::new(DeflateDecoder::new(stored))),
        false => Box::new(stored),
    }))
}

fn verify(stream: &Stream, checksum: Option<u32>) -> Result<()> {
    match checksum {
        Some(sum) if sum != stream.crc().sum() => Err(Error::invalid("it fails its checksum")),
        _ => Ok(()),
    }
}

fn damaged(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => cut_short(error),
        error => Error::invalid(format!("it is a damaged or cut-short archive: {error}")),
    }
}

fn cut_short(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::invalid("it is cut short"),
        _ => error.into(),
    }
}

enum Supply {
    Stream(Stream, Option<u32>),
    Scattered(std::fs::File),
}

pub(super) struct Cursor {
    supply: Supply,
    rows: usize,
    /// In one row.
    elements: usize,
    item: usize,
    block_rows: usize,
    next: usize,
    block: Bytes,
}

impl Cursor {
    /// The bytes of the next rows: a step of them, or all that are left.
    pub(super) fn next(&mut self, rows: usize) -> Result<Bytes> {
        let (elements, item) = (self.elements, self.item);
        if self.block.is_empty() && elements * item > 0 {
            let count = self.block_rows.min(self.rows - self.next);
            let mut block = vec![0; count * elements * item];
            match &mut self.supply {
                Supply::Stream(stream, checksum) => {
                    stream.read_exact(&mut block).map_err(cut_short)?;
                    verify(stream, checksum.filter(|_| self.next + count == self.rows))?;
                }
                Supply::Scattered(file) => {
                    for (at, run) in block.chunks_exact_mut(count * item).enumerate() {
                        file.seek(SeekFrom::Start(((at * self.rows + self.next) * item) as u64))?;
                        file.read_exact(run).map_err(cut_short)?;
                    }
                    block = transpose(&block, item, &[elements, count], &[1, 0]);
                }
            }
            (self.next, self.block) = (self.next + count, block.into());
        }
        Ok(self.block.split_to(rows * elements * item))
    }
}
