//! Compares commits and opens late in a history with early ones, and a merge in many rows with one
//! in few. The two cases of each take turns, so that a busy machine slows both.

use std::path::Path;

use anyhow::{Result, ensure};
use cenote_format::{Column, Kind, RowId, Schema, Value};
use cenote_store::{Store, block_on};
use cenote_version::{Dataset, MergeOutcome};
use rand::{Rng, RngCore, SeedableRng, rngs::SmallRng};
use serde_json::json;

use crate::{
    data::{fresh, root},
    timing::{median, timed},
};

/// A commit's cost goes up and down as fragments fill, so it is averaged over this many.
const WINDOW: u64 = 32;
const EARLY: u64 = 10;
const EDITS: u64 = 100;
const MERGES: usize = 15;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The length of the long history
    #[arg(long, default_value_t = 10_000)]
    commits: u64,
    /// The rows of the large dataset; the small one has a tenth
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(10_000..))]
    rows: u64,
    /// The incompressible bytes beside each label
    #[arg(long, default_value_t = 512)]
    row_bytes: usize,
}

/// The runs of one operation.
#[derive(Default)]
struct Costs {
    ms: Vec<f64>,
    bytes: u64,
    requests: u64,
}

impl Costs {
    fn measure<T: Send>(
        &mut self,
        store: &Store,
        work: impl Future<Output = cenote_format::Result<T>> + Send,
    ) -> Result<T> {
        let before = store.stats();
        let (ms, result) = timed(work)?;
        let cost = store.stats() - before;
        self.ms.push(ms);
        self.bytes += cost.bytes_read + cost.bytes_written;
        self.requests += cost.requests();
        Ok(result)
    }

    fn summary(&self) -> [(&str, f64); 3] {
        let mean = |total: u64| total as f64 / self.ms.len() as f64;
        [("ms", median(&self.ms)), ("bytes", mean(self.bytes)), ("requests", mean(self.requests))]
    }
}

pub(crate) fn run(options: &Options) -> Result<serde_json::Value> {
    let (folder, mut rng) = (fresh(root()?.join("growth"))?, SmallRng::seed_from_u64(0));
    let (opens, commits) = histories(&folder, options, &mut rng)?;
    let merges = merges(&folder, options, &mut rng)?;
    let mut results =
        json!({"commits": options.commits, "rows": options.rows, "row_bytes": options.row_bytes});
    for (name, [small, large]) in [("open", opens), ("commit", commits), ("merge", merges)] {
        for ((unit, small), (_, large)) in small.summary().into_iter().zip(large.summary()) {
            results[format!("{name}_{unit}_small")] = json!(small);
            results[format!("{name}_{unit}_large")] = json!(large);
            results[format!("{name}_{unit}_ratio")] = json!(large / small);
        }
    }
    fresh(folder)?;
    Ok(results)
}

fn create(place: &Path) -> Result<Dataset> {
    let columns = [Column::new("blob", Kind::Bytes), Column::label("label", ["cat", "dog"])];
    Ok(block_on(Dataset::create(place, Schema::new(columns)?))?)
}

async fn append(
    dataset: &Dataset,
    rows: u64,
    row_bytes: usize,
    rng: &mut SmallRng,
) -> cenote_format::Result<()> {
    let mut transaction = dataset.transaction("Append").await?;
    for _ in 0..rows {
        let mut blob = vec![0; row_bytes];
        rng.fill_bytes(&mut blob);
        transaction.append([("blob", Value::Bytes(blob.into())), ("label", "cat".into())]).await?;
    }
    transaction.commit().await.map(drop)
}

/// A store that holds no file open.
fn cold(dataset: &Dataset) -> Result<Store> {
    Ok(Store::open(dataset.store().location())?)
}

fn histories(
    folder: &Path,
    options: &Options,
    rng: &mut SmallRng,
) -> Result<([Costs; 2], [Costs; 2])> {
    let datasets = [create(&folder.join("short"))?, create(&folder.join("long"))?];
    for (dataset, commits) in datasets.iter().zip([EARLY, options.commits]) {
        for _ in 1..commits {
            block_on(append(dataset, 1, options.row_bytes, rng))?;
        }
    }
    let (mut opens, mut commits) = <([Costs; 2], [Costs; 2])>::default();
    for case in (0..WINDOW).flat_map(|_| [0, 1]) {
        let (dataset, store) = (&datasets[case], cold(&datasets[case])?);
        commits[case].measure(dataset.store(), append(dataset, 1, options.row_bytes, rng))?;
        let opened = opens[case].measure(&store, Dataset::open(&store))?;
        ensure!(opened.commit() == dataset.commit(), "an open missed the newest commit");
    }
    Ok((opens, commits))
}

/// Makes a branch from `main` that relabels rows which are spread over all of it.
async fn relabel(main: &Dataset, name: &str, rows: &[RowId]) -> cenote_format::Result<()> {
    let mut transaction = main.create_branch(name).await?.transaction("Relabel").await?;
    for row in rows {
        transaction.update(*row, [("label", "dog".into())]).await?;
    }
    transaction.commit().await.map(drop)
}

fn merges(folder: &Path, options: &Options, rng: &mut SmallRng) -> Result<[Costs; 2]> {
    let datasets = [create(&folder.join("small"))?, create(&folder.join("large"))?];
    for (dataset, rows) in datasets.iter().zip([options.rows / 10, options.rows]) {
        block_on(append(dataset, rows, options.row_bytes, rng))?;
    }
    let mut costs = <[Costs; 2]>::default();
    for (round, case) in (0..MERGES).flat_map(|round| [(round, 0), (round, 1)]) {
        let (main, names) = (&datasets[case], [format!("ours-{round}"), format!("theirs-{round}")]);
        let (stretch, mut edited) = (main.snapshot().len() / (2 * EDITS), Vec::new());
        for (side, name) in (0..).zip(&names) {
            let pick = |nth| RowId((2 * nth + side) * stretch + rng.random_range(0..stretch));
            let rows: Vec<_> = (0..EDITS).map(pick).collect();
            block_on(relabel(main, name, &rows))?;
            edited.extend(rows);
        }
        let chunks = || -> Result<usize> {
            let objects = block_on(main.store().list("data"))?;
            Ok(objects.iter().filter(|object| object.path.ends_with(".chunk")).count())
        };
        let (before, store) = (chunks()?, cold(main)?);
        let ours = block_on(Dataset::open_at(&store, &names[0]))?;
        let merge = async { ours.merge(&names[1]).await?.commit(None).await };
        ensure!(matches!(costs[case].measure(&store, merge)?, MergeOutcome::Merged(_)));
        ensure!(chunks()? == before, "a merge wrote a chunk");
        let updated = block_on(main.diff("main", &names[0]))?.updated();
        ensure!(updated == edited.into_iter().collect(), "a merge lost an edit");
    }
    Ok(costs)
}
