//! Trains a small convolutional network on the result of a TQL query.
//!
//! ```sh
//! cenote import photos/ photos.cenote
//! cargo run -p cenote --features tch --example train -- photos.cenote
//! ```

use std::{collections::HashSet, process::ExitCode};

use anyhow::{Result, ensure};
use cenote::{
    DeviceLoader, Pixels, View,
    prelude::*,
    tch::{
        self, Kind,
        nn::{self, ModuleT, OptimizerConfig},
    },
};
use clap::Parser;

const BATCH_SIZE: usize = 64;
const LEARNING_RATE: f64 = 1e-3;
const SEED: u64 = 0;

/// Trains a small convolutional network on a dataset's `image` and `label` columns
#[derive(Parser)]
struct Options {
    /// A path or a URL
    dataset: String,
    /// The rows to train on [default: the split named train, or else four rows in five]
    #[arg(long, value_name = "TQL")]
    train: Option<String>,
    /// The rows to measure accuracy on [default: the other splits, or else the fifth row]
    #[arg(long, value_name = "TQL")]
    held_out: Option<String>,
    /// Passes over the training rows
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    epochs: u64,
    /// The side of the square that images are resized to
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(8..))]
    size: u16,
    /// The order of the rows; blocks needs far fewer requests to a bucket
    #[arg(long, value_name = "full|blocks", default_value = "full")]
    shuffle: Shuffle,
    /// Fail unless the last held-out accuracy is at least this, from 0 to 1
    #[arg(long, value_name = "X", default_value_t = 0.0)]
    min_accuracy: f64,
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
    let (train, held_out) = block_on(select_rows(options))?;
    let classes = train.schema().column("label")?.classes().len();
    ensure!(classes > 0, "the column \"label\" has no classes");
    let (device, size) = (Device::cuda_if_available(), usize::from(options.size));
    let (train_rows, held_out_rows) = (train.len(), held_out.len());
    println!(
        "{train_rows} images to train on, {held_out_rows} held out, {classes} classes, on {device:?}"
    );

    let crop = Transform::random_resized_crop_with(size, size, 0.8..=1.0, 0.75..=1.33);
    let train = Loader::builder(train)
        .columns(["image", "label"])
        .batch_size(BATCH_SIZE)
        .shuffle_with(options.shuffle, SEED)
        .transform("image", [crop, Transform::flip()])
        .to_device(device)?
        .pixels(Pixels::IMAGENET);
    let held_out = Loader::builder(held_out)
        .columns(["image", "label"])
        .batch_size(BATCH_SIZE)
        .transform("image", [Transform::resize(size), Transform::center_crop(size)])
        .to_device(device)?
        .pixels(Pixels::IMAGENET);

    // libtorch's threads spin while they wait for each other, which is ruinous on cores that they
    // share with the decoders.
    tch::set_num_threads((tch::get_num_threads() / 2).max(1));
    tch::manual_seed(SEED as i64);
    let weights = nn::VarStore::new(device);
    let model = network(&weights.root(), classes as i64);
    let mut optimizer = nn::Adam::default().build(&weights, LEARNING_RATE)?;

    println!("epoch    loss  held-out accuracy  images/s  waiting for data");
    let mut accuracy = 0.0;
    for epoch in 0..options.epochs {
        let (mut batches, mut loss_sum) = (train.epoch(epoch), 0.0);
        for batch in &mut batches {
            let batch = batch?;
            // The rate falls to 0 over the last epoch, so that the last few batches matter little.
            let epochs_left =
                (options.epochs - epoch) as f64 - batch.step() as f64 / train.steps() as f64;
            optimizer.set_lr(LEARNING_RATE * epochs_left.min(1.0));
            let loss =
                model.forward_t(&batch["image"], true).cross_entropy_for_logits(&batch["label"]);
            optimizer.backward_step(&loss);
            // Reading the loss waits for a GPU, so that it is idle while we wait for data.
            loss_sum += loss.double_value(&[]) * batch.len() as f64;
        }
        let stats = batches.stats();
        let (seconds, rows) = (stats.elapsed().as_secs_f64(), stats.samples as f64);
        accuracy = count_correct(&model, &held_out)? as f64 / held_out_rows as f64;
        println!(
            "{epoch:5} {:7.4} {:17.1}% {:9.0} {:16.1}%",
            loss_sum / rows,
            100.0 * accuracy,
            rows / seconds,
            100.0 * stats.waiting().as_secs_f64() / seconds,
        );
    }
    let least = options.min_accuracy;
    ensure!(accuracy >= least, "the held-out accuracy {accuracy:.4} is below {least}");
    Ok(())
}

/// The rows to train on, and those held out.
async fn select_rows(options: &Options) -> Result<(View, View)> {
    let dataset = Dataset::open(&options.dataset).await?;
    let labelled =
        |condition| format!("SELECT image, label WHERE label IS NOT NULL AND {condition}");
    let mut defaults = ["_id % 5 <> 0", "_id % 5 = 0"].map(labelled);
    if (options.train.is_none() || options.held_out.is_none())
        && dataset.snapshot().schema().get("split").is_some()
    {
        let splits = ["split = 'train'", "split <> 'train'"].map(labelled);
        if !dataset.query(&splits[0]).await?.is_empty()
            && !dataset.query(&splits[1]).await?.is_empty()
        {
            defaults = splits;
        }
    }
    let train = dataset.query(options.train.as_ref().unwrap_or(&defaults[0])).await?;
    let held_out = dataset.query(options.held_out.as_ref().unwrap_or(&defaults[1])).await?;
    ensure!(!train.is_empty(), "there are no rows to train on; choose some with --train");
    ensure!(!held_out.is_empty(), "no rows are held out; choose some with --held-out");

    let shared = row_ids(&train).await?.intersection(&row_ids(&held_out).await?).count();
    if shared > 0 {
        eprintln!(
            "warning: {shared} held-out rows are trained on too, which flatters the accuracy"
        );
    }
    Ok((train, held_out))
}

async fn row_ids(view: &View) -> Result<HashSet<RowId>> {
    Ok(view.ids(&Vec::from_iter(0..view.len())).await?.into_iter().collect())
}

fn network(path: &nn::Path, classes: i64) -> impl ModuleT + use<> {
    let convolution = nn::ConvConfig { padding: 1, bias: false, ..Default::default() };
    let norm = nn::BatchNormConfig { ws_init: nn::Init::Const(1.0), ..Default::default() };
    let mut layers = nn::seq_t();
    for (inputs, outputs) in [(3, 16), (16, 32), (32, 64)] {
        let path = path / outputs;
        layers = layers
            .add(nn::conv2d(&path / "conv", inputs, outputs, 3, convolution))
            .add_fn(|x| x.max_pool2d_default(2))
            .add(nn::batch_norm2d(&path / "norm", outputs, norm))
            .add_fn(|x| x.relu());
    }
    layers.add_fn(|x| x.adaptive_avg_pool2d([4, 4]).flatten(1, -1)).add(nn::linear(
        path / "classes",
        64 * 4 * 4,
        classes,
        Default::default(),
    ))
}

fn count_correct(model: &impl ModuleT, loader: &DeviceLoader) -> Result<i64> {
    let _guard = tch::no_grad_guard();
    let mut correct = 0;
    for batch in loader.epoch(0) {
        let batch = batch?;
        let guesses = model.forward_t(&batch["image"], false).argmax(1, false);
        correct += guesses.eq_tensor(&batch["label"]).sum(Kind::Int64).int64_value(&[]);
    }
    Ok(correct)
}
