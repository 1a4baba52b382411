//! Wraps calls into the engine: errors and panics become exceptions, and waits check for signals.

use std::sync::{Arc, OnceLock};

use feedline::{Cancel, Error, ErrorKind, Result};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The exception of `feedline._errors` that matches the kind of `error`.
pub fn exception(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Argument => "ArgumentError",
        ErrorKind::OutOfRange => "OutOfRangeError",
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::Exists => "ExistsError",
        ErrorKind::Access => "AccessError",
        ErrorKind::Unavailable => "UnavailableError",
        ErrorKind::Storage => "StorageError",
        ErrorKind::Data => "DataError",
        ErrorKind::MissingField => "MissingFieldError",
        ErrorKind::State => "StateError",
        ErrorKind::Closed => "ClosedError",
        _ => "InternalError",
    };
    Python::attach(|py| {
        let cause = error.reason::<PyErr>().map(|cause| cause.clone_ref(py));
        // A `KeyboardInterrupt` or `SystemExit` in the user's code is not a data error, so it is raised
        // unchanged.
        if let Some(cause) = cause.as_ref().filter(|cause| !cause.is_instance_of::<PyException>(py)) {
            return cause.clone_ref(py);
        }
        let made =
            py.import("feedline._errors").and_then(|errors| errors.call_method1(class, (error.to_string(),)));
        let raised = made.map_or_else(|failure| failure, PyErr::from_value);
        if cause.is_some() {
            raised.set_cause(py, cause);
        }
        raised
    })
}

/// Runs work that never waits, holding the GIL so that no fork can copy one of the engine's locks while it is
/// taken.
pub fn attached<T>(work: impl FnOnce() -> Result<T>) -> PyResult<T> {
    Error::catching(work).map_err(exception)
}

/// Runs work that may wait, without the GIL. An exception from a signal handler cancels it, and is raised.
pub fn detached<T: Send>(py: Python, work: impl FnOnce(&Cancel) -> Result<T> + Send) -> PyResult<T> {
    let signal = Arc::new(OnceLock::new());
    let caught = signal.clone();
    let cancel = Cancel::watching(move || {
        Python::try_attach(|py| py.check_signals().map_err(|raised| caught.set(raised)).is_err())
            .unwrap_or(true)
    });
    let outcome = py.detach(|| Error::catching(|| work(&cancel)));
    match signal.get() {
        Some(raised) => Err(raised.clone_ref(py)),
        None => outcome.map_err(exception),
    }
}

pub fn from_json<T: DeserializeOwned>(what: &str, json: &str) -> Result<T> {
    // Parsing to a `Value` first keeps line and column numbers, of JSON the user never saw, out of the
    // message.
    serde_json::from_str(json)
        .and_then(serde_json::from_value)
        .map_err(|error| ErrorKind::Argument.at(what, error))
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the engine's reports are plain data")
}
