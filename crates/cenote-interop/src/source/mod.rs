//! The files of an import, on a disk, in a bucket or in archives, behind one blocking interface.
//!
//! A path is text with `/`, from the source's root. If the source was given as a file, the root is
//! the file's folder: that file alone is listed, and its neighbours can be read. A path that comes
//! from inside a file goes through [`paths::resolve`]. Every read refuses a path that leaves the
//! root, unless it leads to an allowed place. Symbolic links are the user's own doing, and are
//! followed.
//!
//! Errors of reads do not name the file: the caller does, with its line or row.

pub(crate) mod archive;
mod listing;
mod open;
mod walk;

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use cenote_format::{Error, Kind, Link, Result, Setting, Value};
use cenote_store::{Store, block_on};
use cenote_tables::{
    File,
    engine::{Encoding, Reader},
};

pub(crate) use listing::{Entry, Ignored, Listing, is_junk};

use crate::{paths, text};

/// A list of names or one image's annotations is never near this size.
const MAX_TEXT_BYTES: u64 = 256 << 20;

/// A listed folder, or some files of one. Clones are cheap.
#[derive(Clone)]
pub(crate) struct Source(Arc<Inner>);

struct Inner {
    root: Store,
    /// The one listed file, where its URL may carry a signature of its own.
    file: Option<Store>,
    is_folder: bool,
    listing: Listing,
    odd_names: walk::OddNames,
    bounds: Bounds,
    /// With it, the listed files are in archives, and there are no others.
    unpacked: Option<archive::Unpacked>,
}

/// What a source takes in beyond its root, and leaves out within it.
#[derive(Clone, Default)]
pub(crate) struct Bounds {
    /// Places outside the root that may be read.
    pub(crate) allowed: Vec<Store>,
    /// The dataset being written, which is never listed.
    pub(crate) dataset: Option<Store>,
    /// Whether media stay in the source, and cells link to them.
    pub(crate) link: bool,
    /// That of its text files.
    pub(crate) encoding: Encoding,
}

enum Address<'a> {
    Disk(PathBuf),
    Object(Store, String),
    Member(archive::Content<'a>),
}

impl Source {
    /// The listed files.
    pub(crate) fn files(&self) -> &Listing {
        &self.0.listing
    }

    /// Whether it was given as a folder, and not as a file or a pattern.
    pub(crate) fn is_folder(&self) -> bool {
        self.0.is_folder
    }

    /// Whether a read is a request over a network.
    pub(crate) fn is_remote(&self) -> bool {
        self.0.root.local_path().is_none()
    }

    /// The root, without secrets.
    pub(crate) fn location(&self) -> &str {
        self.0.root.location()
    }

    /// Whether a listed path stands for a name that is not UTF-8.
    pub(crate) fn is_escaped(&self, path: &str) -> bool {
        self.0.odd_names.contains_key(path)
            || self.0.unpacked.as_ref().is_some_and(|unpacked| unpacked.is_escaped(path))
    }

    /// The length of a file, listed or not. A listed one costs no request.
    pub(crate) fn size(&self, path: &str) -> Result<u64> {
        if let Some(entry) = self.files().get(path) {
            return Ok(entry.size);
        }
        Ok(match self.address(path)? {
            Address::Disk(path) => path.metadata()?.len(),
            Address::Object(store, path) => block_on(store.size(&path))?,
            Address::Member(member) => member.size(),
        })
    }

    /// A whole file.
    pub(crate) fn read(&self, path: &str) -> Result<Bytes> {
        Ok(match self.address(path)? {
            Address::Disk(real) => {
                let file = File::on_disk(path, real)?;
                file.read_range(0..file.size())?
            }
            Address::Object(store, path) => block_on(store.get(&path))?,
            Address::Member(member) => member.read_range(path, 0..member.size())?,
        })
    }

    /// A media file as a cell: the inspected file itself, or with `--link` a link to it.
    pub(crate) fn read_media(&self, kind: Kind, path: &str) -> Result<Value> {
        let media = cenote_media::inspect(kind, self.read(path)?)?;
        if !self.0.bounds.link {
            return Ok(media.into());
        }
        let location = match self.address(path)? {
            Address::Disk(path) => path.into_os_string().into_string().map_err(|_| {
                Error::invalid("a link cannot name a file whose path is not UTF-8; rename it")
            })?,
            Address::Object(store, path) => paths::join(store.location(), &path),
            // The driver refuses media that are no links.
            Address::Member(_) => return Ok(media.into()),
        };
        Ok(Link::new(location, media).into())
    }

    /// One file, listed or not.
    pub(crate) fn file(&self, path: &str) -> Result<File> {
        match self.address(path)? {
            Address::Disk(real) => File::on_disk(path, real),
            Address::Object(store, object) => {
                Ok(File::in_store(path, store, object, self.size(path)?))
            }
            Address::Member(member) => member.file(path),
        }
    }

    /// Exactly these bytes of a file.
    pub(crate) fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        match self.address(path)? {
            Address::Member(member) => member.read_range(path, range),
            _ => self.file(path)?.read_range(range),
        }
    }

    /// The encoding of its text files.
    pub(crate) fn encoding(&self) -> Encoding {
        self.0.bounds.encoding
    }

    /// A small text file, with `\n` for each line end.
    pub(crate) fn read_text(&self, path: &str) -> Result<String> {
        if self.size(path)? > MAX_TEXT_BYTES {
            return Err(Error::invalid("it is over 256 MiB, too large for a file of its kind"));
        }
        let bytes = self.read(path)?;
        let declared = text::declared_encoding(&bytes).unwrap_or_default();
        Ok(text::with_unix_ends(&self.encoding().or_declared(declared).decode(&bytes)?))
    }

    /// A file as a buffered stream that can seek.
    pub(crate) fn reader(&self, path: &str) -> Result<Reader> {
        self.file(path)?.reader()
    }

    fn address(&self, path: &str) -> Result<Address<'_>> {
        let Inner { root, file, odd_names, unpacked, .. } = &*self.0;
        if !paths::stays_inside(path) {
            return self.address_outside(path);
        }
        if let Some(unpacked) = unpacked {
            let position = self.files().position(path);
            let position = position.ok_or_else(|| Error::not_found("it is not in the archive"))?;
            return Ok(Address::Member(unpacked.get(position)));
        }
        Ok(match (odd_names.get(path), root.local_path(), file) {
            (Some(real), ..) => Address::Disk(real.clone()),
            (_, Some(root), _) => Address::Disk(root.join(path)),
            (_, _, Some(file)) if self.files().get(path).is_some() => {
                Address::Object(file.clone(), String::new())
            }
            _ => Address::Object(root.clone(), path.to_owned()),
        })
    }

    fn address_outside(&self, path: &str) -> Result<Address<'_>> {
        let Inner { root, bounds, unpacked, .. } = &*self.0;
        // The root only holds an archive, which stands in it as a folder would.
        let path = unpacked.as_ref().and(path.strip_prefix("../")).unwrap_or(path);
        let mut places = unpacked.is_none().then_some(root).into_iter().chain(&bounds.allowed);
        let found = match root.local_path() {
            Some(folder) if !path.contains("://") => {
                let path = folder.join(path);
                let real = real_folder(&path);
                let holds =
                    |place: &Path| place.canonicalize().is_ok_and(|at| real.starts_with(at));
                places
                    .any(|place| place.local_path().is_some_and(holds))
                    .then_some(Address::Disk(real))
            }
            _ => {
                let url = match root.location().split_once("://") {
                    Some((scheme, folder)) if !paths::is_absolute(path) => {
                        format!("{scheme}://{}", paths::resolve(folder, path))
                    }
                    _ => path.to_owned(),
                };
                places.filter(|place| place.local_path().is_none()).find_map(|place| {
                    let path = paths::below(place.location(), &url)?;
                    paths::stays_inside(path).then(|| Address::Object(place.clone(), path.into()))
                })
            }
        };
        found.ok_or_else(|| {
            let source = if unpacked.is_some() { "the archive" } else { root.location() };
            Error::invalid(format!(
                "the path leads outside {source}; to read it, name its folder with "
            ))
            .and_setting(Setting::new("allow"))
        })
    }
}

/// `path` with `..` and the links among its folders resolved, as far as those folders exist.
fn real_folder(path: &Path) -> PathBuf {
    let existing = path.ancestors().skip(1).find_map(|folder| {
        let rest = path.strip_prefix(folder).ok()?;
        let is_plain =
            rest.components().all(|part| matches!(part, std::path::Component::Normal(_)));
        Some(folder.canonicalize().ok().filter(|_| is_plain)?.join(rest))
    });
    existing.unwrap_or_default()
}
