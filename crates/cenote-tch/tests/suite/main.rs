//! Batches as tensors. Each test runs on the CPU, and on a GPU too where there is one.

#![allow(clippy::unwrap_used)]

use cenote_dataset::Snapshot;
use cenote_format::{
    BoxFormat, BoxUnit, Column, DType, Error, ErrorKind, Result, Schema, Tensor as Sample, Value,
};
use cenote_loader::{Collate, Loader, LoaderBuilder, OnError, Transform};
use cenote_store::{Store, block_on};
use cenote_tch::{DeviceBatch, Pixels, ToDevice};
use tch::{Cuda, Device, Kind, Tensor};

/// Large enough for the buffers of a batch to be recycled.
const SHAPE: [usize; 3] = [96, 128, 3];

fn devices() -> impl Iterator<Item = Device> {
    [Device::Cpu].into_iter().chain(Cuda::is_available().then_some(Device::Cuda(0)))
}

fn builder<const N: usize>(
    columns: [Column; N],
    rows: impl IntoIterator<Item = [Value; N]>,
) -> LoaderBuilder {
    let (schema, rows) = (Schema::new(columns).unwrap(), rows.into_iter().map(Vec::from));
    let snapshot = Snapshot::from_rows(Store::memory(), schema, rows.collect::<Vec<_>>());
    Loader::builder(block_on(snapshot).unwrap())
}

fn pixels(row: u64) -> Vec<u8> {
    (0..SHAPE.iter().product::<usize>() as u64).map(|at| (at % 251 + row * 7) as u8).collect()
}

fn photos(rows: u64) -> LoaderBuilder {
    let row = |row| [Sample::from_vec(SHAPE, pixels(row)).unwrap().into(), (row as i32 % 2).into()];
    let columns = [Column::image("image"), Column::label("label", ["a", "b"])];
    builder(columns, (0..rows).map(row)).batch_size(2).shuffle(0)
}

/// A batch's images as `uint8`, channels first, made without the loader.
fn expected(batch: &DeviceBatch) -> Tensor {
    let bytes: Vec<u8> = batch.ids().iter().flat_map(|id| pixels(id.0)).collect();
    Tensor::from_slice(&bytes).view([-1, 96, 128, 3]).permute([0, 3, 1, 2])
}

fn first(builder: LoaderBuilder, device: Device) -> Result<DeviceBatch> {
    builder.to_device(device)?.epoch(0).next().unwrap()
}

#[test]
fn images_are_channels_first_in_the_numbers_asked_for() {
    let per_channel = |numbers: [f32; 3]| Tensor::from_slice(&numbers).view([3, 1, 1]);
    let (mean, std) = (per_channel([0.485, 0.456, 0.406]), per_channel([0.229, 0.224, 0.225]));
    for device in devices() {
        for pixels in [Pixels::Bytes, Pixels::Float, Pixels::IMAGENET] {
            let loader = photos(7).to_device(device).unwrap().pixels(pixels);
            let batches: Vec<_> = loader.epoch(3).map(Result::unwrap).collect();
            assert_eq!(batches.len(), 4);
            for (step, batch) in (0..).zip(batches) {
                let wanted = match pixels {
                    Pixels::Bytes => expected(&batch),
                    Pixels::Float => expected(&batch) / 255.0,
                    _ => (expected(&batch) / 255.0 - &mean) / &std,
                };
                let (image, ids) = (&batch["image"], &batch["_id"]);
                assert_eq!((image.size(), image.kind()), (wanted.size(), wanted.kind()));
                assert!(image.allclose(&wanted.to_device(device), 0.0, 1e-5, false));
                assert_eq!((batch["label"].kind(), batch["label"].device()), (Kind::Int64, device));
                assert_eq!(batch["label"], ids.remainder(2));
                let wanted_ids = loader.ids(3, step).unwrap().into_iter().map(|id| id.0 as i64);
                assert!(ids.iter::<i64>().unwrap().eq(wanted_ids));
            }
        }
    }
}

#[test]
fn a_view_keeps_its_buffer_from_being_reused() {
    for device in devices() {
        for pixels in [Pixels::Bytes, Pixels::Float] {
            let loader = photos(60).to_device(device).unwrap().pixels(pixels);
            let keep = |batch: Result<DeviceBatch>| {
                let view = batch.unwrap()["image"].get(1).get(2);
                (view.copy(), view)
            };
            let kept: Vec<_> = loader.epoch(0).step_by(4).map(keep).collect();
            assert_eq!(loader.epoch(1).count(), 30);
            drop(loader);
            assert!(kept.iter().all(|(copy, view)| copy == view));
        }
    }
}

#[test]
fn a_dropped_tensor_gives_its_buffer_back() {
    let loader = photos(40).threads(1).to_device(Device::Cpu).unwrap().pixels(Pixels::Bytes);
    let mut addresses: Vec<_> =
        loader.epoch(0).map(|batch| batch.unwrap()["image"].data_ptr()).collect();
    addresses.sort_unstable();
    addresses.dedup();
    // Three being decoded, one sent ahead and one in hand.
    assert!(addresses.len() <= 5, "{addresses:?}");
}

#[test]
fn every_dtype_arrives_with_its_values() {
    for device in devices() {
        for &dtype in DType::ALL {
            let row = |row: [u8; 2]| [Sample::vector(row.to_vec()).cast(dtype).unwrap().into()];
            let batch =
                first(builder([Column::tensor("x", dtype)], [[0, 1], [1, 1]].map(row)), device);
            let numbers = batch.unwrap()["x"].to_kind(Kind::Double).to_device(Device::Cpu);
            assert_eq!(numbers, Tensor::from_slice2(&[[0f64, 1.0], [1.0, 1.0]]), "{dtype}");
        }
        let huge = first(builder([Column::scalar("x", DType::U64)], [[u64::MAX.into()]]), device);
        assert!(huge.unwrap_err().to_string().contains("does not fit int64"));
    }
}

#[test]
fn lists_are_tensors_on_the_device_and_text_stays_text() {
    let columns = [
        Column::image("image"),
        Column::boxes("boxes", BoxFormat::Ltwh, BoxUnit::Pixels),
        Column::text("path"),
    ];
    let row = |(side, boxes): (usize, Option<usize>)| {
        let image = Sample::from_vec([side, 2, 3], vec![255u8; side * 6]).unwrap();
        let boxes = boxes.map(|count| Sample::from_vec([count, 4], vec![1f32; count * 4]).unwrap());
        [image.into(), boxes.into(), "a.jpg".into()]
    };
    let rows = builder(columns, [(4, Some(2)), (5, Some(0)), (6, None)].map(row));
    for device in devices() {
        let batch = first(rows.clone().collate("image", Collate::List), device).unwrap();
        let sizes = |name| -> Vec<_> {
            batch
                .tensors(name)
                .unwrap()
                .iter()
                .map(|tensor| tensor.as_ref().map(Tensor::size))
                .collect()
        };
        assert_eq!(sizes("boxes"), [Some(vec![2, 4]), Some(vec![0, 4]), None]);
        assert_eq!(
            batch.tensors("image").unwrap()[1],
            Some(Tensor::ones([3, 5, 2], (Kind::Float, device)))
        );
        assert_eq!(batch.list("path").unwrap()[2].as_str(), Some("a.jpg"));
        assert!(batch.tensor("path").unwrap_err().to_string().contains("read it with `list`"));
    }
}

#[test]
fn a_null_is_an_error_after_the_good_batches_and_not_a_panic_on_indexing() {
    let rows = (0..9).map(|row| [(row != 5).then_some(row as f32).into()]);
    let loader = builder([Column::scalar("x", DType::F32)], rows).batch_size(2);
    let results: Vec<_> = loader.to_device(Device::Cpu).unwrap().epoch(0).collect();
    let [Ok(_), Ok(_), Err(error)] = &results[..] else { panic!("{results:?}") };
    assert!(error.to_string().starts_with("row 5: column \"x\": NULL"), "{error}");
}

#[test]
fn an_empty_batch_has_empty_tensors() {
    for device in devices() {
        let resized = photos(1).transform("image", ["resize:4x5".parse().unwrap()]);
        let loader = resized.rank(1, 2).to_device(device).unwrap().pixels(Pixels::IMAGENET);
        let batch = loader.epoch(0).next().unwrap().unwrap();
        assert_eq!((batch["image"].size(), batch["_id"].size()), (vec![0, 3, 4, 5], vec![0]));
    }
}

#[test]
fn a_missing_device_is_a_clear_error() {
    let error = photos(1).to_device(Device::Cuda(99)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().starts_with("cannot use CUDA device 99: "), "{error}");
    assert!(photos(1).to_device(Device::Vulkan).is_err());
}

#[test]
fn channels_and_floats_are_as_asked_whatever_the_host_gave() {
    let per_channel = |numbers: [f32; 3]| Tensor::from_slice(&numbers).view([3, 1, 1]);
    let (mean, std) = (per_channel([0.485, 0.456, 0.406]), per_channel([0.229, 0.224, 0.225]));
    let imagenet: Transform = "normalize:imagenet".parse().unwrap();
    let cases = [
        (vec![], Pixels::IMAGENET, Kind::BFloat16),
        (vec![Transform::channels_first()], Pixels::IMAGENET, Kind::Half),
        (vec![imagenet.clone()], Pixels::Float, Kind::Float),
        (vec![imagenet.clone(), Transform::channels_first()], Pixels::Float, Kind::Float),
    ];
    for device in devices() {
        for ((steps, pixels, kind), last) in
            cases.iter().flat_map(|own| [(own, false), (own, true)])
        {
            let loader = photos(2).transform("image", steps.clone()).to_device(device).unwrap();
            let loader = loader.pixels(*pixels).float_kind(*kind).channels_first(!last);
            let batch = loader.epoch(0).next().unwrap().unwrap();
            let wanted = (expected(&batch) / 255.0 - &mean) / &std;
            let wanted = if last { wanted.permute([0, 2, 3, 1]) } else { wanted };
            assert_eq!((batch["image"].size(), batch["image"].kind()), (wanted.size(), *kind));
            let image = batch["image"].to_kind(Kind::Float).to_device(Device::Cpu);
            assert!(image.allclose(&wanted, 0.0, 0.02, false), "{steps:?}");
        }
        let twice = photos(2).transform("image", [imagenet.clone()]).to_device(device).unwrap();
        let error = twice.pixels(Pixels::IMAGENET).epoch(0).next().unwrap().unwrap_err();
        assert!(error.to_string().contains("takes 8-bit pixels"), "{error}");
    }
}

#[test]
fn padded_columns_clips_and_windows_are_tensors() {
    use cenote_format::Kind::{Audio, Video};
    let columns = [
        Column::image("image"),
        Column::labels("labels", ["a", "b"]),
        Column::new("video", Video),
        Column::new("audio", Audio),
    ];
    let row = |(height, labels): (usize, Option<Vec<i32>>)| {
        let image = Sample::from_vec([height, 2, 3], vec![255u8; height * 6]).unwrap();
        let video = Sample::from_vec([height, 4, 2, 3], vec![51u8; height * 24]).unwrap();
        let audio = Sample::from_vec([height, 2], vec![-16_384i16; height * 2]).unwrap();
        [image.into(), labels.into(), video.into(), audio.into()]
    };
    let rows = builder(columns, [(4, Some(vec![1, 0])), (5, None)].map(row))
        .collate("image", Collate::Pad(0.0))
        .collate("labels", Collate::Pad(-1.0))
        .transform("video", [Transform::random_clip(2, 1)])
        .transform("audio", [Transform::mono(), Transform::window(3)]);
    for device in devices() {
        let batch = first(rows.clone(), device).unwrap();
        assert_eq!(batch["image"].size(), [2, 3, 5, 2]);
        assert_eq!(batch["image"].sum(Kind::Float).double_value(&[]), 54.0);
        assert_eq!(
            *batch.shapes("image").unwrap(),
            Tensor::from_slice2(&[[3i64, 4, 2], [3, 5, 2]])
        );
        assert_eq!(batch["labels"], Tensor::from_slice2(&[[1i64, 0], [-1, -1]]).to_device(device));
        assert_eq!(*batch.lengths("labels").unwrap(), Tensor::from_slice(&[2i64, 0]));
        let filled = |shape: &[i64], value| Tensor::full(shape, value, (Kind::Float, device));
        assert_eq!(batch["video"].size(), [2, 2, 3, 4, 2]);
        assert!(batch["video"].allclose(&filled(&[1], 0.2), 0.0, 1e-6, false));
        assert_eq!(batch["audio"], filled(&[2, 3, 1], -0.5));
        assert!(batch.lengths("audio").unwrap_err().to_string().contains("is not padded"));
    }
}

#[test]
fn a_resumed_epoch_goes_on_from_the_delivered_batch_and_counts_what_it_skips() {
    let check = |image, info: cenote_loader::SampleInfo| match info.id.0 {
        3 => Err(Error::corrupt("a bad one")),
        _ => Ok(image),
    };
    let rows = photos(9).transform("image", [Transform::map(check)]).on_error(OnError::Skip);
    let mut epoch = rows.clone().to_device(Device::Cpu).unwrap().epoch(2);
    let mut batches: Vec<_> = epoch.by_ref().take(2).map(Result::unwrap).collect();
    let resumed = rows.resume(&epoch.state().unwrap()).to_device(Device::Cpu).unwrap();
    let mut rest = resumed.epoch(2);
    batches.extend(rest.by_ref().map(Result::unwrap));
    assert!(batches.iter().map(DeviceBatch::step).eq(0..5));
    assert!(batches.iter().all(|batch| batch["image"] == expected(batch) / 255.0));
    assert!(batches.iter().flat_map(DeviceBatch::skipped).map(|row| row.id.0).eq([3]));
    let (before, after) = (epoch.stats(), rest.stats());
    assert_eq!((before.samples + after.samples, before.skipped + after.skipped), (8, 1));
    assert_eq!(rest.state().unwrap().epoch(), 3);
}
