//! Hands in-memory samples to the engine: arrays, lists of encoded files, and sequences of items.

use std::sync::Arc;

use feedline::{DType, ErrorKind, Result, Sequence, Values, printable};
use feedline_core::memory;
use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyList, PyTuple};

use crate::boundary::{attached, exception};
use crate::numpy::ArrayBytes;

fn layout(array: &Bound<PyAny>) -> PyResult<(DType, Vec<usize>)> {
    let dtype = array.getattr("dtype")?;
    let dtype = DType::of(dtype.getattr("kind")?.extract()?, dtype.getattr("itemsize")?.extract()?);
    let unfit = || exception(ErrorKind::Internal.error("an array of the wrong type reached the engine"));
    Ok((dtype.ok_or_else(unfit)?, array.getattr("shape")?.extract()?))
}

/// Converts any of the types that `feedline._columns.Column` lists.
fn values(column: &Bound<PyAny>) -> PyResult<Values> {
    if column.is_instance_of::<PyList>() {
        let rows: Vec<PyBackedBytes> = column.extract()?;
        let copies = rows.iter().map(|row| memory::copy(row)).collect::<Result<_, _>>();
        return copies
            .map(Values::files)
            .map(|files| if column.is_exact_instance_of::<PyList>() { files } else { files.into_json() })
            .map_err(|_| PyMemoryError::new_err("a column does not fit in memory"));
    } else if let Ok(pair) = column.cast::<PyTuple>() {
        return Ok(values(&pair.get_item(0)?)?.lacking(pair.get_item(1)?.extract()?));
    } else if column.hasattr("shape")? {
        let (dtype, axes) = layout(column)?;
        return Values::numbers(Arc::new(ArrayBytes::of(column)?), dtype, &axes).map_err(exception);
    }
    let array = column.getattr("array")?;
    let (span, start): (Bound<PyAny>, usize) = column.call_method0("span")?.extract()?;
    let ((dtype, axes), strides) = (layout(&array)?, array.getattr("strides")?.extract::<Vec<isize>>()?);
    let big_endian = !array.getattr("dtype")?.getattr("isnative")?.is_truthy()?;
    Values::view(Arc::new(ArrayBytes::of(&span)?), start, dtype, &axes, &strides, big_endian)
        .map_err(exception)
}

fn columns(pairs: &Bound<PyAny>) -> PyResult<Vec<(String, Values)>> {
    let pairs: Vec<(String, Bound<PyAny>)> = pairs.extract()?;
    pairs.into_iter().map(|(name, column)| Ok((name, values(&column)?))).collect()
}

/// A Python sequence, read through `feedline._in_memory.Items`.
struct Items {
    /// Takes an index and a seed, and returns that item's columns, each of one row.
    get: Py<PyAny>,
    samples: u64,
}

impl Sequence for Items {
    fn samples(&self) -> u64 {
        self.samples
    }

    fn item(&self, index: u64) -> Result<Vec<(String, Values)>> {
        self.seeded_item(index, None)
    }

    fn seeded_item(&self, index: u64, seed: Option<u64>) -> Result<Vec<(String, Values)>> {
        let item = Python::try_attach(|py| members(py, self.get.bind(py).call1((index, seed))));
        item.unwrap_or_else(|| Err(ErrorKind::Closed.error("Python is exiting")))
    }
}

/// The members of an item, from the `outcome` of getting it.
fn members(py: Python, outcome: PyResult<Bound<PyAny>>) -> Result<Vec<(String, Values)>> {
    outcome.and_then(|item| columns(&item)).map_err(|raised| {
        let kind = if raised.is_instance_of::<PyException>(py) { ErrorKind::Data } else { ErrorKind::Closed };
        kind.error(format!("getting it failed ({})", printable(raised.to_string()))).caused_by(raised)
    })
}

/// The engine's request for an item, which a worker is to get.
#[pyclass(module = "feedline._native")]
pub struct Request {
    item: (usize, u64, Option<u64>),
    open: Option<feedline::Request>,
}

impl Request {
    pub fn new((source, request): (usize, feedline::Request)) -> Self {
        let (index, seed) = request.item();
        Self { item: (source, index, seed), open: Some(request) }
    }
}

#[pymethods]
impl Request {
    /// The dataset of the mix, the item's index, and its sample's seed.
    fn item(&self) -> (usize, u64, Option<u64>) {
        self.item
    }

    /// Takes the item's columns, or the exception that getting it raised.
    fn answer(&mut self, py: Python, item: Bound<PyAny>) -> PyResult<()> {
        let outcome =
            if item.is_instance_of::<PyException>() { Err(PyErr::from_value(item)) } else { Ok(item) };
        attached(|| self.open.take().map_or(Ok(()), |request| request.answer(members(py, outcome))))
    }
}

/// Converts a list of named columns, or a callable with a length.
pub fn convert(samples: &Bound<PyAny>) -> PyResult<feedline::InMemory> {
    Ok(match samples.is_callable() {
        true => feedline::InMemory::Sequence(Arc::new(Items {
            samples: samples.len()? as u64,
            get: samples.clone().unbind(),
        })),
        false => feedline::InMemory::Columns(columns(samples)?),
    })
}
