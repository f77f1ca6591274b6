//! Finds the folder that an annotation file's `file_name`s start from, which it does not state.

use std::collections::BTreeSet;

use cenote_format::{Error, Result, Setting};
use cenote_media::is_image_name;

use super::document::Document;
use crate::{
    formats::splits::{split_of_folder, split_of_name},
    import::Sink,
    paths,
    source::Source,
};

/// How many of a file's images are looked for in each folder.
const SAMPLE: usize = 64;

/// The split that an annotation file's path names, as in `instances_val2017.json` or `val/x.json`.
pub(super) fn split_of(path: &str) -> Option<String> {
    let name = paths::file_name(paths::stem(path));
    let prefixes = ["instances_", "person_keypoints_", "captions_", "image_info_"];
    let own = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
    let known = (own.and_then(split_of_name))
        .or_else(|| name.split(['_', '.', '-', ' ']).find_map(split_of_name))
        .or_else(|| split_of_folder(paths::parent(path)));
    known.or(own.filter(|own| *own != "default")).map(str::to_owned)
}

/// The folders that hold images at any depth.
pub(super) fn image_folders(source: &Source) -> BTreeSet<String> {
    let mut folders = BTreeSet::from([String::new()]);
    for file in source.files().iter().filter(|file| is_image_name(&file.path)) {
        let mut folder = paths::parent(&file.path);
        while !folders.contains(folder) {
            folders.insert(folder.to_owned());
            folder = paths::parent(folder);
        }
    }
    folders
}

fn is_inside(path: &str) -> bool {
    paths::stays_inside(path) && !paths::is_absolute(path)
}

/// The image's path in the source, and whether it was found only by its last name.
pub(super) fn path_of(source: &Source, folder: &str, file_name: &str) -> (String, bool) {
    let path = paths::resolve(folder, file_name);
    if is_inside(&path) || source.size(&path).is_ok() {
        return (path, false);
    }
    // Labelling tools often write the path that the image had on their own machine.
    let beside = paths::join(folder, file_name.rsplit(['/', '\\']).next().unwrap_or_default());
    if source.files().get(&beside).is_some() { (beside, true) } else { (path, false) }
}

/// The folder where the document's images are, if any are there.
///
/// `home` is the document's own folder, if that is in the source. Splits often reuse names such as
/// `0001.jpg`, so a folder that is related to the document outranks one with more of its images.
pub(super) fn base_folder(
    document: &Document,
    home: Option<&str>,
    source: &Source,
    folders: &BTreeSet<String>,
    sink: &mut Sink,
) -> Result<Option<String>> {
    let sample = document.images.iter().step_by(document.images.len().div_ceil(SAMPLE).max(1));
    let split = split_of(&document.path);
    let rank = |folder: &str| {
        let is_there = |name: &str| {
            let (path, _) = path_of(source, folder, name);
            source.files().get(&path).is_some()
                || (Some(folder) == home.or(Some("")) && !is_inside(&path))
        };
        let found = sample.clone().filter(|image| is_there(&image.file_name)).count();
        let is_same_split = match (split_of_folder(folder), &split) {
            (Some(own), Some(split)) if own == split || own.get(..3) == split.get(..3) => 1,
            (Some(_), Some(_)) => -1,
            _ => 0,
        };
        let is_named =
            folder.split('/').any(|name| !name.is_empty() && document.path.contains(name));
        let shared = home.map_or(0, |home| {
            home.split('/').zip(folder.split('/')).take_while(|(a, b)| a == b).count()
        });
        (found > 0).then_some((is_same_split, shared, is_named, found, folder.is_empty()))
    };
    let candidates =
        folders.iter().map(String::as_str).chain(home.filter(|own| !folders.contains(*own)));
    let mut ranked: Vec<_> = candidates.filter_map(|own| Some((rank(own)?, own))).collect();
    ranked.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    let paths =
        |folder| sample.clone().map(move |image| path_of(source, folder, &image.file_name).0);
    match ranked[..] {
        [] => Ok(None),
        [(a, first), (b, second), ..] if a == b && !paths(first).eq(paths(second)) => {
            Err(Error::invalid(format!(
                "{}: its images could be those in {first} or in {second}; give the right folder \
                 as the source, and this file with ",
                document.path
            ))
            .and_setting(Setting::new("annotations")))
        }
        [(rank, folder), ..] => {
            if rank.0 < 0 {
                sink.warn(&format!("{}: its images were taken from {folder}", document.path));
            }
            Ok(Some(folder.to_owned()))
        }
    }
}
