//! Times writing raw arrays one by one, up to a durable commit.

use std::{hint::black_box, process::Command, time::Instant};

use anyhow::{Result, ensure};
use cenote_format::{Column, Compression, DType, Schema, Tensor, Value};
use cenote_store::block_on;
use cenote_version::Dataset;
use rand::{RngCore, SeedableRng, rngs::SmallRng};
use serde_json::json;

use crate::data::{disk_usage, fresh, root};

const SHAPE: [usize; 3] = [1024, 1024, 3];
const SIZE: usize = SHAPE[0] * SHAPE[1] * SHAPE[2];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many arrays to write
    #[arg(long, default_value = "500")]
    count: std::num::NonZero<usize>,
}

pub(crate) fn run(options: &Options) -> Result<serde_json::Value> {
    let (count, mut rng) = (options.count.get(), SmallRng::seed_from_u64(0));
    let mut arrays = Vec::<Value>::new();
    for _ in 0..count {
        let mut bytes = vec![0; SIZE];
        rng.fill_bytes(&mut bytes);
        arrays.push(Tensor::new(DType::U8, SHAPE, bytes)?.into());
    }
    let place = fresh(root()?.join("ingest"))?;
    let schema = Schema::new([Column::tensor("x", DType::U8).with_compression(Compression::None)])?;
    sync()?;
    // In a virtual machine the first use of a page is slow.
    drop(black_box(vec![1u8; count * SIZE * 2]));

    let start = Instant::now();
    block_on(async {
        let dataset = Dataset::create(&place, schema).await?;
        let mut transaction = dataset.transaction("Ingest").await?;
        for array in &arrays {
            transaction.append([("x", array.clone())]).await?;
        }
        transaction.commit().await
    })?;
    let committed = start.elapsed();
    sync()?;
    let synced = start.elapsed();

    let ends = block_on(async {
        let snapshot = Dataset::open(&place).await?.snapshot();
        snapshot.take("x", &snapshot.ids_at(&[0, count as u64 - 1]).await?).await
    })?;
    ensure!(ends.iter().eq([&arrays[0], &arrays[count - 1]]), "an array came back changed");
    let (mut results, megabytes) = (disk_usage(&place)?, (count * SIZE) as f64 / 1e6);
    results["count"] = json!(count);
    results["synced_mb_per_s"] = json!(megabytes / synced.as_secs_f64());
    results["mb_per_s"] = json!(megabytes / committed.as_secs_f64());
    fresh(place)?;
    Ok(results)
}

fn sync() -> Result<()> {
    ensure!(Command::new("sync").status()?.success(), "`sync` failed");
    Ok(())
}
