//! Samples that Python holds: arrays, lists of files, and objects that give items.

use std::ops::Deref;
use std::sync::Arc;

use feedline::{DType, ErrorKind, Result, Sequence, Values, printable};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyList;

use crate::boundary::exception;

/// The memory of a NumPy array, which is kept alive.
struct Borrowed {
    _array: Py<PyAny>,
    address: usize,
    len: usize,
}

impl Deref for Borrowed {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the array is contiguous, has `len` bytes at `address`, and lives as long as this does.
        // The Python side passes only its own copies and arrays that are read-only.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.len) }
    }
}

/// `column` is a list of bytes, or a little-endian array in C order.
fn values(column: &Bound<PyAny>) -> PyResult<Values> {
    if column.is_instance_of::<PyList>() {
        let rows: Vec<PyBackedBytes> = column.extract()?;
        return Ok(Values::files(rows.iter().map(|row| row.to_vec()).collect()));
    }
    let (interface, dtype) = (column.getattr("__array_interface__")?, column.getattr("dtype")?);
    let dtype = DType::of(dtype.getattr("kind")?.extract()?, dtype.getattr("itemsize")?.extract()?);
    let contiguous: bool = column.getattr("flags")?.getattr("c_contiguous")?.extract()?;
    let unfit = || exception(ErrorKind::Internal.error("an array of the wrong kind reached the engine"));
    let memory = Borrowed {
        _array: column.clone().unbind(),
        address: interface.get_item("data")?.get_item(0)?.extract()?,
        len: column.getattr("nbytes")?.extract()?,
    };
    let axes: Vec<usize> = interface.get_item("shape")?.extract()?;
    Values::numbers(Arc::new(memory), dtype.filter(|_| contiguous).ok_or_else(unfit)?, &axes)
        .map_err(exception)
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
