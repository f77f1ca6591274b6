use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::*;
use crate::{Codec, Column, DType, ErrorKind, Form, IdSet, Kind, RowId, Schema, Tensor, Value};

fn name(number: u128) -> ObjectName {
    ObjectName::new(ObjectType::Chunk, 7, number << 32)
}

fn seal(column: &Column, values: &[Value]) -> (ChunkRef, Bytes, usize) {
    let mut builder = ChunkBuilder::new(column);
    values.iter().for_each(|value| builder.push(column, value).unwrap());
    let SealedChunk { chunk, parts } = builder.seal(name(1)).unwrap();
    match chunk.home.clone() {
        Home::Object(index) => (chunk, parts.concat().into(), index.offset as usize),
        Home::Inline { bytes, index } => (chunk, bytes, index as usize),
    }
}

fn read(
    column: &Column,
    chunk: &ChunkRef,
    object: &Bytes,
    index: usize,
) -> crate::Result<Vec<Value>> {
    let index = ChunkIndex::from_record(&object[index..])?;
    index.check_against(chunk, column)?;
    let value = |row| {
        let Some(form) = index.form(row) else { return Ok(Value::Null) };
        let payload = index.payload(row..row + 1);
        let stored = index.locate(&payload);
        let payload =
            index.unpack(&payload, object.slice(stored.start as usize..stored.end as usize))?;
        decode_value(column, form, payload, Some(&index.class_map(column, 1)))
    };
    (0..chunk.stats.rows).map(value).collect()
}

#[test]
fn ragged_tensors_of_every_dtype_round_trip() {
    let mut random = StdRng::seed_from_u64(1);
    for &dtype in DType::ALL {
        let column = Column::tensor("t", dtype);
        let mut values = vec![Value::Null];
        for shape in [&[][..], &[0], &[3, 0, 2], &[5], &[40, 30], &[300, 1000]] {
            let size = shape.iter().product::<usize>() * dtype.size();
            let top = if dtype == DType::Bool || size > 100_000 { 1 } else { 255 };
            let data: Vec<u8> = (0..size).map(|_| random.random_range(0..=top)).collect();
            values.push(Tensor::new(dtype, shape, data).unwrap().into());
        }
        let (chunk, object, index) = seal(&column, &values);
        assert_eq!(read(&column, &chunk, &object, index).unwrap(), values);
        assert!(chunk.stored_size() < chunk.stats.bytes / 2);
    }
}

#[test]
fn labels_follow_their_names_into_another_numbering() {
    let writer = Column::label("l", ["cat", "dog"]).into_sequence();
    let values = [Value::Sequence(vec![1.into(), Value::Null, 0.into()]), Value::Sequence(vec![])];
    let (chunk, object, index) = seal(&writer, &values);
    let mut reader = Column::label("l", ["ant", "dog", "cat"]).into_sequence();
    reader.classes_mut().rename("cat", "lion").unwrap();
    let expected =
        [Value::Sequence(vec![1.into(), Value::Null, 2.into()]), Value::Sequence(vec![])];
    assert_eq!(read(&reader, &chunk, &object, index).unwrap(), expected);
}

#[test]
fn bounds_skip_nulls_and_give_way_to_nan() {
    let column = Column::scalar("x", DType::F32);
    let stats = seal(&column, &[2.5f32.into(), Value::Null, (-1f32).into()]).0.stats;
    assert_eq!((stats.min.unwrap(), stats.nulls), (Bytes::from((-1f32).to_le_bytes().to_vec()), 1));
    assert_eq!(stats.max.unwrap(), 2.5f32.to_le_bytes()[..]);
    assert_eq!(seal(&column, &[1f32.into(), f32::NAN.into(), 2f32.into()]).0.stats.max, None);
}

#[test]
fn every_flipped_bit_of_a_chunk_is_corrupt_or_harmless() {
    let column = Column::text("t");
    let values: Vec<Value> =
        (0..40).map(|row| format!("row {row} ").repeat(row % 5).into()).collect();
    let (chunk, object, index) = seal(&column, &values);
    for bit in 0..object.len() * 8 {
        let mut damaged = object.to_vec();
        damaged[bit / 8] ^= 1 << (bit % 8);
        match read(&column, &chunk, &damaged.clone().into(), index) {
            Ok(read) => assert!(read == values && ChunkIndex::check_header(&damaged).is_err()),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Corrupt),
        }
    }
}

#[test]
fn tiles_are_cubes_or_frames_and_cover_their_sample_once() {
    let first_tile = |kind, dtype, shape: &[usize]| {
        let bounds = Grid::new(kind, &Form::new(Codec::Raw, dtype, shape)).bounds(0);
        bounds.iter().map(|range| range.end).collect::<Vec<_>>()
    };
    assert_eq!(first_tile(Kind::Image, DType::U8, &[20_000, 20_000, 3]), [256, 256, 3]);
    assert_eq!(first_tile(Kind::Volume, DType::I16, &[512, 512, 512]), [32, 64, 64]);
    assert_eq!(first_tile(Kind::Video, DType::U8, &[900, 720, 1280, 3]), [1, 256, 256, 3]);
    assert_eq!(first_tile(Kind::Video, DType::U8, &[90_000, 64, 64, 1]), [64, 64, 64, 1]);

    let grid = Grid::new(Kind::Mask, &Form::new(Codec::Raw, DType::U8, [1100, 600]));
    let tiles: Vec<_> = grid.touching(&[0..1100, 0..600]).map(|tile| grid.bounds(tile)).collect();
    assert_eq!((tiles.len(), &tiles[5]), (6, &vec![1024..1100, 512..600]));
    assert_eq!(tiles.iter().map(|tile| tile[0].len() * tile[1].len()).sum::<usize>(), 1100 * 600);
    assert!(grid.touching(&[511..513, 512..513]).eq([1, 3]));
}

#[test]
fn a_tile_map_that_does_not_fit_its_sample_is_corrupt() {
    let form = |shape: &[usize]| Form::new(Codec::Raw, DType::U8, shape);
    let open = |sample: &[usize], cut_as: &[usize], tile, row| {
        let tiles = [(tile, Extent::of(b"", name(2), 0), row)].into_iter();
        let map = TileMap::new(&Grid::new(Kind::Tensor, &form(cut_as)), tiles);
        let builder = ChunkBuilder::tiled(&Column::tensor("t", DType::U8), form(sample), map);
        let (_, sealed) = builder.seal_apart(name(1)).unwrap();
        ChunkIndex::from_record(sealed.parts.last().unwrap())
            .map(drop)
            .map_err(|error| error.kind())
    };
    let shape = &[1100, 600][..];
    assert_eq!(open(shape, shape, 5, 0), Ok(()));
    for (sample, cut_as, tile, row) in [
        (shape, shape, 6, 0),
        (shape, shape, u64::MAX, 0),
        (shape, shape, 0, u32::MAX),
        (shape, &[1100], 0, 0),
        (shape, &[1, 1], 0, 0),
        (&[0, 600], shape, 0, 0),
        (&[usize::MAX, 600], shape, 0, 0),
    ] {
        assert_eq!(open(sample, cut_as, tile, row), Err(ErrorKind::Corrupt), "{sample:?} {tile}");
    }
}

#[test]
fn patches_and_splits_agree_with_a_map() {
    let mut random = StdRng::seed_from_u64(2);
    let column = Schema::new([Column::text("t")]).unwrap().columns()[0].id();
    let mut ids = |count: usize, longest: u64| {
        let starts: Vec<u64> = (0..count).map(|_| random.random_range(0..1000)).collect();
        IdSet::from_runs(starts.into_iter().map(|start| start..start + 1 + start % longest))
    };
    let (mut fragment, mut model) = (Fragment::default(), BTreeMap::new());
    for step in 0..300u64 {
        let stats = Stats { rows: 2000, ..Stats::default() };
        let chunk = Arc::new(ChunkRef {
            home: Home::Object(Extent::of(b"", name(step.into()), 0)),
            stats,
            tiles: Vec::new(),
            pages: Vec::new(),
        });
        let (delete, clear, insert, write) = (ids(2, 9), ids(1, 9), ids(2, 30), ids(6, 7));
        let span = |ids: &std::ops::Range<u64>| Span {
            ids: ids.clone(),
            chunk: chunk.clone(),
            row: ids.start as u32,
            stamp: Stamp(step),
        };
        let cells = [(column, write.runs().iter().rev().map(span).collect())].into();
        model.retain(|id, _| !delete.contains(*id));
        model.iter_mut().filter(|(id, _)| clear.contains(**id)).for_each(|(_, cell)| *cell = None);
        model.extend(insert.iter().map(|id| (id, None)));
        model
            .iter_mut()
            .filter(|(id, _)| write.contains(**id))
            .for_each(|(_, cell)| *cell = Some(step));

        let patch = Patch {
            delete,
            clear: [(column, clear)].into(),
            write: Fragment { ids: insert, cells },
        };
        let stored = |part| match Node::from_record(&Node::Fragment(part).to_record().unwrap()) {
            Ok(Node::Fragment(part)) => part,
            other => panic!("{other:?}"),
        };
        fragment = Fragment::concat(fragment.patched(&patch).split().into_iter().map(stored));
        let cell = |id: RowId| {
            let span = fragment.column(column).find(id)?;
            assert_eq!(u64::from(span.part(id.0..id.0 + 1).row), id.0);
            Some(span.stamp.0)
        };
        assert_eq!(fragment.ids.iter().map(|id| (id, cell(id))).collect::<BTreeMap<_, _>>(), model);
    }
    assert!(fragment.split().len() > 1);
}

#[test]
fn a_commit_is_found_from_any_prefix() {
    let id = CommitId::new(12_345, None, u128::MAX / 3);
    let peer = CommitId::new(2, Some(id), u128::MAX / 7);
    assert_ne!(CommitId::new(12_345, None, u128::MAX / 7).to_string()[..4], id.to_string()[..4]);
    assert_eq!(id.slot(), 12_345);
    for digits in [4, 7, 8, 12, 32] {
        assert!(peer.slots_for(&id.to_string()[..digits], 20_000).contains(&12_345));
        assert!(!peer.slots_for(&id.to_string()[..digits], 12_000).contains(&12_345));
    }
}

#[test]
fn unknown_features_are_refused_by_name() {
    let entry = Entry { writer_features: vec!["ink".into()], ..Entry::default() };
    let read = Entry::read(0, &entry.to_record().unwrap()).unwrap();
    assert!(read.successor().unwrap_err().to_string().contains("\"ink\""));
    let entry = Entry { reader_features: vec!["lens".into()], ..Entry::default() };
    let error = Entry::read(0, &entry.to_record().unwrap()).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("\"lens\""));
}

#[test]
fn only_well_formed_object_names_parse() {
    assert_eq!(name(5).to_string().parse::<ObjectName>().unwrap(), name(5));
    for path in ["data/../x.chunk", "data/7-05.chunk", "/etc/passwd", "data/photo-1.jpg"] {
        assert!(path.parse::<ObjectName>().is_err(), "{path}");
    }
}

#[test]
fn metadata_that_could_not_be_read_back_is_refused() {
    let nest = |depth| (0..depth).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
    let schema = Schema::new([Column::text("t").with_metadata("m", nest(64))]).unwrap();
    assert_eq!(Schema::from_record(&schema.to_record().unwrap()).unwrap(), schema);
    assert!(Schema::new([Column::text("t").with_metadata("m", nest(65))]).is_err());
}
