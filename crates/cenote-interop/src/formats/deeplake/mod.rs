//! The head of a Deep Lake 3 dataset's main branch, with what is not committed yet.

mod encoding;
mod head;
mod meaning;
mod samples;

use std::{collections::HashMap, sync::Arc};

use cenote_format::{Context, Error, Metadata, Result};
use serde::Deserialize;
use serde_json::Value as Json;

use self::{
    head::Head,
    meaning::{Meaning, Meta},
    samples::Samples,
};
use super::tables::{CELL_BYTES, Columns, column_name};
use crate::import::{Input, Place, Row, Sink};

const META: &str = "dataset_meta.json";

#[derive(Deserialize)]
struct DatasetMeta {
    /// The folders of the tensors, which a rename leaves as they are.
    tensors: Vec<String>,
    #[serde(default)]
    tensor_names: HashMap<String, String>,
    #[serde(default)]
    hidden_tensors: Vec<String>,
    #[serde(default)]
    default_index: Vec<Json>,
}

pub(super) fn has_layout(input: &Input) -> bool {
    let source = &input.source;
    // Datumaro has a file of that name too. A damaged one is known by the files beside it.
    let is_part =
        |name: &str| name == "tensor_meta.json" || name.starts_with("version_control_info");
    source.is_folder()
        && source.files().get(META).is_some()
        && (source.read_text(META).is_ok_and(|text| text.contains("\"tensors\""))
            || source.files().iter().any(|file| is_part(crate::paths::file_name(&file.path))))
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let none = || Error::invalid(format!("it has no {META}, so it is no dataset of Deep Lake 3"));
    let head = Head::open(&input.source)?;
    let meta: DatasetMeta = head.json(META)?.ok_or_else(none)?;
    let is_whole =
        |axis: &Json| axis.as_object().is_some_and(|own| own.values().all(Json::is_null));
    if !meta.default_index.iter().all(is_whole) || meta.tensors.iter().any(|key| key == "VDS_INDEX")
    {
        return Err(Error::unsupported("it is a view of another dataset; import that, or a copy"));
    }
    if head.other_branches > 0 {
        sink.warn("only the branch main was imported, and the dataset has others");
    }
    let info = head.json::<Metadata>("dataset_info.json")?;
    info.into_iter().flatten().try_for_each(|(key, value)| sink.metadata(&key, value))?;

    let mut columns = Columns::new(input)?;
    let (mut tensors, mut meanings, mut is_any) = (Vec::new(), Vec::new(), false);
    for (at, key) in
        meta.tensors.iter().enumerate().filter(|own| !meta.hidden_tensors.contains(own.1))
    {
        let name =
            meta.tensor_names.iter().find(|(_, own)| *own == key).map_or(key, |(name, _)| name);
        if !input.includes(name) {
            continue;
        }
        is_any = true;
        match open(&head, key, &column_name(name, at), sink) {
            Ok((meaning, samples)) => {
                meanings.push((columns.declare(meaning.column.clone(), sink)?, meaning));
                tensors.push(samples);
            }
            Err(error) => sink.reject(Place::new(format!("tensor {name:?}")), error)?,
        }
    }
    if !is_any {
        return Err(input.none_found("tensors"));
    }
    columns.finish()?;
    let rows = tensors.iter().map(|tensor| tensor.rows).max().unwrap_or(0);
    for (_, (_, meaning)) in tensors.iter().zip(&meanings).filter(|(own, _)| own.rows < rows) {
        sink.warn_at(
            "a tensor is shorter than the others, so it ends in NULLs",
            meaning.column.name(),
        );
    }
    sink.expect(rows)?;
    let (shared, place) = (Arc::new((input.clone(), meanings)), Place::new("the head"));
    for number in 0..rows {
        let mut size = CELL_BYTES * tensors.len() as u64;
        let read = |(tensor, (_, meaning)): (&mut Samples, &(_, Meaning))| {
            let stored = tensor.row(input, number).and_then(|stored| {
                size += meaning.size(input, &stored)?;
                Ok(stored)
            });
            stored.within(|| format!("tensor {:?}, row {number}", meaning.column.name()))
        };
        // A chunk that cannot be read ends the import: its index may promise any number of rows.
        let stored = tensors.iter_mut().zip(&shared.1).map(read).collect::<Result<Vec<_>>>()?;
        let shared = shared.clone();
        sink.push(place.at("row", number), size, move || {
            let ((input, meanings), mut row) = (&*shared, Row::new());
            for ((slot, meaning), stored) in meanings.iter().zip(stored) {
                let value = meaning.value(input, stored, &mut row);
                row.set(*slot, value.within(|| format!("tensor {:?}", meaning.column.name()))?);
            }
            Ok(row)
        })?;
    }
    Ok(())
}

fn open(head: &Head, key: &str, name: &str, sink: &mut Sink) -> Result<(Meaning, Samples)> {
    let meta = head.json::<Meta>(&format!("{key}/tensor_meta.json"))?;
    let meta = meta.ok_or_else(|| Error::invalid("its tensor_meta.json is missing"))?;
    let info = head.json(&format!("{key}/tensor_info.json"))?.unwrap_or_default();
    let meaning = Meaning::new(name, &meta, &info, sink)?;
    let samples = Samples::open(head, key, &meta, meaning.fixed_size)?;
    Ok((meaning, samples))
}
