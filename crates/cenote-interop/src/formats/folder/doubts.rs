//! Signs that the classes which folders give are not what was meant.

use std::collections::{BTreeMap, BTreeSet};

use cenote_format::{Error, Result, Setting};

use super::{groups::Files, levels::class_in_name, trails::Trail};
use crate::{import::Sink, paths};

/// Refuses one class that two splits spell differently, and warns of one that training lacks.
pub(super) fn compare_splits(trails: &[Trail], sink: &mut Sink) -> Result<()> {
    let mut splits: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for trail in trails {
        if let (Some((_, split)), Some(class)) = (trail.split, trail.class(0)) {
            splits.entry(split).or_default().insert(class);
        }
    }
    let Some((&largest, known)) = splits
        .iter()
        .max_by_key(|(split, classes)| (split.to_lowercase().starts_with("train"), classes.len()))
    else {
        return Ok(());
    };
    let spellings: BTreeMap<_, _> = known.iter().map(|class| (plain(class), *class)).collect();
    for (split, classes) in &splits {
        for class in classes.difference(known) {
            let folder = paths::join(split, class);
            if let Some(twin) = spellings.get(&plain(class)).filter(|twin| !classes.contains(*twin))
            {
                let cause = format!(
                    "{folder} and {largest}/{twin} look like one class; rename one of them, or \
                     make them two by naming the levels with "
                );
                return Err(Error::invalid(cause).and_setting(Setting::new("folders")));
            }
            sink.warn_at("a folder was taken as a class, which another split lacks", folder);
        }
    }
    Ok(())
}

/// A name without its case, its separators and a plural's ending.
fn plain(class: &str) -> String {
    let letters = class.to_lowercase().replace(['_', '-', ' '], "");
    letters.strip_suffix('s').unwrap_or(&letters).to_owned()
}

/// Points out names such as `cat.0.jpg` and `dog.0.jpg` in one folder, where nothing gives a class.
pub(super) fn warn_of_classes_in_names(files: &Files, sink: &mut Sink) {
    let mut last: Option<String> = None;
    for file in files.samples() {
        let Some(class) = class_in_name(&file.path) else { continue };
        if class.contains(|c: char| c.is_ascii_digit()) {
            return;
        }
        let is_other = |last: &String| {
            paths::parent(last) == paths::parent(&file.path) && class_in_name(last) != Some(class)
        };
        if last.as_ref().is_some_and(is_other) {
            let text = "the files' names may begin with their classes; to read them so, give the \
                        levels of folders, with one more for the label";
            return sink.warn_at(text, file.path);
        }
        last = Some(file.path);
    }
}
