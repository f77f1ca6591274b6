//! An epoch of the loader, beside the same decoding with no loader and no storage.

// `criterion_group!` makes an undocumented public function.
#![allow(missing_docs)]

use std::{hint::black_box, num::NonZero, thread, time::Duration};

use anyhow::Result;
use cenote_dataset::Snapshot;
use cenote_format::{Codec, Column, DType, Schema, Tensor, Value};
use cenote_loader::{Batch, Loader, Transform};
use cenote_media::{Recipe, Rect, Renderer, encode};
use cenote_store::{Store, block_on};
use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use rand::{Rng, SeedableRng, rngs::StdRng};
use tempfile::TempDir;

const ROWS: usize = 1024;
const DISTINCT_IMAGES: usize = 32;

/// JPEGs of a gradient, with noise of this amplitude.
fn images(height: usize, width: usize, noise: u8) -> Result<Vec<Value>> {
    let mut random = StdRng::seed_from_u64(0);
    let mut image = |_| {
        let gradient = |at: usize| (at / 3 % width / 4 + at / 3 / width / 4 + at % 3 * 8) as u8;
        let pixel = |at| gradient(at).wrapping_add(random.random_range(0..=noise));
        let pixels =
            Tensor::from_vec([height, width, 3], (0..height * width * 3).map(pixel).collect())?;
        Ok(encode(&pixels, Codec::Jpeg)?.into())
    };
    let distinct = (0..DISTINCT_IMAGES).map(&mut image).collect::<Result<Vec<Value>>>()?;
    Ok(distinct.into_iter().cycle().take(ROWS).collect())
}

fn stored(column: Column, samples: Vec<Value>) -> Result<(TempDir, Snapshot)> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(&folder.path().to_string_lossy())?;
    let schema = Schema::new([column, Column::scalar("label", DType::I32)])?;
    let rows = (0i32..).zip(samples).map(|(row, sample)| vec![sample, row.into()]);
    Ok((folder, block_on(Snapshot::from_rows(store, schema, rows))?))
}

fn drain(batches: impl Iterator<Item = cenote_format::Result<Batch>>) {
    batches.for_each(|batch| drop(black_box(batch.expect("a batch"))));
}

/// The limit of the `noise` epoch: every core decodes into one slot, which stays in its cache.
fn decode_alone(images: &[Value]) {
    let crop = Rect::whole(250, 250);
    let recipe = Recipe::new(crop, 250, 250);
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        for share in images.chunks(ROWS.div_ceil(threads)) {
            scope.spawn(move || {
                let (mut renderer, mut slot) = (Renderer::new(), vec![0; 250 * 250 * 3]);
                for image in share {
                    renderer.render(image, &recipe, black_box(&mut slot)).expect("a JPEG");
                }
            });
        }
    });
}

fn measure(criterion: &mut Criterion) -> Result<()> {
    let noise = images(250, 250, 255)?;
    let (_folder, noise_rows) = stored(Column::image("image"), noise.clone())?;
    let (_folder, photos) = stored(Column::image("image"), images(375, 500, 24)?)?;
    let vectors = vec![Value::from(vec![0.5f32; 32]); ROWS];
    let (_folder, vectors) = stored(Column::embedding("vector", 32), vectors)?;

    let photos = |transforms| Loader::builder(photos.clone()).transform("image", transforms);
    let training = [Transform::random_resized_crop(224), Transform::flip()];
    let loaders = [
        ("noise/epoch", Loader::builder(noise_rows)),
        ("photos/train", photos(training.clone())),
        ("photos/evaluate", photos([Transform::resize(256), Transform::center_crop(224)])),
        ("vectors/epoch", Loader::builder(vectors)),
    ];

    let mut group = criterion.benchmark_group("loader");
    group.sampling_mode(SamplingMode::Flat).sample_size(10).warm_up_time(Duration::from_secs(1));
    group.throughput(Throughput::Elements(ROWS as u64));
    group.bench_function("noise/decode-alone", |bencher| bencher.iter(|| decode_alone(&noise)));
    for (name, builder) in loaders {
        let (loader, mut epochs) = (builder.shuffle(0).build()?, 0..);
        group.bench_function(name, |bencher| {
            bencher.iter(|| drain(loader.epoch(epochs.next().unwrap_or_default())));
        });
    }
    let loader = photos(training).shuffle(0).build()?;
    group.throughput(Throughput::Elements(64));
    group.bench_function("photos/first-batch", |bencher| {
        bencher.iter(|| drain(loader.epoch(0).take(1)))
    });
    group.finish();
    Ok(())
}

fn loader(criterion: &mut Criterion) {
    measure(criterion).expect("the benchmark's data");
}

criterion_group!(benches, loader);
criterion_main!(benches);
