//! The formats of tables and archives.

mod archives;
mod arrow_files;
mod csv;
mod damage;
mod deeplake;
mod dialects;
mod idx;
mod jsonl;
mod losses;
mod masks;
mod npy;
mod parquet;
mod round_trip;
mod tfrecord;
mod webdataset;
mod writer;

use std::io::Write;

use cenote_interop::{ImportOptions, ImportReport};
use cenote_version::Dataset;
use flate2::{Compression, write::GzEncoder};
use serde_json::Value as Json;

use crate::scratch::{Scratch, assert_refused, column_names, imported, json, unborn};

/// Imports one file with this name and content.
fn import_file(
    name: &str,
    bytes: impl AsRef<[u8]>,
    options: ImportOptions,
) -> (Dataset, ImportReport) {
    let scratch = Scratch::new();
    imported(&scratch.write(name, bytes).path(name), options)
}

/// Checks that a file is refused with its name and all these words.
#[track_caller]
fn assert_file_refused(
    name: &str,
    bytes: impl AsRef<[u8]>,
    options: ImportOptions,
    words: &[&str],
) {
    let scratch = Scratch::new();
    let words = [&[name], words].concat();
    assert_refused(&unborn(), &scratch.write(name, bytes).path(name), options, &words);
}

/// Each column as `name: type`.
fn types(dataset: &Dataset) -> Vec<String> {
    let snapshot = dataset.snapshot();
    let columns = snapshot.schema().columns().iter();
    columns.map(|column| format!("{}: {}", column.name(), column.type_name())).collect()
}

/// Every column's cells, by its name.
fn table(dataset: &Dataset) -> Json {
    column_names(dataset).into_iter().map(|name| (name.clone(), json(dataset, &name))).collect()
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}
