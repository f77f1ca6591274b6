//! Walks down the tree of folders, and tells splits and classes from mere wrappers.

use std::collections::{BTreeSet, HashSet};

use super::roles::Folder;
use crate::formats::splits::split_of_name;

/// Deeper folders than this say nothing.
const MAX_DEPTH: usize = 16;
/// What people call the one folder that a loader needs in a split with no classes.
const UNLABELLED: [&str; 4] = ["unknown", "unlabeled", "unlabelled", "all"];

/// The way to one folder of samples.
#[derive(Clone, Default)]
pub(super) struct Trail<'a> {
    pub(super) folder: &'a str,
    pub(super) names: Vec<&'a str>,
    /// Its level and its name.
    pub(super) split: Option<(usize, &'a str)>,
    /// The levels that could be the class, from the outermost.
    pub(super) classes: Vec<usize>,
    /// Those of them that have no folder beside them.
    lone: Vec<usize>,
    /// Those of the lone ones that hold only folders.
    wrappers: Vec<usize>,
}

impl<'a> Trail<'a> {
    pub(super) fn class(&self, nth: usize) -> Option<&'a str> {
        self.classes.get(nth).map(|level| self.names[*level])
    }
}

pub(super) fn find(folders: &BTreeSet<String>) -> Vec<Trail<'_>> {
    let mut trails = Vec::new();
    for folder in folders {
        let names = folder.split('/').filter(|name| !name.is_empty()).take(MAX_DEPTH).collect();
        trails.push(Trail { folder, names, ..Trail::default() });
    }
    trails.sort_by(|a, b| a.names.cmp(&b.names));
    walk(&mut trails, 0);

    // A name that stands among others somewhere is a class wherever it stands.
    let mut classes = HashSet::new();
    for trail in &trails {
        let first = trail.classes.iter().find(|level| !trail.lone.contains(level));
        classes.extend(first.map(|level| trail.names[*level]));
    }
    for Trail { names, split, classes: levels, lone, wrappers, .. } in &mut trails {
        let has_choice = levels.iter().any(|level| !lone.contains(level));
        levels.retain(|level| {
            let is_in_split = split.is_some_and(|(split, _)| split < *level);
            let is_wrapper = wrappers.contains(level) && (has_choice || !is_in_split);
            let is_filler = is_in_split
                && lone.contains(level)
                && UNLABELLED.contains(&&*names[*level].to_lowercase());
            classes.contains(names[*level]) || !(is_wrapper || is_filler)
        });
    }
    // Inside a class, `test` is a split only if most classes are so divided.
    let is_inside = |trail: &Trail| {
        trail.split.zip(trail.classes.first()).is_some_and(|((split, _), class)| *class < split)
    };
    if 2 * trails.iter().filter(|trail| is_inside(trail)).count() <= trails.len() {
        trails.iter_mut().filter(|trail| is_inside(trail)).for_each(|trail| trail.split = None);
    }
    trails
}

/// Reads the folders at `level` of some sorted trails, which agree above it.
fn walk(trails: &mut [Trail], level: usize) {
    let ended = trails.partition_point(|trail| trail.names.len() <= level);
    let trails = &mut trails[ended..];
    let Some(split) = trails.first().map(|trail| trail.split) else { return };
    let mut children: Vec<_> =
        trails.chunk_by_mut(|a, b| a.names[level] == b.names[level]).collect();
    let folders: Vec<_> =
        children.iter().map(|child| Folder::named(child[0].names[level])).collect();
    let is_lone = children.len() == 1;
    let are_plain = folders.iter().all(Folder::is_plain)
        || folders.iter().all(|folder| folder.ends_plainly() && folder.word == folders[0].word);
    let are_splits = split.is_none() && are_splits(&children, &folders, are_plain, level);
    for (child, folder) in children.iter_mut().zip(&folders) {
        let name = child[0].names[level];
        let repeats_split = is_lone
            && split.is_some_and(|(at, split)| {
                name == child[0].names[at]
                    || folder.split.is_some_and(|word| split.to_lowercase().starts_with(word))
            });
        let is_wrapper = is_lone && child[0].names.len() > level + 1;
        let split = match folder.split {
            Some(word) if split_of_name(name).is_none() => Some(word),
            _ => (!folder.is_plain()).then_some(name),
        };
        for trail in child.iter_mut() {
            if are_splits {
                trail.split = split.map(|split| (level, split));
            } else if !are_plain && !repeats_split {
                trail.classes.push(level);
                trail.lone.extend(is_lone.then_some(level));
                trail.wrappers.extend(is_wrapper.then_some(level));
            }
        }
        walk(child, level + 1);
    }
}

fn are_splits(
    children: &[&mut [Trail]],
    folders: &[Folder],
    are_plain: bool,
    level: usize,
) -> bool {
    let named: Vec<_> = folders.iter().filter(|folder| folder.split.is_some()).collect();
    let Some(first) = named.first() else { return false };
    // `seg_train` and `seg_test` are splits, and `train_station` and `test_tube` are not.
    let is_bare = |folder: &Folder| folder.word.is_empty() || folder.is_plain();
    let alike = named.iter().filter(|folder| folder.word == first.word).count();
    if are_plain || alike > 1 || named.iter().filter(|folder| is_bare(folder)).count() > 1 {
        return true;
    }
    if folders.iter().all(|folder| folder.is_plain() || (folder.split.is_some() && is_bare(folder)))
    {
        return true;
    }
    // One `train` among other names is a class, as in CIFAR-100, unless all hold the same classes.
    let inside = |child: &[Trail]| -> HashSet<String> {
        let names = child.iter().filter_map(|trail| trail.names.get(level + 1));
        names
            .filter(|name| !Folder::named(name).is_plain())
            .map(|name| (*name).to_owned())
            .collect()
    };
    let classes = inside(children[0]);
    is_bare(first) && children.iter().all(|child| !inside(child).is_disjoint(&classes))
}
