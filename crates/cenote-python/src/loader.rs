//! The loader. `python/cenote/_loader` keeps its place, and makes tensors of its buffers.

mod callback;
mod epoch;
mod functions;
mod host;
mod pixels;
mod settings;

use cenote::{Column, Error, LoaderState};
use pyo3::prelude::*;

use self::{
    callback::Gate,
    epoch::Epoch,
    host::{Heap, Host, Lender},
    settings::Settings,
};
use crate::{
    dlpack::Buffer,
    error::{Result, guarded},
    rows::Rows,
    wait::wait,
};

/// The small rows that the passes of one loader share.
#[pyclass(frozen, module = "cenote._cenote")]
struct RowCache(cenote::RowCache);

#[pymethods]
impl RowCache {
    #[new]
    fn new() -> Self {
        Self(cenote::RowCache::default())
    }
}

/// It serves one epoch at most, whose end stops the calls of its Python functions.
#[pyclass(frozen, module = "cenote._cenote")]
struct Loader {
    loader: cenote::Loader<Host>,
    json_columns: Vec<Column>,
    gate: Gate,
}

#[pymethods]
impl Loader {
    /// `memory` is a `Heap`, or a function that lends arrays of bytes.
    #[new]
    #[pyo3(signature = (rows, settings, memory, state=None, cache=None))]
    fn new(
        rows: &Rows,
        settings: Settings,
        memory: Bound<'_, PyAny>,
        state: Option<&str>,
        cache: Option<&RowCache>,
    ) -> Result<Self> {
        let (py, gate, json_columns) = (memory.py(), Gate::default(), settings.json_columns(rows));
        let mut builder = guarded(|| settings.into_builder(rows, &gate))?;
        if let Some(state) = state {
            builder = builder.resume(&LoaderState::from_json(state)?);
        }
        if let Some(cache) = cache {
            builder = builder.row_cache(cache.0.clone());
        }
        let host = match memory.cast::<Heap>() {
            Ok(heap) => Host::Heap(heap.get().0.clone()),
            Err(_) => Host::Lender(Lender::new(memory.unbind(), gate.clone())),
        };
        Ok(Self { loader: blocking(py, move || builder.build_with(host))?, json_columns, gate })
    }

    #[getter]
    fn steps(&self) -> u64 {
        self.loader.steps()
    }

    #[getter]
    fn dropped_rows(&self) -> u64 {
        self.loader.dropped_rows()
    }

    #[getter]
    fn shuffle(&self) -> String {
        self.loader.shuffle().to_string()
    }

    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.loader.columns().map(Column::name).collect()
    }

    /// The columns that have pixels, each with the axis of its channels.
    fn channel_axes(&self) -> Vec<(&str, isize)> {
        let names = self.loader.columns().map(Column::name);
        names.filter_map(|name| Some((name, self.loader.channel_axis(name)?))).collect()
    }

    /// Each column, with the image that it follows and the column that lists its objects.
    fn roles(&self) -> Vec<(crate::column::Column, Option<&str>, Option<&str>)> {
        let roles = self.loader.roles();
        roles.map(|it| (crate::column::Column(it.column.clone()), it.image, it.objects)).collect()
    }

    fn state(&self, py: Python<'_>, epoch: u64, step: u64) -> Result<String> {
        let loader = self.loader.clone();
        Ok(blocking(py, move || loader.state(epoch, step))?.to_json())
    }

    fn ids(&self, py: Python<'_>, epoch: u64, step: u64) -> Result<Vec<u64>> {
        let loader = self.loader.clone();
        Ok(blocking(py, move || loader.ids(epoch, step))?.iter().map(|id| id.0).collect())
    }

    fn valid_rows(&self, step: u64) -> Option<u64> {
        self.loader.valid_rows(step)
    }

    fn epoch(&self, py: Python<'_>, epoch: u64, step: u64) -> Result<Epoch> {
        let batches = py.detach(|| guarded(|| Ok(self.loader.epoch_from(epoch, step))))?;
        Ok(Epoch::new(batches, self.json_columns.clone(), self.gate.clone()))
    }
}

/// Runs a call that blocks on another thread, so that this one can watch for signals.
fn blocking<T: Send + 'static>(
    py: Python<'_>,
    call: impl FnOnce() -> cenote::Result<T> + Send + 'static,
) -> Result<T> {
    wait(py, async {
        match tokio::task::spawn_blocking(call).await {
            Ok(result) => result,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(error) => Err(Error::unavailable(format!("the loader stopped: {error}"))),
        }
    })
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(pixels::convert_pixels, module)?)?;
    module.add_class::<Buffer>()?;
    module.add_class::<Epoch>()?;
    module.add_class::<Heap>()?;
    module.add_class::<RowCache>()?;
    module.add_class::<Loader>()
}
