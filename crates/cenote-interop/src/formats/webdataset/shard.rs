//! The samples of one tar file.

use std::{
    cell::Cell,
    io::{self, Read},
};

use bytes::Bytes;
use cenote_format::{Context, Error, Result};
use tar::{Archive, EntryType};

use crate::{
    formats::tables::{self, Stream},
    import::Input,
    paths,
    source::is_junk,
};

const BLOCK: u64 = 512;
/// What is set aside for a member on its header's word alone.
const TRUSTED_BYTES: u64 = 64 << 20;

pub(super) enum Member {
    /// A file, by its key and what follows the key's dot, in lower case.
    Data { key: String, suffix: String, bytes: Bytes },
    /// The description that an export writes.
    Description(Bytes),
    /// A file of no sample.
    Other(String),
    /// A link, whose content is elsewhere.
    Link(String),
}

/// The key ends at the first dot of the name's last part.
fn split_name(name: &str) -> Option<(&str, &str)> {
    let (stem, suffix) = paths::file_name(name).split_once('.')?;
    let is_meta =
        name.split('/').next().is_some_and(|own| own.starts_with("__") && own.ends_with("__"));
    let is_data = !stem.is_empty()
        && !suffix.is_empty()
        && !is_meta
        && !name.split('/').any(|own| !matches!(own, "." | "..") && is_junk(own));
    is_data.then(|| (&name[..name.len() - suffix.len() - 1], suffix))
}

/// Counts bytes, and tells the source's failures from the archive's faults.
struct Watched<'a> {
    stream: Stream,
    count: &'a Cell<u64>,
    has_failed: &'a Cell<bool>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer).inspect_err(|_| self.has_failed.set(true))?;
        self.count.set(self.count.get() + count as u64);
        Ok(count)
    }
}

/// Shows `visit` each member in order.
pub(super) fn read(
    input: &Input,
    path: &str,
    mut visit: impl FnMut(Member) -> Result<()>,
) -> Result<()> {
    let (count, has_failed) = (Cell::new(0), Cell::new(false));
    let stream = tables::unpacked(input.documents().reader(path)?)?;
    let mut archive = Archive::new(Watched { stream, count: &count, has_failed: &has_failed });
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
    let mut end = 0;
    for entry in archive.entries().map_err(failed)? {
        let mut entry = entry.map_err(failed)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let name = name.trim_start_matches("./");
        let (kind, size) = (entry.header().entry_type(), entry.size());
        let stored = entry.header().entry_size().unwrap_or(size);
        end = entry.raw_file_position().saturating_add(stored).saturating_add(BLOCK);
        let mut content = || {
            input.check_row_size("it", size)?;
            let mut bytes = Vec::with_capacity(size.min(TRUSTED_BYTES) as usize);
            match entry.read_to_end(&mut bytes).map_err(failed)? as u64 == size {
                true => Ok(Bytes::from(bytes)),
                false => Err(Error::invalid("it is cut short")),
            }
        };
        let is_file =
            matches!(kind, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse);
        visit(match split_name(name) {
            _ if kind.is_dir() || kind.is_pax_global_extensions() || name.ends_with('/') => {
                continue;
            }
            Some(_) if kind.is_hard_link() || kind.is_symlink() => Member::Link(name.to_owned()),
            Some((key, suffix)) if is_file => {
                let (key, suffix) = (key.to_owned(), suffix.to_lowercase());
                Member::Data { key, suffix, bytes: content().within(|| name)? }
            }
            None if name == super::DESCRIPTION => Member::Description(content().within(|| name)?),
            _ => Member::Other(name.to_owned()),
        })?;
    }
    match count.get() {
        0 => Err(Error::invalid("the file is empty")),
        count if count < end => Err(Error::invalid("it is cut short: a tar file ends with zeros")),
        _ => Ok(()),
    }
}
