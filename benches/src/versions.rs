//! Times one-row commits, opening the dataset after them, and random reads of undecoded JPEGs.

use std::{
    env, fs,
    num::NonZero,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use cenote_dataset::Snapshot;
use cenote_format::{Column, DType, Schema, Value};
use cenote_store::block_on;
use cenote_version::Dataset;
use rand::{SeedableRng, rngs::SmallRng, seq::index::sample};
use serde_json::json;

use crate::{
    data::{ImageSet, disk_usage, fresh, root, warm_page_cache},
    timing::{median, quantile, timed},
};

const READS: usize = 1000;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many commits to make
    #[arg(long, default_value = "200")]
    commits: NonZero<usize>,
    /// Be the new process that opens the dataset
    #[arg(long, hide = true)]
    only_open: bool,
}

pub(crate) fn run(options: &Options) -> Result<serde_json::Value> {
    let (files, place, commits) =
        (ImageSet::Noise.files()?, root()?.join("versions"), options.commits.get());
    let committed = files.get(..commits).context("there are fewer images than commits")?;
    if options.only_open {
        return time_opening(&place, committed);
    }
    let commit_ms = time_commits(&fresh(place.clone())?, committed)?;
    let mut new_process = Command::new(env::current_exe()?);
    new_process.args(["versions", "--only-open", "--commits", &commits.to_string()]);
    let opened = new_process.stderr(Stdio::inherit()).output()?;
    ensure!(opened.status.success(), "the new process failed");
    let read_ms = time_reads(&files)?;

    let (mut results, usage): (serde_json::Value, _) =
        (serde_json::from_slice(&opened.stdout)?, disk_usage(&place)?);
    for (key, value) in [
        ("commits", json!(commits)),
        ("commits_s", json!(commit_ms.iter().sum::<f64>() / 1e3)),
        ("last_20_commit_ms", json!(median(&commit_ms[commits.saturating_sub(20)..]))),
        ("reads_total_ms", json!(read_ms.iter().sum::<f64>())),
        ("read_p50_ms", json!(median(&read_ms))),
        ("read_p99_ms", json!(quantile(&read_ms, 0.99))),
        ("files", usage["files"].clone()),
        ("disk_mb", usage["disk_mb"].clone()),
    ] {
        results[key] = value;
    }
    Ok(results)
}

fn time_commits(place: &Path, files: &[PathBuf]) -> Result<Vec<f64>> {
    let images = files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let schema = Schema::new([Column::image("image"), Column::scalar("label", DType::I32)])?;
    let dataset = block_on(Dataset::create(place, schema))?;
    let commit = |(label, image): (i32, Vec<u8>)| {
        let commit = async {
            let mut transaction = dataset.transaction("One row").await?;
            transaction
                .append([("image", Value::Bytes(image.into())), ("label", label.into())])
                .await?;
            transaction.commit().await
        };
        Ok(timed(commit)?.0)
    };
    (0..).zip(images).map(commit).collect()
}

fn time_opening(place: &Path, files: &[PathBuf]) -> Result<serde_json::Value> {
    let open = || timed(async { Ok(Dataset::open(place).await?.snapshot()) });
    let (open_ms, snapshot) = open()?;
    ensure!(snapshot.len() == files.len() as u64, "the dataset has {} rows", snapshot.len());
    let (read_ms, image) = time_read(&snapshot, files.len() - 1)?;
    check(&image, &files[files.len() - 1])?;
    let reopen_ms = (0..5).map(|_| Ok(open()?.0)).collect::<Result<Vec<_>>>()?;
    Ok(json!({
        "open_ms": open_ms,
        "open_and_read_ms": open_ms + read_ms,
        "reopen_ms": median(&reopen_ms),
    }))
}

fn time_reads(files: &[PathBuf]) -> Result<Vec<f64>> {
    let place = ImageSet::Noise.dataset()?;
    warm_page_cache(&place).context("run `convert --set noise` first")?;
    let snapshot = block_on(Dataset::open(&place))?.snapshot();
    ensure!(files.len() >= READS, "there are fewer than {READS} images");
    let rows = sample(&mut SmallRng::seed_from_u64(0), files.len(), READS).into_vec();
    let reads = rows.iter().map(|row| time_read(&snapshot, *row)).collect::<Result<Vec<_>>>()?;
    rows.iter()
        .zip(reads)
        .map(|(row, (ms, image))| check(&image, &files[*row]).map(|()| ms))
        .collect()
}

fn time_read(snapshot: &Snapshot, row: usize) -> Result<(f64, Value)> {
    timed(async { snapshot.get("image", snapshot.ids_at(&[row as u64]).await?[0]).await })
}

fn check(image: &Value, file: &Path) -> Result<()> {
    let expected = fs::read(file)?;
    ensure!(
        image.as_media().is_some_and(|image| *image.bytes() == expected),
        "{file:?} came back changed"
    );
    Ok(())
}
