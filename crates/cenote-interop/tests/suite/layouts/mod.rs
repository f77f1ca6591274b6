//! The ways in which people lay out folders, and what each gives.

mod companions;
mod levels;
mod tables;

use cenote_format::{Codec, Tensor};
use cenote_interop::ImportOptions;
use cenote_version::Dataset;
use serde_json::Value as Json;

use crate::scratch::*;

/// A mask of 20 × 40 that has one value.
fn mask(value: u8) -> Vec<u8> {
    let pixels = Tensor::from_vec([20, 40, 1], vec![value; 800]).unwrap();
    cenote_media::encode(&pixels, Codec::Png).unwrap().bytes().to_vec()
}

/// A folder with a different file at each of these paths: a mask if it ends with `.png`, or a photo.
fn folder(paths: &str) -> Scratch {
    let scratch = Scratch::new();
    for (path, value) in paths.split_whitespace().zip(0..) {
        scratch.write(path, if path.ends_with(".png") { mask(value) } else { png(20, 40) });
    }
    scratch
}

/// Every column's cells, with each media file as its path in the folder.
fn cells(scratch: &Scratch, dataset: &Dataset) -> Json {
    let files = scratch.list("");
    let path_of = |bytes: &[u8]| {
        files.iter().find(|path| std::fs::read(scratch.path(path)).unwrap() == bytes).cloned()
    };
    let column = |name: String| {
        let mut cells = json(dataset, &name);
        for (at, value) in values(dataset, &name).iter().enumerate() {
            if let Some(media) = value.as_media() {
                cells[at] = path_of(media.bytes()).into();
            }
        }
        (name, cells)
    };
    column_names(dataset).into_iter().map(column).collect()
}

/// The cells that a folder gives, without `path`.
#[track_caller]
fn read(scratch: &Scratch, options: ImportOptions) -> Json {
    let mut cells = cells(scratch, &imported(&scratch.path(""), options).0);
    cells.as_object_mut().unwrap().remove("path");
    cells
}

#[track_caller]
fn refuse(scratch: &Scratch, words: &[&str]) {
    assert_refused(&unborn(), &scratch.path(""), options(), words);
}
