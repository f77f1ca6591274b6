//! Finds the tables that name samples, and the column in which each does.

use std::collections::HashSet;

use cenote_format::{Content, Context, Error, Result, Setting};
use cenote_tables::engine::Finding;

use super::finder::Finder;
use crate::{
    formats::{
        leftovers::{self, Leftover},
        parquet::is_parquet,
        peek::{self, Peek},
        splits::split_in_name,
        tables::{Columns, fields::folder_of},
    },
    import::{Input, Type, refuse_unused},
    paths,
};

/// The rows that show which column names the samples.
const SAMPLED_ROWS: u64 = 1000;
/// After so many tables that name no samples, the others are not opened.
const MAX_MISSES: usize = 50;
/// What the rows of a training log are counted by.
const PROGRESS: [&str; 4] = ["epoch", "step", "iter", "iteration"];

/// Tables of one format, which name samples in the same column. There is at least one.
pub(super) struct Tables {
    pub(super) key: String,
    pub(super) paths: Vec<String>,
}

/// Takes the tables that name samples out of `rest`.
pub(super) fn take_tables(
    input: &Input,
    finder: &Finder,
    rest: &mut Vec<Leftover>,
    columns: &Columns,
) -> Result<Vec<Tables>> {
    let mut found: Vec<Tables> = Vec::new();
    let mut misses = 0;
    let is_named = input.annotations.is_some() && !input.documents().is_folder();
    for mut file in std::mem::take(rest) {
        let path = &file.entry.path;
        let is_tried = (is_named || (file.is_data && misses < MAX_MISSES))
            && peek::may_describe_files(input, path);
        let is_table = leftovers::is_table(path) || is_parquet(path);
        let key = match is_tried.then(|| Peek::of(input, path, Some(SAMPLED_ROWS))) {
            Some(Ok(peek)) if !is_named && lists_classes(&peek, path, finder)? => {
                file.is_data = false;
                None
            }
            Some(Ok(peek)) => {
                let is_meant = is_named || split_in_name(paths::file_name(path)).is_some();
                key_of(&peek, folder_of(input, path), is_meant, finder, columns).within(|| path)?
            }
            Some(Err(error)) if is_table => return Err(error),
            _ => None,
        };
        if let Some(key) = key {
            let is_alike = |tables: &&mut Tables| {
                tables.key == key && peek::text_format(&tables.paths[0]) == peek::text_format(path)
            };
            match found.iter_mut().find(is_alike) {
                Some(tables) => tables.paths.push(file.entry.path),
                None => found.push(Tables { key, paths: vec![file.entry.path] }),
            }
        } else if is_named && is_table {
            let cause =
                format!("{path}: no column has the names of the source's files; name it with ");
            return Err(
                Error::invalid(cause).and_setting(Setting::new("type").set_to("COLUMN=image"))
            );
        } else {
            misses += usize::from(is_tried);
            rest.push(file);
        }
    }
    if found.is_empty() {
        refuse_csv_options(input)?;
    }
    Ok(found)
}

fn refuse_csv_options(input: &Input) -> Result<()> {
    let table = &input.options.table;
    let given = [
        ("delimiter", table.delimiter.is_some()),
        ("decimal", table.decimal.is_some()),
        ("header", table.header.is_some()),
        ("quoting", table.quoting.is_some()),
    ];
    refuse_unused("a folder with no table of its files", &given)
}

/// Whether `--type` says that a column names media.
pub(super) fn is_given_media(columns: &Columns, name: &str) -> bool {
    matches!(columns.given(name), Some(Type::Kind(kind)) if kind.content() == Content::Media)
}

/// Whether a table has a row for each class folder, as `0,cat` and `1,dog` are.
fn lists_classes(peek: &Peek, path: &str, finder: &Finder) -> Result<bool> {
    let name = paths::file_name(path).to_lowercase();
    if !["label", "class", "categor", "name", "map"].iter().any(|word| name.contains(word)) {
        return Ok(false);
    }
    let mut has_folders = false;
    for at in 0..peek.findings.len() {
        let cells = peek.texts(at)?;
        let distinct: HashSet<_> = cells.iter().map(String::as_str).collect();
        let is_number = peek.findings[at].column.dtype().is_some();
        let are_files = !is_number && cells.iter().all(|cell| finder.knows("", cell));
        if cells.is_empty() || distinct.len() < cells.len() || are_files {
            return Ok(false);
        }
        let folders = finder.folder_names().filter(|name| distinct.contains(name));
        has_folders |= 2 * folders.collect::<HashSet<_>>().len() > cells.len().max(2);
    }
    Ok(has_folders)
}

/// Whether a column's name says that it has ids, as `ImageId` does and `image_width` does not.
fn is_named_for_files(name: &str, is_number: bool) -> bool {
    let lower = name.to_lowercase();
    let words = ["name", "file", "path", "image", "img", "key"];
    let is_id = lower.ends_with("id") && !lower.ends_with("valid");
    if !is_number {
        return is_id || words.iter().any(|word| lower.contains(word));
    }
    let is_of_classes = ["class", "label", "categor"].iter().any(|word| lower.contains(word));
    (is_id && !is_of_classes) || words.iter().any(|word| lower.ends_with(word))
}

/// Whether these are all the numbers from 0 or 1 up.
fn is_counter(names: &HashSet<&String>) -> bool {
    let start = usize::from(!names.contains(&"0".to_owned()));
    (start..start + names.len()).all(|number| names.contains(&number.to_string()))
}

/// The column whose cells name samples, if one does. `is_meant` says that the table was given, or
/// is named for a split, so that it is about the samples however few it has.
fn key_of(
    peek: &Peek,
    folder: &str,
    is_meant: bool,
    finder: &Finder,
    columns: &Columns,
) -> Result<Option<String>> {
    let mut ranked = Vec::new();
    for (at, Finding { column, .. }) in peek.findings.iter().enumerate() {
        let name = column.name();
        let cells = peek.texts(at)?;
        let names: HashSet<_> = cells.iter().collect();
        let hits = names.iter().filter(|name| finder.knows(folder, name)).count();
        if is_given_media(columns, name) && hits > 0 {
            return Ok(Some(name.to_owned()));
        }
        let lower = name.to_lowercase();
        let is_number = column.dtype().is_some();
        let is_named_so = is_named_for_files(name, is_number);
        // A column of classes, epochs or counts has some of the numbers that files have, too.
        let has_most = is_meant || 2 * hits >= finder.sample_count().min(SAMPLED_ROWS as usize);
        let is_first = at == 0 && hits == cells.len() && !PROGRESS.contains(&&*lower);
        let is_plausible = !is_number
            || (is_named_so && (has_most || !is_counter(&names)))
            || (is_first && has_most);
        if is_plausible && hits > 0 && 2 * hits >= names.len().min(finder.sample_count()) {
            ranked.push(((hits, !is_number, is_named_so && !lower.starts_with("unnamed")), name));
        }
    }
    ranked.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    match ranked[..] {
        // Two columns of text agree on the files, but two of numbers need not.
        [(rank @ (_, false, _), first), (other, second), ..] if rank == other => {
            let cause =
                format!("the files could be those of {first:?} or of {second:?}; choose with ");
            Err(Error::invalid(cause)
                .and_setting(Setting::new("type").set_to(format!("{first}=image"))))
        }
        _ => Ok(ranked.first().map(|(_, name)| (*name).to_owned())),
    }
}
