//! A loader's settings, as Python states them.

use std::{collections::BTreeSet, num::NonZero};

use bytesize::ByteSize;
use cenote::{Column, Error, Kind, LoaderBuilder, Transform, Value};
use pyo3::{prelude::*, types::PyList};

use super::{
    callback::Gate,
    functions::{map, row_map},
    host::adopt,
};
use crate::{array::to_tensor, error::Result, rows::Rows, value::to_python};

/// What `Options.native` in `_loader/settings.py` gives.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Settings {
    batch_size: usize,
    shuffle: String,
    seed: u64,
    rank: usize,
    world_size: usize,
    last_batch: String,
    stride: (u64, NonZero<u64>),
    local_processes: usize,
    columns: Option<Vec<String>>,
    transforms: Vec<(String, Vec<Step>)>,
    /// A column, the name of one of its views, and that view's steps.
    views: Vec<(String, String, Vec<Step>)>,
    row_transform: Option<Py<PyAny>>,
    drop_objects: Option<String>,
    mix: Vec<String>,
    label_smoothing: f64,
    num_classes: Vec<(String, usize)>,
    follow: Vec<(String, Option<String>)>,
    decode: Vec<(String, String)>,
    collate: Vec<(String, Gather)>,
    on_error: String,
    strict: bool,
    fast_dct: bool,
    reduce_jpeg: bool,
    pixel_range: Vec<(String, [f64; 2])>,
    threads: Option<usize>,
    memory: Option<String>,
}

#[derive(FromPyObject)]
enum Step {
    Named(String),
    /// A function of a value, its row's id and a seed.
    Function(Py<PyAny>),
}

#[derive(FromPyObject)]
enum Gather {
    Named(String),
    Function(Py<PyAny>),
}

impl Settings {
    /// The columns whose text is JSON when it is delivered.
    pub(super) fn json_columns(&self, rows: &Rows) -> Vec<Column> {
        let is_mapped = |column: &Column| {
            let steps = self.transforms.iter().filter(|(name, _)| name == column.name());
            steps.flat_map(|(_, steps)| steps).any(|step| matches!(step, Step::Function(_)))
        };
        let source = rows.source();
        let columns = source.schema().columns().iter();
        let views: BTreeSet<&String> = self.views.iter().map(|(_, view, _)| view).collect();
        // A column of the objects' attributes may come once for each view of their image.
        let with_views = |column: &Column| {
            let named = |view| column.clone().with_name(format!("{}/{view}", column.name()));
            Vec::from_iter(views.iter().map(named).chain([column.clone()]))
        };
        columns
            .filter(|column| column.kind() == Kind::Json && !is_mapped(column))
            .flat_map(with_views)
            .collect()
    }

    pub(super) fn into_builder(self, rows: &Rows, gate: &Gate) -> Result<LoaderBuilder> {
        let (source, json_columns) = (rows.source(), self.json_columns(rows));
        let mut builder = cenote::Loader::builder(source.clone())
            .batch_size(self.batch_size)
            .shuffle_with(self.shuffle.parse()?, self.seed)
            .rank(self.rank, self.world_size)
            .last_batch(self.last_batch.parse()?)
            .stride(self.stride.0, self.stride.1)
            .local_processes(self.local_processes)
            .on_error(self.on_error.parse()?)
            .strict(self.strict)
            .fast_dct(self.fast_dct)
            .reduce_jpeg(self.reduce_jpeg);
        for (name, [black, white]) in self.pixel_range {
            builder = builder.pixel_range(&name, black, white);
        }
        if let Some(columns) = self.columns {
            builder = builder.columns(columns);
        }
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        if let Some(size) = self.memory {
            let refusal = |_| Error::invalid(format!("{size:?} is not a size such as \"256MB\""));
            builder = builder.memory(size.parse::<ByteSize>().map_err(refusal)?.as_u64());
        }
        let parsed = |name: &str, steps: Vec<Step>| {
            let column = source.schema().column(name)?;
            let mut json = Some(column.clone()).filter(|column| column.kind() == Kind::Json);
            let steps = steps.into_iter().map(|step| match step {
                Step::Named(text) => Transform::parse_list(&text),
                Step::Function(function) => Ok(vec![map(function, json.take(), gate.clone())]),
            });
            let steps = steps.collect::<cenote::Result<Vec<_>>>();
            steps.map(|steps| steps.concat()).map_err(|error| error.in_column(name))
        };
        for (name, steps) in self.transforms {
            builder = builder.transform(&name, parsed(&name, steps)?);
        }
        for (name, view, steps) in self.views {
            builder = builder.view(&name, &view, parsed(&name, steps)?);
        }
        if let Some(function) = self.row_transform {
            builder = builder.row_transform(row_map(
                function,
                source.clone(),
                json_columns.clone(),
                gate.clone(),
            ));
        }
        if let Some(limits) = self.drop_objects {
            builder = builder.drop_objects(limits.parse()?);
        }
        for mix in self.mix {
            builder = builder.mix(mix.parse()?);
        }
        builder = builder.label_smoothing(self.label_smoothing);
        for (name, classes) in self.num_classes {
            builder = builder.num_classes(&name, classes);
        }
        for (name, image) in self.follow {
            builder = builder.follow(&name, image.as_deref());
        }
        for (name, decode) in self.decode {
            builder = builder.decode(&name, decode.parse()?);
        }
        for (name, gather) in self.collate {
            let json = json_columns.iter().find(|column| column.name() == name).cloned();
            let gate = gate.clone();
            builder = match gather {
                Gather::Named(collate) => builder.collate(&name, collate.parse()?),
                Gather::Function(function) => builder.collate_with(&name, move |values| {
                    gate.call(|py| {
                        let samples = sample(py, Value::Sequence(values), json.as_ref())?;
                        to_tensor(&function.bind(py).call1((samples,))?)
                    })
                }),
            };
        }
        Ok(builder)
    }
}

/// A cell with a `Buffer` for each of its arrays. `json` is its column, if its text is JSON.
pub(super) fn sample<'py>(
    py: Python<'py>,
    value: Value,
    json: Option<&Column>,
) -> Result<Bound<'py, PyAny>> {
    match value {
        Value::Tensor(array) => Ok(Bound::new(py, adopt(array)?)?.into_any()),
        Value::Sequence(items) => {
            let items = items.into_iter().map(|item| sample(py, item, json));
            Ok(PyList::new(py, items.collect::<Result<Vec<_>>>()?)?.into_any())
        }
        other => to_python(py, other, json),
    }
}
