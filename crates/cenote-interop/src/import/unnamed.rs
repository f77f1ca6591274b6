//! DICOM files whose names do not say so, such as `IM0001` and `1.2.840.113619.2.55`.

use std::{collections::HashSet, sync::Mutex};

use cenote_format::Kind;
use cenote_media::{is_dicom, kind_of_name};

use super::Input;
use crate::{
    paths,
    thread::{self, lock},
};

/// Files that come by the thousand and are taken at their word, which spares a read of each.
const TRUSTED: &[&str] = &[
    "arrow", "csv", "gz", "json", "jsonl", "md", "npy", "npz", "parquet", "tar", "tfrecord", "tsv",
    "txt", "xml", "yaml", "yml", "zip",
];
const START_BYTES: u64 = 512;

fn is_unnamed(path: &str) -> bool {
    !paths::has_extension(path, TRUSTED) && kind_of_name(path).is_none()
}

impl Input {
    /// The kind of media that a file of the source is: by its name, or else by its first bytes.
    ///
    /// The first file whose name says nothing has the starts of all such files read, in parallel.
    pub(crate) fn kind_of(&self, path: &str) -> Option<Kind> {
        kind_of_name(path).or_else(|| {
            let is_dicom = is_unnamed(path)
                && self.unnamed_dicom.get_or_init(|| self.find_unnamed_dicom()).contains(path);
            is_dicom.then_some(Kind::Volume)
        })
    }

    fn find_unnamed_dicom(&self) -> HashSet<String> {
        let files = self.source.files().iter();
        let files = files.filter(|file| is_unnamed(&file.path) && self.includes(&file.path));
        let found = Mutex::new(HashSet::new());
        let unreadable = Mutex::new(Vec::new());
        thread::for_each(files, self.source.is_remote(), |file| {
            match self.source.read_range(&file.path, 0..file.size.min(START_BYTES)) {
                Ok(start) if is_dicom(&start) => _ = lock(&found).insert(file.path),
                Ok(_) => {}
                Err(_) => lock(&unreadable).push(file.path),
            }
        });
        let mut found = std::mem::take(&mut *lock(&found));
        // Among DICOM files, one that cannot be read is likely a slice, and its import will say why.
        if !found.is_empty() {
            found.extend(lock(&unreadable).drain(..));
        }
        found
    }
}
