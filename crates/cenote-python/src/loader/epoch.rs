//! One pass over the rows, and its batches as Python objects.

use std::process;

use cenote::{Array, Batch, Column, DType, EpochStats, Error, Samples, Value};
use pyo3::{prelude::*, types::PyDict};

use super::{
    blocking,
    callback::{Gate, raised},
    host::{Host, HostBuffer, copy},
    settings::sample,
};
use crate::{
    dlpack::Buffer,
    error::{Failure, Result, guarded},
    wait::SIGNAL_CHECK,
};

/// The columns, and the id and the fault of each row that was skipped.
type Delivered<'py> = (Bound<'py, PyDict>, Vec<(u64, String)>);

#[pyclass(module = "cenote._cenote")]
pub(super) struct Epoch {
    /// `None` after an interrupted wait.
    batches: Option<cenote::Epoch<Host>>,
    /// The error that a look ahead met, which waits for its step.
    failed: Option<Error>,
    stats: EpochStats,
    json_columns: Vec<Column>,
    gate: Gate,
    process: u32,
}

impl Epoch {
    pub(super) fn new(batches: cenote::Epoch<Host>, json_columns: Vec<Column>, gate: Gate) -> Self {
        let (batches, stats) = (Some(batches), EpochStats::default());
        Self { batches, failed: None, stats, json_columns, gate, process: process::id() }
    }

    fn take(
        &mut self,
        py: Python<'_>,
        waits: bool,
    ) -> Result<Option<cenote::Result<Batch<HostBuffer>>>> {
        if self.process != process::id() {
            return Err(Failure::invalid("this pass began before a fork; start a new one here"));
        }
        let Some(mut batches) = self.batches.take() else { return Ok(None) };
        // The last batch joins the threads, which may be waiting for the GIL. A short wait stays on
        // this thread, since handing it to another takes longer than gathering small rows.
        let mut batch = py.detach(|| {
            if waits { batches.next_within(SIGNAL_CHECK) } else { batches.next_if_ready() }
        });
        if batch.is_none() && waits {
            (batch, batches) = blocking(py, move || Ok((batches.next(), batches)))?;
        }
        self.stats = batches.stats();
        self.batches = Some(batches);
        Ok(batch)
    }

    fn deliver<'py>(&self, py: Python<'py>, batch: Batch<HostBuffer>) -> Result<Delivered<'py>> {
        let skipped = batch.skipped().iter().map(|row| (row.id.0, row.error.to_string())).collect();
        let columns = PyDict::new(py);
        columns.set_item("_id", numbers(batch.ids().iter().map(|id| id.0), &[batch.len()])?)?;
        let add = |key: String, value: Bound<'py, PyAny>| -> Result<()> {
            if columns.contains(&key)? {
                return Err(Failure::invalid(format!(
                    "{key:?} names both a column and the padding of another; rename it in a query"
                )));
            }
            Ok(columns.set_item(key, value)?)
        };
        for (name, samples) in batch.into_columns() {
            match samples {
                Samples::Stacked(array) => {
                    let padding = padding(&array)?;
                    let (dtype, shape) = (array.dtype(), array.shape().to_vec());
                    let buffer = array.into_buffer().into_array(py, dtype, &shape);
                    add(name.to_string(), Bound::new(py, buffer)?.into_any())?;
                    for (part, numbers) in padding.into_iter().flatten() {
                        add(format!("{name}.{part}"), Bound::new(py, numbers)?.into_any())?;
                    }
                }
                Samples::List(values) => {
                    let json = self.json_columns.iter().find(|column| *column.name() == *name);
                    add(name.to_string(), sample(py, Value::Sequence(values), json)?)?;
                }
                _ => {
                    return Err(Error::unsupported(format!(
                        "column {name:?} has no form in Python"
                    ))
                    .into());
                }
            }
        }
        Ok((columns, skipped))
    }
}

#[pymethods]
impl Epoch {
    /// The next batch. Without `wait` it is `None` unless that is ready and sound.
    fn next<'py>(&mut self, py: Python<'py>, wait: bool) -> Result<Option<Delivered<'py>>> {
        guarded(|| {
            match self.take(py, wait)? {
                Some(Ok(batch)) => return self.deliver(py, batch).map(Some),
                Some(Err(error)) => self.failed = Some(error),
                None => {}
            }
            self.failed.take_if(|_| wait).map_or(Ok(None), |error| Err(raised(py, error)))
        })
    }

    /// As of the last batch, under the names that `cenote stream --json` uses.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (stats, store, all) = (&self.stats, &self.stats.store, PyDict::new(py));
        for (name, time) in [
            ("seconds", stats.elapsed()),
            ("waiting_for_store_seconds", stats.waiting_for_store),
            ("waiting_for_decoding_seconds", stats.waiting_for_decoding),
            ("consumer_seconds", stats.consumer),
            ("decoding_seconds", stats.decoding),
        ] {
            all.set_item(name, time.as_secs_f64())?;
        }
        for (name, count) in [
            ("batches", stats.batches),
            ("samples", stats.samples),
            ("skipped", stats.skipped),
            ("peak_memory", stats.peak_memory),
            ("requests", store.requests()),
            ("bytes_read", store.bytes_read),
            ("retries", store.retries),
            ("hedges", store.hedges),
            ("bytes_from_cache", store.bytes_from_cache),
        ] {
            all.set_item(name, count)?;
        }
        Ok(all)
    }

    /// Stops its reads and its threads, and does not wait for them: they may need the GIL, and the
    /// garbage collector may be running on one of them.
    fn close(&mut self) {
        self.gate.close();
        let Some(batches) = self.batches.take() else { return };
        if self.process != process::id() {
            // Its threads are in the parent.
            std::mem::forget(batches);
        } else {
            cenote_store::runtime().spawn_blocking(move || drop(batches));
        }
    }
}

impl Drop for Epoch {
    fn drop(&mut self) {
        self.close();
    }
}

/// A padded array's lengths, and its shapes, of which a NULL's is zeros.
fn padding(array: &Array<HostBuffer>) -> Result<Option<[(&'static str, Buffer); 2]>> {
    let Some((lengths, shapes)) = array.lengths().zip(array.shapes()) else { return Ok(None) };
    let (rows, rank) = (shapes.len(), array.shape().len() - 1);
    let axes = shapes.iter().flat_map(|shape| {
        (0..rank).map(move |axis| shape.as_ref().map_or(0, |own| own[axis] as u64))
    });
    Ok(Some([
        ("lengths", numbers(lengths.iter().map(|&length| length as u64), &[rows])?),
        ("shapes", numbers(axes, &[rows, rank])?),
    ]))
}

fn numbers(numbers: impl Iterator<Item = u64>, shape: &[usize]) -> cenote::Result<Buffer> {
    copy(Vec::from_iter(numbers.map(u64::to_le_bytes)).as_flattened(), DType::I64, shape)
}
