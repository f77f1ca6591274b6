//! The names that people give to splits.

const NAMES: &[&str] = &[
    "train",
    "training",
    "trainval",
    "val",
    "valid",
    "validation",
    "minival",
    "dev",
    "eval",
    "test",
    "testing",
    "test-dev",
];

/// The split that a name stands for, without any year: `train` for `Train2017`.
pub(super) fn split_of_name(name: &str) -> Option<&'static str> {
    let bare = name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches(['_', '-']);
    NAMES.iter().copied().find(|split| bare.eq_ignore_ascii_case(split))
}

/// The split of the outermost folder in a path that is named for one.
pub(super) fn split_of_folder(folder: &str) -> Option<&'static str> {
    folder.split('/').find_map(split_of_name)
}

/// The split that is a word of a file's name, as in `train_labels.csv` and `trainLabels.csv`.
pub(super) fn split_in_name(name: &str) -> Option<&'static str> {
    let mut words = name.split(|c: char| !c.is_alphanumeric());
    let start = || name.split(char::is_uppercase).next().and_then(split_of_name);
    words.find_map(split_of_name).or_else(start)
}
