//! Times a filtered count, a `GROUP BY` and an exact cosine top 10 on the table of `table.py`.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use cenote_format::{Column, DType, Schema, Tensor, Value};
use cenote_store::block_on;
use cenote_tql::{Outcome, Session};
use cenote_version::Dataset;
use serde_json::Value as Json;

use crate::{
    data::{disk_usage, fresh, root, warm_page_cache},
    timing::{median, timed},
};

const LENGTH: usize = 128;

type Rows = Vec<Vec<i64>>;

pub(crate) fn run() -> Result<Json> {
    let table = root()?.join("table");
    let cases = fs::read(table.join("cases.json")).context("there is no table; run table.py")?;
    let cases: BTreeMap<String, Vec<(Json, Rows)>> = serde_json::from_slice(&cases)?;
    let place = table.join("cenote");
    if !place.exists() {
        let partial = fresh(place.with_extension("partial"))?;
        block_on(convert(&table, &partial))?;
        fs::rename(partial, &place)?;
    }
    warm_page_cache(&place)?;

    let mut results = disk_usage(&place)?;
    for (name, cases) in cases {
        let (open_ms, dataset) = timed(Dataset::open(&place))?;
        let (mut session, mut times) = (Session::new(&dataset), Vec::new());
        for (argument, expected) in cases {
            let tql = match (name.as_str(), argument) {
                ("count", Json::String(filter)) => format!("SELECT COUNT(*) WHERE {filter}"),
                ("group", _) => "SELECT label, COUNT(*) GROUP BY label".to_owned(),
                ("top", vector) => format!(
                    "SELECT label ORDER BY COSINE_SIMILARITY(embedding, {vector}) DESC LIMIT 10"
                ),
                _ => bail!("cases.json has the unknown query {name:?}; run table.py again"),
            };
            let (ms, found) = timed(rows(&mut session, &tql))?;
            ensure!(found == expected, "{name} is wrong");
            times.push(ms);
        }
        results[format!("{name}_first_ms")] = (open_ms + times[0]).into();
        results[format!("{name}_ms")] = median(&times[1..]).into();
    }
    Ok(results)
}

async fn convert(table: &Path, place: &Path) -> Result<()> {
    let columns = [
        (Column::scalar("label", DType::I32), DType::I32, &[][..]),
        (Column::scalar("score", DType::F32), DType::F32, &[]),
        (Column::embedding("embedding", LENGTH), DType::F32, &[LENGTH]),
    ];
    let read = |column: &Column| fs::read(table.join(format!("{}.bin", column.name())));
    let files = columns.iter().map(|(column, ..)| read(column)).collect::<Result<Vec<_>, _>>()?;
    let schema = Schema::new(columns.iter().map(|(column, ..)| column.clone()))?;
    let mut transaction = Dataset::create(place, schema).await?.transaction("The table").await?;
    for row in 0..files[0].len() / 4 {
        let mut cells = Vec::new();
        for ((column, dtype, shape), file) in columns.iter().zip(&files) {
            let size = shape.iter().product::<usize>() * dtype.size();
            let tensor = Tensor::new(*dtype, shape, file[row * size..][..size].to_vec())?;
            cells.push((column.name(), Value::from(tensor)));
        }
        transaction.append(cells).await?;
    }
    transaction.commit().await?;
    Ok(())
}

/// A query's whole result, as numbers.
async fn rows(session: &mut Session, tql: &str) -> cenote_format::Result<Rows> {
    let mut all = Vec::new();
    let Outcome::Rows(mut rows) = session.execute(tql).await? else { return Ok(all) };
    while let Some(batch) = rows.next().await? {
        let first = all.len();
        all.resize(first + batch[0].len(), Vec::new());
        for cells in &batch {
            let values = cenote_dataset::fetch(cells).await?;
            all[first..].iter_mut().zip(values).for_each(|(row, value)| row.extend(value.as_i64()));
        }
    }
    Ok(all)
}
