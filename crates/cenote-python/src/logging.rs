//! The libraries' events as records of Python's `logging`.
//!
//! A thread that reports one may hold a lock that the holder of the GIL waits for. So events wait
//! in a queue, for a Python thread that is waiting for Cenote.

use std::sync::{Mutex, PoisonError};

use cenote_cli::events::Level;
use cenote_store::PerProcess;
use pyo3::prelude::*;

/// Later events are dropped while this many wait.
const MAX_WAITING: usize = 1024;

/// Each event's logger, level and text.
type Events = Vec<(String, u8, String)>;

fn with_events<T>(work: impl FnOnce(&mut Events) -> T) -> T {
    static EVENTS: PerProcess<Mutex<Events>> = PerProcess::new();
    work(&mut EVENTS.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner))
}

/// Starts to collect events.
pub(crate) fn start() {
    cenote_cli::events::listen(|library, level, text| {
        let level = match level {
            Level::ERROR => 40,
            Level::WARN => 30,
            Level::INFO => 20,
            _ => 10,
        };
        let event = (format!("cenote.{library}"), level, text);
        with_events(|events| events.extend((events.len() < MAX_WAITING).then_some(event)));
    });
}

/// Hands the events so far to their loggers.
pub(crate) fn deliver(py: Python<'_>) -> PyResult<()> {
    for (name, level, text) in with_events(std::mem::take) {
        let logger = py.import("logging")?.call_method1("getLogger", (name,))?;
        logger.call_method1("log", (level, "%s", text))?;
    }
    Ok(())
}
