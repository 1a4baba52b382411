//! Converts batches to Python objects, without copying their arrays.

use feedline::{Array, Column, Json, NamedArrays, Ragged, RawSample};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyInt, PyString, PyTuple};

/// The base of a NumPy array. Its buffer goes back to the pool when the last view of it is gone.
#[pyclass(frozen, module = "feedline._native")]
pub struct Memory {
    /// Owns the buffer. Rust never reads its bytes again, since Python may be writing to them.
    array: Array,
    address: usize,
}

impl Memory {
    pub fn of(mut array: Array) -> Self {
        Self { address: array.bytes_mut().as_mut_ptr() as usize, array }
    }
}

#[pymethods]
impl Memory {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (interface, dtype) = (PyDict::new(py), self.array.dtype());
        interface.set_item("version", 3)?;
        interface.set_item("shape", PyTuple::new(py, self.array.shape())?)?;
        interface.set_item("typestr", format!("<{}{}", dtype.kind(), dtype.size()))?;
        interface.set_item("data", (self.address, false))?;
        Ok(interface)
    }
}

#[pyclass(module = "feedline._native")]
pub struct Batch(pub feedline::Batch);

#[pymethods]
impl Batch {
    /// Moves the columns out: for each field a `Memory`, a `Ragged`, a list, or a tuple of rows that have their own memory.
    fn take_columns<'py>(&mut self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (columns, mut copied) = (std::mem::take(&mut self.0.columns), Vec::new());
        let converted = columns.into_iter().map(|column| convert(py, column, &mut copied)).collect();
        self.0.recycle(copied);
        converted
    }

    fn sources(&self) -> Vec<usize> {
        self.0.sources()
    }

    fn seeds(&self) -> Vec<u64> {
        self.0.seeds()
    }

    fn padding(&self) -> usize {
        self.0.padding()
    }

    fn mismatch(&self) -> Option<String> {
        self.0.mismatch().map(ToString::to_string)
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn first_skipped(&self) -> Option<String> {
        self.0.skipped().next().map(|skipped| skipped.error.clone())
    }
}

/// Converts `column`, and adds the vectors whose bytes it has copied to `copied`.
pub fn convert<'py>(
    py: Python<'py>,
    column: Column,
    copied: &mut Vec<Vec<u8>>,
) -> PyResult<Bound<'py, PyAny>> {
    match column {
        Column::Array(array) => Memory::of(array).into_bound_py_any(py),
        Column::Ragged(Ragged { values, offsets, .. }) => {
            py.import("feedline._ragged")?.call_method1("Ragged", (Memory::of(values), offsets))
        }
        Column::Unstacked(rows) => PyTuple::new(py, rows.into_iter().map(Memory::of))?.into_bound_py_any(py),
        Column::Named(rows) => {
            let dict = |row: NamedArrays| {
                row.into_iter().map(|(name, array)| (name, Memory::of(array))).into_py_dict(py)
            };
            PyTuple::new(py, rows.into_iter().map(dict).collect::<PyResult<Vec<_>>>()?)?.into_bound_py_any(py)
        }
        Column::Bytes(values) => values
            .into_iter()
            .map(|content| member(py, content, copied))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
        Column::Keys(keys) => {
            keys.iter().map(|key| text(py, key)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Column::Text(texts) => texts.into_bound_py_any(py),
        Column::Json(values) => json(py, Json::List(values)),
        Column::Raw(samples) => samples
            .into_iter()
            .map(|sample| raw(py, sample, copied))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
        _ => unreachable!("the bindings are built with the engine that they know"),
    }
}

/// Copies `content` to `bytes`. A large one is freed at once, and avoids the quicker `PyBytes::new`, which panics if
/// memory runs out.
fn member<'py>(
    py: Python<'py>,
    content: Vec<u8>,
    copied: &mut Vec<Vec<u8>>,
) -> PyResult<Bound<'py, PyBytes>> {
    if content.len() < 1 << 20 {
        let bytes = PyBytes::new(py, &content);
        copied.push(content);
        return Ok(bytes);
    }
    PyBytes::new_with(py, content.len(), |out| {
        out.copy_from_slice(&content);
        Ok(())
    })
}

/// Decodes a key. Bytes that are not UTF-8 become lone surrogates, as in `tarfile`.
fn text<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyString>> {
    match std::str::from_utf8(bytes) {
        Ok(text) => Ok(PyString::new(py, text)),
        Err(_) => {
            PyString::from_encoded_object(&PyBytes::new(py, bytes), Some(c"utf-8"), Some(c"surrogateescape"))
        }
    }
}

fn raw<'py>(py: Python<'py>, sample: RawSample, copied: &mut Vec<Vec<u8>>) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    dict.set_item("__key__", text(py, &sample.key)?)?;
    dict.set_item("__url__", sample.url)?;
    for (name, content) in sample.members {
        dict.set_item(name, member(py, content, copied)?)?;
    }
    sample.values.into_iter().try_for_each(|(name, value)| dict.set_item(name, json(py, value)?))?;
    Ok(dict)
}

fn json(py: Python<'_>, value: Json) -> PyResult<Bound<'_, PyAny>> {
    match value {
        Json::Bool(truth) => truth.into_bound_py_any(py),
        Json::Int(number) => number.into_bound_py_any(py),
        Json::BigInt(digits) => py.get_type::<PyInt>().call1((digits,)),
        Json::Float(number) => number.into_bound_py_any(py),
        Json::Text(text) => text.into_bound_py_any(py),
        Json::List(items) => {
            items.into_iter().map(|item| json(py, item)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Json::Object(pairs) => {
            let dict = PyDict::new(py);
            pairs.into_iter().try_for_each(|(key, value)| dict.set_item(key, json(py, value)?))?;
            Ok(dict.into_any())
        }
        Json::Bytes(bytes) => member(py, bytes, &mut Vec::new()).map(Bound::into_any),
        Json::Typed(kind, parts) => {
            py.import("feedline._cell_values")?.call_method1("make", (kind, json(py, Json::List(parts))?))
        }
        _ => Ok(py.None().into_bound(py)),
    }
}
