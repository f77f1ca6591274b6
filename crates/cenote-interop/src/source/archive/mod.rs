//! The files in ZIP and tar archives, as if those had been unpacked.
//!
//! No member is ever written under its name. One is read from its archive, or else from a
//! temporary file that has no path, so nothing is left behind and no path can lead anywhere.

mod index;
mod limit;
mod spool;
pub(crate) mod tar;
mod zip;

use std::{
    collections::{HashMap, HashSet},
    io::Read,
    ops::Range,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use cenote_format::{Context, Error, ErrorPlace, Result, Setting};
use cenote_tables::File;

pub(crate) use self::limit::Limit;
use self::{index::Index, spool::Spool};
use super::{Entry, Inner, Listing, Source, walk::OddNames};
use crate::{paths, thread::lock};

/// A read of a member's first bytes, up to so many, does not unpack the rest.
const PEEK_BYTES: u64 = 1 << 20;

/// Whether a file is named as a ZIP archive is.
pub(crate) fn is_zip(path: &str) -> bool {
    paths::has_extension(path, &["zip"])
}

/// An archive's name without its extensions: `photos` for `a/photos.tar.gz`.
pub(crate) fn bare_name(path: &str) -> &str {
    let stem = paths::stem(paths::file_name(path));
    if paths::has_extension(stem, &["tar"]) { paths::stem(stem) } else { stem }
}

/// Where a file's bytes are.
#[derive(Clone)]
struct Member {
    /// Which of the containers has them.
    container: u32,
    range: Range<u64>,
    size: u64,
    /// Without it, the range is the file itself.
    packing: Option<zip::Packing>,
}

/// The content of a source whose files lie in archives.
pub(super) struct Unpacked {
    containers: Vec<File>,
    /// For each listed file.
    members: Vec<Member>,
    spool: Spool,
    /// The members of ZIP archives that are in the spool, by their paths.
    spooled: Mutex<HashMap<String, File>>,
    escaped: HashSet<String>,
}

/// One archive whose names are known, and not yet where they will be.
pub(crate) struct Archive {
    path: String,
    container: File,
    index: Index,
}

impl Archive {
    /// The one folder that holds everything, if there is one.
    pub(crate) fn top_folder(&self) -> Option<&str> {
        self.index.top_folder()
    }

    /// Whether it has a file with this path.
    pub(crate) fn has(&self, path: &str) -> bool {
        self.index.files.contains_key(path)
    }
}

/// Makes a source of some archives and files of another.
pub(crate) struct Unpacker<'a> {
    outer: &'a Source,
    limit: &'a mut Limit,
    containers: Vec<File>,
    index: Index,
    spool: Spool,
}

impl<'a> Unpacker<'a> {
    pub(crate) fn new(outer: &'a Source, limit: &'a mut Limit) -> Self {
        Self {
            outer,
            limit,
            containers: Vec::new(),
            index: Index::default(),
            spool: Spool::default(),
        }
    }

    /// Lists an archive of the outer source.
    pub(crate) fn open(&mut self, path: &str) -> Result<Archive> {
        let mut index = Index::default();
        let mut list = || {
            let file = self.outer.file(path)?;
            let container = if is_zip(path) {
                zip::list(&file, self.outer.encoding(), self.limit, &mut index).map(|()| file)
            } else {
                tar::list(file, self.outer.is_remote(), &self.spool, self.limit, &mut index)
            }?;
            index.follow_links(self.limit).map(|()| container)
        };
        let container = list().at(|| ErrorPlace::Object(path.to_owned()))?;
        Ok(Archive { path: path.to_owned(), container, index })
    }

    /// Puts what an archive has in its folder `from` into the folder `to`. Either may be `""`.
    pub(crate) fn add(&mut self, archive: Archive, from: &str, to: &str) -> Result<()> {
        let container = self.containers.len() as u32;
        self.containers.push(archive.container);
        let moved = |path: &str| paths::join(to, paths::below(from, path).unwrap_or(path));
        self.index
            .merge(archive.index, container, moved)
            .map_err(|path| twice(&archive.path, &path))
    }

    /// Keeps a file of the outer source.
    pub(crate) fn keep(&mut self, Entry { path, size }: Entry) -> Result<()> {
        let container = self.containers.len() as u32;
        self.containers.push(self.outer.file(&path).within(|| &path)?);
        let member = Member { container, range: 0..size, size, packing: None };
        match self.index.files.insert(path.as_str().into(), member) {
            Some(_) => Err(twice("the folder", &path)),
            None => Ok(()),
        }
    }

    pub(crate) fn finish(self) -> Source {
        let Self { outer, containers, index, spool, .. } = self;
        let mut listing = Listing::default();
        listing.junk = outer.files().junk.clone();
        listing.faults.clone_from(&outer.files().faults);
        let (members, escaped) = index.into_listing(&mut listing);
        let unpacked = Unpacked { containers, members, spool, spooled: Mutex::default(), escaped };
        Source(Arc::new(Inner {
            root: outer.0.root.clone(),
            file: None,
            is_folder: true,
            listing,
            odd_names: OddNames::new(),
            bounds: outer.0.bounds.clone(),
            unpacked: Some(unpacked),
        }))
    }
}

fn twice(holder: &str, path: &str) -> Error {
    Error::invalid(format!("{holder} has {path:?}, and so does another archive; choose one with "))
        .and_setting(Setting::new("include"))
}

/// One file of an [`Unpacked`].
pub(super) struct Content<'a> {
    all: &'a Unpacked,
    member: &'a Member,
}

impl Unpacked {
    /// The file at this position of the listing.
    pub(super) fn get(&self, position: usize) -> Content<'_> {
        Content { all: self, member: &self.members[position] }
    }

    pub(super) fn is_escaped(&self, path: &str) -> bool {
        self.escaped.contains(path)
    }
}

impl Content<'_> {
    pub(super) fn size(&self) -> u64 {
        self.member.size
    }

    pub(super) fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        let is_start = range.start <= range.end && range.end <= PEEK_BYTES.min(self.size());
        let Some(packing) = self.member.packing.filter(|_| is_start || range == (0..self.size()))
        else {
            return self.file(path)?.read_range(range);
        };
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(range.end as usize).map_err(std::io::Error::from)?;
        // To read on to the end checks the checksum.
        let wanted = if range.end == self.size() { u64::MAX } else { range.end };
        packing.open(&self.stored(path)?, self.size())?.take(wanted).read_to_end(&mut bytes)?;
        Ok(Bytes::from(bytes).slice(range.start as usize..))
    }

    pub(super) fn file(&self, path: &str) -> Result<File> {
        let Some(packing) = self.member.packing else { return self.stored(path) };
        if let Some(file) = lock(&self.all.spooled).get(path) {
            return Ok(file.clone());
        }
        let mut content = packing.open(&self.stored(path)?, self.size())?;
        let file =
            self.all.spool.add(path, |out| Ok(std::io::copy(&mut content, out).map(drop)?))?;
        lock(&self.all.spooled).insert(path.to_owned(), file.clone());
        Ok(file)
    }

    fn stored(&self, path: &str) -> Result<File> {
        self.all.containers[self.member.container as usize].part(path, self.member.range.clone())
    }
}
