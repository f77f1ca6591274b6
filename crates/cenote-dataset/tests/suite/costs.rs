//! The requests and bytes that reads take, and what damage gives.

use cenote_dataset::{Snapshot, fetch};
use cenote_format::{
    Codec, Column, DType, ErrorKind, Form, Media, RowId, Value,
    layout::{CHUNK_TARGET, CHUNK_UPPER},
};

use crate::fixtures::*;

const FILE: u64 = 100_000;

/// 200 files of about 100 kB, which fill three chunks.
async fn photos() -> Snapshot {
    let bytes = noise(1, 2 * FILE as usize);
    let photo = |row: usize| {
        let form = Form::new(Codec::Jpeg, DType::U8, [100 + row, 200, 3]);
        Value::from(Media::new(form, bytes.slice(row..FILE as usize + 2 * row)))
    };
    cold(&column_of(Column::image("c"), (0..200).map(photo)).await)
}

#[tokio::test]
async fn shapes_and_sizes_read_no_payload() {
    let photos = photos().await;
    let (cells, cost) = costed(&photos, photos.cells("c", &ids(0..200))).await;
    assert_eq!((cells[150].form().unwrap().shape[0], cells[150].size()), (250, FILE + 150));
    assert!(cost.reads == 3 && cost.bytes_read < 200 * 25, "{cost:?}");
    assert_eq!(costed(&photos, photos.cells("c", &ids(0..200))).await.1.reads, 0);
}

#[tokio::test]
async fn a_sample_is_one_read_of_its_own_bytes_and_neighbours_share_one() {
    let photos = photos().await;
    photos.cells("c", &ids(0..200)).await.unwrap();
    let (_, cost) = costed(&photos, photos.take("c", &ids([170, 3, 90, 3, 40]))).await;
    assert_eq!((cost.reads, cost.bytes_read), (4, 4 * FILE + 170 + 3 + 90 + 40));
    let (_, cost) = costed(&photos, photos.take("c", &ids((10..20).rev()))).await;
    assert_eq!((cost.reads, cost.bytes_read), (1, 10 * FILE + 145));
    let apart = [cell(&photos, 5).await, cell(&photos, 6).await];
    assert_eq!(costed(&photos, fetch(&apart)).await.1.reads, 1);
}

#[tokio::test]
async fn a_row_of_a_middling_column_reads_one_small_block() {
    let vectors = (0..500).map(|row| array(row, DType::F32, &[256]).into());
    let snapshot = cold(&column_of(Column::embedding("c", 256), vectors).await);
    let cell = cell(&snapshot, 321).await;
    let (value, cost) = costed(&snapshot, cell.read()).await;
    assert_eq!(value, array(321, DType::F32, &[256]).into());
    assert!(cost.reads == 1 && cost.bytes_read <= 16 << 10, "{cost:?}");
}

#[tokio::test]
async fn a_small_column_is_read_once() {
    let model: Vec<_> =
        noise(1, 20_000).iter().map(|byte| Value::from(i32::from(byte % 3))).collect();
    let snapshot = cold(&column_of(Column::label("c", ["a", "b", "c"]), model.clone()).await);
    assert_eq!(costed(&snapshot, snapshot.get("c", RowId(5))).await.1.reads, 2);
    let (values, cost) = costed(&snapshot, snapshot.take("c", &ids([19_999, 0, 7_001]))).await;
    assert_eq!(
        (values, cost.reads),
        ([19_999, 0, 7_001].map(|row| model[row].clone()).to_vec(), 0)
    );
}

#[tokio::test]
async fn a_slab_reads_only_its_blocks() {
    let volume = array(1, DType::U8, &[40, 100, 1000]);
    let snapshot = column_of(Column::tensor("c", DType::U8), [volume.clone().into()]).await;
    let (cell, region) = (cell(&snapshot, 0).await, [20..21, 5..9]);
    let (part, cost) = costed(&snapshot, cell.read_region(&region)).await;
    assert_eq!(part, volume.slice(&region).unwrap());
    assert!(cost.reads == 1 && cost.bytes_read <= 512 << 10, "{cost:?}");
}

#[tokio::test]
async fn chunks_keep_to_their_bounds_and_tiny_ones_take_no_object() {
    let sizes = [7 << 20, 10 << 20, 5 << 20, 5 << 20, 100];
    let snapshot = column_of(
        Column::new("c", cenote_format::Kind::Bytes),
        sizes.map(|size| noise(1, size).into()),
    )
    .await;
    let fragment = snapshot.fragment(&(0..5).into()).await.unwrap();
    let chunks: Vec<u64> = fragment.chunks().map(|chunk| chunk.stats.bytes).collect();
    assert_eq!(chunks, [7 << 20, 10 << 20, 10 << 20, 100]);
    assert!((CHUNK_TARGET..=CHUNK_UPPER).contains(&chunks[2]));
    assert_eq!(snapshot.store().stats().writes, 3);
}

#[tokio::test]
async fn damage_names_its_column_and_object() {
    let values = (0..3).map(|row| array(row, DType::U8, &[10_000]).into());
    let snapshot = column_of(Column::tensor("c", DType::U8), values).await;
    let (store, column) = (snapshot.store(), &snapshot.schema().columns()[0]);
    let chunk = snapshot.fragment(&(0..3).into()).await.unwrap().chunks().next().unwrap().clone();
    snapshot.storage().verify_chunk(&chunk, column).await.unwrap();

    let path = chunk.objects().next().unwrap().0.to_string();
    let mut bytes = store.get(&path).await.unwrap().to_vec();
    bytes[15_000] ^= 1;
    store.put(&path, vec![bytes.clone().into()]).await.unwrap();
    let words = format!("column \"c\": memory:/{path} is corrupt");
    assert_fails(cold(&snapshot).get("c", RowId(1)).await, ErrorKind::Corrupt, &words);
    assert!(cold(&snapshot).get("c", RowId(2)).await.is_ok());
    assert_fails(snapshot.storage().verify_chunk(&chunk, column).await, ErrorKind::Corrupt, &path);

    store.put(&path, vec![bytes[..20_000].to_vec().into()]).await.unwrap();
    assert_fails(cold(&snapshot).get("c", RowId(0)).await, ErrorKind::Corrupt, "cut short");
    store.delete(&path).await.unwrap();
    assert_fails(cold(&snapshot).get("c", RowId(0)).await, ErrorKind::Corrupt, "missing");
}
