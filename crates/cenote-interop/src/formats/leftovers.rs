//! Files that give no rows: which of them are no data, and what is said of the others.

use cenote_format::{Error, Setting};

use super::{FORMATS, tables};
use crate::{
    paths,
    source::{Entry, Listing},
};

/// Data that no format reads, or reads only when it is named.
const DATA: &[&str] = &[
    "7z", "avro", "db", "h5", "hdf5", "las", "laz", "mat", "mha", "mhd", "nc", "nrrd", "orc",
    "pcd", "pickle", "pkl", "rar", "sqlite", "xls", "xlsx", "zip",
];
const PROSE: &[&str] = &[
    "readme",
    "license",
    "licence",
    "copying",
    "citation",
    "credits",
    "attribution",
    "changelog",
    "authors",
];
const CODE: &[&str] =
    &["md", "rst", "pdf", "html", "py", "ipynb", "sh", "log", "md5", "sha256", "xmp"];
/// The names of files that describe the whole dataset or its classes.
const METADATA: &[&str] = &[
    "categories",
    "class_dict",
    "class_map",
    "class_names",
    "classes",
    "config",
    "dataset",
    "dataset-metadata",
    "dataset_info",
    "dataset_infos",
    "dataset_meta",
    "info",
    "label_map",
    "labelmap",
    "meta",
    "notes",
    "requirements",
];
/// So few media files beside far larger data are the pictures of a README.
pub(super) const MAX_PICTURES: usize = 4;
/// How many files a message names.
const SHOWN: usize = 3;

/// A file that is not explained yet.
pub(super) struct Leftover {
    pub(super) entry: Entry,
    /// Whether it would be wrong to pass over it.
    pub(super) is_data: bool,
}

impl Leftover {
    pub(super) fn new(entry: Entry) -> Self {
        let is_listing =
            is_metadata(&entry.path) && !has_stem(&entry.path, &["dataset", "meta", "info"]);
        let is_data = entry.size > 0 && looks_like_data(&entry.path) && !is_listing;
        Self { entry, is_data }
    }
}

pub(super) fn looks_like_data(path: &str) -> bool {
    paths::has_extension(path, DATA) || FORMATS.iter().any(|support| support.owns(path))
}

pub(super) fn is_table(path: &str) -> bool {
    tables::text::is_csv(path) || tables::text::is_jsonl(path)
}

fn has_stem(path: &str, stems: &[&str]) -> bool {
    let stem = paths::file_name(paths::stem(path)).trim_start_matches('_');
    stems.iter().any(|known| stem.eq_ignore_ascii_case(known))
}

pub(super) fn is_metadata(path: &str) -> bool {
    has_stem(path, METADATA)
}

/// Whether it is a README, a licence, a script, or the example of an answer that a contest gives.
pub(super) fn is_about_the_data(path: &str) -> bool {
    let name = paths::file_name(path).to_lowercase();
    let first = name.split(['.', '_', '-', ' ']).next().unwrap_or_default();
    let is_prose = PROSE.contains(&first) && (!is_table(path) || has_stem(path, PROSE));
    is_prose || paths::has_extension(path, CODE) || is_submission(path)
}

/// Whether it is Kaggle's `sample_submission.csv`, by any of its names.
pub(super) fn is_submission(path: &str) -> bool {
    let name = paths::file_name(path).to_lowercase();
    let is_example =
        name.contains("sample") || name.starts_with("gender_") || name.starts_with("submission.");
    name.contains("submission") && is_example
}

/// Whether it is an archive that lies beside a folder of its name.
pub(super) fn is_unpacked(path: &str, files: &Listing) -> bool {
    let folder = paths::stem(path);
    let folder = folder.strip_suffix(".tar").unwrap_or(folder);
    tables::has_extension(path, &["zip", "tar", "tgz", "7z", "rar"])
        && files.under(folder).next().is_some()
}

pub(super) fn first_few<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let shown = names.by_ref().take(SHOWN).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The error for these files, if there are any.
pub(super) fn unexplained<'a>(paths: impl Iterator<Item = &'a str>) -> Option<Error> {
    let mut paths = paths.peekable();
    let first = *paths.peek()?;
    let cause = format!("some files look like data, but belong to no row: {}; ", first_few(paths));
    Some(and_choose(Error::invalid(cause), first))
}

/// Adds the options that choose among files to an error, with a file that might be left out.
pub(super) fn and_choose(error: Error, example: &str) -> Error {
    let error = error.and_text("choose the files with ").and_setting(Setting::new("include"));
    error.and_text(" or ").and_setting(Setting::new("exclude").set_to(example))
}
