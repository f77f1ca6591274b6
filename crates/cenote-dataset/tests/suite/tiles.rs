//! Large arrays as tiles, and region writes.

use std::ops::Range;

use cenote_dataset::{
    Snapshot,
    engine::{Sample, Writer, same_cells},
};
use cenote_format::{Column, DType, ErrorKind, Kind, RowId, Tensor, Value, layout::ObjectName};
use futures::FutureExt;
use rand::Rng;

use crate::{fixtures::*, values::assert_reads};

const TILE: u64 = 256 * 256 * 3;
const SHAPE: [usize; 3] = [2500, 2300, 3];

fn first(snapshot: &Snapshot) -> &Column {
    &snapshot.schema().columns()[0]
}

async fn objects(snapshot: &Snapshot) -> Vec<(ObjectName, u64)> {
    let fragment = snapshot.fragment(&snapshot.row_ids().await.unwrap()).await.unwrap();
    let mut objects: Vec<_> = fragment.chunks().flat_map(|chunk| chunk.objects()).collect();
    objects.sort();
    objects
}

/// A writer that has opened the draft of row 0.
async fn revising(snapshot: &Snapshot, epoch: u64) -> Writer {
    let mut writer = writer(snapshot, epoch);
    writer.revise(first(snapshot), RowId(0), &cell(snapshot, 0).await).await.unwrap();
    writer
}

/// The model of a region write, a line at a time.
fn paste(model: &mut [u8], shape: [usize; 3], [top, left]: [usize; 2], patch: &Tensor) {
    let (pixel, line) = (shape[2] * patch.dtype().size(), patch.data().len() / patch.shape()[0]);
    for (y, bytes) in patch.data().chunks(line).enumerate() {
        model[((top + y) * shape[1] + left) * pixel..][..line].copy_from_slice(bytes);
    }
}

#[tokio::test]
async fn a_large_array_reads_whole_like_any_other() {
    let small = || Value::from(array(1, DType::U8, &[4, 4, 3]));
    let values = [small(), array(2, DType::U8, &SHAPE).into(), Value::Null, small()];
    let snapshot = cold(&column_of(Column::image("c"), values.clone()).await);
    assert!(cell(&snapshot, 1).await.is_tiled() && !cell(&snapshot, 0).await.is_tiled());
    assert_reads(&snapshot, &values).await;
    let size = values.iter().map(Value::size).sum::<usize>() as u64;
    assert_eq!(snapshot.segments(&["c"]).await.unwrap()[0].size("c").unwrap(), size);
    assert_eq!(snapshot.summary("c").await.unwrap().max_shape.unwrap()[..], SHAPE);

    let listed = snapshot.store().list("data").await.unwrap().into_iter();
    let mut listed: Vec<_> =
        listed.map(|object| (object.path.parse().unwrap(), object.size)).collect();
    listed.sort();
    assert_eq!(objects(&snapshot).await, listed);
}

#[tokio::test]
async fn regions_of_any_rank_agree_with_slices() {
    let mut random = random(3);
    let cases: [(Kind, DType, &[usize]); 4] = [
        (Kind::Tensor, DType::F32, &[4_300_000]),
        (Kind::Volume, DType::I16, &[130, 257, 260]),
        (Kind::Video, DType::U8, &[25, 480, 500, 3]),
        (Kind::Tensor, DType::F64, &[3, 1, 700, 2, 520]),
    ];
    for (kind, dtype, shape) in cases {
        let whole = array(1, dtype, shape);
        let snapshot =
            column_of(Column::new("c", kind).with_dtype(dtype), [whole.clone().into()]).await;
        let cell = cell(&snapshot, 0).await;
        assert!(cell.is_tiled() && cell.read_region(&[]).await.unwrap() == whole);
        for _ in 0..12 {
            let axes = random.random_range(1..=shape.len());
            let range = |length: &usize| {
                let start = random.random_range(0..*length);
                start..(start + random.random_range(0..=length.div_ceil(3))).min(*length)
            };
            let region: Vec<Range<usize>> = shape[..axes].iter().map(range).collect();
            assert!(
                cell.read_region(&region).await.unwrap() == whole.slice(&region).unwrap(),
                "{region:?}"
            );
        }
        if kind == Kind::Video {
            assert_eq!(
                costed(&snapshot, cell.read_region(&[7..8])).await.1.bytes_read,
                480 * 500 * 3
            );
        }
    }
}

#[tokio::test]
async fn a_region_fetches_only_its_tiles() {
    let snapshot = cold(&column_of(Column::image("c"), [array(1, DType::U8, &SHAPE).into()]).await);
    let (cells, cost) = costed(&snapshot, snapshot.cells("c", &[RowId(0)])).await;
    assert!(cells[0].size() == 2500 * 2300 * 3 && cost.bytes_read < 1000, "{cost:?}");
    let (_, cost) = costed(&snapshot, cells[0].read_region(&[256..512, 512..768])).await;
    assert!(cost.reads == 2 && (TILE..TILE + 1000).contains(&cost.bytes_read), "{cost:?}");
    let (_, cost) = costed(&snapshot, cells[0].read_region(&[300..556, 900..1156])).await;
    assert_eq!((cost.reads, cost.bytes_read), (2, 4 * TILE));
}

#[tokio::test]
async fn region_writes_agree_with_a_model_across_writers() {
    let mut random = random(5);
    for (dtype, shape) in [(DType::U8, SHAPE), (DType::F32, [40, 50, 2])] {
        let mut snapshot = column_of(Column::image("c"), [Value::Null]).await;
        let column = first(&snapshot).clone();
        let mut model = vec![0; shape.iter().product::<usize>() * dtype.size()];
        for epoch in 0..4 {
            let mut writer = writer(&snapshot, epoch);
            match epoch {
                0 => writer.write_zeros(&column, RowId(0), dtype, &shape).unwrap(),
                _ => writer = revising(&snapshot, epoch).await,
            }
            for step in 0..8 {
                let at = [0, 1].map(|axis| random.random_range(0..shape[axis] / 2));
                let [height, width] =
                    [0, 1].map(|axis| random.random_range(1..=shape[axis] - at[axis]));
                let mut patch = array(epoch * 8 + step, dtype, &[height, width, shape[2]]);
                if step % 4 == 2 {
                    patch = Tensor::new(dtype, patch.shape(), vec![0; patch.data().len()]).unwrap();
                }
                paste(&mut model, shape, at, &patch);
                writer.write_region(&column, RowId(0), &at, &patch).await.unwrap();
            }
            let before = objects(&snapshot).await;
            snapshot = written(&snapshot, &mut writer).await;
            let cell = cell(&cold(&snapshot), 0).await;
            assert!(*cell.read_region(&[]).await.unwrap().data() == model);
            assert_eq!(cell.is_tiled(), shape == SHAPE);
            let new_or_inherited =
                |object: &(ObjectName, u64)| object.0.epoch() == epoch || before.contains(object);
            assert!(objects(&snapshot).await.iter().all(new_or_inherited));
            let fragment = snapshot.fragment(&(0..1).into()).await.unwrap();
            assert_eq!(fragment.column(column.id()).as_slice()[0].stamp, writer.stamp());
        }
    }
}

#[tokio::test]
async fn only_written_tiles_take_space_and_each_is_stored_once() {
    let empty = column_of(Column::image("c"), [Value::Null]).await;
    let (mut writer, column) = (writer(&empty, 0), first(&empty));
    writer.write_zeros(column, RowId(0), DType::U8, &[1 << 20, 1 << 20, 3]).unwrap();
    let blank = written(&empty, &mut writer).await;
    assert_eq!(blank.store().stats().writes, 0);
    let (corner, cost) = costed(&blank, cell(&blank, 0).await.read_region(&[0..2, 9..10])).await;
    assert_eq!((&corner.data()[..], cost.reads), (&[0; 6][..], 0));
    assert_fails(
        cell(&blank, 0).await.read().await,
        ErrorKind::InvalidInput,
        "read a smaller region",
    );

    // 16 × 4 tiles, in regions that do not follow them.
    let mut writer = revising(&blank, 0).await;
    let patch = array(1, DType::U8, &[200, 700, 3]);
    for (top, left) in
        (0..1000).step_by(200).flat_map(|top| (0..3500).step_by(700).map(move |left| (top, left)))
    {
        writer.write_region(column, RowId(0), &[top, left], &patch).await.unwrap();
    }
    let filled = written(&blank, &mut writer).await;
    let stats = filled.store().stats();
    assert!(stats.reads == 0 && stats.bytes_written < 14 * 4 * TILE, "{stats:?}");

    let mut writer = revising(&filled, 1).await;
    let dot = array(2, DType::U8, &[2, 2, 3]);
    let (_, cost) = costed(&filled, async {
        writer.write_region(column, RowId(0), &[255, 10], &dot).await?;
        writer.flush().await
    })
    .await;
    assert!(cost.bytes_read.max(cost.bytes_written) < 2 * TILE + 3000, "{cost:?}");
    writer.discard().await;
    let listed = filled.store().list("data").await.unwrap();
    assert_eq!(listed.len(), objects(&filled).await.len());
}

#[tokio::test]
async fn the_last_write_of_a_cell_wins_whatever_its_size() {
    let empty = column_of(Column::tensor("c", DType::U8), vec![Value::Null; 100]).await;
    let (mut writer, column) = (writer(&empty, 0), first(&empty));
    let (small, large) = (Value::from(vec![1u8]), Value::from(array(1, DType::U8, &[17 << 20])));
    for (id, value) in [(0, &small), (1, &large), (0, &large), (1, &small)] {
        writer.update_row(empty.schema(), RowId(id), [("c", value.clone())]).unwrap();
    }
    // More drafts than stay open.
    for id in 2..100 {
        let length = if id % 2 == 0 { 17 << 20 } else { 5 };
        writer.update_row(empty.schema(), RowId(id), [("c", small.clone())]).unwrap();
        writer.write_zeros(column, RowId(id), DType::U8, &[length]).unwrap();
        writer
            .write_region(column, RowId(id), &[2], &Tensor::vector(vec![id as u8]))
            .await
            .unwrap();
    }
    assert!(writer.may_have_written(column.id(), RowId(2)) && !writer.has_draft(column, RowId(2)));
    writer.update_row(empty.schema(), RowId(98), [("c", small.clone())]).unwrap();
    let snapshot = written(&empty, &mut writer).await;
    assert!(snapshot.take("c", &ids([0, 1, 98])).await.unwrap() == [large, small.clone(), small]);
    for id in (2..98).chain([99]) {
        let start = cell(&snapshot, id).await.read_region(&[0..4]).await.unwrap();
        assert_eq!(start.data()[..], [0, 0, id as u8, 0]);
    }
}

#[tokio::test]
async fn regions_that_do_not_fit_are_refused_and_half_a_region_is_never_stored() {
    let values = [array(1, DType::U8, &SHAPE).into(), Value::Null, png(1, &[4, 4, 3]).into()];
    let snapshot = column_of(Column::image("c"), values).await;
    let (mut writer, column) = (revising(&snapshot, 0).await, first(&snapshot));
    for (offset, dtype, shape, words) in [
        (&[2499, 0][..], DType::U8, &[2, 2, 3][..], "outside the shape"),
        (&[usize::MAX], DType::U8, &[2, 2, 3], "outside the shape"),
        (&[0, 0, 0, 0], DType::U8, &[2, 2, 3], "of rank 3"),
        (&[], DType::U8, &[2, 2], "of rank 3"),
        (&[], DType::I8, &[2, 2, 3], "column \"c\" of row 0: it is uint8 2500×2300×3"),
    ] {
        let refused = writer.write_region(column, RowId(0), offset, &array(1, dtype, shape)).await;
        assert_fails(refused, ErrorKind::InvalidInput, words);
    }
    for (id, words) in [(1, "write_zeros"), (2, "encoded file")] {
        let refused = writer.revise(column, RowId(id), &cell(&snapshot, id).await).await;
        assert_fails(refused, ErrorKind::InvalidInput, words);
    }
    let mut zeros = |column, shape| writer.write_zeros(column, RowId(1), DType::F32, shape);
    assert_fails(zeros(column, &[5, 5]), ErrorKind::InvalidInput, "the shape ?×?×?");
    assert_fails(zeros(column, &[1 << 40, 1 << 40, 3]), ErrorKind::InvalidInput, "2^63");
    let keypoints = Column::new("k", Kind::Keypoints);
    assert_fails(zeros(&keypoints, &[1, 1, 3]), ErrorKind::InvalidInput, "written whole");
    assert!(writer.flush().await.is_ok());

    // This is more chunks than upload at once, so it has to wait for the store.
    let (mut writer, tall) = (self::writer(&snapshot, 0), array(1, DType::U8, &[20_000, 2048, 3]));
    writer.write_zeros(column, RowId(0), DType::U8, tall.shape()).unwrap();
    let finished = writer.write_region(column, RowId(0), &[], &tall).now_or_never().is_some();
    assert_eq!(writer.flush().await.is_ok(), finished);
}

#[tokio::test]
async fn verifying_reaches_every_object_of_a_tiled_sample() {
    let snapshot = column_of(Column::image("c"), [array(1, DType::U8, &SHAPE).into()]).await;
    let fragment = snapshot.fragment(&(0..1).into()).await.unwrap();
    let (chunk, store) = (fragment.chunks().next().unwrap(), snapshot.store());
    let verify = async || cold(&snapshot).storage().verify_chunk(chunk, first(&snapshot)).await;
    verify().await.unwrap();
    assert!(chunk.objects().count() >= 3);
    for (object, size) in chunk.objects() {
        let (path, intact) = (object.to_string(), store.get(&object.to_string()).await.unwrap());
        let mut damaged = intact.to_vec();
        damaged[size as usize / 2] ^= 1;
        store.put(&path, vec![damaged.into()]).await.unwrap();
        assert_fails(verify().await, ErrorKind::Corrupt, &path);
        assert_fails(cold(&snapshot).get("c", RowId(0)).await, ErrorKind::Corrupt, &path);
        store.delete(&path).await.unwrap();
        assert_fails(verify().await, ErrorKind::Corrupt, "missing");
        store.put(&path, vec![intact]).await.unwrap();
    }
}

#[tokio::test]
async fn comparing_and_copying_read_no_shared_tile() {
    let pixels = array(1, DType::U8, &SHAPE);
    let base = column_of(Column::image("c"), [pixels.clone().into(), pixels.clone().into()]).await;
    let (column, old) = (first(&base), [cell(&base, 0).await]);
    assert_eq!(same_cells(&old, &[cell(&base, 1).await]).await.unwrap(), [true]);
    assert_eq!(same_cells(&old, &[Value::from(pixels.clone()).into()]).await.unwrap(), [true]);

    let zeros = Tensor::new(DType::U8, [256, 256, 3], vec![0; TILE as usize]).unwrap();
    for (patch, same) in [
        (pixels.slice(&[0..9, 0..9]).unwrap(), true),
        (array(9, DType::U8, &[9, 9, 3]), false),
        (zeros, false),
    ] {
        let mut writer = revising(&base, 0).await;
        writer.write_region(column, RowId(0), &[], &patch).await.unwrap();
        let new = [cell(&written(&base, &mut writer).await, 0).await];
        for (a, b) in [(&old, &new), (&new, &old)] {
            let (found, cost) = costed(&base, same_cells(a, b)).await;
            assert!(found == [same] && cost.bytes_read < 2 * TILE + 1000, "{cost:?}");
        }
    }

    let mut writer = writer(&base, 0);
    let (copy, cost) = costed(&base, async {
        writer.put_sample(
            column,
            RowId(1),
            writer.stamp(),
            Sample::of_cells(&old).await?.remove(0),
        )?;
        base.patched(&writer.flush().await?.into()).await
    })
    .await;
    assert!(cost.requests() == 0 && copy.get("c", RowId(1)).await.unwrap() == pixels.into());
}
