//! Checks that a GPU gets the batches that the CPU gets, and measures how well it is fed.
//!
//! ```sh
//! cargo run --release -p cenote --features tch --example check_gpu -- [DATASET]
//! ```

use std::{process::ExitCode, time::Instant};

use anyhow::{Result, ensure};
use cenote::{
    Codec, DeviceBatch, DeviceLoader, LoaderBuilder, Pixels, Snapshot, Store,
    prelude::*,
    tch::{self, Cuda, Kind, Tensor},
};
use clap::Parser;

/// The simulated model asks for this share of the loader's top rate.
const PACE: f64 = 0.7;
/// Batches whose comparison is put off, so that nothing waits for the device in between.
const UNCHECKED: usize = 8;

/// Compares a GPU's batches with the CPU's, then measures throughput and waiting time
#[derive(Parser)]
struct Options {
    /// A path or a URL of a dataset with a column `image` [default: JPEGs made in memory]
    dataset: Option<String>,
    /// The GPU's number
    #[arg(long, value_name = "N", default_value_t = 0)]
    gpu: usize,
    /// Check the CPU against itself, to try this program where there is no GPU
    #[arg(long, conflicts_with = "gpu")]
    cpu: bool,
    /// Rows in a batch
    #[arg(long, value_name = "N", default_value_t = 64)]
    batch_size: usize,
    /// The side of the random crops
    #[arg(long, value_name = "N", default_value_t = 224)]
    size: usize,
    /// Batches in each of the passes, at most
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u16).range(2..))]
    steps: u16,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    let device = if options.cpu { Device::Cpu } else { Device::Cuda(options.gpu) };
    let steps = usize::from(options.steps);
    // libtorch's threads spin while they wait for each other, on cores that the decoders need.
    tch::set_num_threads(1);
    let builder = match &options.dataset {
        Some(dataset) => Loader::builder(block_on(Dataset::open(dataset))?),
        None => made_up_images(options.batch_size.saturating_mul(steps).min(1 << 13))?,
    };
    let builder = builder
        .columns(["image"])
        .batch_size(options.batch_size)
        .shuffle_with(Shuffle::Blocks, 0)
        .transform("image", [Transform::random_resized_crop(options.size), Transform::flip()]);
    let loader = builder.clone().to_device(device)?;
    ensure!(loader.steps() >= 2, "the rows fill one batch; use a smaller --batch-size");
    let (reference, model) = (builder.to_device(Device::Cpu)?, Model::new(device));

    // A busy device lags behind the host, which is when a buffer that is reused too soon shows.
    let busy = model.rounds_in(0.02);
    for (pixels, rounds) in [(Pixels::Bytes, 0), (Pixels::Bytes, busy), (Pixels::IMAGENET, busy)] {
        let [loader, reference] = [&loader, &reference].map(|own| own.clone().pixels(pixels));
        let rows = compare(&loader, &reference, steps, || model.step(rounds))?;
        let state = if rounds == 0 { "an idle" } else { "a busy" };
        println!("{rows} images on {state} {device:?} equal the CPU's, as {pixels:?}");
    }

    let loader = loader.pixels(Pixels::IMAGENET);
    let (rate, _) = measure(&loader, steps, &model, 0)?;
    println!("with no model: {rate:.0} images/s");
    let rounds = model.rounds_in(options.batch_size as f64 / (PACE * rate));
    let (rate, waiting) = measure(&loader, steps, &model, rounds)?;
    println!(
        "with a model that asks for {:.0}% of that: {rate:.0} images/s, waiting {:.1}% of the time",
        100.0 * PACE,
        100.0 * waiting
    );
    Ok(())
}

/// Gives the number of rows that were compared.
fn compare(
    loader: &DeviceLoader,
    reference: &DeviceLoader,
    steps: usize,
    work: impl Fn(),
) -> Result<usize> {
    let (mut batches, mut expected) = (loader.epoch(0).take(steps), reference.epoch(0));
    let mut rows = 0;
    loop {
        // Each batch is read behind the model's work and dropped at once, as in training.
        let copy = |batch: cenote::Result<DeviceBatch>| {
            work();
            batch.map(|batch| ["_id", "image"].map(|name| batch[name].copy()))
        };
        let copies = batches.by_ref().take(UNCHECKED).map(copy);
        let copies = copies.collect::<cenote::Result<Vec<_>>>()?;
        if copies.is_empty() {
            return Ok(rows);
        }
        for (copies, expected) in copies.into_iter().zip(&mut expected) {
            let ([ids, images], expected) = (copies.map(|own| own.to(Device::Cpu)), expected?);
            let is_same = ids == expected["_id"]
                && images.size() == expected["image"].size()
                && images.allclose(&expected["image"], 0.0, 1e-5, false);
            ensure!(is_same, "step {} differs from the CPU's", expected.step());
            rows += expected.len();
        }
    }
}

/// Images a second and the share of the time spent waiting for them, after the first batch.
fn measure(loader: &DeviceLoader, steps: usize, model: &Model, rounds: u32) -> Result<(f64, f64)> {
    let (mut epoch, mut first) = (loader.epoch(1), None);
    for _ in 0..steps {
        let Some(_batch) = epoch.next().transpose()? else { break };
        first.get_or_insert_with(|| epoch.stats());
        model.step(rounds);
        model.finish();
    }
    let (first, last) = (first.unwrap_or_default(), epoch.stats());
    let seconds = (last.elapsed() - first.elapsed()).as_secs_f64();
    let waited = (last.waiting() - first.waiting()).as_secs_f64();
    Ok(((last.samples - first.samples) as f64 / seconds, waited / seconds))
}

/// Matrix products that stand for a training step.
struct Model(Tensor);

impl Model {
    fn new(device: Device) -> Self {
        let side = if device.is_cuda() { 2048 } else { 128 };
        Self(Tensor::randn([side, side], (Kind::Float, device)))
    }

    fn step(&self, rounds: u32) {
        (0..rounds).for_each(|_| drop(self.0.matmul(&self.0)));
    }

    fn finish(&self) {
        if let Device::Cuda(index) = self.0.device() {
            Cuda::synchronize(index as i64);
        }
    }

    fn rounds_in(&self, seconds: f64) -> u32 {
        const TIMED: u32 = 100;
        let time = || {
            let start = Instant::now();
            self.step(TIMED);
            self.finish();
            start.elapsed().as_secs_f64() / f64::from(TIMED)
        };
        // The first time includes loading the kernels.
        (seconds / time().min(time())).ceil() as u32
    }
}

fn made_up_images(rows: usize) -> Result<LoaderBuilder> {
    let image = |seed: usize| {
        let pixel = |at: usize| (at % 1500 * (seed + 1) / 40 + at / 1500 * (at % 3 + 1)) as u8;
        let pixels = cenote::Tensor::from_vec([375, 500, 3], (0..375 * 1500).map(pixel).collect());
        cenote::media::encode(&pixels?, Codec::Jpeg).map(Value::from)
    };
    let images = (0..16).map(image).collect::<cenote::Result<Vec<_>>>()?;
    let rows: Vec<_> = images.iter().cycle().take(rows).map(|own| vec![own.clone()]).collect();
    let schema = Schema::new([Column::image("image")])?;
    Ok(Loader::builder(block_on(Snapshot::from_rows(Store::memory(), schema, rows))?))
}
