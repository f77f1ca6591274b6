//! What a run delivered, and where its time went.

use std::time::{Duration, Instant};

use cenote::{Batch, Codec, Epoch, EpochStats, Form, Samples, Stats};
use serde_json::{Value as Json, json};

use crate::terminal::{count, escape, size};

pub(super) struct Totals {
    started: Instant,
    pub(super) batches: u64,
    pub(super) samples: u64,
    pub(super) skipped: u64,
    first: Option<First>,
    /// The times, the peak of memory and the bytes read of the epochs that have ended.
    ended: EpochStats,
}

/// The first batch.
struct First {
    after: Duration,
    stats: EpochStats,
    /// Each column's name, and its form unless it is a list.
    columns: Vec<(String, Option<Form>)>,
}

impl Totals {
    pub(super) fn new() -> Self {
        let (started, ended) = (Instant::now(), EpochStats::default());
        Self { started, batches: 0, samples: 0, skipped: 0, first: None, ended }
    }

    pub(super) fn add(&mut self, batch: &Batch, epoch: &Epoch) {
        self.batches += 1;
        self.samples += batch.len() as u64;
        self.skipped += batch.skipped().len() as u64;
        let form = |samples: &Samples| match samples {
            Samples::Stacked(array) => Some(Form::new(Codec::Raw, array.dtype(), array.shape())),
            _ => None,
        };
        self.first.get_or_insert_with(|| First {
            after: self.started.elapsed(),
            stats: epoch.stats(),
            columns: batch.columns().map(|(name, own)| (name.to_owned(), form(own))).collect(),
        });
    }

    pub(super) fn bytes_read(&self, running: &Epoch) -> u64 {
        self.ended.store.bytes_read + running.stats().store.bytes_read
    }

    pub(super) fn end_epoch(&mut self, epoch: EpochStats) {
        let all = &mut self.ended;
        all.consumer += epoch.consumer;
        all.waiting_for_store += epoch.waiting_for_store;
        all.waiting_for_decoding += epoch.waiting_for_decoding;
        all.decoding += epoch.decoding;
        all.peak_memory = all.peak_memory.max(epoch.peak_memory);
        all.store.bytes_read += epoch.store.bytes_read;
    }

    /// The times from the first batch on, since nothing can hide the wait for that one.
    fn steady(&self) -> EpochStats {
        let (mut stats, first) =
            (self.ended, self.first.as_ref().map_or(self.ended, |own| own.stats));
        stats.consumer = stats.consumer.saturating_sub(first.consumer);
        stats.waiting_for_store -= first.waiting_for_store;
        stats.waiting_for_decoding -= first.waiting_for_decoding;
        stats
    }

    fn columns(&self) -> impl Iterator<Item = &(String, Option<Form>)> {
        self.first.iter().flat_map(|first| &first.columns)
    }

    pub(super) fn json(&self, store: Stats) -> Json {
        let (all, steady) = (self.ended, self.steady());
        let columns = self.columns().map(|(name, form)| match form {
            Some(Form { dtype, shape, .. }) => {
                json!({"name": name, "dtype": dtype, "shape": shape})
            }
            None => json!({"name": name, "dtype": null, "shape": null}),
        });
        json!({
            "samples": self.samples,
            "seconds": self.started.elapsed().as_secs_f64(),
            "first_batch_seconds": self.first.as_ref().map(|first| first.after.as_secs_f64()),
            "requests": store.requests(),
            "bytes_read": store.bytes_read,
            "batches": self.batches,
            "skipped": self.skipped,
            "waiting": steady.waiting().div_duration_f64(steady.elapsed()),
            "waiting_for_store_seconds": all.waiting_for_store.as_secs_f64(),
            "waiting_for_decoding_seconds": all.waiting_for_decoding.as_secs_f64(),
            "consumer_seconds": all.consumer.as_secs_f64(),
            "decoding_seconds": all.decoding.as_secs_f64(),
            "peak_memory": all.peak_memory,
            "retries": store.retries,
            "hedges": store.hedges,
            "bytes_from_cache": store.bytes_from_cache,
            "columns": Vec::from_iter(columns),
        })
    }

    pub(super) fn text(&self, store: Stats) -> String {
        let seconds = self.started.elapsed().as_secs_f64();
        let mut summary = format!(
            "{} in {seconds:.2} s, {:.0} a second; {} in {}",
            count(self.samples, "sample"),
            self.samples as f64 / seconds,
            size(store.bytes_read),
            count(store.requests(), "request"),
        );
        let extras = [
            (store.retries, format!(", {} retried", store.retries)),
            (
                store.bytes_from_cache,
                format!(", and {} from the cache", size(store.bytes_from_cache)),
            ),
            (self.skipped, format!("; {} skipped", count(self.skipped, "corrupt row"))),
        ];
        summary.extend(extras.into_iter().filter(|(number, _)| *number > 0).map(|(_, text)| text));
        let Some(first) = &self.first else { return summary };
        let columns = self.columns().map(|(name, form)| {
            format!("{} {}", escape(name), form.as_ref().map_or("list".to_owned(), Form::to_string))
        });
        format!(
            "{summary}\nfirst batch after {:.0} ms: {}\nfrom then on: {}",
            first.after.as_secs_f64() * 1000.0,
            ["_id".to_owned()].into_iter().chain(columns).collect::<Vec<_>>().join(", "),
            self.steady(),
        )
    }
}
