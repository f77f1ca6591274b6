//! Finds the samples that tables and lists name.

use std::cell::OnceCell;

use cenote_format::Result;

use super::groups::Files;
use crate::{formats::pairing::Index, paths};

pub(super) enum Found<'a> {
    Sample(&'a str),
    /// A sample that is not included.
    Excluded,
    Nothing,
}

/// It builds its indexes when it is first asked, which most folders never do.
pub(super) struct Finder<'a> {
    files: &'a Files,
    included: OnceCell<Index>,
    /// With the excluded samples too, if there are any.
    all: OnceCell<Option<Index>>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(files: &'a Files) -> Self {
        Self { files, included: OnceCell::new(), all: OnceCell::new() }
    }

    /// The arguments are those of [`Index::find`].
    pub(super) fn find(
        &self,
        folder: &str,
        written: &str,
        split: Option<&str>,
    ) -> Result<Found<'_>> {
        let all = self.all.get_or_init(|| {
            self.files.excluded().next()?;
            Some(Index::new(self.files.samples().chain(self.files.excluded())))
        });
        let included = self.included.get_or_init(|| Index::new(self.files.samples()));
        // The choice of files settles a tie, but does not turn a name to another file.
        let meant = all.as_ref().map(|all| all.find(folder, written, split));
        Ok(match (meant, included.find(folder, written, split)) {
            (Some(Ok(Some(meant))), Ok(Some(file))) if meant == file => Found::Sample(&file.path),
            (Some(Ok(Some(_))), _) | (Some(Err(_)), Ok(None)) => Found::Excluded,
            (Some(Ok(None)), _) => Found::Nothing,
            (_, file) => file?.map_or(Found::Nothing, |file| Found::Sample(&file.path)),
        })
    }

    /// Whether some sample has this name, or several have.
    pub(super) fn knows(&self, folder: &str, written: &str) -> bool {
        !matches!(self.find(folder, written, None), Ok(Found::Nothing))
    }

    /// The names of the folders that samples lie in.
    pub(super) fn folder_names(&self) -> impl Iterator<Item = &str> {
        self.files.census().folders.iter().map(|folder| paths::file_name(folder))
    }

    pub(super) fn sample_count(&self) -> usize {
        self.files.census().count
    }
}
