//! Which level of folders is the class, and which the split.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use cenote_format::{Column, Error, Kind, Result, Setting};

use super::{
    doubts,
    groups::Files,
    roles::SEPARATORS,
    trails::{self, Trail},
};
use crate::{
    formats::pairing,
    import::{Input, Sink},
    paths,
    source::Entry,
};

pub(super) const LABEL: &str = "label";
pub(super) const SPLIT: &str = "split";

#[derive(Default)]
pub(super) struct Levels {
    /// Sorted.
    pub(super) classes: BTreeSet<String>,
    /// The column of each level, if the user has given them.
    given: Vec<String>,
    /// Whether `label` is given for the level of the files themselves.
    is_label_in_names: bool,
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
            let mut levels = Self::of_trails(input, folders, Vec::new());
            levels.read_names(files)?;
            return Ok(levels);
        }
        let mut trails = trails::find(folders);
        let doubt = check_one_reading(&trails).and_then(|()| check_no_pairs(&trails, files));
        if are_cases(&trails, files, has_table) || (has_table && doubt.is_err()) {
            trails.iter_mut().for_each(|trail| trail.classes.clear());
        } else {
            doubt?;
        }
        doubts::compare_splits(&trails, sink)?;
        Ok(Self::of_trails(input, folders, trails))
    }

    /// For rows that are no single files, and lie in these folders.
    pub(super) fn of_folders(input: &Input, folders: &BTreeSet<String>) -> Self {
        let is_given = input.options.layout.folders.is_some();
        let mut trails = if is_given { Vec::new() } else { trails::find(folders) };
        if are_patients(&trails) {
            trails.iter_mut().for_each(|trail| trail.classes.clear());
        }
        Self::of_trails(input, folders, trails)
    }

    /// Takes the classes from the files' names if no folder is at their level, and refuses any
    /// other level that was given and that no file has.
    fn read_names(&mut self, files: &Files) -> Result<()> {
        let depth = |folder: &String| folder.split('/').filter(|name| !name.is_empty()).count();
        let deepest = files.census().folders.iter().map(depth).max().unwrap_or(0);
        for (level, name) in self.given.iter().enumerate().skip(deepest) {
            if name == LABEL && level == deepest {
                self.is_label_in_names = true;
                let class = |file: Entry| class_in_name(&file.path).map(str::to_owned);
                self.classes.extend(files.samples().filter_map(class));
            }
            if name != "_" && (name != LABEL || self.classes.is_empty()) {
                let cause = format!(": no file lies {} folders deep, to give {name}", level + 1);
                return Err(Error::invalid("")
                    .and_setting(Setting::new("folders"))
                    .and_text(cause));
            }
        }
        Ok(())
    }

    /// The levels as they could be given, with another name for that of the classes.
    pub(super) fn renaming_label(&self, name: &str) -> String {
        let mut levels: Vec<_> = self.given.iter().map(String::as_str).collect();
        let classed = self.found.iter().filter_map(|(folder, found)| Some((folder, found.class?)));
        if let Some((folder, class)) = classed.min() {
            let split = self.found[folder].split.as_deref();
            let level = |(at, folder): (usize, &str)| match split {
                _ if at == class => LABEL,
                Some(split) if folder.contains(split) => SPLIT,
                _ => "_",
            };
            levels = folder.split('/').enumerate().map(level).collect();
        }
        levels
            .iter()
            .map(|level| if *level == LABEL { name } else { level })
            .collect::<Vec<_>>()
            .join("/")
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

    /// What a column is for a file.
    pub(super) fn value<'a>(&'a self, column: &str, path: &'a str) -> Option<&'a str> {
        if self.is_label_in_names && column == LABEL {
            return class_in_name(path);
        }
        self.value_in(column, paths::parent(path))
    }

    /// What a column is for the samples in a folder.
    pub(super) fn value_in<'a>(&'a self, column: &str, folder: &'a str) -> Option<&'a str> {
        match self.level(column, folder) {
            Some(level) => folder.split('/').nth(level).filter(|name| !name.is_empty()),
            None => self.found.get(folder).filter(|_| column == SPLIT)?.split.as_deref(),
        }
    }

    /// Says where a column comes from, if it comes from folders.
    pub(super) fn explain(&self, column: &str) -> Option<String> {
        if self.is_label_in_names && column == LABEL {
            return Some("the files' names, up to their numbers, give label".to_owned());
        }
        if let Some(level) = self.given.iter().position(|name| name == column) {
            return Some(format!("the folders at level {} give {column}", level + 1));
        }
        let folders =
            self.found.keys().filter_map(|folder| Some((folder, self.value_in(column, folder)?)));
        let (folder, value) = folders.min()?;
        Some(format!("the folders give {column} ({value:?} for {folder})"))
    }
}

/// What comes before the number in a file's name: `great_dane` in `great_dane_12.jpg`.
pub(super) fn class_in_name(path: &str) -> Option<&str> {
    let stem = pairing::stem(path);
    let is_in_number = |c: char| c.is_ascii_digit() || SEPARATORS.contains(&c) || "()".contains(c);
    Some(stem.trim_end_matches(is_in_number)).filter(|class| !class.is_empty() && *class != stem)
}

/// Whether the folders above some scans all have ids for names, such as `patient001`.
fn are_patients(trails: &[Trail]) -> bool {
    let is_id = |name: &str| name.split(|c: char| !c.is_ascii_digit()).any(|run| run.len() >= 3);
    trails.iter().filter_map(|trail| trail.class(0)).all(is_id)
}

/// Whether the folders that would be classes are rather cases, cities or a wrapper.
fn are_cases(trails: &[Trail], files: &Files, has_table: bool) -> bool {
    let mut contents = files.census().contents.keys();
    if contents.all(|content| content.kind() == Some(Kind::Volume)) && are_patients(trails) {
        return true;
    }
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
