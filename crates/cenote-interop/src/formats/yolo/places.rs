//! Which images the splits hold, by `data.yaml` or by Darknet's lists.
//!
//! Their paths are often those of another machine, or start from somewhere that only the training
//! script knows. So a path stands for its longest ending that exists in the source.

use std::collections::{BTreeMap, HashSet};

use cenote_format::{Context, Result};
use cenote_media::is_image_name;

use super::config::Config;
use crate::{
    formats::{
        objects::{Images, sniff},
        splits::{split_of_folder, split_of_name},
    },
    import::{Input, Sink},
    paths,
    source::{Entry, Source},
    text,
};

#[derive(Default)]
pub(super) struct Places {
    /// The smallest first, since that one gets an image which several hold.
    splits: Vec<Split>,
    /// The files that list images or name such lists.
    lists: Vec<String>,
    /// Each split that has just the images of another, with that other.
    pub(super) aliases: BTreeMap<String, String>,
}

#[derive(Default)]
struct Split {
    name: String,
    folders: Vec<String>,
    listed: HashSet<String>,
    /// Whether its folder or list is named for it, as `images/val` is for `val` and not for `test`.
    is_named: bool,
}

impl Split {
    fn holds(&self, image: &str) -> bool {
        self.listed.contains(image)
            || self.folders.iter().any(|folder| paths::below(folder, image).is_some())
    }
}

impl Places {
    /// `base` is the folder of `source` that the configuration's paths start from.
    pub(super) fn read(
        input: &Input,
        config: &Config,
        source: &Source,
        base: &str,
        sink: &mut Sink,
    ) -> Result<Self> {
        let files = source.files();
        let mut places = Self::default();
        let mut found = Vec::new();
        for (key, written) in &config.places {
            let whole = paths::join(&config.root, written);
            let path = find(source, base, &whole).or_else(|| find(source, "", &whole));
            match path.or_else(|| (written == ".").then(|| base.to_owned())) {
                Some(path) => found.push((key.clone(), path)),
                None => sink.warn(&format!(
                    "{}: {key} is {written:?}, which is not in the source",
                    config.file
                )),
            }
        }
        if found.is_empty() {
            found = places.darknet_lists(source);
        }
        let images = Images::new(input, source, is_image_name);
        let mut splits: Vec<(String, Split)> = Vec::new();
        for (key, path) in found {
            let at = splits.iter().position(|(other, _)| *other == key).unwrap_or(splits.len());
            if at == splits.len() {
                splits.push((key.clone(), Split { name: key.clone(), ..Split::default() }));
            }
            let split = &mut splits[at].1;
            let named = split_of_folder(&path).or(split_of_list(&path));
            split.is_named |= named.is_some_and(|named| named.get(..3) == key.get(..3))
                || paths::stem(&path) == key;
            if files.get(&path).is_none() {
                split.folders.push(path);
                continue;
            }
            for (line, written) in text::lines(&source.read_text(&path).within(|| &path)?) {
                let place = || format!("{path}, line {line}");
                let image = match images.find(paths::parent(&path), written, Some(&key)) {
                    Ok(None) => images.find(base, written, None),
                    found => found,
                };
                match image.within(place)? {
                    Some(image) => drop(split.listed.insert(image)),
                    None => sink.warn_at("a listed image is not in the source", place()),
                }
            }
            // The key must be `val`, so a list's own name is the better one for `validation`.
            if let Some(name) = split_of_name(paths::file_name(paths::stem(&path)))
                && name.starts_with(key.as_str())
                && name != "trainval"
            {
                split.name = name.to_owned();
            }
            places.lists.push(path);
        }
        places.settle(splits.into_iter().map(|(_, split)| split).collect(), source, sink);
        Ok(places)
    }

    /// The lists that a `.data` file names, or else those named for a split, each with its split.
    fn darknet_lists(&mut self, source: &Source) -> Vec<(String, String)> {
        let mut lists = Vec::new();
        for file in source.files().iter().filter(|file| paths::has_extension(&file.path, &["data"]))
        {
            for (key, written) in sniff(source, &file).lines().filter_map(|l| l.split_once('=')) {
                let (folder, written) = (paths::parent(&file.path), written.trim());
                let list = find(source, folder, written).or_else(|| find(source, "", written));
                let list = list.filter(|list| source.files().get(list).is_some());
                if let Some((split, list)) = split_of_name(key.trim()).zip(list) {
                    lists.push((split.to_owned(), list));
                    self.lists.push(file.path.clone());
                }
            }
        }
        for file in source.files().iter() {
            let Some(split) = split_of_list(&file.path) else { continue };
            let is_new = lists.iter().all(|(_, list)| *list != file.path);
            // `test1.txt` may as well have the labels of `test1.jpg`.
            let has_images = || text::lines(&sniff(source, &file)).any(|(_, l)| is_image_name(l));
            if is_new && has_images() {
                lists.push((split.to_owned(), file.path));
            }
        }
        lists
    }

    /// Orders the splits, since a row has only one, and tells where that loses something.
    fn settle(&mut self, mut splits: Vec<Split>, source: &Source, sink: &mut Sink) {
        let images = || source.files().iter().filter(|file| is_image_name(&file.path));
        splits.sort_by_cached_key(|split| {
            (images().filter(|image| split.holds(&image.path)).count(), !split.is_named)
        });
        for split in splits {
            let is_same = |other: &&Split| {
                images().all(|image| split.holds(&image.path) == other.holds(&image.path))
            };
            match self.splits.iter().find(is_same) {
                Some(other) => drop(self.aliases.insert(split.name, other.name.clone())),
                None => self.splits.push(split),
            }
        }
        for (alias, name) in self.aliases.iter().filter(|_| !self.is_whole()) {
            sink.warn(&format!(
                "{alias} has the same images as {name}, and they were put in {name}"
            ));
        }
        for Entry { path, .. } in images() {
            if self.splits.iter().filter(|split| split.holds(&path)).count() > 1 {
                sink.warn_at("an image is in two splits, and was kept in the smaller", path);
            }
        }
    }

    /// Whether all splits name the whole source, which then says nothing about its images.
    fn is_whole(&self) -> bool {
        matches!(&self.splits[..], [split] if split.folders == [""])
    }

    pub(super) fn is_empty(&self) -> bool {
        self.splits.is_empty()
    }

    pub(super) fn is_list(&self, path: &str) -> bool {
        self.lists.iter().any(|list| list == path)
    }

    /// The split that holds the image.
    pub(super) fn holder(&self, image: &str) -> Option<&str> {
        self.splits.iter().find(|split| split.holds(image)).map(|split| split.name.as_str())
    }

    pub(super) fn split(&self, image: &str) -> Option<&str> {
        let by_folder = split_of_folder(paths::parent(image));
        match &self.splits[..] {
            _ if self.is_whole() => by_folder,
            // One folder for all splits may have theirs in it.
            [one] if !self.aliases.is_empty() && !one.is_named => by_folder.or(self.holder(image)),
            _ => self.holder(image).or(by_folder.filter(|_| self.is_empty())),
        }
    }
}

/// The split that a list's name has as a word, as in `2007_train.txt`.
fn split_of_list(path: &str) -> Option<&'static str> {
    let name = paths::file_name(paths::stem(path));
    let is_list = paths::has_extension(path, &["txt", "list"]);
    is_list.then(|| name.split(['_', '.', ' ']).find_map(split_of_name)).flatten()
}

/// The folder or list that `written` stands for.
fn find(source: &Source, base: &str, written: &str) -> Option<String> {
    let files = source.files();
    let exists = |path: &String| files.get(path).is_some() || files.under(path).next().is_some();
    let starts = std::iter::once(0).chain(written.match_indices(['/', '\\']).map(|(at, _)| at + 1));
    let endings = starts.map(|start| paths::resolve(base, &written[start..]));
    endings.filter(|path| !path.is_empty() && path != base).find(exists)
}
