//! Checkpoints, tensors and files of weights.

use std::collections::HashMap;

use feedline::checkpoint::{self, Run, Snapshot, Weights, Which};
use feedline::{ErrorKind, Result};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::value::RawValue;

use crate::boundary::{attached, detached, from_json, to_json};
use crate::loader::{Report, claim};
use crate::storage::{Storage, Store};

/// NumPy sees it as bytes. Python writes to it only before it hands it over, or after it has been handed back.
#[pyclass(frozen, module = "feedline._native")]
pub struct Tensor(checkpoint::Tensor);

#[pymethods]
impl Tensor {
    #[new]
    fn new(dtype: &str, shape: Vec<usize>) -> PyResult<Self> {
        attached(|| checkpoint::Tensor::zeros(dtype, shape).map(Self))
    }

    fn dtype(&self) -> &str {
        self.0.dtype()
    }

    fn shape(&self) -> Vec<usize> {
        self.0.shape().into()
    }

    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (interface, bytes) = (PyDict::new(py), self.0.bytes());
        interface.set_item("version", 3)?;
        interface.set_item("shape", (bytes.len(),))?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("data", (bytes.as_ptr() as usize, false))?;
        Ok(interface)
    }
}

type Given<'py> = Vec<(String, PyRef<'py, Tensor>)>;
type Taken = Vec<(String, Tensor)>;

fn given(tensors: Given) -> Vec<(String, checkpoint::Tensor)> {
    tensors.into_iter().map(|(name, tensor)| (name, tensor.0.clone())).collect()
}

fn taken(tensors: Vec<(String, checkpoint::Tensor)>) -> Taken {
    tensors.into_iter().map(|(name, tensor)| (name, Tensor(tensor))).collect()
}

/// The summary, the state, the tensors and any warnings.
type Loaded = (String, String, Taken, Vec<String>);

#[pyclass(frozen, module = "feedline._native")]
pub struct Checkpoints(checkpoint::Checkpoints);

#[pymethods]
impl Checkpoints {
    #[new]
    fn new(url: &str, retention: &str, storage: Storage) -> PyResult<Self> {
        attached(|| {
            checkpoint::Checkpoints::new(
                Run::new(url, &storage.options()?)?,
                from_json("Checkpoints", retention)?,
            )
            .map(Self)
        })
    }

    #[staticmethod]
    fn is_first_rank(reports: Vec<Report>) -> PyResult<bool> {
        attached(|| checkpoint::Checkpoints::is_first_rank(reports.into_iter().map(claim).collect()))
    }

    fn url(&self) -> String {
        self.0.url()
    }

    fn save(&self, py: Python, step: u64, metrics: &str, state: String, tensors: Given) -> PyResult<()> {
        let tensors = given(tensors);
        detached(py, |cancel| {
            let state =
                RawValue::from_string(state).map_err(|error| ErrorKind::Argument.at("state", error))?;
            self.0.save(Snapshot { step, metrics: from_json("metrics", metrics)?, state, tensors }, cancel)
        })
    }

    fn wait(&self, py: Python) -> PyResult<Vec<String>> {
        detached(py, |cancel| self.0.wait(cancel))
    }

    fn summaries(&self, py: Python) -> PyResult<String> {
        detached(py, |cancel| Ok(to_json(&self.0.list(cancel)?)))
    }

    fn load(&self, py: Python, step: Option<u64>, best: bool) -> PyResult<Option<Loaded>> {
        let which = step.map_or(if best { Which::Best } else { Which::Latest }, Which::Step);
        let loaded = detached(py, |cancel| self.0.load(which, cancel))?;
        Ok(loaded
            .map(|loaded| (to_json(&loaded.summary), loaded.state, taken(loaded.tensors), loaded.warnings)))
    }
}

/// Makes the exit status 1, once Python has finished all else. An exit handler in Python has no way to.
#[pyfunction]
pub fn fail_at_exit() -> bool {
    extern "C" fn fail() {
        // SAFETY: both may be called at any time. Python has flushed its own streams by now.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(1);
        }
    }
    // SAFETY: `fail` uses nothing of Python's.
    unsafe { pyo3::ffi::Py_AtExit(Some(fail)) == 0 }
}

/// The tensors, and the names of other entries. `None` is a PyTorch file.
#[pyfunction]
pub fn read_weights(py: Python, store: &Store, url: &str) -> PyResult<Option<(Taken, Vec<String>)>> {
    let weights = detached(py, |cancel| Weights::read(&store.0, url, cancel))?;
    Ok(weights.map(|weights| (taken(weights.tensors), weights.others)))
}

#[pyfunction]
pub fn write_weights(py: Python, store: &Store, url: &str, tensors: Given) -> PyResult<()> {
    let weights = Weights { tensors: given(tensors), others: Vec::new() };
    detached(py, |cancel| weights.write(&store.0, url, cancel))
}

#[pyfunction]
pub fn convert_names(
    tensors: Given,
    others: Vec<String>,
    to: &str,
    replace: Vec<(String, String)>,
    like: Option<HashMap<String, Vec<usize>>>,
) -> PyResult<(Taken, String)> {
    attached(|| -> Result<_> {
        let weights = Weights { tensors: given(tensors), others };
        let (weights, report) =
            checkpoint::convert_names(weights, from_json("names", to)?, &replace, like.as_ref())?;
        Ok((taken(weights.tensors), to_json(&report)))
    })
}
