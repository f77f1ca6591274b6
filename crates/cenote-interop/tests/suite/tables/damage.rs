//! Seeded damage to a file of each format: an import may refuse it, but never panics.

use cenote_interop::{Format, import};
use cenote_store::block_on;

use super::{
    archives::zip, deeplake::fixtures, idx::idx, import_file, npy::npy, tfrecord, webdataset::tar,
};
use crate::scratch::{Scratch, exported, options, unborn};

/// Rounds for each file. `CENOTE_TEST_ROUNDS` asks for a longer search.
fn rounds() -> usize {
    std::env::var("CENOTE_TEST_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap())
}

/// Damages one of `files` in each round, and imports `source`. Returns how many were refused.
fn refusals(scratch: &Scratch, files: &[String], source: &str, format: Format) -> usize {
    let mut state = 1u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % below.max(1)
    };
    let is_refused = |_: &usize| {
        let file = &files[random(files.len())];
        let whole = std::fs::read(scratch.path(file)).unwrap();
        let mut bytes = whole.clone();
        for _ in 0..=random(3) {
            let at = random(bytes.len());
            match (random(8), bytes.get_mut(at)) {
                (0, _) => bytes.truncate(at),
                (1 | 2, Some(byte)) => *byte = b"\"\n,;[]{}9-\0\xff"[random(12)],
                (_, Some(byte)) => *byte ^= 1 << random(8),
                _ => {}
            }
        }
        scratch.write(file, &bytes);
        let result =
            block_on(import(&scratch.path(source), &unborn(), options().format(format).limit(100)));
        scratch.write(file, whole);
        let message = result.err().map(|error| error.to_string());
        assert!(message.as_ref().is_none_or(|own| !own.contains("panicked")), "{file}: {bytes:?}");
        message.is_some()
    };
    (0..rounds()).filter(is_refused).count()
}

#[test]
fn no_damaged_file_panics() {
    let lines = r#"{"a":1,"b":[[1.5,2],[3,4]],"c":"é\n","d":{"e":null},"f":["x",NaN],"g":true}"#;
    let (dataset, _) = import_file("a.jsonl", format!("{lines}\n{lines}"), options());
    let (scratch, array) =
        (Scratch::new(), npy("[('a', '>U1', (2,)), ('t', '<M8[D]')]", true, "2, 2", &[0; 64]));
    exported(&dataset, &scratch.path("a.parquet"), Format::Parquet);
    exported(&dataset, &scratch.path("a.csv"), Format::Csv);
    exported(
        &import_file("a.npy", &array, options().column_type("a", "text")).0,
        &scratch.path("b.parquet"),
        Format::Parquet,
    );
    exported(&import_file("a.csv", "a,b\n1,x\n", options()).0, &scratch.path("a.npz"), Format::Npy);
    scratch.write("a.jsonl", lines).write("a.npy", array).write("a.tfrecord", tfrecord::sample());
    scratch
        .write("a.tar", tar(&[("a.cls", b"1"), ("a.npy", &npy("'<i2'", true, "1, 1", &[0, 0]))]));
    scratch.write("a.zip", zip(&[("a.jsonl", lines.as_bytes())]));
    scratch.write("b.tar", tar(&[("a/b.jsonl", lines.as_bytes())]));
    scratch.write("a-idx3-ubyte", idx(8, &[2, 2, 2], &[0; 8]));
    scratch.write("a.tsv", "a\tb\n1\t\"x\n2\ty\"\n3\t31/01/2024\n");
    scratch
        .write("a.arrow", super::arrow_files::stream())
        .write("a.feather", super::arrow_files::file());
    for (name, format) in [
        ("a.zip", Format::Jsonl),
        ("b.tar", Format::Jsonl),
        ("a-idx3-ubyte", Format::Idx),
        ("a.tsv", Format::Csv),
        ("a.arrow", Format::Arrow),
        ("a.feather", Format::Arrow),
        ("a.csv", Format::Csv),
        ("a.jsonl", Format::Jsonl),
        ("a.parquet", Format::Parquet),
        ("b.parquet", Format::Parquet),
        ("a.npy", Format::Npy),
        ("a.npz", Format::Npy),
        ("a.tar", Format::WebDataset),
        ("a.tfrecord", Format::TfRecord),
    ] {
        assert!(refusals(&scratch, &[name.to_owned()], name, format) > 0, "{name}");
    }
}

#[test]
fn no_damaged_deep_lake_dataset_panics() {
    let scratch = fixtures();
    let files = scratch
        .list("kinds")
        .into_iter()
        .filter(|own| !own.contains("_id/") && !own.contains("diff"));
    let files: Vec<_> = files.map(|own| format!("kinds/{own}")).collect();
    assert!(refusals(&scratch, &files, "kinds", Format::DeepLake) > 0);
}
