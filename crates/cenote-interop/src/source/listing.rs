//! A source's files in the order of their paths, in about 45 bytes a file.

use std::{cmp::Ordering, ops::Range};

use cenote_format::Error;

use crate::paths;

/// How many ignored files a report names.
const MAX_EXAMPLES: usize = 20;

/// A file of a source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// From the source's root, with `/`.
    pub(crate) path: String,
    pub(crate) size: u64,
}

/// Files that are no data, and the first few of their paths.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ignored {
    pub(crate) count: u64,
    pub(crate) examples: Vec<String>,
}

impl Ignored {
    pub(crate) fn add(&mut self, path: &str) {
        self.count += 1;
        if self.examples.len() < MAX_EXAMPLES {
            self.examples.push(path.to_owned());
        }
    }
}

/// Whether a file or folder of this name is left by an operating system or a tool.
pub(crate) fn is_junk(name: &str) -> bool {
    const NAMES: &[&str] = &[
        "__MACOSX",
        "__pycache__",
        "@eaDir",
        "$RECYCLE.BIN",
        "desktop.ini",
        "ehthumbs.db",
        "Icon\r",
        "lost+found",
        "System Volume Information",
        "Thumbs.db",
    ];
    name.starts_with('.')
        || name.starts_with("~$")
        || NAMES.iter().any(|junk| name.eq_ignore_ascii_case(junk))
}

/// The files of a source, without junk, sorted by the bytes of their paths.
#[derive(Default)]
pub(crate) struct Listing {
    /// Each with its final slash.
    folders: Vec<Box<str>>,
    /// The files' names, end to end.
    names: String,
    files: Vec<File>,
    /// Folders that hold nothing, or only junk.
    pub(crate) empty_folders: Vec<String>,
    /// A folder of junk counts once.
    pub(crate) junk: Ignored,
    /// Folders and keys that cannot be read.
    pub(crate) faults: Vec<(String, Error)>,
    /// Links that lead to a folder above themselves.
    pub(crate) loops: Vec<String>,
}

struct File {
    name_start: usize,
    name_length: u32,
    folder: u32,
    size: u64,
}

impl Listing {
    /// Adds a file whose path sorts after all so far.
    pub(super) fn push(&mut self, path: &str, size: u64) {
        let (folder, name) = path.split_at(path.len() - paths::file_name(path).len());
        if self.folders.last().is_none_or(|last| **last != *folder) {
            self.folders.push(folder.into());
        }
        self.files.push(File {
            name_start: self.names.len(),
            name_length: name.len() as u32,
            folder: (self.folders.len() - 1) as u32,
            size,
        });
        self.names.push_str(name);
    }

    /// Whether nothing at all was found, not even junk.
    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.junk.count == 0 && self.faults.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Entry> + '_ {
        self.entries(0..self.files.len())
    }

    /// The files whose paths begin with `prefix`.
    pub(crate) fn starting_with(&self, prefix: &str) -> impl Iterator<Item = Entry> + use<'_> {
        let order = |file: &File| self.bytes(file).take(prefix.len()).cmp(prefix.bytes());
        let start = self.files.partition_point(|file| order(file) == Ordering::Less);
        self.entries(start..self.files.partition_point(|file| order(file) != Ordering::Greater))
    }

    /// The files at any depth in a folder, which is `""` for the root.
    pub(crate) fn under(&self, folder: &str) -> impl Iterator<Item = Entry> + use<'_> {
        self.starting_with(&if folder.is_empty() { String::new() } else { format!("{folder}/") })
    }

    pub(crate) fn get(&self, path: &str) -> Option<Entry> {
        Some(Entry { path: path.to_owned(), size: self.files[self.position(path)?].size })
    }

    /// How many files come before one.
    pub(super) fn position(&self, path: &str) -> Option<usize> {
        self.files.binary_search_by(|file| self.bytes(file).cmp(path.bytes())).ok()
    }

    fn entries(&self, range: Range<usize>) -> impl Iterator<Item = Entry> + '_ {
        let entry = |file: &File| Entry { path: self.parts(file).concat(), size: file.size };
        self.files[range].iter().map(entry)
    }

    fn parts(&self, file: &File) -> [&str; 2] {
        let name = &self.names[file.name_start..][..file.name_length as usize];
        [&self.folders[file.folder as usize], name]
    }

    fn bytes(&self, file: &File) -> impl Iterator<Item = u8> + '_ {
        self.parts(file).into_iter().flat_map(str::bytes)
    }
}
