//! Text files whose lines begin with the names of samples, such as `train.txt`.

use std::collections::{BTreeSet, HashMap};

use cenote_format::{Column, Result};

use super::{
    finder::{Finder, Found},
    readers::Declarer,
    roles::{self, Folder, SEPARATORS},
};
use crate::{
    formats::{
        leftovers::{self, Leftover},
        splits::split_of_name,
        tables::fields::folder_of,
    },
    import::{Input, Place, Sink, Slot},
    paths, text,
};

/// The lines that show whether a file is a list.
const SAMPLED_LINES: usize = 50;
/// More files of text or JSON than this are data, whatever they hold.
const MAX_NOTES: usize = 50;
const SNIFFED_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub(super) struct Lists {
    by_sample: HashMap<String, Listed>,
    /// The names of the columns for what follows a sample's name, each with its first list.
    columns: Vec<(String, String)>,
    /// The first list that is named for a split.
    split_list: Option<String>,
}

/// What the lists say of one sample.
#[derive(Default)]
pub(super) struct Listed {
    pub(super) split: Option<&'static str>,
    /// Each after the index of its column.
    pub(super) texts: Vec<(usize, String)>,
}

impl Listed {
    /// The class that follows its name, as in Tiny ImageNet's `val_annotations.txt`.
    pub(super) fn class(&self, classes: &BTreeSet<String>) -> Option<&str> {
        let mut words = self.texts.iter().filter_map(|(_, text)| text.split_whitespace().next());
        // A number may as well be a class's place in some other order.
        words.find(|word| classes.contains(*word) && text::number(word).is_none())
    }

    fn add(&mut self, column: usize, text: &str) {
        match self.texts.iter_mut().find(|(at, _)| *at == column) {
            Some((_, earlier)) if earlier == text => {}
            Some((_, earlier)) => earlier.extend(["\n", text]),
            None => self.texts.push((column, text.to_owned())),
        }
    }
}

impl Lists {
    /// Takes the lists out of `rest`, and marks the other files that name samples as data.
    pub(super) fn read(
        input: &Input,
        finder: &Finder,
        rest: &mut Vec<Leftover>,
        sink: &mut Sink,
    ) -> Result<Self> {
        let mut lists = Self::default();
        let mut notes = 0;
        for mut file in std::mem::take(rest) {
            let path = &file.entry.path;
            let is_text = paths::has_extension(path, &["txt"]);
            let is_json = paths::has_extension(path, &["json"]);
            if (is_text || is_json) && !file.is_data && !leftovers::is_metadata(path) {
                let folder = folder_of(input, path);
                let text =
                    (is_text && notes <= MAX_NOTES).then(|| input.documents().read_text(path));
                let text = text.and_then(Result::ok).unwrap_or_default();
                let is_list = is_list(&text, path, |name| finder.knows(folder, name));
                let first = text::lines(&text).next().map_or("", |(_, line)| line);
                let has_header =
                    first.contains([',', '|']) && !finder.knows(folder, split(first).0);
                if is_list && !has_header {
                    lists.add(&text, path, folder, finder, sink)?;
                    continue;
                }
                notes += 1;
                file.is_data = is_list
                    || notes > MAX_NOTES
                    || (file.entry.size > 0 && roles::is_in_mask_folder(path))
                    || (is_json && names_samples(input, &file, finder));
            }
            rest.push(file);
        }
        Ok(lists)
    }

    fn add(
        &mut self,
        text: &str,
        path: &str,
        folder: &str,
        finder: &Finder,
        sink: &mut Sink,
    ) -> Result<()> {
        let stem = paths::file_name(paths::stem(path));
        let list_split = Folder::named(stem).split;
        if list_split.is_some() {
            self.split_list.get_or_insert_with(|| path.to_owned());
        }
        let is_word =
            |word: &&str| word.chars().all(char::is_alphabetic) && split_of_name(word).is_none();
        let words: Vec<_> = stem.split(SEPARATORS).filter(is_word).collect();
        let column = if words.concat().is_empty() { "text".to_owned() } else { words.join("_") };
        let file = Place::new(path);
        for (number, line) in text::lines(text).filter(|(_, line)| !line.starts_with('#')) {
            let place = file.at("line", number as u64);
            // A name may have spaces, if nothing follows it.
            let (name, rest) = if finder.knows(folder, line) { (line, "") } else { split(line) };
            let sample = match finder.find(folder, name, list_split) {
                Ok(Found::Sample(sample)) => sample,
                Ok(Found::Excluded) => continue,
                Ok(Found::Nothing) => {
                    sink.warn_at("a line of a list names no file of the source", place);
                    continue;
                }
                Err(error) => return Err(place.locate(error)),
            };
            let listed = self.by_sample.entry(sample.to_owned()).or_default();
            if matches!(listed.split, None | Some("trainval")) {
                listed.split = list_split.or(listed.split);
            }
            if !rest.is_empty() {
                let known = self.columns.iter().position(|(name, _)| *name == column);
                let at = known.unwrap_or(self.columns.len());
                if known.is_none() {
                    self.columns.push((column.clone(), path.to_owned()));
                }
                listed.add(at, rest);
            }
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_sample.is_empty()
    }

    pub(super) fn has_splits(&self) -> bool {
        self.split_list.is_some()
    }

    pub(super) fn of(&self, sample: &str) -> Option<&Listed> {
        self.by_sample.get(sample)
    }

    pub(super) fn declare(&self, declarer: &mut Declarer, sink: &mut Sink) -> Result<Vec<Slot>> {
        if let Some(list) = &self.split_list {
            sink.explain(format!("lists like {list} give split, where no folder does"));
        }
        let mut slots = Vec::new();
        for (name, list) in &self.columns {
            let name = declarer.free_name(name);
            sink.explain(format!("what follows a file's name in lists like {list} is {name}"));
            slots.push(declarer.declare(Column::text(name), sink)?);
        }
        Ok(slots)
    }
}

/// A line's first word, without the number that Flickr's captions put after `#`, and the rest.
fn split(line: &str) -> (&str, &str) {
    let (name, rest) = line.split_once([' ', '\t', ',', '|']).unwrap_or((line, ""));
    let numbered = name.rsplit_once('#').filter(|(_, number)| number.parse::<u32>().is_ok());
    (numbered.map_or(name, |(name, _)| name), rest.trim())
}

fn is_list(text: &str, path: &str, is_sample: impl Fn(&str) -> bool) -> bool {
    // Many files have numbered lines, whose numbers are no names.
    let takes_numbers = Folder::named(paths::file_name(paths::stem(path))).split.is_some();
    let is_name = |name: &str| (takes_numbers || text::number(name).is_none()) && is_sample(name);
    let lines = text::lines(text).map(|(_, line)| line).filter(|line| !line.starts_with('#'));
    let lines: Vec<_> = lines.take(SAMPLED_LINES).collect();
    let hits = lines.iter().filter(|line| is_name(line) || is_name(split(line).0)).count();
    hits > 0 && 2 * hits >= lines.len()
}

/// Whether the strings in a JSON file name samples, as those of a tool's annotations do.
fn names_samples(input: &Input, file: &Leftover, finder: &Finder) -> bool {
    let path = &file.entry.path;
    let start = input.documents().read_range(path, 0..file.entry.size.min(SNIFFED_BYTES));
    let start = start.unwrap_or_default();
    let start = String::from_utf8_lossy(&start);
    let strings: BTreeSet<_> = start.split('"').skip(1).step_by(2).collect();
    let is_name =
        |name: &&str| text::number(name).is_none() && finder.knows(folder_of(input, path), name);
    let enough = finder.sample_count().min(2);
    strings.into_iter().filter(is_name).take(enough).count() == enough
}
