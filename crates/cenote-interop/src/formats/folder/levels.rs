//! Which level of folders is the class, and which the split.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use cenote_format::{Column, Error, Result, Setting};

use super::{
    groups::Files,
    trails::{self, Trail},
};
use crate::{
    formats::pairing,
    import::{Input, Sink},
    paths,
};

pub(super) const LABEL: &str = "label";
pub(super) const SPLIT: &str = "split";

#[derive(Default)]
pub(super) struct Levels {
    /// Sorted.
    pub(super) classes: BTreeSet<String>,
    /// The column of each level, if the user has given them.
    given: Vec<String>,
    /// Otherwise, what was found for each folder of samples.
    found: HashMap<String, Found>,
}

struct Found {
    /// The level of its class.
    class: Option<usize>,
    split: Option<Box<str>>,
}

impl Levels {
    pub(super) fn new(
        input: &Input,
        files: &Files,
        has_table: bool,
        sink: &mut Sink,
    ) -> Result<Self> {
        let folders = &files.census().folders;
        if input.options.layout.folders.is_some() {
            return Ok(Self::of_trails(input, folders, Vec::new()));
        }
        let mut trails = trails::find(folders);
        let doubt = check_one_reading(&trails).and_then(|()| check_no_pairs(&trails, files));
        if are_cases(&trails, files, has_table) || (has_table && doubt.is_err()) {
            trails.iter_mut().for_each(|trail| trail.classes.clear());
        } else {
            doubt?;
        }
        warn_of_lone_classes(&trails, sink);
        Ok(Self::of_trails(input, folders, trails))
    }

    /// For rows that are no single files, and lie in these folders.
    pub(super) fn of_folders(input: &Input, folders: &BTreeSet<String>) -> Self {
        let is_given = input.options.layout.folders.is_some();
        Self::of_trails(input, folders, if is_given { Vec::new() } else { trails::find(folders) })
    }

    fn of_trails(input: &Input, folders: &BTreeSet<String>, trails: Vec<Trail>) -> Self {
        let given = input.options.layout.levels().into_iter().map(str::to_owned).collect();
        let mut levels = Self { given, ..Self::default() };
        for Trail { folder, split, classes, .. } in trails {
            let found = Found {
                class: classes.first().copied(),
                split: split.map(|(_, name)| name.into()),
            };
            levels.found.insert(folder.to_owned(), found);
        }
        levels.gather_classes(folders, &input.source.files().empty_folders);
        levels
    }

    /// An empty folder among the classes is one too.
    fn gather_classes(&mut self, folders: &BTreeSet<String>, empty_folders: &[String]) {
        let mut homes = HashSet::new();
        for folder in folders {
            if let Some(level) = self.level(LABEL, folder) {
                let names: Vec<_> = folder.split('/').collect();
                self.classes.extend(
                    names.get(level).filter(|name| !name.is_empty()).map(|name| (*name).to_owned()),
                );
                homes.extend(names.get(..level).map(|above| above.join("/")));
            }
        }
        let empty = empty_folders.iter().filter(|folder| homes.contains(paths::parent(folder)));
        self.classes.extend(empty.map(|folder| paths::file_name(folder).to_owned()));
    }

    fn level(&self, column: &str, folder: &str) -> Option<usize> {
        let given = self.given.iter().position(|name| name == column);
        given.or_else(|| self.found.get(folder).filter(|_| column == LABEL)?.class)
    }

    /// The columns that the folders give, with `split` also if something else gives that.
    pub(super) fn columns(&self, has_splits: bool) -> Vec<&str> {
        let has_splits = has_splits
            || self.given.iter().any(|name| name == SPLIT)
            || self.found.values().any(|found| found.split.is_some());
        let usual = [(LABEL, !self.classes.is_empty()), (SPLIT, has_splits)];
        let usual = usual.into_iter().filter(|(_, is_there)| *is_there).map(|(name, _)| name);
        let others = self.given.iter().map(String::as_str);
        usual.chain(others.filter(|name| !["_", LABEL, SPLIT].contains(name))).collect()
    }

    pub(super) fn column(&self, name: &str) -> Column {
        if name == LABEL { Column::label(name, &self.classes) } else { Column::text(name) }
    }

    /// What a column is for the samples in a folder.
    pub(super) fn value<'a>(&'a self, column: &str, folder: &'a str) -> Option<&'a str> {
        match self.level(column, folder) {
            Some(level) => folder.split('/').nth(level).filter(|name| !name.is_empty()),
            None => self.found.get(folder).filter(|_| column == SPLIT)?.split.as_deref(),
        }
    }

    /// Says where a column comes from, if it comes from folders.
    pub(super) fn explain(&self, column: &str) -> Option<String> {
        if let Some(level) = self.given.iter().position(|name| name == column) {
            return Some(format!("the folders at level {} give {column}", level + 1));
        }
        let folders =
            self.found.keys().filter_map(|folder| Some((folder, self.value(column, folder)?)));
        let (folder, value) = folders.min()?;
        Some(format!("the folders give {column} ({value:?} for {folder})"))
    }
}

/// Whether the folders that would be classes are rather cases, cities or a wrapper.
fn are_cases(trails: &[Trail], files: &Files, has_table: bool) -> bool {
    if !has_table && !files.groups.iter().any(|group| group.is_mask || group.is_given) {
        return false;
    }
    let classes: HashSet<_> = trails.iter().filter_map(|trail| trail.class(0)).collect();
    let is_numbered = |name: &&str| name.contains(|c: char| c.is_ascii_digit());
    classes.len() == 1
        || (classes.len() == files.census().count && classes.iter().all(is_numbered))
        || trails.iter().all(|trail| trail.names.contains(&"leftImg8bit"))
}

/// Refuses folders of which two levels could be the classes.
fn check_one_reading(trails: &[Trail]) -> Result<()> {
    let is_around_split = |trail: &&Trail| match (trail.split, &trail.classes[..]) {
        (Some((split, _)), [outer, inner, ..]) => (*outer..*inner).contains(&split),
        _ => false,
    };
    let mut insides: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for trail in trails.iter().filter(|trail| !trail.classes.is_empty()) {
        insides.entry(trail.class(0)).or_default().insert(trail.class(1));
    }
    let first = insides.values().next().filter(|first| first.len() > 1 && !first.contains(&None));
    let are_alike = insides.len() > 1 && insides.values().all(|inside| Some(inside) == first);
    let alike = trails.iter().find(|trail| are_alike && trail.classes.len() > 1);
    let Some(trail) = trails.iter().find(is_around_split).or(alike) else { return Ok(()) };
    let [outer, inner] = [trail.classes[0], trail.classes[1]];
    let cause = format!(
        "in {}, the class could be {:?} or {:?}; choose with ",
        trail.folder, trail.names[outer], trail.names[inner]
    );
    Err(Error::invalid(cause)
        .and_setting(folders(trail, outer))
        .and_text(" or ")
        .and_setting(folders(trail, inner)))
}

/// The option that makes this level the class.
fn folders(trail: &Trail, class: usize) -> Setting {
    let split = trail.split.map(|(level, _)| level);
    let name = |level| match level {
        _ if level == class => LABEL,
        _ if Some(level) == split => SPLIT,
        _ => "_",
    };
    let names: Vec<_> = (0..=class.max(split.unwrap_or(0))).map(name).collect();
    Setting::new("folders").set_to(names.join("/"))
}

/// Refuses a few classes whose files all have the same ids, as `hazy` and `clear` would.
fn check_no_pairs(trails: &[Trail], files: &Files) -> Result<()> {
    /// Fewer files than this agree by chance.
    const MIN_FILES: usize = 4;
    let classes: BTreeSet<_> = trails.iter().filter_map(|trail| trail.class(0)).collect();
    let example = trails.iter().find(|trail| !trail.classes.is_empty());
    let Some(example) = example.filter(|_| (2..=3).contains(&classes.len())) else { return Ok(()) };
    let class_of: HashMap<_, _> =
        trails.iter().map(|trail| (trail.folder, trail.class(0))).collect();
    let hasher = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default();
    // For each class: how many files, the sum of their stems' hashes, and the highest number.
    let mut sums: BTreeMap<_, (usize, u64, u64)> = BTreeMap::new();
    for file in files.samples() {
        let Some(&Some(class)) = class_of.get(paths::parent(&file.path)) else { continue };
        let stem = pairing::stem(&file.path);
        let digits: String = stem.chars().filter(char::is_ascii_digit).collect();
        let number = if digits.is_empty() { 0 } else { digits.parse().unwrap_or(u64::MAX) };
        let (count, sum, highest) = sums.entry(class).or_default();
        *count += 1;
        *sum = sum.wrapping_add(std::hash::BuildHasher::hash_one(&hasher, stem));
        *highest = number.max(*highest);
    }
    let Some(first @ &(count, _, highest)) = sums.values().next() else { return Ok(()) };
    // Many datasets count the files of each class from 0 or 1, perhaps with gaps.
    let are_counted = highest <= 2 * count as u64;
    // But it is hardly chance if the files of just one class are PNGs.
    let is_one_png = count > 1 && files.census().with_extension("png") == count;
    let is_chance = (count < MIN_FILES || are_counted) && !is_one_png;
    if is_chance || sums.values().any(|sums| sums != first) {
        return Ok(());
    }
    let names: Vec<_> = classes.into_iter().collect();
    let cause = format!(
        "the folders {} have files of the same names, so they could be classes, with ",
        names.join(" and ")
    );
    Err(Error::invalid(cause)
        .and_setting(folders(example, example.classes[0]))
        .and_text(", or columns, with ")
        .and_setting(Setting::new("column").set_to(format!("{0}=**/{0}", names[1]))))
}

fn warn_of_lone_classes(trails: &[Trail], sink: &mut Sink) {
    let mut splits: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for trail in trails {
        if let (Some((_, split)), Some(class)) = (trail.split, trail.class(0)) {
            splits.entry(split).or_default().insert(class);
        }
    }
    for (split, classes) in splits.iter().filter(|(_, classes)| classes.len() == 1) {
        if splits.values().any(|others| others.len() > 1 && others.is_disjoint(classes)) {
            let text = "a split's only folder was taken as a class, which another split lacks";
            classes.iter().for_each(|class| sink.warn_at(text, paths::join(split, class)));
        }
    }
}
