//! Sorts a source's files into samples, groups of companions, and the rest.
//!
//! Names only suggest that some files are companions. They are, if most of them pair with samples.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use cenote_format::{Error, Kind, Result, Setting};

use super::{
    content::Content,
    groups::{Candidates, Files, Group, Stems, Use},
    patterns::Given,
    readers::are_masks,
    roles::{self, Folder, Role},
};
use crate::{
    formats::{
        leftovers::{Leftover, MAX_PICTURES},
        pairing,
    },
    import::Input,
    paths,
    source::Entry,
};

/// A volume has at most so many channels in files of their own.
const MAX_CHANNELS: usize = 8;
/// Each sort of companion takes a pass over the samples, and no layout has more than so many.
pub(super) const MAX_SORTS: usize = 64;

pub(super) struct Sorter<'a> {
    pub(super) input: &'a Input,
    pub(super) files: Files,
}

/// What the files of one sort have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sort {
    pub(super) content: Content,
    /// That of a file that is no media.
    pub(super) extension: String,
    folder: Option<Role>,
    name: Option<Role>,
    pub(super) tail: String,
}

impl Sort {
    pub(super) fn of(input: &Input, path: &str, folder: Option<Role>) -> Self {
        let content = Content::of(input, path);
        let extension = if content == Content::Other { paths::extension(path) } else { "" };
        let marked = roles::of_stem(pairing::stem(path));
        let tail = marked.as_ref().map_or("", |marked| marked.tail).to_owned();
        let name = marked.map(|marked| marked.role);
        Self { content, extension: extension.to_ascii_lowercase(), folder, name, tail }
    }

    fn role(&self) -> Option<&Role> {
        self.folder.as_ref().or(self.name.as_ref())
    }
}

impl<'a> Sorter<'a> {
    /// Sorts the media.
    pub(super) fn new(input: &'a Input) -> Result<Self> {
        let mut sorter = Self { input, files: Files::new(input) };
        let mut given = Given::take(input, &mut sorter.files)?;
        let mut marked = sorter.take_marked();
        given.choose_samples(input, &mut sorter.files);
        if sorter.files.samples().next().is_none() {
            // With nothing for them to belong to, they are the samples.
            marked.drain(..).for_each(|(_, candidates)| sorter.files.give_back(&candidates));
        }
        if sorter.files.samples().next().is_none() {
            return Err(input.none_found("images or other media files"));
        }
        sorter.pair_other_contents();
        sorter.pair_neighbours()?;
        sorter.pair_twins()?;
        if let Some((_, candidates)) =
            marked.iter().filter(|(sort, _)| sort.folder.is_some()).nth(MAX_SORTS)
        {
            return Err(sorter.files.unpaired(candidates));
        }
        let mut strays = Vec::new();
        for (sort, candidates) in marked {
            if sort.folder.is_some() || sorter.is_worth_a_pass(&candidates) {
                strays.extend(sorter.pair_marked(&sort, candidates)?);
            } else {
                strays.push(candidates);
            }
        }
        strays.iter().for_each(|candidates| sorter.files.give_back(candidates));
        given.pair(input, &mut sorter.files)?;
        Ok(sorter)
    }

    /// The role of a folder. One at a level that the user has named has none.
    fn role_of(&self, folder: &str) -> Option<Role> {
        let levels = self.input.options.layout.levels();
        let is_free = |(at, _): &(usize, &str)| levels.get(*at).is_none_or(|name| *name == "_");
        roles::of_folders(folder.split('/').enumerate().filter(is_free).map(|(_, name)| name))
    }

    /// Takes the media whose folder or name has a word such as `mask`.
    fn take_marked(&mut self) -> Vec<(Sort, Candidates)> {
        let mut last = (String::new(), None);
        let mut sorts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (at, file) in self.files.with_use(Use::Sample) {
            let folder = paths::parent(&file.path);
            if folder != last.0 {
                last = (folder.to_owned(), self.role_of(folder));
            }
            if last.1.is_some() || roles::of_stem(pairing::stem(&file.path)).is_some() {
                sorts
                    .entry(Sort::of(self.input, &file.path, last.1.clone()))
                    .or_default()
                    .push((at, file));
            }
        }
        sorts.into_iter().map(|(sort, files)| (sort, self.files.take(files))).collect()
    }

    /// Pairs a video's sound or an image's array with it. Other media stay rows of their own.
    fn pair_other_contents(&mut self) {
        let contents = self.files.census().contents.iter();
        let mut contents: Vec<_> =
            contents.map(|(content, (count, _))| (*content, *count)).collect();
        contents.sort_by_key(|(content, count)| (content.kind().is_none(), Reverse(*count)));
        let mut others = Vec::new();
        for (content, _) in contents.into_iter().skip(1) {
            others.push((
                content,
                self.files.take_if(|path| Content::of(self.input, path) == content),
            ));
        }
        let mut unpaired = Vec::new();
        for (content, candidates) in others {
            match self.files.pair(self.input, &candidates, &Stems::WHOLE) {
                Ok(pairs) if candidates.mostly_fit(&pairs) => {
                    self.files.add(Group::new(content.name(), false, &candidates, pairs));
                }
                _ if content == Content::Arrays => self.files.leave(candidates, true),
                _ if self.are_pictures(content, &candidates) => {
                    let ignored = |entry| Leftover { entry, is_data: false };
                    self.files.rest.extend(candidates.files.into_iter().map(ignored));
                }
                _ => unpaired.push(candidates),
            }
        }
        unpaired.iter().for_each(|candidates| self.files.give_back(candidates));
    }

    /// Whether these are a README's few pictures, apart from many samples of another kind.
    fn are_pictures(&self, content: Content, candidates: &Candidates) -> bool {
        let (census, count) = (self.files.census(), candidates.files.len());
        let is_apart = |file: &Entry| !census.folders.contains(paths::parent(&file.path));
        content.kind() == Some(Kind::Image)
            && count <= MAX_PICTURES
            && 10 * count <= census.count
            && candidates.files.iter().all(is_apart)
    }

    /// Pairs the folders that lie beside one such as `images`, since they cannot be classes.
    fn pair_neighbours(&mut self) -> Result<()> {
        if self.input.options.layout.folders.is_some() {
            return Ok(());
        }
        let folders = self.files.census().folders.clone();
        let homes: HashSet<_> = (folders.iter().flat_map(|folder| levels(folder.as_str())))
            .filter(|level| Folder::named(paths::file_name(level)).holds_samples())
            .map(paths::parent)
            .collect();
        let mut neighbours: BTreeMap<_, HashSet<_>> = BTreeMap::new();
        for folder in &folders {
            for level in levels(folder).filter(|level| homes.contains(paths::parent(level))) {
                let name = Folder::named(paths::file_name(level));
                if !name.is_plain() && !name.ends_plainly() && name.split.is_none() {
                    neighbours.entry(paths::file_name(level)).or_default().insert(folder.as_str());
                    break;
                }
            }
        }
        let mut taken = Vec::new();
        for (name, folders) in neighbours.iter().take(MAX_CHANNELS) {
            taken.push((name, self.files.take_if(|path| folders.contains(paths::parent(path)))));
        }
        for (name, candidates) in taken {
            let pairs = self.files.pair_loosely(self.input, &candidates)?;
            if !candidates.mostly_fit(&pairs) {
                return Err(self.files.unpaired(&candidates));
            }
            self.files.add(Group::new(name, false, &candidates, pairs));
        }
        Ok(())
    }

    /// Pairs PNGs with the JPEGs of their names beside them, if they are masks.
    fn pair_twins(&mut self) -> Result<()> {
        let is_png = |path: &str| paths::has_extension(path, &["png"]);
        let count = |extension| self.files.census().with_extension(extension);
        let (pngs, jpegs) = (count("png"), count("jpg") + count("jpeg"));
        if jpegs == 0 || 2 * pngs < jpegs || pngs > jpegs || self.input.options.format.is_some() {
            return Ok(());
        }
        let candidates = self.files.take_if(is_png);
        for stems in [Stems::WHOLE, Stems::SHORT_COMPANIONS] {
            let Ok(pairs) = self.files.pair(self.input, &candidates, &stems) else { continue };
            let Some((jpeg, png)) = self.files.first_pair(&pairs) else { continue };
            if paths::parent(&jpeg) != paths::parent(&png.path) || !candidates.mostly_fit(&pairs) {
                continue;
            }
            if !are_masks(&candidates.source, &[png]) {
                return Err(Error::invalid(format!("{} could be a row, with ", png.path))
                    .and_setting(Setting::new("format").set_to("folder"))
                    .and_text(format!(", or belong to {jpeg}, with "))
                    .and_setting(Setting::new("column").set_to("mask=*.png")));
            }
            self.files.add(Group::new("mask", true, &candidates, pairs));
            return Ok(());
        }
        self.files.give_back(&candidates);
        Ok(())
    }

    /// Whether to pair these with all samples. A few files must have one of their name beside them.
    pub(super) fn is_worth_a_pass(&self, candidates: &Candidates) -> bool {
        let has_namesake = |Entry { path, .. }: &Entry| {
            let stem = pairing::stem(path);
            let stem = roles::of_stem(stem).map_or(stem.to_owned(), |marked| marked.rest);
            let start = paths::join(paths::parent(path), &format!("{stem}."));
            let mut namesakes = self.input.source.files().starting_with(&start).take(MAX_SORTS);
            namesakes.any(|file| Content::of(self.input, &file.path) != Content::Other)
        };
        100 * candidates.files.len() >= self.files.census().count
            || candidates.files.iter().any(has_namesake)
    }

    /// Returns the files if they are samples after all.
    fn pair_marked(&mut self, sort: &Sort, candidates: Candidates) -> Result<Option<Candidates>> {
        let Some(role) = sort.role() else { return Ok(Some(candidates)) };
        let census = self.files.census();
        let is_odd = census.with_extension(paths::extension(&candidates.files[0].path)) == 0;
        let holds_samples = |name| Folder::named(name).holds_samples();
        let is_apart = sort.folder.is_some()
            && census.folders.iter().any(|folder| folder.split('/').any(holds_samples));
        let is_certain = is_apart || (role.is_clear && is_odd);

        let mut pairs = self.files.pair_loosely(self.input, &candidates);
        if pairs.is_err() && sort.content.kind() == Some(Kind::Volume) && self.pair_channels()? {
            pairs = self.files.pair_loosely(self.input, &candidates);
        }
        let pairs = match pairs {
            Err(error) if is_certain || role.is_clear || is_odd => return Err(error),
            pairs => pairs.unwrap_or_default(),
        };
        let is_beside = (self.files.first_pair(&pairs))
            .is_some_and(|(sample, file)| paths::parent(&sample) == paths::parent(&file.path));
        let fits = if is_certain {
            pairs.len() > 0 || pairs.orphans.is_empty()
        } else {
            candidates.mostly_fit(&pairs)
                && (role.is_clear || is_odd || is_beside || self.is_no_class(sort, &candidates)?)
        };
        if fits {
            let name = if sort.tail.is_empty() { &role.word } else { &sort.tail };
            self.files.add(Group::new(name, role.is_mask, &candidates, pairs));
            return Ok(None);
        }
        if is_certain { Err(self.files.unpaired(&candidates)) } else { Ok(Some(candidates)) }
    }

    /// Whether a folder such as `mask`, whose files have the names of samples, holds companions.
    fn is_no_class(&self, sort: &Sort, candidates: &Candidates) -> Result<bool> {
        let Some(role) = &sort.folder else { return Ok(false) };
        // It is a class beside `no_mask`.
        if self
            .files
            .census()
            .folders
            .iter()
            .any(|folder| folder.to_lowercase().contains(&role.word))
        {
            return Ok(false);
        }
        let first = &candidates.files[0];
        if role.is_mask && are_masks(&candidates.source, &[first]) {
            return Ok(true);
        }
        let folder = paths::parent(&first.path);
        Err(Error::invalid(format!("{folder} could be a class, with "))
            .and_setting(Setting::new("folders"))
            .and_text(", or a column, with ")
            .and_setting(Setting::new("column").set_to(format!("{}={folder}", role.word))))
    }

    /// Makes one row of the volumes of a case, such as `7_flair` and `7_t1`, if there are such.
    fn pair_channels(&mut self) -> Result<bool> {
        let channel = |path: &str| Some(roles::last_word(pairing::stem(path))?.1.to_owned());
        let words: Option<BTreeSet<_>> =
            self.files.samples().map(|file| channel(&file.path)).collect();
        let Some(words) = words.filter(|words| (2..=MAX_CHANNELS).contains(&words.len())) else {
            return Ok(false);
        };
        let name = |word: &str| {
            if word.starts_with('0') { format!("volume_{word}") } else { word.to_owned() }
        };
        self.files.sample_name = words.first().map(|word| name(word));
        let mut taken = Vec::new();
        for word in words.iter().skip(1) {
            taken.push((word, self.files.take_if(|path| channel(path).as_ref() == Some(word))));
        }
        for (word, candidates) in taken {
            let pairs = self.files.pair(self.input, &candidates, &Stems::SHORT)?;
            self.files.add(Group::new(&name(word), false, &candidates, pairs));
        }
        Ok(true)
    }
}

/// A folder, and each one above it.
fn levels(folder: &str) -> impl Iterator<Item = &str> {
    let above = std::iter::successors(Some(folder), |folder| Some(paths::parent(folder)));
    above.take_while(|folder| !folder.is_empty())
}
