//! ZIP archives, whose members are unpacked as they are read.

use std::io::{self, BufRead, Cursor, Read};

use cenote_format::{Error, Result};
use cenote_tables::{File, engine::Encoding};
use flate2::{CrcReader, bufread::DeflateDecoder};
use zip::{
    CompressionMethod,
    read::{Config, ZipFileEntry},
    result::ZipError,
    unstable::read::ZipIterable,
};

use super::{
    Limit, Member,
    index::{Index, Item, path_of},
};
use crate::paths;

/// A member up to this size is one read.
const WHOLE_BYTES: u64 = 8 << 20;
const MAX_LINK_BYTES: u64 = 4096;

/// How a member is stored, after its header.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    is_deflated: bool,
    checksum: u32,
}

/// Lists an archive from its directory, and unpacks nothing but links.
pub(super) fn list(
    file: &File,
    encoding: Encoding,
    limit: &mut Limit,
    index: &mut Index,
) -> Result<()> {
    // `ZipArchive` would hold several hundred bytes for each member.
    let mut archive = ZipIterable::try_new(file.reader()?, Config::default()).map_err(damaged)?;
    // A member ends where the next thing starts, so it is one request, and overlaps no other.
    let mut starts = vec![file.size()];
    for entry in archive.files().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        limit.count(&name_of(&entry, encoding)?, entry.size())?;
        starts.extend([entry.header_start(), entry.central_header_start()]);
    }
    starts.sort_unstable();
    for entry in archive.files().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let name = name_of(&entry, encoding)?;
        let path = path_of(&name)?;
        let (start, size) = (entry.header_start(), entry.size());
        let end = starts.get(starts.partition_point(|other| *other <= start));
        let range = start..end.copied().unwrap_or(start);
        let item = if entry.is_dir() || name.ends_with('\\') {
            Item::Folder
        } else if entry.is_symlink() {
            let mut target = String::new();
            let content = Packing::of(&entry, &path)?.open(&file.part(&path, range)?, size)?;
            content.take(MAX_LINK_BYTES).read_to_string(&mut target)?;
            Item::Link(paths::resolve(paths::parent(&path), &target))
        } else {
            let packing = Some(Packing::of(&entry, &path)?);
            Item::File(Member { container: 0, range, size, packing })
        };
        index.add(path, false, item);
    }
    Ok(())
}

/// Many programs write UTF-8 without saying so. Other names are in the format's code page 437.
fn name_of(entry: &ZipFileEntry, encoding: Encoding) -> Result<String> {
    if let Ok(name) = str::from_utf8(entry.name_raw()) {
        return Ok(name.to_owned());
    }
    let name = encoding.decode(entry.name_raw()).or_else(|_| entry.name());
    Ok(name.map_err(damaged)?.into_owned())
}

fn damaged(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => error.into(),
        error => {
            Error::invalid(format!("it is no ZIP archive, or a damaged or cut-short one: {error}"))
        }
    }
}

impl Packing {
    fn of(entry: &ZipFileEntry, path: &str) -> Result<Self> {
        let is_deflated = entry.compression() == CompressionMethod::DEFLATE;
        let cause = if entry.encrypted() {
            "is encrypted"
        } else if !is_deflated && entry.compression() != CompressionMethod::STORE {
            "is packed with another method than Deflate"
        } else {
            return Ok(Self { is_deflated, checksum: entry.crc32() });
        };
        Err(Error::unsupported(format!("{path} {cause}; unpack the archive first")))
    }

    /// The content of a member that is `stored` with its header, and should have `size` bytes.
    pub(super) fn open(self, stored: &File, size: u64) -> Result<impl Read + use<>> {
        let mut data: Box<dyn BufRead> = if stored.size() <= WHOLE_BYTES {
            Box::new(Cursor::new(stored.read_range(0..stored.size())?))
        } else {
            Box::new(stored.reader()?)
        };
        let mut header = [0; 30];
        data.read_exact(&mut header).map_err(named)?;
        let [b'P', b'K', 3, 4, .., a, b, c, d] = header else {
            return Err(broken("its header is missing").into());
        };
        let name_and_extras =
            u64::from(u16::from_le_bytes([a, b])) + u64::from(u16::from_le_bytes([c, d]));
        io::copy(&mut data.by_ref().take(name_and_extras), &mut io::sink())?;
        let content: Box<dyn Read> =
            if self.is_deflated { Box::new(DeflateDecoder::new(data)) } else { Box::new(data) };
        Ok(Checked { content: CrcReader::new(content).take(size), checksum: self.checksum })
    }
}

/// Content that ends at its stated size, whatever it would unpack to, and is checked there.
struct Checked {
    content: io::Take<CrcReader<Box<dyn Read>>>,
    checksum: u32,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer).map_err(named)?;
        let is_sound =
            || self.content.limit() == 0 && self.content.get_ref().crc().sum() == self.checksum;
        if count == 0 && !buffer.is_empty() && !is_sound() {
            return Err(broken("it fails its checksum"));
        }
        Ok(count)
    }
}

fn broken(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it is damaged in its archive: {cause}"))
}

/// Tells the decoder's errors from the store's.
fn named(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput => broken("it does not unpack"),
        _ => error,
    }
}
