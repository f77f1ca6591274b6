//! The parts of a path that pairing goes by.

use crate::{formats::splits::split_of_name, paths};

/// Words that say what a file is to its row, and not which row that is.
const ROLES: &[&str] = &[
    "image",
    "img",
    "volume",
    "mask",
    "seg",
    "segmentation",
    "gt",
    "label",
    "annotation",
    "caption",
];

/// A file's name without its extension, of which `.nii.gz` is one.
pub(crate) fn stem(path: &str) -> &str {
    let stem = paths::stem(paths::file_name(path));
    if paths::has_extension(path, &["gz"]) { paths::stem(stem) } else { stem }
}

/// The names of a file's folders, from the innermost outwards.
pub(super) fn folders(path: &str) -> impl Iterator<Item = &str> {
    paths::parent(path).rsplit('/').filter(|name| !name.is_empty())
}

/// Whether a file is in the folder where YOLO or Pascal VOC keeps its images.
pub(super) fn is_in_images(path: &str) -> bool {
    folders(path).any(|name| name.eq_ignore_ascii_case("images") || name == "JPEGImages")
}

/// A stem without the words for its role: `7` for `img_7`, `7_mask` and `mask7`.
pub(super) fn bare(stem: &str) -> String {
    let mut bare = String::with_capacity(stem.len() + 32);
    for word in stem.split(['_', '-', '.', ' ']) {
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_role = ROLES.iter().any(|role| letters.eq_ignore_ascii_case(role));
        let kept = if is_role { &word[letters.len()..] } else { word };
        if !kept.is_empty() {
            bare.extend([if bare.is_empty() { "" } else { "_" }, kept]);
        }
    }
    bare
}

/// The split of the innermost folder that has one as a word.
pub(super) fn split_of(path: &str) -> Option<&'static str> {
    folders(path).find_map(split_of_folder)
}

/// The first letters of a split in a folder's name, which `val` and `validation_masks` share.
pub(super) fn split_of_folder(name: &str) -> Option<&'static str> {
    name.split(['_', '-', '.', ' ']).find_map(split_of_name).map(|split| &split[..3])
}
