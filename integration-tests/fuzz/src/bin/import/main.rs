//! An input is a folder: a line of options, then each file after a line `==> PATH`.
//!
//! It is imported from a memory store with no other place allowed, so no input reaches a disk or a
//! network.

#![no_main]

mod checksums;
mod numbers;

use std::sync::LazyLock;

use bytes::Bytes;
use cenote_format::{Codec, Result, Tensor};
use cenote_interop::{ImportOptions, OnError, import};
use cenote_store::{Store, block_on};
use cenote_version::Dataset;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

const SOURCE: &str = "memory://fuzz/source";
const SEPARATOR: &[u8] = b"\n==> ";

/// What a file that holds only `PNG` stands for, so that few mutations are spent on pictures.
static PICTURE: LazyLock<Bytes> = LazyLock::new(|| {
    let pixels = Tensor::from_vec([6, 8, 1], vec![1u8; 48]).unwrap();
    cenote_media::encode(&pixels, Codec::Png).unwrap().bytes().clone()
});

fuzz_target!(init: cenote_fuzz::watch(), |input: &[u8]| block_on(run(input)).unwrap());

fuzz_mutator!(|input: &mut [u8], size: usize, max_size: usize, seed: u32| {
    numbers::mutate(input, size, seed)
        .filter(|size| *size <= max_size)
        .unwrap_or_else(|| fuzzer_mutate(input, size, max_size))
});

async fn run(input: &[u8]) -> Result<()> {
    let mut parts = split(input).into_iter();
    let options = options(&String::from_utf8_lossy(parts.next().unwrap_or_default()));
    let source = Store::open(SOURCE)?;
    for object in source.list("").await? {
        source.delete(&object.path).await?;
    }
    for (path, content) in parts.filter_map(file) {
        // The store refuses some paths.
        _ = source.put(path, vec![content]).await;
    }

    let dataset = Dataset::open_or_new(Store::memory()).await?;
    let outcome = import(SOURCE, &dataset, options).await;
    cenote_fuzz::show(&outcome);
    if let Err(error) = outcome {
        assert!(!error.to_string().contains("panicked"), "{error}");
        assert!(dataset.commit().is_none(), "a failed import made a commit");
        return Ok(());
    }
    // What an import takes must read back.
    let snapshot = dataset.snapshot();
    for segment in snapshot.segments(&[]).await? {
        for column in snapshot.schema().columns() {
            segment.slice(0..16).read(column.name()).await?.into_values()?;
        }
    }
    Ok(())
}

fn split(mut input: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while let Some(at) = input.windows(SEPARATOR.len()).position(|bytes| bytes == SEPARATOR) {
        parts.push(&input[..at]);
        input = &input[at + SEPARATOR.len()..];
    }
    parts.push(input);
    parts
}

fn options(line: &str) -> ImportOptions {
    line.split(' ').fold(ImportOptions::new(), |options, word| match word.parse() {
        Ok(format) => options.format(format),
        Err(_) if word == "skip" => options.on_error(OnError::Skip),
        Err(_) => options,
    })
}

fn file(part: &[u8]) -> Option<(&str, Bytes)> {
    let line_end = part.iter().position(|byte| *byte == b'\n')?;
    let path = str::from_utf8(&part[..line_end])
        .ok()
        .filter(|path| path.starts_with(char::is_alphanumeric))?;
    let mut content = part[line_end + 1..].to_vec();
    match path.rsplit('.').next() {
        _ if content == b"PNG" => return Some((path, PICTURE.clone())),
        Some("tar") => checksums::seal_tar(&mut content),
        Some("tfrecord") => checksums::seal_tfrecord(&mut content),
        _ => {}
    }
    Some((path, content.into()))
}
