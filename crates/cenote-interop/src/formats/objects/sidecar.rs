//! Finds the file that annotates one image, in the places where tools put it.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
};

use cenote_media::is_image_name;

use crate::{
    import::{Input, Sink},
    paths,
    source::{Entry, Source},
};

/// Where a format's files for single images are.
pub(crate) struct Sidecars {
    pub(crate) source: Source,
    /// Whether they were given by `--annotations`.
    is_apart: bool,
    extension: &'static str,
    folders: &'static [&'static str],
}

impl Sidecars {
    /// Files with this extension, beside their images or in `folders` that mirror the images'.
    pub(crate) fn new(
        input: &Input,
        images: &Source,
        extension: &'static str,
        folders: &'static [&'static str],
    ) -> Self {
        let apart = input.annotations.as_ref().filter(|source| source.is_folder());
        let source = apart.unwrap_or(images).clone();
        Self { source, is_apart: apart.is_some(), extension, folders }
    }

    pub(crate) fn find(&self, image: &str) -> Option<Entry> {
        let file = format!("{}.{}", paths::file_name(paths::stem(image)), self.extension);
        let names: Vec<&str> =
            paths::parent(image).split('/').filter(|name| !name.is_empty()).collect();
        // The file in `names` with those from `start` to `end` replaced by `folder`.
        let look = |start: usize, end: usize, folder: &str| {
            let parts = [&names[..start], &[folder], &names[end..], &[&file]].concat();
            let parts: Vec<_> = parts.into_iter().filter(|name| !name.is_empty()).collect();
            self.source.files().get(&parts.join("/"))
        };
        let in_folders = |start, end| self.folders.iter().find_map(|name| look(start, end, name));
        let image_folders = || (0..names.len()).rev().filter(|&at| is_image_folder(names[at]));
        let found = (image_folders().find_map(|at| in_folders(at, at + 1)))
            .or_else(|| look(0, 0, ""))
            .or_else(|| (0..=names.len()).find_map(|at| in_folders(at, at)));
        if found.is_some() || !self.is_apart {
            return found;
        }
        image_folders()
            .find_map(|at| look(at, at + 1, ""))
            .or_else(|| (1..=names.len()).find_map(|end| look(0, end, "")))
    }

    /// The images of `images` that have a file, with that file.
    pub(crate) fn pairs<'a>(&'a self, images: &'a Source) -> impl Iterator<Item = (Entry, Entry)> {
        let images = images.files().iter().filter(|file| is_image_name(&file.path));
        images.filter_map(|image| self.find(&image.path).map(|file| (image, file)))
    }
}

fn is_image_folder(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["image", "img", "photo", "frame", "picture"].iter().any(|word| name.contains(word))
        || name == "data"
}

/// Warns of annotation files that no image has, or that two images share, and counts other files.
pub(crate) fn warn_of_orphans(
    sidecars: &Sidecars,
    images: &Source,
    sink: &mut Sink,
    is_used_otherwise: impl Fn(&str) -> bool,
) {
    let hasher = RandomState::new();
    let (mut used, mut folders) = (HashSet::new(), HashSet::new());
    for (image, file) in sidecars.pairs(images) {
        if !used.insert(hasher.hash_one(&file.path)) {
            sink.warn_at(
                "an image shares its annotation file with another of the same name",
                image.path,
            );
        }
        folders.insert(hasher.hash_one(paths::parent(&file.path)));
    }
    for Entry { path, .. } in sidecars.source.files().iter() {
        if is_image_name(&path)
            || used.contains(&hasher.hash_one(&path))
            || is_used_otherwise(&path)
        {
            continue;
        }
        sink.ignore(&path);
        if paths::has_extension(&path, &[sidecars.extension])
            && folders.contains(&hasher.hash_one(paths::parent(&path)))
        {
            sink.warn_at("an annotation file has no image, and was ignored", path);
        }
    }
}
