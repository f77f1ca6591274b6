//! Finds the file that a name stands for, and the files that belong in one row.
//!
//! - An [`Index`] finds what a table or an annotation file names: `images/1/x.png`, or `x`.
//! - [`Pairs`] gives each sample its companion: a mask, a caption or a file of boxes.
//!
//! Both take the file with that path, or else the one with that stem whose folders agree. If two fit
//! equally well, it is an error. A look-up weighs a few files, however many share its stem.

mod index;
mod words;

use std::collections::{HashMap, HashSet, hash_map};

use cenote_format::{Error, Result, Setting};

pub(super) use self::{index::Index, words::stem};
use self::{
    index::{Fit, Sought},
    words::folders,
};
use crate::{paths, source::Entry};

/// The companion of each sample that has one.
///
/// `a.jpg` goes with `a.xml`, `a.jpg.xml` or `a_mask.png`. They may lie side by side, or in folders
/// that mirror each other, as `images/train/cat` and `labels/train/cat` do.
#[derive(Default)]
pub(crate) struct Pairs {
    by_sample: HashMap<Box<str>, (Entry, Fit)>,
    /// The companions that no sample has, sorted.
    pub(crate) orphans: Vec<Entry>,
}

impl Pairs {
    /// Pairs two sets of files, which may be of different sources.
    ///
    /// Give all samples, and say with `is_included` which are wanted. Otherwise the companion of one
    /// that is left out could go to its namesake in another folder.
    pub(crate) fn new(
        samples: impl Iterator<Item = Entry>,
        companions: impl Iterator<Item = Entry>,
        is_included: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let stem = |path: &str| stem(path).to_owned();
        Self::by_stems((samples, stem), (companions, stem), is_included)
    }

    /// Like [`new`](Self::new), where each set has its own way from a path to its stem.
    pub(crate) fn by_stems(
        (samples, sample_stem): (impl Iterator<Item = Entry>, impl Fn(&str) -> String),
        (companions, companion_stem): (impl Iterator<Item = Entry>, impl Fn(&str) -> String),
        is_included: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let companions: Vec<_> = companions.collect();
        let mut pairs = Self::default();
        if companions.is_empty() {
            return Ok(pairs);
        }
        // A folder that only one side has, such as `images` or `labels`, tells no samples apart.
        let shared: HashSet<_> = companions.iter().flat_map(|file| folders(&file.path)).collect();
        let index = Index::keyed(samples, &sample_stem, |folder| shared.contains(folder));
        pairs.by_sample.reserve(companions.len());
        for file in companions {
            let stem = companion_stem(&file.path);
            let mut best = Vec::new();
            for (stem, extension) in index.readings(&stem) {
                let split = words::split_of(&file.path);
                let sought = Sought { path: &file.path, stem, extension, split };
                best = index.best(&sought, |path| Some(sample_stem(path) == stem));
                if !best.is_empty() {
                    break;
                }
            }
            if best.is_empty() {
                pairs.orphans.push(file);
                continue;
            }
            best.retain(|(sample, _)| is_included(&sample.path));
            // Previews and plots often have the names of the images that they show.
            if best.iter().any(|(sample, _)| words::is_in_images(&sample.path)) {
                best.retain(|(sample, _)| words::is_in_images(&sample.path));
            }
            match best[..] {
                [] => {}
                [(sample, fit)] => pairs.add(&sample.path, file, fit)?,
                [(first, _), (second, _), ..] => {
                    let cause = format!(
                        "{} could belong to {} or to {}; rename one, or choose with ",
                        file.path, first.path, second.path
                    );
                    return Err(Error::invalid(cause).and_setting(Setting::new("include")));
                }
            }
        }
        pairs.orphans.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(pairs)
    }

    fn add(&mut self, sample: &str, file: Entry, fit: Fit) -> Result<()> {
        let mut held = match self.by_sample.entry(sample.into()) {
            hash_map::Entry::Occupied(held) => held,
            hash_map::Entry::Vacant(free) => {
                free.insert((file, fit));
                return Ok(());
            }
        };
        let (rival, rival_fit) = held.get();
        if fit == *rival_fit {
            return Err(Error::invalid(format!(
                "both {} and {} could be the .{} file of {sample}; move one away, or name the \
                 right folder with ",
                rival.path,
                file.path,
                paths::extension(&file.path)
            ))
            .and_setting(Setting::new("annotations")));
        }
        let loser = if fit > *rival_fit { held.insert((file, fit)).0 } else { file };
        self.orphans.push(loser);
        Ok(())
    }

    /// The companion of the sample with this path.
    pub(crate) fn of(&self, sample: &str) -> Option<&Entry> {
        self.by_sample.get(sample).map(|(file, _)| file)
    }

    /// How many samples have one.
    pub(crate) fn len(&self) -> usize {
        self.by_sample.len()
    }
}

#[cfg(test)]
mod tests;
