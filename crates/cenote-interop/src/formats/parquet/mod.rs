//! Parquet, with Arrow's tensors and Hugging Face's media and classes.

mod file;
mod leaf;
mod plan;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use arrow::array::RecordBatch;
use cenote_format::{Column, Context, Error, Kind, Metadata, Number, Result, Tensor, Value};
use cenote_media::npy;

use percent_encoding::percent_decode_str;

use self::{
    file::File,
    leaf::{Bound, Sort},
    plan::{Finish, Planned, plan},
};
use super::tables::{self, CELL_BYTES, Columns, kind_of_bytes, split_of_file};
use crate::{
    import::{Input, Place, Row, Sink, Slot},
    paths,
    source::{Entry, Source},
    table::{self, METADATA_KEY},
};

pub(super) fn is_parquet(path: &str) -> bool {
    paths::has_extension(path, &["parquet", "pq", "parq"])
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let files = input.files("Parquet files", is_parquet)?;
    if input.documents().files().under("_delta_log").next().is_some() {
        return Err(Error::unsupported(
            "it is a Delta table, whose files may hold deleted rows; write it out as plain Parquet",
        ));
    }
    let mut columns = Columns::new(input)?;
    let (mut nestings, mut readable, mut rows) = (HashMap::new(), Vec::new(), 0u64);
    tables::each_file(&files, sink, |entry, sink| {
        if rows < tables::rows_to_survey(input) {
            let file = File::open(input, entry)?;
            let planned = plan(&file, sink)?;
            columns.check_count(planned.len())?;
            survey(input, &file, planned, &mut nestings)?;
            rows = rows.saturating_add(file.rows());
            readable.push(entry.clone());
        }
        Ok(())
    })?;
    sink.expect(rows)?;
    tables::each_file(&readable, sink, |entry, sink| {
        read(input, entry, &nestings, &mut columns, sink)
    })?;
    if readable.is_empty() { Ok(()) } else { columns.finish() }
}

/// Finds the columns whose lists are ragged or hold nulls, and how many levels of them do.
fn survey(
    input: &Input,
    file: &File,
    mut planned: Vec<Planned>,
    nestings: &mut HashMap<String, usize>,
) -> Result<()> {
    let may_be_ragged = |own: &Planned| own.leaf.lists().iter().skip(1).any(Option::is_none);
    planned.retain(|own| {
        own.is_lists_of_numbers() && (may_be_ragged(own) || file.may_have_nulls(own.index))
    });
    let mut roots: Vec<_> = planned.iter().map(|own| own.root).collect();
    roots.dedup();
    if roots.is_empty() {
        return Ok(());
    }
    file.read(input, &roots, |batch| {
        for own in &planned {
            let mut bound =
                own.leaf.bind(batch.column(roots.partition_point(|root| *root < own.root)))?;
            let nesting = nestings.entry(own.column.name().to_owned()).or_default();
            bound.nesting = bound.nesting.max(*nesting);
            let lists = own.leaf.lists().len();
            for at in 0..batch.num_rows() {
                while bound.nesting < lists && bound.value(at, &mut Row::new()).is_err() {
                    bound.nesting += 1;
                }
            }
            *nesting = bound.nesting;
        }
        Ok(true)
    })
}

fn read(
    input: &Input,
    entry: &Entry,
    nestings: &HashMap<String, usize>,
    columns: &mut Columns,
    sink: &mut Sink,
) -> Result<()> {
    let file = File::open(input, entry)?;
    let mut planned = plan(&file, sink)?;
    for own in planned.iter_mut().filter(|own| own.is_lists_of_numbers()) {
        let name = own.column.name();
        let known = input.schema.get(name).map(Column::nesting);
        let found = nestings.get(name).copied().max(known).unwrap_or(0).min(own.leaf.lists().len());
        if found > own.leaf.nesting && known.is_none() {
            sink.warn(&format!(
                "column {name:?} is a sequence, since a list is ragged or has a null"
            ));
        }
        own.leaf.nesting = own.leaf.nesting.max(found);
    }
    let metadata = file.annotated.metadata().get(METADATA_KEY);
    let metadata = metadata.and_then(|text| serde_json::from_str::<Metadata>(text).ok());
    metadata.into_iter().flatten().try_for_each(|(key, value)| sink.metadata(&key, value))?;

    let roots: Vec<_> = (0..file.schema().fields().len()).collect();
    let (mut layout, place, mut number) = (None, Place::new(&*entry.path), 0);
    file.read(input, &roots, |batch| {
        let bind = |own| bind(own, &batch).within(|| format!("column {:?}", own.column.name()));
        let bounds = planned.iter().map(bind).collect::<Result<Vec<_>>>()?;
        let layout = match &layout {
            Some(layout) => Arc::clone(layout),
            None => {
                let first = Some((&bounds[..], batch.num_rows()));
                Arc::clone(
                    layout.insert(Layout::declare(input, entry, &planned, first, columns, sink)?),
                )
            }
        };
        let values: u64 = bounds.iter().map(|(own, _)| own.values(batch.num_rows())).sum();
        let size = 2 * batch.get_array_memory_size() as u64 + CELL_BYTES * values;
        let size = size / batch.num_rows().max(1) as u64;
        let bounds = Arc::new(bounds);
        for at in 0..batch.num_rows() {
            let (layout, own, place) = (layout.clone(), bounds.clone(), place.at("row", number));
            number += 1;
            let job = move || layout.row(&own, at);
            // A file that is only named has a size that nothing here tells.
            match bounds.iter().any(|(bytes, path)| is_named_only(bytes, path.as_ref(), at)) {
                true => sink.push_read(place, size + (1 << 20), job)?,
                false => sink.push(place, size, job)?,
            }
        }
        Ok(true)
    })?;
    if layout.is_none() {
        Layout::declare(input, entry, &planned, None, columns, sink)?;
    }
    Ok(())
}

/// A column's leaf in one batch, and the second leaf that it may have.
type Bounds = (Bound, Option<Bound>);

fn bind(planned: &Planned, batch: &RecordBatch) -> Result<Bounds> {
    let root = batch.column(planned.root);
    let second = match &planned.finish {
        Finish::File { path: leaf } | Finish::Shaped { shape: leaf, .. } => Some(leaf.bind(root)?),
        _ => None,
    };
    Ok((planned.leaf.bind(root)?, second))
}

fn is_named_only(bytes: &Bound, path: Option<&Bound>, at: usize) -> bool {
    path.is_some_and(|path| bytes.is_null(at) && !path.is_null(at))
}

/// The columns of one file.
struct Layout {
    /// Each with its slot, and the slot for its files' paths.
    columns: Vec<(Planned, Slot, Option<Slot>)>,
    /// What the file's path says of all its rows.
    constants: Vec<(Slot, Value)>,
    media: Source,
    folder: String,
}

impl Layout {
    fn declare(
        input: &Input,
        entry: &Entry,
        planned: &[Planned],
        first: Option<(&[Bounds], usize)>,
        columns: &mut Columns,
        sink: &mut Sink,
    ) -> Result<Arc<Self>> {
        let mut taken: HashSet<_> =
            planned.iter().map(|own| own.column.name().to_owned()).collect();
        let mut declared = Vec::new();
        for (index, own) in planned.iter().enumerate() {
            let (mut own, name) = (own.clone(), own.column.name());
            if own.leaf.sort == Sort::Bytes && own.column.kind() == Kind::Bytes && !own.is_own {
                let found = first.and_then(|(bounds, rows)| {
                    let values =
                        (0..rows).filter_map(|at| bounds[index].0.value(at, &mut Row::new()).ok());
                    values.take(64).find_map(|value| first_kind(&value))?
                });
                own.column = Column::new(name, columns.kind_of_files(name, found, sink));
            }
            let slot = columns.declare(own.declared(), sink)?;
            let keeps_path = matches!(own.finish, Finish::File { .. }) && !own.is_own;
            let free = ["path".to_owned(), format!("{name}_path")].into_iter();
            let path = free.filter(|_| keeps_path).find(|path| taken.insert(path.clone()));
            let path = path.map(|path| tables::nested(Column::text(path), own.leaf.nesting));
            declared.push((own, slot, path.map(|path| columns.declare(path, sink)).transpose()?));
        }
        let mut constants = Vec::new();
        for (name, value) in partitions(&entry.path).filter(|own| taken.insert(own.0.clone())) {
            constants.push((columns.declare(Column::text(name), sink)?, value));
        }
        let split = split_of_file(input, &entry.path);
        let slot = columns.split(split, taken.iter().map(String::as_str), sink)?;
        constants.extend(slot.map(|slot| (slot, split.into())));
        let folder = tables::fields::folder_of(input, &entry.path).to_owned();
        let media = input.source.clone();
        Ok(Arc::new(Self { columns: declared, constants, media, folder }))
    }

    fn row(&self, bounds: &[Bounds], at: usize) -> Result<Row> {
        let mut row = Row::new();
        for ((planned, slot, path), (first, second)) in self.columns.iter().zip(bounds) {
            let mut read = || {
                let value = first.value(at, &mut row)?;
                let other = second.as_ref().map(|own| own.value(at, &mut row)).transpose()?;
                row.set(*path, other.clone());
                self.finish(planned, value, other.unwrap_or_default())
            };
            let value = read().within(|| format!("column {:?}", planned.column.name()))?;
            row.set(*slot, value);
        }
        self.constants.iter().for_each(|(slot, value)| row.set(*slot, value.clone()));
        Ok(row)
    }

    fn finish(&self, planned: &Planned, value: Value, other: Value) -> Result<Value> {
        let kind = planned.column.kind();
        Ok(match (&planned.finish, value, other) {
            (Finish::None, value, _) => value,
            (_, Value::Sequence(items), other) => {
                let mut others =
                    if let Value::Sequence(own) = other { own } else { Vec::new() }.into_iter();
                let item = |item| self.finish(planned, item, others.next().unwrap_or_default());
                Value::Sequence(items.into_iter().map(item).collect::<Result<_>>()?)
            }
            (Finish::Classes, value, _) if value.as_i64() == Some(-1) => Value::Null,
            (Finish::Reshape { shape, order }, Value::Tensor(flat), _) => {
                reshape(&flat, shape, order)?
            }
            (Finish::Shaped { order, .. }, Value::Tensor(flat), shape) => {
                let length = |number: Number| number.as_int().and_then(|int| int.try_into().ok());
                let shape = shape
                    .as_tensor()
                    .and_then(|own| own.numbers().map(length).collect::<Option<Vec<_>>>());
                reshape(
                    &flat,
                    &shape.ok_or_else(|| Error::invalid("a tensor has no shape"))?,
                    order,
                )?
            }
            (Finish::File { .. }, Value::Bytes(file), _) if planned.is_own => {
                table::file::decode(file)?
            }
            (Finish::File { .. }, Value::Null, Value::Text(path)) => {
                let path = paths::resolve(&self.folder, &path);
                let file = match kind {
                    Kind::Bytes => self.media.read(&path).map(Value::Bytes),
                    kind => self.media.read_media(kind, &path),
                };
                file.within(|| format!("the file {path:?}"))?
            }
            (_, value, _) => value,
        })
    }
}

/// The columns that Hive and Spark keep in the names of folders, as in `year=2024/`.
fn partitions(path: &str) -> impl Iterator<Item = (String, Value)> {
    let plain = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = paths::parent(path).split('/').filter_map(|folder| folder.split_once('='));
    pairs.zip(0..).map(move |((name, value), at)| {
        let value = (value != "__HIVE_DEFAULT_PARTITION__").then(|| plain(value));
        (tables::column_name(&plain(name), at), value.into())
    })
}

/// What the first bytes in a value look like, if it has any.
fn first_kind(value: &Value) -> Option<Option<Kind>> {
    match value {
        Value::Bytes(bytes) => Some(kind_of_bytes(bytes)),
        Value::Sequence(items) => items.iter().find_map(first_kind),
        _ => None,
    }
}

fn reshape(flat: &Tensor, shape: &[usize], order: &Option<Vec<usize>>) -> Result<Value> {
    let stored = Tensor::new(flat.dtype(), shape, flat.data().clone())?;
    match order {
        Some(order) => npy::permute(&stored, order).map(Value::Tensor),
        None => Ok(stored.into()),
    }
}
