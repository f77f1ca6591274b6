//! The small dataset that most tests use, and ways to change and read it.

use std::{collections::BTreeMap, fmt::Debug, ops::Range, time::Duration};

use bytes::Bytes;
use cenote_dataset::Snapshot;
use cenote_format::{Column, DType, Error, ErrorKind, Kind, Result, RowId, Schema, Value};
use cenote_store::Store;
use cenote_version::{CommitId, Dataset, GcOptions, IntoStore, Transaction};

pub(crate) fn schema() -> Schema {
    Schema::new([
        Column::scalar("n", DType::I64),
        Column::label("label", ["cat", "dog"]),
        Column::new("photo", Kind::Bytes),
    ])
    .unwrap()
}

pub(crate) fn noise(seed: i64, size: usize) -> Value {
    let (mut state, mut bytes) = (seed as u64, Vec::new());
    while bytes.len() < size {
        state = (state ^ state >> 29)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .wrapping_add(1 << 63 | 0x7654_3210_fedc);
        bytes.extend_from_slice(&state.to_le_bytes());
    }
    Bytes::from(bytes).into()
}

/// Too large to be kept inside a manifest.
pub(crate) fn photo(seed: i64) -> Value {
    noise(seed, 448)
}

pub(crate) fn row(n: i64) -> [(&'static str, Value); 3] {
    [("n", n.into()), ("label", "cat".into()), ("photo", photo(n))]
}

/// A dataset of cats, whose `n` is their id.
pub(crate) async fn pets_in(place: impl IntoStore, rows: i64) -> Dataset {
    let dataset = Dataset::create(place, schema()).await.unwrap();
    append(&dataset, 0..rows).await;
    dataset
}

pub(crate) async fn pets(rows: i64) -> Dataset {
    pets_in(Store::memory(), rows).await
}

pub(crate) async fn begin(dataset: &Dataset) -> Transaction {
    dataset.transaction("Change").await.unwrap()
}

pub(crate) async fn appending(dataset: &Dataset, rows: Range<i64>) -> Transaction {
    let mut tx = begin(dataset).await;
    for n in rows {
        tx.append(row(n)).await.unwrap();
    }
    tx
}

pub(crate) async fn setting(
    dataset: &Dataset,
    id: u64,
    column: &str,
    value: impl Into<Value>,
) -> Transaction {
    let value = value.into();
    let mut tx = begin(dataset).await;
    tx.update(RowId(id), [(column, value)]).await.unwrap();
    tx
}

pub(crate) async fn deleting(dataset: &Dataset, id: u64) -> Transaction {
    let mut tx = begin(dataset).await;
    tx.delete([RowId(id)]).await.unwrap();
    tx
}

pub(crate) async fn append(dataset: &Dataset, rows: Range<i64>) {
    appending(dataset, rows).await.commit().await.unwrap();
}

pub(crate) async fn set(dataset: &Dataset, id: u64, column: &str, value: impl Into<Value>) {
    setting(dataset, id, column, value).await.commit().await.unwrap();
}

pub(crate) async fn delete(dataset: &Dataset, id: u64) {
    deleting(dataset, id).await.commit().await.unwrap();
}

/// Commits a change to the schema.
pub(crate) async fn alter(dataset: &Dataset, change: impl FnOnce(&mut Transaction) -> Result<()>) {
    let mut tx = begin(dataset).await;
    change(&mut tx).unwrap();
    tx.commit().await.unwrap();
}

pub(crate) async fn drop_column(dataset: &Dataset, name: &str) {
    let mut tx = begin(dataset).await;
    tx.drop_column(name).await.unwrap();
    tx.commit().await.unwrap();
}

pub(crate) async fn merge(dataset: &Dataset, reference: &str) {
    dataset.merge(reference).await.unwrap().commit(None).await.unwrap();
}

pub(crate) fn head(dataset: &Dataset) -> CommitId {
    dataset.commit().unwrap().id
}

/// A handle on the same branch that shares no cache.
pub(crate) async fn reopen(dataset: &Dataset) -> Dataset {
    Dataset::open_at(dataset.store(), dataset.branch().unwrap()).await.unwrap()
}

/// A column as text: numbers, class names, `-` for null, and a hash for anything else.
pub(crate) async fn try_show(snapshot: &Snapshot, name: &str) -> Result<String> {
    let ids: Vec<_> = snapshot.row_ids().await?.iter().collect();
    let column = snapshot.schema().column(name)?;
    let word = |value: &Value| match (value, value.as_i64()) {
        (Value::Null, _) => "-".to_owned(),
        (_, Some(class)) if column.kind() == Kind::Label => {
            column.classes().name(class as usize).unwrap().to_owned()
        }
        (_, Some(number)) => number.to_string(),
        (Value::Bytes(bytes), _) => {
            let hash = bytes
                .iter()
                .fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add((*byte).into()));
            format!("{hash:08x}")
        }
        _ => format!("{value:?}"),
    };
    Ok(snapshot.take(name, &ids).await?.iter().map(word).collect::<Vec<_>>().join(" "))
}

/// A column of the newest commit of a handle's branch, as stored.
pub(crate) async fn show(dataset: &Dataset, column: &str) -> String {
    try_show(&reopen(dataset).await.snapshot(), column).await.unwrap()
}

/// The schema, the ids and every value.
pub(crate) async fn content(snapshot: &Snapshot) -> Result<String> {
    let mut text =
        format!("{:?} {:?}", snapshot.schema().metadata(), snapshot.row_ids().await?.runs());
    for column in snapshot.schema().columns() {
        let (name, classes) = (column.name(), column.classes().names().collect::<Vec<_>>());
        text += &format!("\n{name} {classes:?}: {}", try_show(snapshot, name).await?);
    }
    Ok(text)
}

/// The content of every branch and tag.
pub(crate) async fn everything(store: &Store) -> Result<BTreeMap<String, String>> {
    let dataset = Dataset::open(store).await?;
    let mut all = BTreeMap::new();
    for (name, _) in dataset.branches().await?.into_iter().chain(dataset.tags().await?) {
        let content = content(&dataset.at(&name).await?.snapshot()).await?;
        all.insert(name, content);
    }
    Ok(all)
}

pub(crate) fn names(dataset: &Dataset) -> Vec<String> {
    dataset.snapshot().schema().columns().iter().map(|column| column.name().to_owned()).collect()
}

pub(crate) fn classes(dataset: &Dataset, column: &str) -> Vec<String> {
    let snapshot = dataset.snapshot();
    snapshot.schema().column(column).unwrap().classes().names().map(str::to_owned).collect()
}

pub(crate) fn no_grace() -> GcOptions {
    GcOptions::default().grace(Duration::ZERO)
}

/// Deletes all that a collection ever may.
pub(crate) fn ruthless() -> GcOptions {
    no_grace().expire_before(chrono::DateTime::<chrono::Utc>::MAX_UTC)
}

pub(crate) async fn assert_intact(store: &Store) {
    let damage = Dataset::verify(store).await.unwrap().damage;
    assert!(damage.is_empty(), "{damage:?}");
}

#[track_caller]
pub(crate) fn fails<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    error
}
