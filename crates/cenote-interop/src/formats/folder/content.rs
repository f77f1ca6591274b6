//! What a file holds, by its name.

use std::collections::{BTreeMap, BTreeSet};

use cenote_format::{Error, Kind, Result, Setting};
use cenote_media::kind_of_name;

use super::{KINDS, roles::Folder};
use crate::{Format, import::Input, paths, source::Entry};

/// Images that cannot be decoded. To ignore them like a README would lose rows in silence.
const FOREIGN: &[&str] = &["avif", "cr2", "dng", "exr", "heic", "heif", "jp2", "jxl", "nef"];
/// More arrays than this in one folder are not the columns of a table.
const MAX_COLUMNS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Content {
    /// The place of its kind in [`KINDS`].
    Media(usize),
    /// An NPY or NPZ file.
    Arrays,
    Undecodable,
    Other,
}

impl Content {
    pub(super) fn of(input: &Input, path: &str) -> Self {
        let kind = input.kind_of(path);
        match KINDS.iter().position(|known| Some(*known) == kind) {
            Some(at) => Self::Media(at),
            None if paths::has_extension(path, &["npy", "npz"]) => Self::Arrays,
            None if paths::has_extension(path, FOREIGN) => Self::Undecodable,
            None => Self::Other,
        }
    }

    pub(super) fn kind(self) -> Option<Kind> {
        if let Self::Media(at) = self { Some(KINDS[at]) } else { None }
    }

    /// The name of its column, if nothing gives another.
    pub(super) fn name(self) -> &'static str {
        self.kind().map_or("array", Kind::name)
    }
}

pub(crate) fn is_media(path: &str) -> bool {
    kind_of_name(path).is_some() || paths::has_extension(path, FOREIGN)
}

pub(super) fn undecodable(path: &str) -> Error {
    let extension = paths::extension(path);
    Error::unsupported(format!("{extension} files cannot be decoded; convert it first"))
}

/// Whether each of these NumPy files is one sample, and not a column of many.
pub(crate) fn are_samples(files: &[Entry]) -> Result<bool> {
    let mut folders: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for Entry { path, .. } in files {
        folders.entry(paths::parent(path)).or_default().insert(paths::file_name(paths::stem(path)));
    }
    let has_digits = |name: &str| name.contains(|c: char| c.is_ascii_digit());
    let is_class = |folder: &&&str| {
        let name = paths::file_name(folder);
        let Folder { word, split } = Folder::named(name);
        !name.is_empty() && split.is_none() && (word.is_empty() || !has_digits(name))
    };
    let has_classes = folders.keys().filter(is_class).count() > 1;
    if files.iter().any(|file| paths::has_extension(&file.path, &["npz"])) {
        return Ok(has_classes);
    }
    let are_numbered = files.len() > 1 && folders.values().flatten().all(|stem| has_digits(stem));
    let are_alike = folders.values().zip(folders.values().skip(1)).all(|(a, b)| a == b);
    if are_numbered || folders.values().any(|stems| stems.len() > MAX_COLUMNS) {
        return Ok(true);
    }
    if has_classes && are_alike {
        let format = |format: Format| Setting::new("format").set_to(format);
        let cause = format!("{} could be one sample of its folder's class, with ", files[0].path);
        return Err(Error::invalid(cause)
            .and_setting(format(Format::Folder))
            .and_text(", or a column of many rows, with ")
            .and_setting(format(Format::Npy)));
    }
    Ok(has_classes)
}
