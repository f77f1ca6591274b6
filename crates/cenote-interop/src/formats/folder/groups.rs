//! What each file of a source is used for.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use cenote_format::{Error, Result, Setting};

use super::{content::Content, overlap::Overlap, roles};
use crate::{
    formats::{
        leftovers::Leftover,
        pairing::{self, Pairs},
    },
    import::Input,
    paths,
    source::{Entry, Source},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Sample,
    /// A sample that is not included. Its companions must not go to another.
    Excluded,
    /// A file that is no media, and has not been looked at.
    Document,
    Taken,
}

pub(super) struct Files {
    input: Input,
    census: OnceCell<Census>,
    /// For each listed file.
    uses: Vec<Use>,
    /// The name of the samples' column, unless it is that of their kind.
    pub(super) sample_name: Option<String>,
    pub(super) groups: Vec<Group>,
    /// Companions with no sample.
    pub(super) orphans: Vec<Entry>,
    pub(super) rest: Vec<Leftover>,
}

/// What the samples are.
#[derive(Default)]
pub(super) struct Census {
    pub(super) count: usize,
    /// Each with its number of samples, and the first of them.
    pub(super) contents: BTreeMap<Content, (usize, Entry)>,
    /// The number of samples with each extension, in lower case.
    extensions: Vec<(String, usize)>,
    /// Those that samples lie in.
    pub(super) folders: BTreeSet<String>,
}

impl Census {
    fn add(&mut self, input: &Input, file: Entry) {
        /// More than there are extensions of media. DICOM files may each have another.
        const MAX_EXTENSIONS: usize = 64;
        self.count += 1;
        let (folder, extension) = (paths::parent(&file.path), paths::extension(&file.path));
        if self.folders.last().is_none_or(|last| last != folder) && !self.folders.contains(folder) {
            self.folders.insert(folder.to_owned());
        }
        match self.extensions.iter().position(|(known, _)| known.eq_ignore_ascii_case(extension)) {
            Some(at) => self.extensions[at].1 += 1,
            None if self.extensions.len() < MAX_EXTENSIONS => {
                self.extensions.push((extension.to_lowercase(), 1))
            }
            None => {}
        }
        self.contents.entry(Content::of(input, &file.path)).or_insert((0, file)).0 += 1;
    }

    pub(super) fn with_extension(&self, extension: &str) -> usize {
        let found = self.extensions.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension));
        found.map_or(0, |(_, count)| *count)
    }
}

/// The companions that make one column.
pub(super) struct Group {
    pub(super) name: String,
    pub(super) is_mask: bool,
    pub(super) is_given: bool,
    pub(super) source: Source,
    pub(super) pairs: Pairs,
}

/// Files that may be a group. There is at least one.
pub(super) struct Candidates {
    pub(super) source: Source,
    pub(super) files: Vec<Entry>,
    /// Their places in the listing, if they could be samples.
    places: Vec<usize>,
}

/// What is left out of the stems of samples and companions, so that they agree.
pub(super) struct Stems {
    /// Whether a sample loses its last word, as `7_leftImg8bit` must.
    is_sample_short: bool,
    is_companion_short: bool,
}

impl Stems {
    pub(super) const WHOLE: Self = Self::new(false, false);
    pub(super) const SHORT_COMPANIONS: Self = Self::new(false, true);
    const SHORT_SAMPLES: Self = Self::new(true, false);
    pub(super) const SHORT: Self = Self::new(true, true);

    const fn new(is_sample_short: bool, is_companion_short: bool) -> Self {
        Self { is_sample_short, is_companion_short }
    }

    fn of_sample(&self, path: &str) -> String {
        shortened(pairing::stem(path), self.is_sample_short)
    }

    fn of_companion(&self, input: &Input, path: &str) -> String {
        let stem = pairing::stem(path);
        // A caption may repeat the role in its image's name, as `with_mask_7.txt` does.
        let marked = roles::of_stem(stem)
            .filter(|_| self.is_sample_short || Content::of(input, path) != Content::Other);
        shortened(marked.as_ref().map_or(stem, |marked| &marked.rest), self.is_companion_short)
    }
}

fn shortened(stem: &str, is_short: bool) -> String {
    roles::last_word(stem).filter(|_| is_short).map_or(stem, |(rest, _)| rest).to_owned()
}

impl Group {
    pub(super) fn new(name: &str, is_mask: bool, candidates: &Candidates, pairs: Pairs) -> Self {
        let source = candidates.source.clone();
        Self { name: name.to_owned(), is_mask, is_given: false, source, pairs }
    }
}

impl Candidates {
    pub(super) fn apart(source: &Source, files: Vec<Entry>) -> Self {
        Self { source: source.clone(), files, places: Vec::new() }
    }

    pub(super) fn mostly_fit(&self, pairs: &Pairs) -> bool {
        2 * pairs.orphans.len() < self.files.len()
    }
}

impl Files {
    pub(super) fn new(input: &Input) -> Self {
        let source = &input.source;
        let overlap = Overlap::of(input);
        let is_annotation =
            |path: &str| overlap.as_ref().is_some_and(|both| both.is_annotation(path));
        let use_of = |Entry { path, .. }: Entry| {
            let is_sample = Content::of(input, &path) != Content::Other;
            if is_annotation(&path) {
                Use::Taken
            } else if input.includes(&path) {
                if is_sample { Use::Sample } else { Use::Document }
            } else if is_sample && !roles::is_in_mask_folder(&path) {
                Use::Excluded
            } else {
                Use::Taken
            }
        };
        let uses = source.files().iter().map(use_of).collect();
        let (sample_name, groups, orphans, rest) = Default::default();
        Self {
            input: input.clone(),
            census: OnceCell::new(),
            uses,
            sample_name,
            groups,
            orphans,
            rest,
        }
    }

    /// The files of one use, each after its place in the listing.
    pub(super) fn with_use(&self, wanted: Use) -> impl Iterator<Item = (usize, Entry)> {
        let end = self.uses.iter().rposition(|used| *used == wanted).map_or(0, |last| last + 1);
        let files = self.input.source.files().iter().take(end).enumerate();
        files.filter(move |(at, _)| self.uses[*at] == wanted)
    }

    /// Sorted by path.
    pub(super) fn samples(&self) -> impl Iterator<Item = Entry> {
        self.with_use(Use::Sample).map(|(_, file)| file)
    }

    pub(super) fn excluded(&self) -> impl Iterator<Item = Entry> {
        self.with_use(Use::Excluded).map(|(_, file)| file)
    }

    pub(super) fn census(&self) -> &Census {
        self.census.get_or_init(|| {
            let mut census = Census::default();
            self.samples().for_each(|file| census.add(&self.input, file));
            census.contents.remove(&Content::Undecodable);
            census
        })
    }

    fn set_use(&mut self, places: &[usize], used: Use) {
        for at in places {
            self.uses[*at] = used;
            self.census.take();
        }
    }

    pub(super) fn take(&mut self, files: Vec<(usize, Entry)>) -> Candidates {
        let (places, files): (Vec<_>, _) = files.into_iter().unzip();
        self.set_use(&places, Use::Taken);
        Candidates { source: self.input.source.clone(), files, places }
    }

    pub(super) fn take_if(&mut self, is_wanted: impl Fn(&str) -> bool) -> Candidates {
        self.take(self.with_use(Use::Sample).filter(|(_, file)| is_wanted(&file.path)).collect())
    }

    /// Makes them samples.
    pub(super) fn give_back(&mut self, candidates: &Candidates) {
        self.set_use(&candidates.places, Use::Sample);
    }

    /// Leaves them to be explained in another way.
    pub(super) fn leave(&mut self, candidates: Candidates, is_data: bool) {
        for mut file in candidates.files.into_iter().map(Leftover::new) {
            file.is_data |= is_data;
            self.rest.push(file);
        }
    }

    pub(super) fn pair(&self, input: &Input, files: &Candidates, stems: &Stems) -> Result<Pairs> {
        let samples = (self.samples().chain(self.excluded()), |path: &str| stems.of_sample(path));
        let companions =
            (files.files.iter().cloned(), |path: &str| stems.of_companion(input, path));
        Pairs::by_stems(samples, companions, |path| input.includes(path)).map_err(|error| {
            error
                .and_text("; or say which files are which with ")
                .and_setting(Setting::new("column"))
        })
    }

    /// Pairs by whole stems, or if most do not fit so, by stems without their last words.
    pub(super) fn pair_loosely(&self, input: &Input, files: &Candidates) -> Result<Pairs> {
        let whole = self.pair(input, files, &Stems::WHOLE)?;
        if whole.len() > 0 {
            return Ok(whole);
        }
        // The last word must be a tag that all have, and no part of a name.
        let has_tag = |path: &str| roles::last_word(pairing::stem(path)).is_some();
        let are_samples_tagged = self.samples().all(|file| has_tag(&file.path));
        let are_tagged =
            files.files.len() > 1 && files.files.iter().all(|file| has_tag(&file.path));
        let first = &files.files[0].path;
        let is_marked = Content::of(input, first) != Content::Other
            || roles::of_stem(pairing::stem(first)).is_some();
        for (stems, applies) in [
            (Stems::SHORT_SAMPLES, are_samples_tagged && (is_marked || are_tagged)),
            (Stems::SHORT_COMPANIONS, are_tagged),
            (Stems::SHORT, are_samples_tagged && are_tagged),
        ] {
            if applies {
                let pairs = self.pair(input, files, &stems)?;
                if files.mostly_fit(&pairs) {
                    return Ok(pairs);
                }
            }
        }
        Ok(whole)
    }

    pub(super) fn first_pair<'p>(&self, pairs: &'p Pairs) -> Option<(String, &'p Entry)> {
        self.samples().find_map(|sample| pairs.of(&sample.path).map(|file| (sample.path, file)))
    }

    pub(super) fn add(&mut self, mut group: Group) {
        self.orphans.append(&mut group.pairs.orphans);
        if group.pairs.len() > 0 {
            self.groups.push(group);
        }
    }

    /// The error for files that can be no class, and pair with nothing.
    pub(super) fn unpaired(&self, candidates: &Candidates) -> Error {
        let sample = self.samples().next().map(|file| file.path).unwrap_or_default();
        let cause = format!(
            "files like {} do not have the names of files like {sample}; pair them with ",
            candidates.files[0].path
        );
        Error::invalid(cause)
            .and_setting(Setting::new("column"))
            .and_text(", make their folders classes with ")
            .and_setting(Setting::new("folders"))
            .and_text(", or leave them out with ")
            .and_setting(Setting::new("exclude"))
    }

    /// Calls the only group of masks `mask`, or of several the one that has the classes.
    pub(super) fn name_masks(&mut self) {
        if self.groups.iter().any(|group| group.name == "mask") {
            return;
        }
        let mut masks: Vec<_> =
            self.groups.iter_mut().filter(|group| group.is_mask && !group.is_given).collect();
        if masks.len() > 1 {
            masks
                .retain(|group| matches!(&*group.name, "masks" | "labelIds" | "segmentationclass"));
        }
        if let Some(group) = masks.first_mut() {
            "mask".clone_into(&mut group.name);
        }
    }
}
