//! Lists a folder on a disk.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fmt::Write,
    fs, io,
    path::{Path, PathBuf},
};

use super::listing::{Listing, is_junk};
use crate::paths;

/// The real paths of files whose names are not UTF-8, by their listed paths.
pub(super) type OddNames = HashMap<String, PathBuf>;

/// Lists `root`, following links, and leaves out the folder `dataset`.
pub(super) fn walk(root: &Path, dataset: Option<&Path>) -> io::Result<(Listing, OddNames)> {
    let mut walk = Walk {
        listing: Listing::default(),
        odd_names: OddNames::new(),
        above: Vec::new(),
        dataset: dataset.and_then(|path| path.canonicalize().ok()),
    };
    walk.folder("", root.canonicalize()?, false)?;
    Ok((walk.listing, walk.odd_names))
}

struct Walk {
    listing: Listing,
    odd_names: OddNames,
    /// The folders being listed, with links resolved.
    above: Vec<PathBuf>,
    dataset: Option<PathBuf>,
}

struct Child {
    /// A folder's ends with a slash, so that children sort as whole paths do.
    name: String,
    /// The name on the disk, where that is not UTF-8.
    odd_name: Option<OsString>,
    what: What,
}

enum What {
    File {
        size: u64,
    },
    Folder {
        is_link: bool,
    },
    /// A pipe, a socket or a device: reading one could wait for ever.
    Special,
}

impl Walk {
    fn folder(&mut self, path: &str, real: PathBuf, is_odd: bool) -> io::Result<()> {
        let children = children(&real)?;
        if !path.is_empty() && children.iter().all(|child| is_junk(child.bare_name())) {
            self.listing.empty_folders.push(path.to_owned());
        }
        self.above.push(real.clone());
        for child in &children {
            let path = paths::join(path, child.bare_name());
            let is_odd = is_odd || child.odd_name.is_some();
            let real =
                || real.join(child.odd_name.as_deref().unwrap_or(child.bare_name().as_ref()));
            match child.what {
                _ if is_junk(child.bare_name()) => self.listing.junk.add(&path),
                What::Special => self.listing.junk.add(&path),
                What::File { size } => {
                    self.listing.push(&path, size);
                    if is_odd {
                        self.odd_names.insert(path, real());
                    }
                }
                What::Folder { is_link } => {
                    if let Err(error) = self.enter(&path, real(), is_link, is_odd) {
                        self.listing.faults.push((path, error.into()));
                    }
                }
            }
        }
        self.above.pop();
        Ok(())
    }

    fn enter(&mut self, path: &str, real: PathBuf, is_link: bool, is_odd: bool) -> io::Result<()> {
        let real = if is_link { real.canonicalize()? } else { real };
        if self.above.iter().any(|above| above.starts_with(&real)) {
            self.listing.loops.push(path.to_owned());
        } else if self.dataset.as_ref() != Some(&real) {
            self.folder(path, real, is_odd)?;
        }
        Ok(())
    }
}

impl Child {
    fn bare_name(&self) -> &str {
        self.name.strip_suffix('/').unwrap_or(&self.name)
    }
}

fn children(folder: &Path) -> io::Result<Vec<Child>> {
    let mut children = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_link = entry.file_type()?.is_symlink();
        let what = match if is_link { fs::metadata(entry.path()) } else { entry.metadata() } {
            Ok(metadata) if metadata.is_dir() => What::Folder { is_link },
            Ok(metadata) if metadata.is_file() => What::File { size: metadata.len() },
            Ok(_) => What::Special,
            // A broken link is listed, so that a read of it reports the cause.
            Err(_) => What::File { size: 0 },
        };
        let (mut name, odd_name) = match entry.file_name().into_string() {
            Ok(name) => (name, None),
            Err(odd) => (escape(&odd, folder), Some(odd)),
        };
        if matches!(what, What::Folder { .. }) {
            name.push('/');
        }
        children.push(Child { name, odd_name, what });
    }
    children.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(children)
}

/// A name with each `%`, and each byte that is not UTF-8, as `%XX`.
pub(super) fn percent_escaped(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        text.push_str(&chunk.valid().replace('%', "%25"));
        for byte in chunk.invalid() {
            let _ = write!(text, "%{byte:02X}");
        }
    }
    text
}

/// An escaped name that no sibling has.
fn escape(name: &OsStr, folder: &Path) -> String {
    let mut text = percent_escaped(name.as_encoded_bytes());
    while folder.join(&text).symlink_metadata().is_ok() {
        text.insert(0, '%');
    }
    text
}
