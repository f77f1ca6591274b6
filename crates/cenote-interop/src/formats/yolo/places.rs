//! Which images the splits of `data.yaml` hold.
//!
//! Its paths are often those of another machine, or start from somewhere that only the training
//! script knows. So a path stands for its longest ending that exists in the source.

use std::collections::HashMap;

use cenote_format::{Context, Result};
use cenote_media::is_image_name;

use super::config::Config;
use crate::{
    formats::splits::{split_of_folder, split_of_name},
    import::Sink,
    paths,
    source::Source,
    text,
};

#[derive(Default)]
pub(super) struct Places {
    /// Each folder with its split.
    folders: Vec<(String, String)>,
    /// Each list file with its split.
    lists: Vec<(String, String)>,
    /// Each listed image with its place in `lists`.
    listed: HashMap<String, usize>,
    /// Whether every split names the same images, which then says nothing about them.
    is_uniform: bool,
}

impl Places {
    /// `base` is the folder of `source` that the configuration's paths start from.
    pub(super) fn read(
        config: &Config,
        source: &Source,
        base: &str,
        sink: &mut Sink,
    ) -> Result<Self> {
        let files = source.files();
        let is_uniform = matches!(&config.places[..], [a, rest @ ..] if !rest.is_empty() && rest.iter().all(|b| a.1 == b.1));
        let mut places = Self { is_uniform, ..Self::default() };
        for (split, written) in &config.places {
            let exists =
                |path: &str| files.get(path).is_some() || files.under(path).next().is_some();
            let whole = paths::join(&config.root, written);
            let Some(path) =
                find(base, &whole, exists).or_else(|| (written == ".").then(|| base.to_owned()))
            else {
                sink.warn(&format!(
                    "{}: {split} is {written:?}, which is not in the source",
                    config.file
                ));
                continue;
            };
            if files.get(&path).is_none() {
                places.folders.push((path, split.clone()));
                continue;
            }
            for (line, written) in text::lines(&source.read_text(&path).within(|| &path)?) {
                let exists = |path: &str| is_image_name(path) && files.get(path).is_some();
                match find(paths::parent(&path), written, exists)
                    .or_else(|| find(base, written, exists))
                {
                    Some(image) => drop(places.listed.entry(image).or_insert(places.lists.len())),
                    None => sink.warn_at(
                        "a listed image is not in the source",
                        format!("{path}, line {line}"),
                    ),
                }
            }
            // The key must be `val`, so a list's own name is the better one for `validation`.
            let own = split_of_name(paths::file_name(paths::stem(&path)));
            let split = own
                .filter(|own| own.starts_with(split.as_str()) && *own != "trainval")
                .unwrap_or(split);
            places.lists.push((path.clone(), split.to_owned()));
        }
        Ok(places)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.lists.is_empty()
    }

    pub(super) fn is_list(&self, path: &str) -> bool {
        self.lists.iter().any(|(own, _)| own == path)
    }

    /// The first split that holds the image, preferring the innermost folder.
    pub(super) fn holder(&self, image: &str) -> Option<&str> {
        let folders =
            self.folders.iter().filter(|(folder, _)| paths::below(folder, image).is_some());
        let folder = || folders.min_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        let found = self.listed.get(image).map(|&list| &self.lists[list]).or_else(folder);
        found.map(|(_, split)| split.as_str())
    }

    pub(super) fn split(&self, image: &str) -> Option<&str> {
        if self.is_empty() || self.is_uniform {
            return split_of_folder(paths::parent(image));
        }
        self.holder(image)
    }
}

fn find(base: &str, written: &str, exists: impl Fn(&str) -> bool) -> Option<String> {
    let starts = std::iter::once(0).chain(written.match_indices(['/', '\\']).map(|(at, _)| at + 1));
    let endings = starts.map(|start| paths::resolve(base, &written[start..]));
    endings.filter(|path| !path.is_empty() && path != base).find(|path| exists(path))
}
