//! Moves an epoch's batches to the device, one step ahead of the caller.

use std::{fmt, iter::FusedIterator};

use cenote_format::{Context, Kind, Result, Value};
use cenote_loader::{Batch, Epoch, Samples};
use tch::Tensor;

use crate::{
    DeviceBatch, DeviceLoader,
    batch::{DeviceColumn, DeviceSamples},
    host::{Host, HostBuffer},
    pixels::Converter,
};

/// An iterator over the batches of one epoch. An error takes the place of its step and ends it.
#[must_use]
pub struct DeviceEpoch {
    loader: DeviceLoader,
    converter: Converter,
    /// `None` after an error.
    batches: Option<Epoch<Host>>,
    /// The next batch, whose copy to the device has started.
    ahead: Option<Result<DeviceBatch>>,
}

impl DeviceEpoch {
    pub(crate) fn new(loader: &DeviceLoader, batches: Epoch<Host>) -> Self {
        let converter = Converter::new(loader.pixels, loader.host.clone());
        Self { loader: loader.clone(), converter, batches: Some(batches), ahead: None }
    }

    /// Makes tensors of a batch as it was decoded, and starts their copy.
    fn send(&self, batch: Batch<HostBuffer>) -> Result<DeviceBatch> {
        let DeviceLoader { host, stream, .. } = &self.loader;
        let upload = |tensor: Tensor| match stream {
            Some(stream) => stream.upload(&tensor),
            None => Ok(tensor),
        };
        let copy = |value: &Value| value.as_tensor().map(|sample| upload(host.copy(sample)?));
        let send = |samples| match samples {
            Samples::Stacked(array) => upload(host.take(array)?).map(DeviceSamples::Stacked),
            Samples::List(values) => {
                let are_arrays = values.iter().all(|v| v.is_null() || v.as_tensor().is_some());
                let tensors = values.iter().map(|value| copy(value).transpose());
                let tensors = are_arrays.then(|| tensors.collect::<Result<_>>()).transpose()?;
                Ok(DeviceSamples::List(values, tensors))
            }
            _ => Err(cenote_format::Error::unsupported("it has no form as tensors")),
        };

        let (step, ids) = (batch.step(), batch.ids().to_vec());
        let numbers = cenote_format::Tensor::vector(ids.iter().map(|id| id.0 as i64).collect());
        let samples = DeviceSamples::Stacked(upload(host.copy(&numbers)?)?);
        let mut columns = vec![DeviceColumn { name: "_id".into(), is_image: false, samples }];
        for ((name, samples), column) in batch.into_columns().zip(self.loader.columns()) {
            let samples = send(samples).within(|| format!("column {name:?}, step {step}"))?;
            columns.push(DeviceColumn { name, is_image: column.kind() == Kind::Image, samples });
        }
        Ok(DeviceBatch { step, ids, columns })
    }

    /// Hands a sent batch to the caller's stream, and converts its images there.
    fn receive(&mut self, mut batch: DeviceBatch) -> Result<DeviceBatch> {
        if let Some(stream) = &self.loader.stream {
            let tensors = batch.columns.iter_mut().flat_map(DeviceColumn::tensors_mut);
            stream.receive(tensors.map(|tensor| &*tensor))?;
        }
        for column in batch.columns.iter_mut().filter(|column| column.is_image) {
            let name = column.name.clone();
            for tensor in column.tensors_mut() {
                *tensor = self.converter.convert(tensor).within(|| format!("column {name:?}"))?;
            }
        }
        Ok(batch)
    }
}

impl Iterator for DeviceEpoch {
    type Item = Result<DeviceBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let sent = match self.ahead.take() {
            Some(sent) => sent,
            None => self.batches.as_mut()?.next()?.and_then(|batch| self.send(batch)),
        };
        let batch = sent.and_then(|batch| self.receive(batch));
        if batch.is_err() {
            self.batches = None;
        }
        // After `receive`, so that this step does not wait for the next one's copy; and only if it
        // is ready, so that this step does not wait for its decoding either.
        let ready = self.batches.as_mut().and_then(Epoch::next_if_ready);
        self.ahead = ready.map(|batch| self.send(batch?));
        Some(batch)
    }
}

impl FusedIterator for DeviceEpoch {}

impl fmt::Debug for DeviceEpoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceEpoch").field("batches", &self.batches).finish_non_exhaustive()
    }
}
