//! Moves an epoch's batches to the device, one step ahead of the caller.

use std::{fmt, iter::FusedIterator};

use cenote_format::{Context, Error, Result, Value};
use cenote_loader::{Array, Batch, Epoch, EpochStats, LoaderState, Samples};
use tch::Tensor;

use crate::{
    DeviceBatch, DeviceLoader,
    batch::{DeviceColumn, DeviceSamples},
    host::{Host, HostBuffer},
    library::error,
    pixels::Converter,
};

/// An iterator over the batches of one epoch. An error takes the place of its step and ends it.
#[must_use]
pub struct DeviceEpoch {
    loader: DeviceLoader,
    converter: Converter,
    number: u64,
    /// The step that it delivers next. `batches` may be one further.
    step: u64,
    /// With the counts of what has been delivered, and all else as of the end.
    stats: EpochStats,
    /// `None` once it has ended.
    batches: Option<Epoch<Host>>,
    /// The next batch, whose copy to the device has started.
    ahead: Option<Result<DeviceBatch>>,
}

impl DeviceEpoch {
    pub(crate) fn new(loader: &DeviceLoader, number: u64, batches: Epoch<Host>) -> Self {
        Self {
            loader: loader.clone(),
            converter: Converter::new(loader.style, loader.host.clone()),
            number,
            step: batches.next_step(),
            stats: EpochStats::default(),
            batches: Some(batches),
            ahead: None,
        }
    }

    /// The state after the batches that it has delivered, which is the same on every rank.
    pub fn state(&self) -> Result<LoaderState> {
        self.loader.state(self.number, self.step)
    }

    /// What it has delivered so far, and where the time went. Starting copies and converting
    /// images count as the consumer's.
    pub fn stats(&self) -> EpochStats {
        let mut stats = self.batches.as_ref().map_or(self.stats, Epoch::stats);
        let EpochStats { batches, samples, skipped, .. } = self.stats;
        (stats.batches, stats.samples, stats.skipped) = (batches, samples, skipped);
        stats
    }

    /// The axis that has a column's channels on the host, if it has pixels.
    fn channel_axis(&self, column: &str) -> Option<i64> {
        self.loader.loader.channel_axis(column).map(|axis| axis as i64)
    }

    /// Makes tensors of a batch as it was decoded, and starts their copy.
    fn send(&self, batch: Batch<HostBuffer>) -> Result<DeviceBatch> {
        let DeviceLoader { host, transfer, .. } = &self.loader;
        let copy = |sample: &cenote_format::Tensor| transfer.upload(host.copy(sample)?);
        let send = |name: &str, samples| match samples {
            Samples::Stacked(array) => {
                let padding = self.padding(name, &array)?;
                Ok((DeviceSamples::Stacked(transfer.upload(host.take(array)?)?), padding))
            }
            Samples::List(values) => {
                let is_array = |value: &Value| value.is_null() || value.as_tensor().is_some();
                let tensors = values.iter().map(|value| value.as_tensor().map(copy).transpose());
                let tensors = values.iter().all(is_array).then(|| tensors.collect::<Result<_>>());
                Ok((DeviceSamples::List(values, tensors.transpose()?), None))
            }
            _ => Err(Error::unsupported("it has no form as tensors")),
        };

        let (step, ids, skipped) = (batch.step(), batch.ids().to_vec(), batch.skipped().to_vec());
        let numbers = cenote_format::Tensor::vector(ids.iter().map(|id| id.0 as i64).collect());
        let samples = DeviceSamples::Stacked(copy(&numbers)?);
        let mut columns = vec![DeviceColumn { name: "_id".into(), padding: None, samples }];
        for (name, samples) in batch.into_columns() {
            let place = || format!("column {name:?}, step {step}");
            let (samples, padding) = send(&name, samples).within(place)?;
            columns.push(DeviceColumn { name, padding, samples });
        }
        Ok(DeviceBatch { step, ids, columns, skipped })
    }

    /// A padded array's lengths and shapes.
    fn padding(&self, name: &str, array: &Array<HostBuffer>) -> Result<Option<[Tensor; 2]>> {
        let Some((lengths, shapes)) = array.lengths().zip(array.shapes()) else { return Ok(None) };
        let rank = array.shape().len() - 1;
        let mut axes: Vec<usize> = (0..rank).collect();
        match (self.channel_axis(name).filter(|_| rank >= 3), self.loader.style.channels_first) {
            (Some(-1), true) => axes[rank - 3..].rotate_right(1),
            (Some(-3), false) => axes[rank - 3..].rotate_left(1),
            _ => {}
        }
        let numbers = shapes.iter().flat_map(|shape| {
            axes.iter().map(|&axis| shape.as_ref().map_or(0, |shape| shape[axis] as i64))
        });
        let table = Tensor::f_from_slice(&Vec::from_iter(numbers));
        let table = table.and_then(|table| table.f_view([shapes.len() as i64, rank as i64]));
        let lengths = Tensor::f_from_slice(&Vec::from_iter(lengths.iter().map(|&len| len as i64)));
        Ok(Some([lengths.map_err(error)?, table.map_err(error)?]))
    }

    /// Hands a sent batch to the caller's stream, and converts its images there.
    fn receive(&mut self, mut batch: DeviceBatch) -> Result<DeviceBatch> {
        let tensors = batch.columns.iter_mut().flat_map(DeviceColumn::tensors_mut);
        self.loader.transfer.receive(&Vec::from_iter(tensors.map(|tensor| &*tensor)))?;
        for column in &mut batch.columns {
            let Some(axis) = self.channel_axis(&column.name) else { continue };
            // A closure may have made something else of an image.
            let least = 3 + usize::from(matches!(column.samples, DeviceSamples::Stacked(_)));
            let name = column.name.clone();
            for tensor in column.tensors_mut().filter(|tensor| tensor.dim() >= least) {
                let converted = self.converter.convert(tensor, axis);
                *tensor = converted.within(|| format!("column {name:?}"))?;
            }
        }
        Ok(batch)
    }
}

impl Iterator for DeviceEpoch {
    type Item = Result<DeviceBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let sent = self.ahead.take().or_else(|| {
            let batch = self.batches.as_mut()?.next()?;
            Some(batch.and_then(|batch| self.send(batch)))
        });
        let batch = sent.map(|sent| self.receive(sent?));
        let Some(Ok(delivered)) = &batch else {
            (self.stats, self.batches) = (self.stats(), None);
            return batch;
        };
        self.step += 1;
        self.stats.batches += 1;
        self.stats.samples += delivered.len() as u64;
        self.stats.skipped += delivered.skipped.len() as u64;
        // After `receive`, so that this step does not wait for the next one's copy; and only if it
        // is ready, so that this step does not wait for its decoding either.
        let ready = self.batches.as_mut().and_then(Epoch::next_if_ready);
        self.ahead = ready.map(|batch| self.send(batch?));
        batch
    }
}

impl FusedIterator for DeviceEpoch {}

impl fmt::Debug for DeviceEpoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceEpoch").field("batches", &self.batches).finish_non_exhaustive()
    }
}
