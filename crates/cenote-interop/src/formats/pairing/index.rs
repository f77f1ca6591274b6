//! Files by their stems, and then by their folders from the innermost outwards.

use std::collections::HashSet;

use cenote_format::{Error, Result, Setting};

use super::words::{self, folders};
use crate::{paths, source::Entry};

/// How many files one look-up weighs. More than that are first narrowed down by their folders.
const MAX_WEIGHED: usize = 16;

/// Some files of a source, to be found by the names that other files give them.
pub(crate) struct Index {
    /// Sorted by key.
    files: Vec<Keyed>,
    /// The names of the folders in the keys.
    folders: HashSet<String>,
    /// In lower case.
    extensions: HashSet<String>,
    splits: HashSet<&'static str>,
}

struct Keyed {
    /// The bare stem and then the folders, each with a slash after it.
    key: Box<str>,
    entry: Entry,
    split: Option<&'static str>,
}

/// What is looked for.
pub(super) struct Sought<'a> {
    /// Where it would be. Only the folders count.
    pub(super) path: &'a str,
    pub(super) stem: &'a str,
    pub(super) extension: Option<&'a str>,
    /// A file of another split does not fit.
    pub(super) split: Option<&'static str>,
}

/// How well a file fits. The first field counts most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fit {
    is_same_split: bool,
    shared_folders: u8,
    is_same_stem: bool,
    is_same_folder: bool,
}

impl Index {
    pub(crate) fn new(files: impl Iterator<Item = Entry>) -> Self {
        Self::keyed(files, |path| words::stem(path).to_owned(), |_| true)
    }

    pub(super) fn keyed(
        entries: impl Iterator<Item = Entry>,
        stem: impl Fn(&str) -> String,
        is_telling: impl Fn(&str) -> bool,
    ) -> Self {
        let (files, names, extensions, splits) = Default::default();
        let mut index = Self { files, folders: names, extensions, splits };
        for entry in entries {
            let mut key = words::bare(&stem(&entry.path)) + "/";
            for folder in folders(&entry.path).filter(|folder| is_telling(folder)) {
                key.extend([folder, "/"]);
                if !index.folders.contains(folder) {
                    index.folders.insert(folder.to_owned());
                }
            }
            let split = words::split_of(&entry.path);
            index.splits.extend(split);
            index.extensions.insert(paths::extension(&entry.path).to_ascii_lowercase());
            index.files.push(Keyed { key: key.into(), entry, split });
        }
        index.files.sort_unstable_by(|a, b| (&a.key, &a.entry.path).cmp(&(&b.key, &b.entry.path)));
        index
    }

    /// The file that `written` names in a file whose paths start from `folder`.
    ///
    /// It may lack its extension, and have folders that the source has not, as a path from another
    /// machine does. `split` is that of the file that it is written in, if that has one.
    pub(crate) fn find(
        &self,
        folder: &str,
        written: &str,
        split: Option<&str>,
    ) -> Result<Option<&Entry>> {
        let path = paths::resolve(folder, written).replace('\\', "/");
        let split = words::split_of(&path).or(split.and_then(words::split_of_folder));
        // A list of one split often names files in another's folder, if it has no folder itself.
        let split = split.filter(|split| self.splits.contains(split));
        let name = paths::file_name(&path);
        for (stem, extension) in self.readings(name) {
            let sought = Sought { path: &path, stem, extension, split };
            let best = self.best(&sought, |path| (words::stem(path) == stem).then_some(true));
            let exact = best.iter().find(|(file, _)| file.path == path);
            match (exact, &best[..]) {
                (Some((file, _)), _) | (None, [(file, _)]) => return Ok(Some(file)),
                (None, [(first, _), (second, _), ..]) => {
                    let cause = format!(
                        "{written:?} could be {} or {}; choose with ",
                        first.path, second.path
                    );
                    return Err(Error::invalid(cause).and_setting(Setting::new("include")));
                }
                (None, []) => {}
            }
        }
        Ok(None)
    }

    /// A name as a stem and an extension, if some file has that extension, and then as a stem alone.
    pub(super) fn readings<'n>(
        &self,
        name: &'n str,
    ) -> impl Iterator<Item = (&'n str, Option<&'n str>)> + use<'n> {
        let extension = paths::extension(name);
        let is_known =
            !extension.is_empty() && self.extensions.contains(&extension.to_ascii_lowercase());
        is_known.then(|| (words::stem(name), Some(extension))).into_iter().chain([(name, None)])
    }

    /// The files that fit best. `is_same_stem` gives `None` for a file that is out of the question.
    pub(super) fn best(
        &self,
        sought: &Sought,
        is_same_stem: impl Fn(&str) -> Option<bool>,
    ) -> Vec<(&Entry, Fit)> {
        let known: Vec<_> =
            folders(sought.path).filter(|folder| self.folders.contains(*folder)).collect();
        let mut key = words::bare(sought.stem) + "/";
        let mut files = starting_with(&self.files, &key);
        for folder in &known {
            key.extend([folder, "/"]);
            if files.len() > MAX_WEIGHED {
                files = starting_with(files, &key);
            }
        }
        let fit = |file: &Keyed| {
            let path = &file.entry.path;
            let extension = paths::extension(path);
            let agrees = known.iter().all(|name| folders(path).any(|folder| folder == *name))
                && sought.split.zip(file.split).is_none_or(|(a, b)| a == b)
                && sought.extension.is_none_or(|given| given.eq_ignore_ascii_case(extension));
            let is_shared = |name: &&str| folders(path).any(|folder| folder == *name);
            Some(Fit {
                is_same_stem: is_same_stem(path).filter(|_| agrees)?,
                is_same_split: sought.split.is_some() && sought.split == file.split,
                shared_folders: folders(sought.path).filter(is_shared).count() as u8,
                is_same_folder: paths::parent(path) == paths::parent(sought.path),
            })
        };
        let weighed = files.iter().take(MAX_WEIGHED);
        let mut found: Vec<_> = weighed.filter_map(|file| Some((file, fit(file)?))).collect();
        let top = found.iter().map(|(_, fit)| *fit).max();
        found.retain(|(_, fit)| Some(*fit) == top);
        // One that was not weighed may fit as well, unless the best is just where it was sought.
        if let (&[(_, fit)], Some(rival)) = (&found[..], files.get(MAX_WEIGHED))
            && !fit.is_same_folder
        {
            found.push((rival, fit));
        }
        found.into_iter().map(|(file, fit)| (&file.entry, fit)).collect()
    }
}

fn starting_with<'a>(files: &'a [Keyed], prefix: &str) -> &'a [Keyed] {
    let files = &files[files.partition_point(|file| *file.key < *prefix)..];
    &files[..files.partition_point(|file| file.key.starts_with(prefix))]
}
