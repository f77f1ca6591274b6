//! `cenote._cenote`, the private native half of Cenote's Python package.
//!
//! What users call is typed, documented Python in `python/cenote`. `_cenote.pyi` there declares
//! this module.

mod array;
mod arrow_import;
mod arrow_stream;
mod batch;
mod builder;
mod callback;
mod cell;
mod column;
mod command;
mod dataset;
mod dlpack;
mod error;
mod history;
mod import_options;
mod json;
mod loader;
mod logging;
mod maintenance;
mod parallel;
mod positions;
mod preview;
mod query;
mod reading;
mod rows;
mod secrets;
mod stack;
mod tables;
mod transaction;
mod transfer;
mod value;
mod viewer;
mod wait;

use pyo3::prelude::*;

#[pymodule]
fn _cenote(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<arrow_stream::Batches>()?;
    module.add_class::<cell::Cell>()?;
    module.add_class::<column::Column>()?;
    module.add_class::<dataset::Dataset>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<transaction::Transaction>()?;
    module.add_class::<viewer::Viewer>()?;
    module.add_function(wrap_pyfunction!(command::main, module)?)?;
    module.add_function(wrap_pyfunction!(dlpack::map_buffers, module)?)?;
    logging::start();
    callback::register(module)?;
    history::register(module)?;
    maintenance::register(module)?;
    query::register(module)?;
    secrets::register(module)?;
    transfer::register(module)?;
    loader::register(module)?;
    parallel::register(module)
}
