//! The IDX files of MNIST and its like: a file of images and one of labels for each split.

use std::{collections::BTreeMap, io::Read};

use cenote_format::{
    Cells, Column, Context, DType, Error, ErrorPlace, Kind, Result, Setting, Tensor,
};

use super::{
    splits::{split_of_folder, split_of_name},
    tables::{Columns, Stream, unpacked},
};
use crate::{
    import::{Batch, Input, Place, Sink},
    paths,
};

/// About the bytes of one job, and its most rows.
const JOB_BYTES: u64 = 4 << 20;
const JOB_ROWS: usize = 1 << 16;
/// Larger numbers are no classes.
const MAX_CLASSES: i128 = 100_000;

/// The words of a file's name in lower case, without `gz`.
fn words(path: &str) -> Vec<String> {
    let name = paths::file_name(path).to_ascii_lowercase();
    name.strip_suffix(".gz").unwrap_or(&name).split(['-', '_', '.']).map(str::to_owned).collect()
}

/// Whether a name ends as `idx3-ubyte` does, before any `.gz`.
pub(super) fn is_idx(path: &str) -> bool {
    let name = path.strip_suffix(".gz").unwrap_or(path);
    let Some((before, element)) = name.rsplit_once(['-', '_', '.']) else { return false };
    let has_rank = matches!(before.as_bytes(), [.., b'i', b'd', b'x', b'0'..=b'9']);
    has_rank && ["ubyte", "byte", "short", "int", "float", "double"].contains(&element)
}

/// What a file's path says of it.
struct Name {
    /// What all files of one dataset have in common.
    set: String,
    split: Option<&'static str>,
    is_labels: bool,
}

impl Name {
    fn of(path: &str) -> Self {
        // Kaggle has each file in a folder of the same name too.
        let folders = paths::parent(path).split('/');
        let folders = folders.filter(|name| !is_idx(name) && split_of_name(name).is_none());
        let mut set: Vec<_> = folders.filter(|name| !name.is_empty()).map(str::to_owned).collect();
        let mut split = split_of_folder(paths::parent(path));
        let mut is_labels = false;
        for word in words(path).into_iter().take_while(|word| !word.starts_with("idx")) {
            match (word.as_str(), split_of_name(&word)) {
                ("t10k", _) => split = Some("test"),
                (_, Some(named)) => split = Some(named),
                ("label" | "labels", _) => is_labels = true,
                ("image" | "images", _) => {}
                _ => set.push(word),
            }
        }
        Self { set: set.join("/"), split, is_labels: is_labels || path.contains("idx1") }
    }
}

/// The paths of one split's files.
#[derive(Default)]
struct Pair {
    images: Option<String>,
    labels: Option<String>,
}

/// A file that is there both packed and unpacked is taken once.
fn pairs(input: &Input) -> Result<BTreeMap<Option<&'static str>, Pair>> {
    let files = input.files("IDX files", is_idx)?;
    let set = Name::of(&files[0].path).set;
    let mut pairs = BTreeMap::<_, Pair>::new();
    for file in &files {
        let name = Name::of(&file.path);
        if name.set != set {
            let (first, other) = (&files[0].path, &file.path);
            let cause = format!("{first} and {other} are of different datasets; choose one with ");
            return Err(Error::invalid(cause).and_setting(Setting::new("include")));
        }
        let pair = pairs.entry(name.split).or_default();
        let path = if name.is_labels { &mut pair.labels } else { &mut pair.images };
        path.get_or_insert_with(|| file.path.clone());
    }
    Ok(pairs)
}

/// An array whose header has been read.
struct Array {
    path: String,
    stream: Stream,
    dtype: DType,
    rows: usize,
    row_shape: Vec<usize>,
    row_bytes: u64,
}

impl Array {
    fn open(input: &Input, path: &str) -> Result<Self> {
        Self::read_header(input, path).at(|| ErrorPlace::Object(path.to_owned()))
    }

    fn read_header(input: &Input, path: &str) -> Result<Self> {
        let mut stream = unpacked(input.documents().reader(path)?)?;
        let (dtype, rank) = match read(&mut stream, 4)?[..] {
            [0, 0, 0x08, rank @ 1..=255] => (DType::U8, rank),
            [0, 0, 0x09, rank @ 1..=255] => (DType::I8, rank),
            [0, 0, 0x0B, rank @ 1..=255] => (DType::I16, rank),
            [0, 0, 0x0C, rank @ 1..=255] => (DType::I32, rank),
            [0, 0, 0x0D, rank @ 1..=255] => (DType::F32, rank),
            [0, 0, 0x0E, rank @ 1..=255] => (DType::F64, rank),
            _ => return Err(Error::invalid("it does not start as an IDX file does")),
        };
        let axes = read(&mut stream, 4 * u64::from(rank))?;
        let mut axes = axes.as_chunks().0.iter().map(|axis| u32::from_be_bytes(*axis) as usize);
        let rows = axes.next().unwrap_or(0);
        let row_shape: Vec<_> = axes.collect();
        let elements = row_shape.iter().map(|axis| *axis as u64);
        let row_bytes = elements.fold(dtype.size() as u64, u64::saturating_mul);
        input.check_row_size("a row", row_bytes)?;
        if row_bytes == 0 {
            return Err(Error::invalid("its rows have nothing in them"));
        }
        Ok(Self { path: path.to_owned(), stream, dtype, rows, row_shape, row_bytes })
    }

    /// The next rows, as one tensor.
    fn next(&mut self, rows: usize) -> Result<Tensor> {
        let bytes = read(&mut self.stream, rows as u64 * self.row_bytes);
        let mut bytes = bytes.at(|| ErrorPlace::Object(self.path.clone()))?;
        if self.dtype.size() > 1 {
            bytes.chunks_exact_mut(self.dtype.size()).for_each(<[u8]>::reverse);
        }
        Tensor::new(self.dtype, [&[rows], &self.row_shape[..]].concat(), bytes)
    }

    /// Checks that nothing is left, and so a packed file's checksum too.
    fn finish(mut self) -> Result<()> {
        match self.stream.read(&mut [0]) {
            Ok(0) => Ok(()),
            Ok(_) => Err(Error::invalid("it goes on after the rows that its header counts")),
            Err(error) => Err(error.into()),
        }
        .at(|| ErrorPlace::Object(self.path))
    }

    fn tensors(&self, name: &str) -> Column {
        Column::tensor(name, self.dtype).with_shape(self.row_shape.iter().copied().map(Some))
    }
}

fn read(stream: &mut Stream, count: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match stream.take(count).read_to_end(&mut bytes) {
        Ok(length) if length as u64 == count => Ok(bytes),
        Err(error) if error.kind() != std::io::ErrorKind::UnexpectedEof => Err(error.into()),
        _ => Err(Error::invalid("it is cut short")),
    }
}

/// How many classes all files of labels have, if those are single small numbers.
fn count_classes<'a>(
    input: &Input,
    paths: impl Iterator<Item = &'a String>,
) -> Result<Option<i128>> {
    let mut count = 0;
    for path in paths {
        let mut array = Array::open(input, path)?;
        if !array.row_shape.is_empty() || !array.dtype.is_integer() {
            return Ok(None);
        }
        for first in (0..array.rows).step_by(JOB_ROWS) {
            for number in array.next(JOB_ROWS.min(array.rows - first))?.numbers() {
                match number.as_int() {
                    Some(class @ 0..MAX_CLASSES) => count = count.max(class + 1),
                    _ => return Ok(None),
                }
            }
        }
    }
    Ok(Some(count))
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let pairs = pairs(input)?;
    let classes = count_classes(input, pairs.values().flat_map(|pair| &pair.labels))?;
    let mut columns = Columns::new(input)?;
    for (split, pair) in pairs {
        let mut arrays = Vec::new();
        if let Some(path) = &pair.images {
            let array = Array::open(input, path)?;
            let column = match (array.dtype, &array.row_shape[..]) {
                (DType::U8, [_, _] | [_, _, 1 | 3]) => Column::new("image", Kind::Image),
                _ => array.tensors("image"),
            };
            arrays.push((columns.declare(column, sink)?, array));
        }
        if let Some(path) = &pair.labels {
            let array = Array::open(input, path)?;
            let column = match classes {
                Some(count) => Column::label("label", (0..count).map(|class| class.to_string())),
                None => array.tensors("label"),
            };
            arrays.push((columns.declare(column, sink)?, array));
        }
        let first = &arrays[0].1;
        let rows = first.rows;
        match &arrays[1..] {
            [(_, labels)] if labels.rows != rows => {
                return Err(Error::invalid(format!(
                    "{} has {rows} images, but {} has {} labels",
                    first.path, labels.path, labels.rows
                )));
            }
            [] => sink.warn_at("a file of images or of labels lacks the other", &first.path),
            _ => {}
        }
        let split = split.filter(|_| input.options.key.is_none());
        let split_slot = columns.split(split, std::iter::empty(), sink)?;
        let place = Place::new(first.path.as_str());
        let row_bytes: u64 = arrays.iter().map(|(_, array)| array.row_bytes).sum();
        let step = ((JOB_BYTES / row_bytes) as usize).clamp(1, JOB_ROWS);
        for start in (0..rows).step_by(step) {
            let count = step.min(rows - start);
            let mut batch = Batch::new(count);
            for (slot, array) in &mut arrays {
                batch.set(*slot, Cells::stacked(&array.next(count)?)?);
            }
            batch.set_constant(split_slot, split)?;
            let size = row_bytes * count as u64;
            sink.push_columns(place.at("row", start as u64), count, size, || Ok(batch))?;
        }
        arrays.into_iter().try_for_each(|(_, array)| array.finish())?;
    }
    columns.finish()
}
