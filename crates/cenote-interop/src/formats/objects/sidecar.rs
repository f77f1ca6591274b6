//! Chooses the files that annotate single images, and pairs them with those images.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
};

use cenote_format::Result;
use cenote_media::is_image_name;

use crate::{
    formats::pairing::Pairs,
    import::{Input, Sink},
    paths,
    source::{Entry, Source},
};

/// A format's files for single images.
pub(crate) struct Sidecars {
    pub(crate) source: Source,
    /// Those in the format's folder, and then those beside the images.
    pub(crate) pairs: [Pairs; 2],
}

impl Sidecars {
    /// The folder given by `--annotations`, or else that of the images.
    pub(crate) fn source<'a>(input: &'a Input, images: &'a Source) -> &'a Source {
        input.annotations.as_ref().filter(|source| source.is_folder()).unwrap_or(images)
    }

    /// The files in the first of `folders` that has any, and the others that count.
    ///
    /// A second set, as in `labels_old` beside `labels`, would otherwise compete with the first.
    pub(crate) fn candidates(
        source: &Source,
        folders: &[&str],
        is_sidecar: impl Fn(&str) -> bool,
    ) -> [Vec<Entry>; 2] {
        let files: Vec<_> = source.files().iter().filter(|file| is_sidecar(&file.path)).collect();
        let is_used = |name: &&&str| files.iter().any(|file| is_in_folder(&file.path, name));
        let Some(folder) = folders.iter().find(is_used) else { return [Vec::new(), files] };
        let (inside, mut others): (_, Vec<_>) =
            files.into_iter().partition(|file| is_in_folder(&file.path, folder));
        let images = source.files().iter().filter(|file| is_image_name(&file.path));
        let homes: HashSet<_> = images.map(|file| paths::parent(&file.path).to_owned()).collect();
        others.retain(|file| homes.contains(paths::parent(&file.path)));
        [inside, others]
    }

    /// Pairs the [`candidates`](Self::candidates) of `source` with images, included or not.
    pub(crate) fn pair<I: Iterator<Item = Entry>>(
        source: &Source,
        [inside, others]: [Vec<Entry>; 2],
        images: impl Fn() -> I,
        is_included: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let first = Pairs::new(images(), inside.into_iter(), &is_included)?;
        let lacks_one = |path: &str| is_included(path) && first.of(path).is_none();
        let second = Pairs::new(images(), others.into_iter(), lacks_one)?;
        Ok(Self { source: source.clone(), pairs: [first, second] })
    }

    pub(crate) fn of(&self, image: &str) -> Option<&Entry> {
        self.pairs.iter().find_map(|pairs| pairs.of(image))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pairs.iter().all(|pairs| pairs.len() == 0)
    }

    /// Warns of annotation files that no image has, and counts the files that are not used.
    pub(crate) fn report_others(
        &self,
        images: &Source,
        sink: &mut Sink,
        is_used_otherwise: impl Fn(&str) -> bool,
    ) {
        let hasher = RandomState::new();
        let (mut used, mut folders) = (HashSet::new(), HashSet::new());
        for file in images.files().iter().filter_map(|image| self.of(&image.path)) {
            used.insert(hasher.hash_one(&file.path));
            folders.insert(paths::parent(&file.path));
        }
        for Entry { path, .. } in self.source.files().iter() {
            let is_used = used.contains(&hasher.hash_one(&path)) || is_used_otherwise(&path);
            if !is_used && !is_image_name(&path) {
                sink.ignore(&path);
            }
        }
        for Entry { path, .. } in self.pairs.iter().flat_map(|pairs| &pairs.orphans) {
            if folders.contains(paths::parent(path)) && !is_used_otherwise(path) {
                sink.warn_at("an annotation file has no image, and was ignored", path);
            }
        }
    }
}

/// Whether one of a file's folders has this name, in any case.
pub(crate) fn is_in_folder(path: &str, name: &str) -> bool {
    paths::parent(path).split('/').any(|folder| folder.eq_ignore_ascii_case(name))
}
