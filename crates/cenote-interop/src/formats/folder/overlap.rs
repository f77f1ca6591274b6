//! Tells the samples from the annotations, where the place of one holds that of the other.

use super::content::Content;
use crate::{import::Input, paths, source::Source};

pub(super) struct Overlap<'a> {
    input: &'a Input,
    annotations: &'a Source,
    source_root: String,
    annotations_root: String,
}

impl<'a> Overlap<'a> {
    pub(super) fn of(input: &'a Input) -> Option<Self> {
        let annotations = input.annotations.as_ref()?;
        let root = |source: &Source| {
            let real =
                std::fs::canonicalize(source.location()).ok().filter(|_| !source.is_remote());
            real.map_or(source.location().to_owned(), |real| {
                real.to_string_lossy().replace('\\', "/")
            })
        };
        Some(Self {
            input,
            annotations,
            source_root: root(&input.source),
            annotations_root: root(annotations),
        })
    }

    /// Whether a file of the source is rather one of the annotations.
    pub(super) fn is_annotation(&self, path: &str) -> bool {
        let location = paths::join(&self.source_root, path);
        is_listed(self.annotations, &self.annotations_root, &location) && !self.stays_a_sample(path)
    }

    /// Whether a file among the annotations is rather a sample.
    pub(super) fn is_sample(&self, path: &str) -> bool {
        let location = paths::join(&self.annotations_root, path);
        is_listed(&self.input.source, &self.source_root, &location) && self.stays_a_sample(path)
    }

    /// Media that both have belong to the inner of the two places.
    fn stays_a_sample(&self, path: &str) -> bool {
        paths::below(&self.source_root, &self.annotations_root).is_none()
            && Content::of(self.input, path) != Content::Other
    }
}

fn is_listed(source: &Source, root: &str, location: &str) -> bool {
    paths::below(root, location).is_some_and(|path| source.files().get(path).is_some())
}
