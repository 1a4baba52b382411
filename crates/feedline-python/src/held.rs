//! Samples that Python holds: arrays, lists of files, and objects that give items.

use std::sync::Arc;

use feedline::{DType, ErrorKind, Result, Sequence, Values, printable};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyList;

use crate::boundary::exception;
use crate::memory::Borrowed;

/// `column` is a list of bytes, or a little-endian array in C order that nobody will change.
fn values(column: &Bound<PyAny>) -> PyResult<Values> {
    if column.is_instance_of::<PyList>() {
        let rows: Vec<PyBackedBytes> = column.extract()?;
        return Ok(Values::files(rows.iter().map(|row| row.to_vec()).collect()));
    }
    let dtype = column.getattr("dtype")?;
    let dtype = DType::of(dtype.getattr("kind")?.extract()?, dtype.getattr("itemsize")?.extract()?);
    let unfit = || exception(ErrorKind::Internal.error("an array of the wrong type reached the engine"));
    let axes: Vec<usize> = column.getattr("shape")?.extract()?;
    Values::numbers(Arc::new(Borrowed::of(column)?), dtype.ok_or_else(unfit)?, &axes).map_err(exception)
}

fn columns(pairs: &Bound<PyAny>) -> PyResult<Vec<(String, Values)>> {
    let pairs: Vec<(String, Bound<PyAny>)> = pairs.extract()?;
    pairs.into_iter().map(|(name, column)| Ok((name, values(&column)?))).collect()
}

struct Items {
    /// From an index to that item's columns, each of one row.
    get: Py<PyAny>,
    samples: u64,
}

impl Sequence for Items {
    fn samples(&self) -> u64 {
        self.samples
    }

    fn item(&self, index: u64) -> Result<Vec<(String, Values)>> {
        let item = Python::try_attach(|py| {
            self.get.bind(py).call1((index,)).and_then(|item| columns(&item)).map_err(|raised| {
                let kind = if raised.is_instance_of::<PyException>(py) {
                    ErrorKind::Data
                } else {
                    ErrorKind::Closed
                };
                kind.error(format!("getting it failed ({})", printable(raised.to_string()))).caused_by(raised)
            })
        });
        item.unwrap_or_else(|| Err(ErrorKind::Closed.error("Python is exiting")))
    }
}

/// `held` is a list of named columns, or a callable with a length.
pub fn held(held: &Bound<PyAny>) -> PyResult<feedline::Held> {
    Ok(match held.is_callable() {
        true => feedline::Held::Sequence(Arc::new(Items {
            samples: held.len()? as u64,
            get: held.clone().unbind(),
        })),
        false => feedline::Held::Columns(columns(held)?),
    })
}
