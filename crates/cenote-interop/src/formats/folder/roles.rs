//! The words in the names of folders and files that say what a file is to its row.

use crate::{formats::splits::split_of_name, paths};

/// Folders of samples, beside which another folder is no class.
const SAMPLES: &[&str] = &[
    "image",
    "images",
    "img",
    "imgs",
    "input",
    "inputs",
    "jpegimages",
    "leftimgbit",
    "pngimages",
    "rgb",
    "volumes",
];
/// Folders that are no class unless others beside them are.
const PLAIN: &[&str] = &[
    "audio", "audios", "clips", "data", "dataset", "files", "frames", "jpg", "photos", "pictures",
    "png", "video", "videos", "wav", "wavs",
];
/// Folders of masks or other annotations.
const MASKS: &[&str] = &[
    "annot",
    "annotations",
    "groundtruth",
    "groundtruths",
    "gt",
    "gtcoarse",
    "gtfine",
    "gts",
    "labels",
    "masks",
    "ndmanual",
    "segmentationclass",
    "segmentationobject",
    "segmentations",
    "segs",
    "semantic",
    "stmanual",
    "trimaps",
];
/// The same in words that could also name a class. They are the words in a mask's own name, too.
const MASK: &[&str] = &["ann", "annotation", "label", "manual", "mask", "seg", "segmentation"];
/// Companions that are no masks.
const OTHERS: &[&str] =
    &["caption", "captions", "depth", "depths", "disparity", "normals", "target", "targets"];

pub(super) const SEPARATORS: [char; 4] = ['_', '-', '.', ' '];

/// What a folder's name says.
pub(super) struct Folder {
    /// Its letters in lower case, without any split: `masks` for `Train_Masks_2`.
    pub(super) word: String,
    pub(super) split: Option<&'static str>,
}

/// What the files in a folder, or with a word in their names, are to their rows.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Role {
    pub(super) word: String,
    pub(super) is_mask: bool,
    /// Whether the word is hardly ever a class.
    pub(super) is_clear: bool,
}

impl Folder {
    pub(super) fn named(name: &str) -> Self {
        // The Medical Segmentation Decathlon and nnU-Net have `imagesTr` and `labelsTs`.
        let short = [("Tr", "train"), ("Va", "val"), ("Ts", "test")];
        let short = short.iter().find_map(|(end, split)| Some((name.strip_suffix(end)?, *split)));
        let mut split = split_of_name(name).or(short.map(|(_, split)| split));
        let mut word = String::new();
        for part in short.map_or(name, |(rest, _)| rest).split(|c: char| !c.is_alphabetic()) {
            match split_of_name(part) {
                Some(found) => split = split.or(Some(found)),
                None if matches!(part, "dir" | "part" | "set") => {}
                None => word.push_str(&part.to_lowercase()),
            }
        }
        // As in `trainannot` and `TestImages`.
        for start in ["train", "val", "test"] {
            if let Some(rest) = word.strip_prefix(start)
                && [SAMPLES, MASKS, MASK].iter().any(|words| words.contains(&rest))
            {
                return Self { word: rest.to_owned(), split: Some(start) };
            }
        }
        Self { word, split }
    }

    pub(super) fn holds_samples(&self) -> bool {
        SAMPLES.contains(&&*self.word)
    }

    /// Whether its name says nothing that tells one sample from another.
    pub(super) fn is_plain(&self) -> bool {
        self.holds_samples() || PLAIN.contains(&&*self.word)
    }

    /// Whether it ends like a plain name, as `HAM10000_images_part_1` and `cat_images` do.
    pub(super) fn ends_plainly(&self) -> bool {
        ["images", "input", "data", "dataset"].iter().any(|end| self.word.ends_with(end))
    }

    pub(super) fn role(&self) -> Option<Role> {
        let word = &*self.word;
        let is_clear = MASKS.contains(&word);
        let is_long = MASKS.iter().any(|end| end.len() > 4 && word.ends_with(end));
        let is_mask = is_clear || is_long || MASK.contains(&word);
        (is_mask || OTHERS.contains(&word)).then(|| Role {
            word: word.to_owned(),
            is_mask,
            is_clear,
        })
    }
}

/// The role of the innermost folder that has one. Below `images`, `mask` is a class.
pub(super) fn of_folders<'a>(names: impl Iterator<Item = &'a str>) -> Option<Role> {
    let mut is_among_samples = false;
    let mut found = None;
    for folder in names.map(Folder::named) {
        found = folder.role().filter(|role| role.is_clear || !is_among_samples).or(found);
        is_among_samples |= folder.holds_samples();
    }
    found
}

/// Whether one of a file's folders is clearly one of masks or other annotations.
pub(crate) fn is_in_mask_folder(path: &str) -> bool {
    of_folders(paths::parent(path).split('/')).is_some_and(|role| role.is_clear)
}

/// A stem with a word for a role in it, taken apart.
pub(super) struct Marked<'a> {
    pub(super) role: Role,
    /// The words after that one which all files of its sort have: `labelIds` in `7_gtFine_labelIds`.
    pub(super) tail: &'a str,
    /// The stem without those words.
    pub(super) rest: String,
}

pub(super) fn of_stem(stem: &str) -> Option<Marked<'_>> {
    let mut start = 0;
    for part in stem.split(SEPARATORS) {
        let end = start + part.len();
        let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_in = |words: &[&str]| words.iter().any(|word| letters.eq_ignore_ascii_case(word));
        let is_mask = is_in(MASK) || is_in(MASKS);
        if is_mask || is_in(OTHERS) {
            let role = Role { word: letters.to_ascii_lowercase(), is_mask, is_clear: false };
            let after = stem[end..].trim_start_matches(SEPARATORS);
            let before = stem[..start].trim_end_matches(SEPARATORS);
            let has_tail = !before.is_empty() && !after.contains(|c: char| c.is_ascii_digit());
            if has_tail {
                return Some(Marked { role, tail: after, rest: before.to_owned() });
            }
            let words = [before, &part[letters.len()..], after];
            let words: Vec<_> = words.into_iter().filter(|word| !word.is_empty()).collect();
            return Some(Marked { role, tail: "", rest: words.join("_") });
        }
        start = end + 1;
    }
    None
}

/// A stem without its last word, and that word, if that is no counter: `7` and `sat` for `7_sat`.
pub(super) fn last_word(stem: &str) -> Option<(&str, &str)> {
    let (rest, word) = stem.rsplit_once(SEPARATORS)?;
    // nnU-Net numbers the channels of a case from `_0000`.
    let is_channel = word.len() == 4 && word.starts_with("000");
    (is_channel || word.starts_with(char::is_alphabetic)).then_some((rest, word))
}
