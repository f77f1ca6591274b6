//! Tar archives, plain or packed with gzip or zstd.

use std::{
    cell::Cell,
    io::{self, Read, Write},
};

use cenote_format::{Error, Result};
use cenote_tables::{File, engine::unpacked};
use tar::{Archive, EntryType};

use super::{
    Limit, Member,
    index::{Index, Item, path_of},
    spool::Spool,
};
use crate::{paths, source::walk::percent_escaped};

const BLOCK: u64 = 512;
/// The most bytes between two members. A long name lies there, and is read into memory.
const MAX_GAP: u64 = 16 << 20;

/// What a tar file says of a member.
pub(crate) struct Header {
    pub(crate) name: Vec<u8>,
    pub(crate) kind: EntryType,
    pub(crate) size: u64,
    /// Where its content starts, in the unpacked archive.
    pub(crate) start: u64,
    /// What it leads to, if it is a link.
    target: Vec<u8>,
}

impl Header {
    pub(crate) fn is_folder(&self) -> bool {
        self.kind.is_dir() || self.name.ends_with(b"/")
    }
}

/// Counts and copies bytes, and tells the source's failures from the archive's faults.
struct Watched<'a, R, W> {
    stream: R,
    copy: W,
    count: &'a Cell<u64>,
    /// Where the latest member ends.
    end: &'a Cell<u64>,
    has_failed: &'a Cell<bool>,
}

impl<R: Read, W: Write> Read for Watched<'_, R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.count.get() > self.end.get().saturating_add(MAX_GAP) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let read = self.stream.read(buffer);
        let copied = read.and_then(|count| self.copy.write_all(&buffer[..count]).map(|()| count));
        let count = copied.inspect_err(|_| self.has_failed.set(true))?;
        self.count.set(self.count.get() + count as u64);
        Ok(count)
    }
}

/// Reads a member's content, up to so many bytes.
pub(crate) type ReadContent<'a> = dyn FnMut(u64) -> Result<Vec<u8>> + 'a;

/// Shows `visit` each member in order, until it returns `false`. The archive is unpacked into `copy`.
pub(crate) fn each_member(
    file: &File,
    copy: impl Write,
    mut visit: impl FnMut(Header, &mut ReadContent) -> Result<bool>,
) -> Result<()> {
    /// What is set aside for a member on its header's word alone.
    const TRUSTED_BYTES: u64 = 64 << 20;

    let (count, end, has_failed) = (&Cell::new(0), &Cell::new(0), &Cell::new(false));
    let stream = unpacked(file.reader()?)?;
    let mut archive = Archive::new(Watched { stream, copy, count, end, has_failed });
    // Archives that were joined with `cat` go on after their end.
    archive.set_ignore_zeros(true);
    let failed = |error: io::Error| match (has_failed.get(), error.kind()) {
        (_, io::ErrorKind::UnexpectedEof) => Error::invalid("it is cut short"),
        (true, _) => error.into(),
        (false, _) if count.get() <= BLOCK => Error::invalid("it is not a tar file"),
        (false, _) => {
            Error::invalid(format!("it is damaged or cut short near byte {}", count.get()))
        }
    };
    for entry in archive.entries().map_err(failed)? {
        let mut entry = entry.map_err(failed)?;
        let header = Header {
            name: entry.path_bytes().into_owned(),
            kind: entry.header().entry_type(),
            size: entry.size(),
            start: entry.raw_file_position(),
            target: entry.link_name_bytes().unwrap_or_default().into_owned(),
        };
        let size = header.size;
        let stored = entry.header().entry_size().ok().filter(|_| header.kind.is_gnu_sparse());
        end.set(header.start.saturating_add(stored.unwrap_or(size)).saturating_add(BLOCK));
        let mut content = |most: u64| {
            let wanted = size.min(most);
            let mut bytes = Vec::with_capacity(wanted.min(TRUSTED_BYTES) as usize);
            if (entry.by_ref().take(wanted).read_to_end(&mut bytes).map_err(failed)? as u64)
                < wanted
            {
                return Err(Error::invalid("it is cut short"));
            }
            Ok(bytes)
        };
        if !visit(header, &mut content)? {
            return Ok(());
        }
    }
    match count.get() {
        0 => Err(Error::invalid("the file is empty")),
        count if count < end.get() => {
            Err(Error::invalid("it is cut short: a tar file ends with zeros"))
        }
        _ => Ok(()),
    }
}

/// Lists an archive, and gives the file that its members are ranges of.
pub(super) fn list(
    file: File,
    is_remote: bool,
    spool: &Spool,
    limit: &mut Limit,
    index: &mut Index,
) -> Result<File> {
    let mut add = |header: Header, _: &mut ReadContent| add(header, limit, index).map(|()| true);
    // A tar file has no index, so all of it is read here, and need not be downloaded again.
    let is_plain = file.read_range(257..262).is_ok_and(|mark| mark == b"ustar"[..]);
    if is_plain && !is_remote {
        return each_member(&file, io::sink(), add).map(|()| file);
    }
    spool.add(file.name(), |copy| each_member(&file, copy, &mut add))
}

fn text(name: &[u8]) -> String {
    str::from_utf8(name).map_or_else(|_| percent_escaped(name), str::to_owned)
}

fn add(header: Header, limit: &mut Limit, index: &mut Index) -> Result<()> {
    let Header { size, start, .. } = header;
    let name = text(&header.name);
    limit.count(&name, size)?;
    if header.kind.is_pax_global_extensions() {
        return Ok(());
    }
    let path = path_of(&name)?;
    let item = match header.kind {
        _ if header.is_folder() => Item::Folder,
        EntryType::Regular | EntryType::Continuous => {
            let range = start..start.saturating_add(size);
            Item::File(Member { container: 0, range, size, packing: None })
        }
        EntryType::Link => Item::Link(path_of(&text(&header.target))?),
        EntryType::Symlink => {
            Item::Link(paths::resolve(paths::parent(&path), &text(&header.target)))
        }
        EntryType::GNUSparse => Item::Fault(Error::unsupported(
            "it is stored as a sparse file, which cannot be read; unpack the archive first",
        )),
        _ => Item::Special,
    };
    index.add(path, str::from_utf8(&header.name).is_err(), item);
    Ok(())
}
