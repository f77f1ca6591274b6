//! Finds the images that an annotation file or a list names.

use std::cell::OnceCell;

use cenote_format::Result;
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

use crate::{
    formats::{pairing::Index, splits::split_of_folder},
    import::Input,
    paths,
    source::{Entry, Source},
};

/// A source's images. They are indexed only once a name is no path in the source.
pub(crate) struct Images<'a> {
    input: &'a Input,
    source: &'a Source,
    is_image: fn(&str) -> bool,
    all: OnceCell<Index>,
    included: OnceCell<Index>,
}

impl<'a> Images<'a> {
    pub(crate) fn new(input: &'a Input, source: &'a Source, is_image: fn(&str) -> bool) -> Self {
        Self { input, source, is_image, all: OnceCell::new(), included: OnceCell::new() }
    }

    /// The path of the only image that fits. See [`Index::find`].
    pub(crate) fn find(
        &self,
        folder: &str,
        written: &str,
        split: Option<&str>,
    ) -> Result<Option<String>> {
        if let Some(path) = self.find_as_spelled(folder, written, split)? {
            return Ok(Some(path));
        }
        // macOS writes an accent apart from its letter, and other systems join the two.
        let plain = written.trim().replace('\u{a0}', " ");
        let spellings = [
            ComposingNormalizerBorrowed::new_nfc().normalize(&plain),
            DecomposingNormalizerBorrowed::new_nfd().normalize(&plain),
        ];
        let mut others = spellings.iter().filter(|spelling| *spelling != written);
        others.find_map(|name| self.find_as_spelled(folder, name, split).transpose()).transpose()
    }

    fn find_as_spelled(
        &self,
        folder: &str,
        written: &str,
        split: Option<&str>,
    ) -> Result<Option<String>> {
        let path = paths::resolve(folder, written);
        if (self.is_image)(&path) && self.source.files().get(&path).is_some() {
            return Ok(Some(path));
        }
        let images = || self.source.files().iter().filter(|file| (self.is_image)(&file.path));
        let included = || images().filter(|file| self.input.includes(&file.path));
        // `--include` only settles a tie, or an image that it leaves out would lose to a namesake.
        let found = self.all.get_or_init(|| Index::new(images())).find(folder, written, split);
        let found = found.or_else(|_| {
            self.included.get_or_init(|| Index::new(included())).find(folder, written, split)
        })?;
        // `val/1.jpg` is not `train/1.jpg`, even if the source has no `val`.
        let split_of = |path: &str| split_of_folder(paths::parent(path)).map(|split| &split[..3]);
        let stated = split_of(&written.replace('\\', "/"));
        let agrees = |file: &&Entry| stated.zip(split_of(&file.path)).is_none_or(|(a, b)| a == b);
        Ok(found.filter(agrees).map(|file| file.path.clone()))
    }
}
