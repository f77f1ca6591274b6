//! Small datasets, and results as text.

use cenote_format::{
    BoxFormat, BoxUnit, Codec, Column, DType, Kind, Result, Schema, Tensor, Value,
};
use cenote_store::{Store, block_on};
use cenote_tql::{Outcome, Session};
use cenote_version::Dataset;

pub(crate) fn create(columns: Vec<Column>, rows: impl IntoIterator<Item = Vec<Value>>) -> Dataset {
    let dataset =
        block_on(Dataset::create(Store::memory(), Schema::new(columns).unwrap())).unwrap();
    append(&dataset, rows);
    dataset
}

pub(crate) fn append(dataset: &Dataset, rows: impl IntoIterator<Item = Vec<Value>>) {
    let rows: Vec<_> = rows.into_iter().collect();
    block_on(async {
        let mut transaction = dataset.transaction("rows").await.unwrap();
        let names: Vec<String> =
            transaction.schema().columns().iter().map(|column| column.name().to_owned()).collect();
        for row in rows {
            transaction.append(names.iter().cloned().zip(row).collect::<Vec<_>>()).await.unwrap();
        }
        transaction.commit().await.unwrap();
    });
}

/// Five rows with a little of everything. The last is mostly NULL.
pub(crate) fn pets() -> Dataset {
    let columns = vec![
        Column::scalar("n", DType::I32),
        Column::scalar("f", DType::F32),
        Column::scalar("u", DType::U8),
        Column::text("txt"),
        Column::label("label", ["cat", "dog", "hat"]),
        Column::label("guess", ["hat", "cow", "cat"]),
        Column::labels("labels", ["cat", "dog", "hat"]),
        Column::tensor("v", DType::I32).with_shape([None]),
        Column::tensor("m", DType::U8).with_shape([Some(2), Some(3)]),
        Column::boxes("boxes", BoxFormat::Ltwh, BoxUnit::Pixels),
        Column::new("j", Kind::Json),
    ];
    let boxes = |count: usize| {
        let numbers = [0.0f32, 0.0, 10.0, 10.0, 20.0, 20.0, 10.0, 10.0];
        Value::from(Tensor::from_vec([count, 4], numbers[..count * 4].to_vec()).unwrap())
    };
    let row = |n: i32, f: f32, u: u8, texts: [&str; 3], labels: Vec<i32>, v: Vec<i32>| {
        let m = Tensor::from_vec([2, 3], vec![u, 100, 3, 4, 5, 255]).unwrap();
        let (boxes, json) =
            (boxes(labels.len()), format!(r#"{{"k": [{n}, 10], "s": "{}"}}"#, texts[1]));
        let scalars = [n.into(), f.into(), u.into()].into_iter().chain(texts.map(Value::from));
        scalars.chain([labels.into(), v.into(), m.into(), boxes, json.into()]).collect::<Vec<_>>()
    };
    let rows = [
        row(7, 1.5, 200, ["A red Hat", "hat", "hat"], vec![0, 2], vec![1, 2, 3, 4]),
        row(-7, 0.1, 100, ["red shoes", "cat", "cow"], vec![1], vec![5, 6, 7]),
        row(3, 0.5, 255, ["the hatter", "hat", "cat"], vec![], vec![]),
        row(3, 4.0, 0, ["", "cat", "cat"], vec![2, 2], vec![0, 9]),
        vec![Value::Null, Value::Null, Value::Null, Value::Null, "dog".into()],
    ];
    create(columns, rows)
}

/// The rows that Deep Lake was asked about, and its answers.
pub(crate) fn deeplake_answers() -> serde_json::Value {
    serde_json::from_str(include_str!("../data/deeplake.json")).unwrap()
}

/// The six rows of [`deeplake_answers`], which are frames of three clips.
pub(crate) fn clips() -> Dataset {
    use serde_json::Value as Json;
    fn numbers(json: &Json) -> Vec<f64> {
        json.as_array().map_or_else(
            || json.as_f64().into_iter().collect(),
            |items| items.iter().flat_map(numbers).collect(),
        )
    }
    let columns = vec![
        Column::scalar("id", DType::I32),
        Column::scalar("n", DType::I32),
        Column::scalar("f", DType::F32),
        Column::scalar("u", DType::U8),
        Column::scalar("clip", DType::I32),
        Column::text("txt"),
        Column::label("label", ["cat", "dog", "hat"]),
        Column::labels("labels", ["cat", "dog", "hat"]),
        Column::tensor("v", DType::I32).with_shape([None]),
        Column::tensor("img", DType::U8).with_shape([None, None]),
        Column::embedding("emb", 2),
        Column::boxes("boxes", BoxFormat::Ltwh, BoxUnit::Pixels),
        Column::boxes("pred", BoxFormat::Ltwh, BoxUnit::Pixels),
        Column::new("j", Kind::Json),
    ];
    let cell = |json: &Json, column: &Column| {
        let Some((dtype, axes)) = column.dtype().zip(column.shape()) else {
            return json.as_str().map_or_else(|| json.to_string(), str::to_owned).into();
        };
        let length = |json: &Json| json.as_array().map(Vec::len);
        let shape = [length(json).unwrap_or(0), length(&json[0]).unwrap_or(4)];
        Value::from(
            Tensor::from_vec(&shape[..axes.len()], numbers(json)).unwrap().cast(dtype).unwrap(),
        )
    };
    let row = |row: &Json| columns.iter().map(|column| cell(&row[column.name()], column)).collect();
    create(columns.clone(), deeplake_answers()["rows"].as_array().unwrap().iter().map(row))
}

/// A JPEG of noise, which no encoder can make small.
pub(crate) fn photo(seed: u64, height: usize, width: usize) -> Value {
    let pixels = Tensor::from_vec([height, width, 3], noise(seed, height * width * 3)).unwrap();
    cenote_media::encode(&pixels, Codec::Jpeg).unwrap().into()
}

pub(crate) fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut random = Random(seed);
    (0..length).map(|_| random.below(256) as u8).collect()
}

/// A seeded linear congruential generator.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn below(&mut self, end: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % end
    }
}

/// Every row of a statement's result. A change gives one row with its count.
pub(crate) fn values(session: &mut Session, tql: &str) -> Result<Vec<Vec<Value>>> {
    block_on(async {
        let mut rows = match session.execute(tql).await? {
            Outcome::Rows(rows) => rows,
            Outcome::Changed { rows, .. } => return Ok(vec![vec![rows.into()]]),
            _ => return Ok(Vec::new()),
        };
        let mut all = Vec::new();
        while let Some(batch) = rows.next().await? {
            let mut columns = Vec::new();
            for (cells, column) in batch.iter().zip(rows.schema()) {
                let values = cenote_dataset::fetch(cells).await?;
                for value in &values {
                    assert_eq!(
                        column.admit(value.clone()).as_ref().ok(),
                        Some(value),
                        "{tql}: {}",
                        column.type_name()
                    );
                }
                columns.push(values);
            }
            all.extend(
                (0..batch[0].len())
                    .map(|row| columns.iter().map(|column| column[row].clone()).collect()),
            );
        }
        Ok(all)
    })
}

/// The first column of a result.
pub(crate) fn numbers(session: &mut Session, tql: &str) -> Vec<i64> {
    values(session, tql).unwrap().iter().map(|row| row[0].as_i64().unwrap()).collect()
}

/// Whether a message is short, and tells of no panic and of nothing inside the engine.
pub(crate) fn is_plain(error: &cenote_format::Error) -> bool {
    let leaks = [
        "engine cannot",
        "DataFusion",
        "nternal",
        "Struct",
        "Utf8",
        "Field",
        "#",
        "should be",
        "stored tensor",
    ];
    let message = error.to_string();
    message.len() < 360 && !leaks.iter().any(|leak| message.contains(leak))
}

pub(crate) fn show(value: &Value) -> String {
    let list = |items: Vec<String>| format!("[{}]", items.join(","));
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Text(text) => text.clone(),
        Value::Sequence(items) => list(items.iter().map(show).collect()),
        Value::Tensor(tensor) => {
            let number = |number: cenote_format::Number| match tensor.dtype() {
                DType::Bool => (number.as_f64() != 0.0).to_string(),
                dtype if dtype.is_float() => ((number.as_f64() * 1e4).round() / 1e4).to_string(),
                _ => number.to_string(),
            };
            let mut parts: Vec<String> = tensor.numbers().map(number).collect();
            for (axis, &length) in tensor.shape().iter().enumerate().rev() {
                let outer: usize = tensor.shape()[..axis].iter().product();
                parts = (0..outer)
                    .map(|at| list(parts[at * length..(at + 1) * length].to_vec()))
                    .collect();
            }
            parts.concat()
        }
        other => format!("{other:?}"),
    }
}

/// A result with `|` between cells and `; ` between rows, or `error: ` and the message.
pub(crate) fn text(session: &mut Session, tql: &str) -> String {
    let row = |row: &Vec<Value>| row.iter().map(show).collect::<Vec<_>>().join("|");
    values(session, tql).map_or_else(
        |error| format!("error: {error}"),
        |rows| rows.iter().map(row).collect::<Vec<_>>().join("; "),
    )
}

/// Runs each line `statement => result` in one session. `error: words` expects a message with those words.
pub(crate) fn check(dataset: &Dataset, script: &str) {
    let mut session = Session::new(dataset);
    let mut failures = Vec::new();
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (tql, wanted) = line.rsplit_once("=>").unwrap();
        let (found, wanted) = (text(&mut session, tql.trim()), wanted.trim());
        let is_right = match wanted.strip_prefix("error: ") {
            Some(words) => found.starts_with("error: ") && found.contains(words),
            None => found.trim() == wanted,
        };
        if !is_right {
            failures.push(format!("{tql}\n  wanted {wanted}\n  found  {found}"));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
