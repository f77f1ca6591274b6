//! `cenote stream`.

use std::time::Instant;

use bytesize::ByteSize;
use cenote::{Error, Loader, Result, Shuffle, Transform, block_on};
use clap::Args;
use serde_json::json;

use crate::{
    place::{Reading, Selection},
    terminal::{Bar, Out, count, print, size, tell},
};

#[derive(Args)]
pub(crate) struct Stream {
    #[command(flatten)]
    source: Reading,
    #[command(flatten)]
    selection: Selection,
    /// The columns to load [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,
    /// Rows in a batch of this rank
    #[arg(long, value_name = "N", default_value_t = 64)]
    batch_size: usize,
    /// The order of the rows
    #[arg(long, value_name = "none|blocks|full", default_value = "full")]
    shuffle: Shuffle,
    /// The seed of the order and of random transforms
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The number of the first epoch
    #[arg(long, value_name = "N", default_value_t = 0)]
    epoch: u64,
    /// How many epochs to run
    #[arg(long, value_name = "N", default_value_t = 1)]
    epochs: u64,
    /// This process's share of each global batch, from 0
    #[arg(long, value_name = "R", default_value_t = 0)]
    rank: usize,
    /// How many ranks share each global batch
    #[arg(long, value_name = "W", default_value_t = 1)]
    world_size: usize,
    /// Start the first epoch at this step, reading nothing before it
    #[arg(long, value_name = "N", default_value_t = 0)]
    start_step: u64,
    /// Drop the last global batch if it is short
    #[arg(long)]
    drop_last: bool,
    /// Threads that decode [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// The budget for rows read ahead and batches not yet taken, such as 256MB
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Such as 'image=random-resized-crop:224,flip'; also resize:N, resize:HxW and center-crop:N.
    /// May be repeated
    #[arg(long, value_name = "COLUMN=STEPS", value_parser = parse_transform)]
    transform: Vec<(String, Vec<Transform>)>,
    /// Decode JPEGs with the faster, less exact DCT
    #[arg(long)]
    fast_dct: bool,
    /// Print each batch's _id values as a JSON array
    #[arg(long)]
    print_ids: bool,
    /// Print the totals as JSON
    #[arg(long)]
    json: bool,
}

fn parse_transform(text: &str) -> Result<(String, Vec<Transform>)> {
    let usage =
        || Error::invalid("it is a column, '=', and steps, as in image=resize:256,center-crop:224");
    let (column, steps) = text.rsplit_once('=').ok_or_else(usage)?;
    Ok((
        column.trim().to_owned(),
        steps.split(',').map(|step| step.trim().parse()).collect::<Result<_>>()?,
    ))
}

impl Stream {
    fn loader(&self) -> Result<Loader> {
        let rows = block_on(self.selection.rows(&block_on(self.source.open())?))?;
        let mut builder = Loader::builder(rows.clone())
            .batch_size(self.batch_size)
            .shuffle_with(self.shuffle, self.seed)
            .rank(self.rank, self.world_size)
            .drop_last(self.drop_last)
            .fast_dct(self.fast_dct);
        if !self.columns.is_empty() {
            builder = builder.columns(self.columns.iter().map(|name| name.trim()));
        }
        builder =
            self.threads.into_iter().fold(builder, |builder, threads| builder.threads(threads));
        builder = self
            .memory
            .into_iter()
            .fold(builder, |builder, memory| builder.memory(memory.as_u64()));
        for (column, steps) in &self.transform {
            builder = builder.transform(column, steps.iter().cloned());
        }
        builder.build()
    }

    pub(crate) fn run(self) -> Result<()> {
        let started = Instant::now();
        let loader = self.loader()?;
        if loader.dropped_rows() > 0 {
            tell(
                "note",
                format_args!(
                    "--drop-last leaves {} out of each epoch",
                    count(loader.dropped_rows(), "row")
                ),
            );
        }
        let bar = (!self.print_ids).then(Bar::new);
        let (mut samples, mut first_batch) = (0, None);
        let epochs = self.epoch..self.epoch.saturating_add(self.epochs);
        let batches = epochs.flat_map(|epoch| {
            loader.epoch_from(epoch, if epoch == self.epoch { self.start_step } else { 0 })
        });
        for batch in batches.take_while(|_| !Out::is_closed()) {
            let batch = batch?;
            first_batch.get_or_insert_with(|| started.elapsed().as_secs_f64());
            samples += batch.len() as u64;
            match &bar {
                Some(bar) => bar.show(samples, None, loader.source().stats().bytes_read),
                None => print(json!(batch.ids()))?,
            }
        }
        bar.iter().for_each(Bar::clear);

        let (seconds, stats) = (started.elapsed().as_secs_f64(), loader.source().stats());
        if self.json {
            return print(json!({
                "samples": samples,
                "seconds": seconds,
                "first_batch_seconds": first_batch,
                "requests": stats.requests(),
                "bytes_read": stats.bytes_read,
            }));
        }
        let totals = format!(
            "{} in {seconds:.2} s, {:.0} a second; first batch after {:.0} ms; {} in {}",
            count(samples, "sample"),
            samples as f64 / seconds,
            first_batch.unwrap_or_default() * 1000.0,
            size(stats.bytes_read),
            count(stats.requests(), "request"),
        );
        if !self.print_ids {
            return print(totals);
        }
        tell("done", totals);
        Ok(())
    }
}
