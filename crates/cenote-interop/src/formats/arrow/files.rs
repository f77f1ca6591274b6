//! Arrow and Feather files, and the folders of them that Hugging Face's `save_to_disk` writes.

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use cenote_format::{Context, Error, Result, Setting};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value as Json, json};

use super::{
    Nestings, Origin, Table,
    ipc::IpcFile,
    stream::{mapping_of, take_classes},
};
use crate::{
    Format,
    formats::tables::{self, Columns, fields::folder_of, split_of_file},
    import::{Input, Place, Sink},
    paths,
    source::{Entry, Source},
};

/// Beside a saved `Dataset`'s files, which it lists.
const STATE: &str = "state.json";
/// Beside them too, with their features.
const INFO: &str = "dataset_info.json";
/// Beside the folders of a `DatasetDict`'s splits.
const SPLITS: &str = "dataset_dict.json";

#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    files: Vec<DataFile>,
}

#[derive(Deserialize)]
struct DataFile {
    filename: String,
}

#[derive(Deserialize)]
struct Splits {
    splits: Vec<String>,
}

pub(in crate::formats) fn is_arrow(path: &str) -> bool {
    paths::has_extension(path, &["arrow", "arrows", "feather", "ipc"])
}

/// The format of a source that holds a saved `Dataset`, whose JSON files are no data.
pub(in crate::formats) fn format_of_saved(input: &Input) -> Option<Format> {
    let files = input.documents().files();
    let has =
        |file: &Entry, name| files.get(&paths::join(paths::parent(&file.path), name)).is_some();
    let mut included =
        files.iter().filter(|file| is_arrow(&file.path) && input.includes(&file.path));
    included.next().filter(|file| has(file, INFO)).map(|_| Format::Arrow)
}

/// A JSON file in a folder, if it is there.
fn read_json<T: DeserializeOwned>(source: &Source, folder: &str, name: &str) -> Result<Option<T>> {
    let path = paths::join(folder, name);
    let read = || {
        serde_json::from_str(&source.read_text(&path)?).map_err(|error| {
            Error::invalid(format!("it is not as Hugging Face writes it: {error}"))
        })
    };
    source.files().get(&path).map(|_| read()).transpose().within(|| &path)
}

/// The files that hold rows. A saved `Dataset` names its own, and may have caches beside them.
fn data_files(input: &Input) -> Result<Vec<Entry>> {
    let source = input.documents();
    let mut files = input.files("Arrow files", is_arrow)?;
    if source.is_folder() {
        files.retain(|file| !paths::file_name(&file.path).starts_with("cache-"));
    }
    let lacks = |path: &str| Error::not_found(format!("{path} is missing from the saved dataset"));
    for Entry { path, .. } in source.files().iter() {
        let folder = paths::parent(&path);
        if paths::file_name(&path) == SPLITS {
            let splits = read_json::<Splits>(source, folder, SPLITS)?.into_iter();
            for split in splits.flat_map(|all| all.splits) {
                let split = paths::join(folder, &split);
                if source.files().under(&split).next().is_none() && input.includes(&split) {
                    return Err(lacks(&split)
                        .and_text("; choose the other splits with ")
                        .and_setting(Setting::new("include")));
                }
            }
        } else if paths::file_name(&path) == STATE
            && let Ok(Some(state)) = read_json::<State>(source, folder, STATE)
        {
            let listed = state.files.iter().map(|file| paths::join(folder, &file.filename));
            let listed: Vec<_> = listed.filter(|path| input.includes(path)).collect();
            files.retain(|file| paths::parent(&file.path) != folder);
            for path in listed {
                files.push(source.files().get(&path).ok_or_else(|| lacks(&path))?);
            }
        }
    }
    files.sort_by(|a, b| paths::parent(&a.path).cmp(paths::parent(&b.path)));
    Ok(files)
}

/// Opens a file, whose schema gets the features that are saved beside it.
fn open<'a>(input: &'a Input, path: &str) -> Result<(IpcFile<'a>, SchemaRef)> {
    let source = input.documents();
    let file = IpcFile::open(input, &source.file(path)?)?;
    let mut schema = (*file.schema).clone();
    let info = read_json::<Json>(source, paths::parent(path), INFO)?;
    if let Some(info) = info.filter(|info| info["features"].is_object()) {
        schema.metadata.insert("huggingface".to_owned(), json!({"info": info}).to_string());
    }
    Ok((file, Arc::new(schema)))
}

pub(in crate::formats) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let files = data_files(input)?;
    let mut columns = Columns::new(input)?;
    let mut nestings = Nestings::default();
    let mut readable = Vec::new();
    let mut rows = 0;
    tables::each_file(&files, sink, |entry, _| {
        let (mut file, schema) = open(input, &entry.path)?;
        let mapping = mapping_of(&schema)?;
        columns.check_count(mapping.columns.len())?;
        let mut undecided = Nestings::undecided(input, &mapping);
        while !undecided.is_empty()
            && rows < tables::rows_to_survey(input)
            && let Some(batch) = file.next_batch()?
        {
            for column in &mut undecided {
                nestings.survey(column, batch.column(column.field()))?;
            }
            rows += batch.num_rows() as u64;
        }
        readable.push(entry.clone());
        Ok(())
    })?;
    tables::each_file(&readable, sink, |entry, sink| {
        read(input, &entry.path, &nestings, &mut columns, sink)
    })?;
    if readable.is_empty() { Ok(()) } else { columns.finish() }
}

fn read(
    input: &Input,
    path: &str,
    nestings: &Nestings,
    columns: &mut Columns,
    sink: &mut Sink,
) -> Result<()> {
    let (mut file, schema) = open(input, path)?;
    let mut mapping = mapping_of(&schema)?;
    let mut next = file.next_batch()?;
    while next.as_ref().is_some_and(|batch| batch.num_rows() == 0) {
        next = file.next_batch()?;
    }
    let first = next.clone().unwrap_or_else(|| RecordBatch::new_empty(file.schema.clone()));
    take_classes(input, &mut mapping, &first)?;
    let table =
        Table::declare(input, (mapping, nestings), origin(input, path), &first, columns, sink)?;
    drop(first);
    let mut rows = 0;
    while let Some(batch) = next {
        table.push(&batch, rows, sink)?;
        rows += batch.num_rows() as u64;
        drop(batch);
        next = file.next_batch()?;
    }
    Ok(())
}

fn origin(input: &Input, path: &str) -> Origin {
    let folder = paths::parent(path);
    let splits = paths::join(paths::parent(folder), SPLITS);
    let is_split = !folder.is_empty() && input.documents().files().get(&splits).is_some();
    // A `DatasetDict`'s splits may have any names.
    let split = ("split".to_owned(), Some(paths::file_name(folder).to_owned()));
    Origin {
        place: Place::new(path),
        folder: folder_of(input, path).to_owned(),
        split: split_of_file(input, path).filter(|_| !is_split),
        constants: if is_split && input.options.key.is_none() { vec![split] } else { Vec::new() },
    }
}
