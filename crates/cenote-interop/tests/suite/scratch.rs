//! A temporary folder with files in it, and a dataset to import them into.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use cenote_format::{Codec, Kind, Tensor, Value};
use cenote_interop::{ExportOptions, ExportReport, Format, ImportOptions, ImportReport, export};
use cenote_store::block_on;
use cenote_version::Dataset;
use serde_json::Value as Json;
use tempfile::TempDir;

use crate::import;

pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::Builder::new().prefix("cenote").tempdir().unwrap())
    }

    pub(crate) fn path(&self, path: &str) -> String {
        self.0.path().join(path).to_str().unwrap().trim_end_matches('/').to_owned()
    }

    pub(crate) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = PathBuf::from(self.path(path));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    /// Writes a different PNG of 20 × 40 at each path.
    pub(crate) fn images(&self, paths: &[&str]) -> &Self {
        paths.iter().fold(self, |this, path| this.write(path, png(20, 40)))
    }

    pub(crate) fn text(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// The files under a folder, sorted.
    pub(crate) fn list(&self, folder: &str) -> Vec<String> {
        let store = cenote_store::Store::open(&self.path(folder)).unwrap();
        let mut paths: Vec<_> =
            block_on(store.list("")).unwrap().into_iter().map(|file| file.path).collect();
        paths.sort();
        paths
    }
}

/// A PNG that differs from all others.
pub(crate) fn png(height: usize, width: usize) -> Vec<u8> {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let pixels = COUNT.fetch_add(1, Relaxed).to_le_bytes().into_iter().cycle();
    let pixels = Tensor::from_vec([height, width, 3], pixels.take(height * width * 3).collect());
    cenote_media::encode(&pixels.unwrap(), Codec::Png).unwrap().bytes().to_vec()
}

pub(crate) fn options() -> ImportOptions {
    ImportOptions::new()
}

/// A dataset in memory that does not exist yet.
pub(crate) fn unborn() -> Dataset {
    block_on(Dataset::open_or_new(cenote_store::Store::memory())).unwrap()
}

pub(crate) fn add(dataset: &Dataset, source: &str, options: ImportOptions) -> ImportReport {
    block_on(import(source, dataset, options)).unwrap()
}

pub(crate) fn imported(source: &str, options: ImportOptions) -> (Dataset, ImportReport) {
    let dataset = unborn();
    let report = add(&dataset, source, options);
    (dataset, report)
}

/// Checks that an import fails with all these words, and changes nothing.
#[track_caller]
pub(crate) fn assert_refused(
    dataset: &Dataset,
    source: &str,
    options: ImportOptions,
    words: &[&str],
) {
    let head = || dataset.commit().map(|commit| commit.id);
    let before = head();
    let error = block_on(import(source, dataset, options)).unwrap_err().to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{words:?} are not in: {error}");
    assert_eq!(head(), before);
}

#[track_caller]
pub(crate) fn assert_warns(warnings: &[String], words: &str) {
    assert!(warnings.iter().any(|line| line.contains(words)), "{words:?} is not in {warnings:?}");
}

pub(crate) fn exported(dataset: &Dataset, target: &str, format: Format) -> ExportReport {
    block_on(export(dataset, target, ExportOptions::new(format))).unwrap()
}

pub(crate) fn values(dataset: &Dataset, column: &str) -> Vec<Value> {
    let snapshot = dataset.snapshot();
    let ids: Vec<_> = block_on(snapshot.row_ids()).unwrap().iter().collect();
    block_on(snapshot.take(column, &ids)).unwrap()
}

pub(crate) fn column_names(dataset: &Dataset) -> Vec<String> {
    dataset.snapshot().schema().columns().iter().map(|column| column.name().to_owned()).collect()
}

/// A column as JSON: tensors as nested lists, classes as their names, media as their forms.
pub(crate) fn json(dataset: &Dataset, column: &str) -> Json {
    fn nest(elements: &mut dyn Iterator<Item = Json>, shape: &[usize]) -> Json {
        match shape.split_first() {
            Some((&length, rest)) => (0..length).map(|_| nest(elements, rest)).collect(),
            None => elements.next().unwrap(),
        }
    }
    fn convert(value: &Value, names: Option<&[&str]>) -> Json {
        let element = |number: cenote_format::Number| match (number.as_int(), names) {
            (Some(int), Some(names)) => names[int as usize].into(),
            (Some(int), None) => (int as i64).into(),
            (None, _) => ((number.as_f64() * 1e4).round() / 1e4).into(),
        };
        match value {
            Value::Text(text) => text.as_str().into(),
            Value::Tensor(tensor) => nest(&mut tensor.numbers().map(element), tensor.shape()),
            Value::Sequence(items) => items.iter().map(|item| convert(item, names)).collect(),
            Value::Media(media) => media.form().to_string().into(),
            _ => Json::Null,
        }
    }
    let own = dataset.snapshot().schema().column(column).unwrap().clone();
    let names: Option<Vec<_>> =
        (own.kind() == Kind::Label).then(|| own.classes().names().collect());
    values(dataset, column).iter().map(|value| convert(value, names.as_deref())).collect()
}

pub(crate) fn classes(dataset: &Dataset, column: &str) -> Vec<String> {
    dataset.snapshot().schema().column(column).unwrap().classes().names().map(Into::into).collect()
}

/// Checks that two datasets have the same columns, classes, metadata and cells.
#[track_caller]
pub(crate) fn assert_same(a: &Dataset, b: &Dataset) {
    assert_eq!(a.snapshot().schema().columns(), b.snapshot().schema().columns());
    for name in column_names(a) {
        assert_eq!(values(a, &name), values(b, &name), "{name}");
    }
}

/// Exports a dataset, and checks that an import of the files gives it back.
#[track_caller]
pub(crate) fn assert_comes_back(dataset: &Dataset, format: Format) -> Scratch {
    let scratch = Scratch::new();
    exported(dataset, &scratch.path("out"), format);
    let (again, report) = imported(&scratch.path("out"), options());
    assert_eq!(report.format, format);
    assert_same(dataset, &again);
    scratch
}

/// Damages a text file in many seeded ways, and checks that no import panics or half succeeds.
pub(crate) fn assert_survives_damage(scratch: &Scratch, file: &str, format: Format) {
    const PIECES: [&str; 10] =
        ["", "-1", "0", "1e308", "99999999999", "[]", "null", "\"", "é", "\n"];
    let text = scratch.text(file).into_bytes();
    let mut state = 1u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % below
    };
    let digits: Vec<_> = (0..text.len()).filter(|&at| text[at].is_ascii_digit()).collect();
    let mut accepted = 0;
    for round in 0..150 {
        let start = if round % 3 == 0 { random(text.len()) } else { digits[random(digits.len())] };
        let piece = PIECES[random(PIECES.len())].as_bytes();
        scratch.write(file, [&text[..start], piece, &text[start + 1..]].concat());
        let dataset = unborn();
        match block_on(import(&scratch.path(""), &dataset, options().format(format))) {
            Ok(_) => accepted += 1,
            Err(error) => {
                assert!(!error.to_string().contains("panicked"), "{}", scratch.text(file));
                assert!(dataset.commit().is_none());
            }
        }
    }
    assert!((1..150).contains(&accepted), "{accepted} were accepted");
}

/// A folder or a file of the real test data.
pub(crate) fn real(path: &str) -> String {
    let root = std::env::var("CENOTE_TEST_DATA").expect("CENOTE_TEST_DATA is not set");
    Path::new(&root).join(path).to_str().unwrap().to_owned()
}

/// Runs a script, and gives the JSON on the last line that it prints.
pub(crate) fn python(script: &str, arguments: &[&str]) -> Json {
    let python = std::env::var("CENOTE_TEST_PYTHON").expect("CENOTE_TEST_PYTHON is not set");
    let output = Command::new(python).args(["-c", script]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_str(str::from_utf8(&output.stdout).unwrap().lines().last().unwrap()).unwrap()
}
