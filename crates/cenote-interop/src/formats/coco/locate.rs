//! Finds the images of an annotation file, which does not state where its `file_name`s start.

use std::collections::HashMap;

use cenote_format::{Error, Result};

use super::document::Document;
use crate::{
    formats::{
        objects::Images,
        splits::{split_of_folder, split_of_name},
    },
    import::Sink,
    paths,
    source::Source,
};

/// How many of a file's images are looked for, to tell where they are.
const SAMPLE: usize = 64;

/// What follows the kind of a file in its name, as `val2017` does in `instances_val2017.json`.
fn subset_of(path: &str) -> Option<&str> {
    let prefixes = ["instances_", "person_keypoints_", "captions_", "image_info_"];
    prefixes.iter().find_map(|prefix| paths::file_name(paths::stem(path)).strip_prefix(prefix))
}

/// The split that an annotation file's path names, as in `instances_val2017.json` or `val/x.json`.
pub(super) fn split_of(path: &str) -> Option<String> {
    let name = paths::file_name(paths::stem(path));
    let subset = subset_of(path);
    let known = (subset.and_then(split_of_name))
        .or_else(|| name.split(['_', '.', '-', ' ']).find_map(split_of_name))
        .or_else(|| split_of_folder(paths::parent(path)));
    known.or(subset.filter(|subset| *subset != "default")).map(str::to_owned)
}

/// The path of each of a document's images, or `None` if none of them is in the source.
///
/// `home` is the document's folder in the source. An image that is missing keeps the path that it
/// should have, so that its row reports it.
pub(super) fn image_paths(
    document: &Document,
    home: &str,
    source: &Source,
    images: &Images,
    sink: &mut Sink,
) -> Option<Vec<Result<String>>> {
    let find = |(folder, split): (&str, Option<&str>), name: &str| {
        let as_written = [home, paths::parent(home), ""].map(|base| paths::resolve(base, name));
        let is_there = |path: &String| {
            source.files().get(path).is_some() || (!is_inside(path) && source.size(path).is_ok())
        };
        match as_written.into_iter().find(is_there) {
            Some(path) => Ok(Some(path)),
            None => images.find(folder, name, split),
        }
    };
    // Splits often reuse names such as `0001.jpg`, so the search starts near the document, in a
    // folder of its name. It widens for all images or none, lest a missing one get a namesake.
    let subset = subset_of(&document.path).unwrap_or(paths::file_name(paths::stem(&document.path)));
    let named = paths::join(home, subset);
    let split = split_of(&document.path);
    let split = split.as_deref();
    let scopes = [(named.as_str(), split), (home, split), ("", split), ("", None)];
    let names = document.images.iter().map(|image| image.file_name.as_str());
    let sample = names.clone().step_by(names.len().div_ceil(SAMPLE).max(1));
    let has_any = |scope: &_| sample.clone().any(|name| !matches!(find(*scope, name), Ok(None)));
    let leads_outside = sample.clone().any(|name| !is_inside(&paths::resolve(home, name)));
    let scope = scopes.into_iter().find(has_any);
    let scope = scope.or((leads_outside || names.len() == 0).then_some(scopes[0]))?;

    let found: Vec<_> = names.clone().map(|name| find(scope, name)).collect();
    // With `1/x.png` and `2/x.png` in the file, one `x.png` in the source could be either.
    let mut claims: HashMap<&str, Vec<String>> = HashMap::new();
    for (name, path) in names.clone().zip(&found) {
        if let Ok(Some(path)) = path {
            claims.entry(path).or_default().push(normal(name));
        }
    }
    let mut path_of = |name: &str, found: &Result<Option<String>>| {
        let Some(path) = found.clone()? else { return Ok(paths::resolve(home, name)) };
        let name = normal(name);
        if path.ends_with(name.trim_start_matches("../")) {
            return Ok(path);
        }
        if let Some(rival) = claims[path.as_str()].iter().find(|rival| **rival != name) {
            return Err(Error::invalid(format!(
                "{name:?} is not in the source, and {path} could be it or {rival:?}"
            )));
        }
        let text =
            "a file_name is no path in the source, so the image of that name in it was taken";
        sink.warn_at(text, &path);
        Ok(path)
    };
    let located: Vec<_> = names.zip(&found).map(|(name, found)| path_of(name, found)).collect();
    let folder = found.iter().flatten().flatten().next().map_or("", |path| paths::parent(path));
    if split_of_folder(folder).zip(split).is_some_and(|(a, b)| a.get(..3) != b.get(..3)) {
        sink.warn(&format!("{}: its images were taken from {folder}", document.path));
    }
    Some(located)
}

fn normal(name: &str) -> String {
    paths::resolve("", name)
}

fn is_inside(path: &str) -> bool {
    paths::stays_inside(path) && !paths::is_absolute(path)
}
