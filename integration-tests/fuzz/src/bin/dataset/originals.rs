//! Small datasets that between them have every sort of record and of sample.
//!
//! Each has a column `n`, a tag `first`, and a branch `side` that can be merged.

use cenote_dataset::link_to;
use cenote_format::{
    BoxFormat, BoxUnit, Codec, Column, DType, Kind, Result, RowId, Schema, Tensor, Value,
};
use cenote_store::Store;
use cenote_version::{Dataset, Transaction};

/// The only place that links may lead into.
pub const LINKED: &str = "memory://linked";

pub async fn all() -> Result<Vec<Store>> {
    Ok(vec![scalars().await?, arrays().await?, media().await?, tiles().await?, tall().await?])
}

fn array(shape: &[usize]) -> Result<Tensor> {
    let noise = |at: usize| crc32fast::hash(&at.to_le_bytes()) as u8;
    Tensor::from_vec(shape, (0..shape.iter().product()).map(noise).collect::<Vec<_>>())
}

async fn scalars() -> Result<Store> {
    let columns = [
        Column::label("label", ["cat", "dog"]),
        Column::text("text"),
        Column::new("json", Kind::Json),
        Column::scalar("score", DType::F32),
    ];
    let rows = [
        vec!["dog".into(), "a long text ".repeat(60).into(), "{}".into(), 0.5f32.into()],
        vec!["cat".into(), "é".into(), Value::Null, 2f32.into()],
        vec![Value::Null, "".into(), "[1]".into(), 3f32.into()],
    ];
    let (dataset, transaction) = start(columns, rows).await?;
    finish(dataset, transaction).await
}

async fn arrays() -> Result<Store> {
    let columns = [
        Column::tensor("ragged", DType::U8),
        Column::boxes("boxes", BoxFormat::Ltwh, BoxUnit::Pixels),
        Column::labels("labels", ["a", "b"]),
        Column::tensor("steps", DType::U8).into_sequence(),
    ];
    let row = |length: usize| -> Result<Vec<Value>> {
        Ok(vec![
            array(&[length, 100])?.into(),
            Tensor::from_vec([1, 4], vec![1f32; 4])?.into(),
            vec![1i32; length].into(),
            Value::Sequence(vec![array(&[length, 2])?.into(), Value::Null]),
        ])
    };
    let (dataset, transaction) = start(columns, [row(2)?, row(0)?, row(3)?]).await?;
    finish(dataset, transaction).await
}

async fn media() -> Result<Store> {
    let png = cenote_media::encode(&array(&[4, 5, 3])?, Codec::Png)?;
    Store::open(LINKED)?.put("a.png", vec![png.bytes().clone()]).await?;
    let link = link_to(&format!("{LINKED}/a.png")).await?.into();
    let jpeg = cenote_media::encode(&array(&[9, 9, 3])?, Codec::Jpeg)?;
    let wav = cenote_media::encode_wav(&Tensor::from_vec([6, 2], vec![7i16; 12])?, 8000)?;
    let rows = [
        vec![png.into(), wav.into()],
        vec![link, Value::Null],
        vec![jpeg.into(), Value::Null],
        vec![array(&[2, 2, 3])?.into(), Value::Null],
    ];
    let columns = [Column::image("image"), Column::new("sound", Kind::Audio)];
    let (dataset, transaction) = start(columns, rows).await?;
    finish(dataset, transaction).await
}

async fn tiles() -> Result<Store> {
    let (dataset, mut transaction) = start([Column::tensor("slide", DType::U8)], []).await?;
    let id = transaction.append([("slide", Value::Null)]).await?;
    // The far corner's tile is small.
    transaction.write_zeros(id, "slide", DType::U8, &[8194, 8195]).await?;
    transaction.write_region(id, "slide", &[8191, 8192], &array(&[3, 3])?).await?;
    finish(dataset, transaction).await
}

async fn tall() -> Result<Store> {
    let (dataset, mut transaction) = start([], []).await?;
    for number in 0..70 {
        transaction.append([("n", Value::from(number))]).await?;
        // This ends the chunk, and enough chunks make several fragments.
        transaction.snapshot().await?;
    }
    finish(dataset, transaction).await
}

async fn start(
    columns: impl IntoIterator<Item = Column>,
    rows: impl IntoIterator<Item = Vec<Value>>,
) -> Result<(Dataset, Transaction)> {
    let schema = Schema::new(columns.into_iter().chain([Column::scalar("n", DType::I32)]))?;
    let dataset = Dataset::create(Store::memory(), schema.clone()).await?;
    let mut transaction = dataset.transaction("Rows").await?;
    for row in rows {
        transaction.append(schema.columns().iter().map(Column::name).zip(row)).await?;
    }
    Ok((dataset, transaction))
}

async fn finish(dataset: Dataset, mut transaction: Transaction) -> Result<Store> {
    let doomed = transaction.append([("n", Value::from(1))]).await?;
    transaction.append([("n", Value::from(2))]).await?;
    let doomed = transaction.commit().await?.id_of(doomed);
    dataset.create_tag("first").await?;

    let mut side = dataset.create_branch("side").await?.transaction("Update").await?;
    side.update(RowId(0), [("n", Value::from(3))]).await?;
    side.commit().await?;

    let mut main = dataset.transaction("Delete").await?;
    main.delete([doomed]).await?;
    main.commit().await?;
    Ok(dataset.store().clone())
}
