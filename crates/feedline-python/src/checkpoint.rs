//! Saves and loads checkpoints, and converts files of weights.

use std::collections::HashMap;
use std::time::Duration;

use feedline::checkpoint::{self, Checksums, RankSnapshot, Run, Shard, Snapshot, Weights, Which};
use feedline::{ErrorKind, Result};
use feedline_core::memory;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyString};
use serde_json::value::RawValue;

use crate::boundary::{attached, detached, from_json, to_json};
use crate::numpy::ArrayBytes;
use crate::storage::{Storage, Store};

/// A tensor in the engine's memory, which NumPy sees as writable bytes.
///
/// The package fills a new one before it gives it to the engine and keeps no view of it, and the engine keeps
/// no clone of one that it has loaded. So the engine never reads these bytes while Python writes them.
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
        let (interface, (address, len)) = (PyDict::new(py), self.0.raw_parts());
        interface.set_item("version", 3)?;
        interface.set_item("shape", (len,))?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("data", (address, false))?;
        Ok(interface)
    }
}

type TensorRefs<'py> = Vec<(String, PyRef<'py, Tensor>)>;
type ShardRefs<'py> = Vec<(String, Vec<usize>, Vec<usize>, PyRef<'py, Tensor>, bool)>;
type Tensors = Vec<(String, Tensor)>;

fn from_python(tensors: TensorRefs) -> Vec<(String, checkpoint::Tensor)> {
    tensors.into_iter().map(|(name, tensor)| (name, tensor.0.clone())).collect()
}

fn to_python(tensors: Vec<(String, checkpoint::Tensor)>) -> Tensors {
    tensors.into_iter().map(|(name, tensor)| (name, Tensor(tensor))).collect()
}

fn raw_json(state: &str) -> PyResult<Box<RawValue>> {
    let mut text = String::new();
    memory::reserve_text(&mut text, state.len()).map_err(PyMemoryError::new_err)?;
    text.push_str(state);
    attached(|| RawValue::from_string(text).map_err(|error| ErrorKind::Argument.at("state", error)))
}

/// The XXH3-64 of an array's bytes.
#[pyfunction]
pub fn checksum(py: Python, array: &Bound<PyAny>) -> PyResult<u64> {
    let content = ArrayBytes::of(array)?;
    Ok(py.detach(|| Checksums::of(&content)))
}

/// A loaded checkpoint: its summary and its state as JSON, and its tensors.
type Loaded<'py> = (String, Bound<'py, PyString>, Tensors);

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

    fn url(&self) -> String {
        self.0.url()
    }

    fn save(
        &self,
        py: Python,
        step: u64,
        metrics: &str,
        state: PyBackedStr,
        tensors: TensorRefs,
        is_compared: bool,
    ) -> PyResult<()> {
        let (state, tensors) = (raw_json(&state)?, from_python(tensors));
        detached(py, |cancel| {
            self.0.save(
                Snapshot { step, metrics: from_json("metrics", metrics)?, state, tensors, is_compared },
                cancel,
            )
        })
    }

    fn begin_sharded(&self, py: Python, step: u64, ranks: u64) -> PyResult<String> {
        detached(py, |cancel| self.0.begin_sharded(step, ranks, cancel))
    }

    /// `about` has the step, the metrics, the folder, the rank and their number, the tensors' names and the timeout.
    fn save_sharded(
        &self,
        py: Python,
        about: &str,
        state: Option<PyBackedStr>,
        shards: ShardRefs,
    ) -> PyResult<()> {
        let shard = |(name, whole, start, tensor, is_own): (_, _, _, PyRef<Tensor>, _)| Shard {
            name,
            whole,
            start,
            tensor: tensor.0.clone(),
            is_own,
        };
        let (state, shards) =
            (state.as_deref().map(raw_json).transpose()?, shards.into_iter().map(shard).collect());
        detached(py, |cancel| {
            let (step, metrics, folder, rank, ranks, names, seconds) = from_json("save", about)?;
            let timeout = Duration::from_secs_f64(f64::clamp(seconds, 0.0, 1e9));
            self.0.save_sharded(
                RankSnapshot { step, metrics, folder, rank, ranks, state, shards, names, timeout },
                cancel,
            )
        })
    }

    fn release(&self, py: Python) {
        py.detach(|| self.0.release());
    }

    /// Compares this rank's state with rank 0's. `tensors` yields names and arrays, and is read only if
    /// needed.
    fn compare(&self, py: Python, step: u64, state: &str, tensors: &Bound<PyAny>) -> PyResult<Vec<String>> {
        if self.0.is_comparing() {
            let (mut checksums, mut bytes) = (Checksums::new(state), 0);
            for pair in tensors.try_iter()? {
                let (name, array): (String, Bound<PyAny>) = pair?.extract()?;
                let content = ArrayBytes::of(&array)?;
                py.detach(|| checksums.add(&name, &content));
                bytes += content.len() as u64;
            }
            attached(|| self.0.compare(step, checksums, bytes))?;
        }
        Ok(self.0.take_warnings())
    }

    fn delete(&self, py: Python, step: u64) -> PyResult<()> {
        detached(py, |cancel| self.0.delete(step, cancel))
    }

    fn wait(&self, py: Python) -> PyResult<Vec<String>> {
        detached(py, |cancel| self.0.wait(cancel))
    }

    fn summaries(&self, py: Python) -> PyResult<String> {
        detached(py, |cancel| Ok(to_json(&self.0.list(cancel)?)))
    }

    fn load<'py>(
        &self,
        py: Python<'py>,
        which: &str,
        step: u64,
        wanted: &str,
    ) -> PyResult<(Option<Loaded<'py>>, Vec<String>)> {
        let which = match which {
            "latest" => Which::Latest,
            "best" => Which::Best,
            "at most" => Which::AtMost(step),
            _ => Which::Step(step),
        };
        let (loaded, warnings) =
            detached(py, |cancel| self.0.load(which, &from_json("like", wanted)?, cancel))?;
        let Some(loaded) = loaded else { return Ok((None, warnings)) };
        // Unlike the usual conversion, this one raises MemoryError rather than panicking.
        let state = PyString::from_bytes(py, loaded.state.as_bytes())?;
        Ok((Some((to_json(&loaded.summary), state, to_python(loaded.tensors))), warnings))
    }
}

/// Makes the process exit with status 1 once Python has shut down, which an `atexit` handler cannot do.
#[pyfunction]
pub fn fail_at_exit(_attached: Python) -> bool {
    extern "C" fn fail() {
        // SAFETY: a null stream asks `fflush` for all open ones, each of which it locks. This is an ordinary call at
        // the end of `Py_FinalizeEx`, not a signal handler, so this thread holds none of those locks.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        // SAFETY: `_exit` has no preconditions. It runs no handlers, so it frees nothing that other threads still use.
        unsafe { libc::_exit(1) }
    }
    // SAFETY: the argument shows that this thread is attached to a running interpreter, as `Py_AtExit` needs. `fail` is
    // called after finalisation, when no Python API may be used, and it uses none. Python never unloads its code.
    unsafe { pyo3::ffi::Py_AtExit(Some(fail)) == 0 }
}

/// Reads a file's tensors and the names of its other entries. Returns `None` for a PyTorch file.
#[pyfunction]
pub fn read_weights(py: Python, store: &Store, url: &str) -> PyResult<Option<(Tensors, Vec<String>)>> {
    let weights = detached(py, |cancel| Weights::read(&store.0, url, cancel))?;
    Ok(weights.map(|weights| (to_python(weights.tensors), weights.others)))
}

#[pyfunction]
pub fn write_weights(py: Python, store: &Store, url: &str, tensors: TensorRefs) -> PyResult<()> {
    let weights = Weights { tensors: from_python(tensors), others: Vec::new() };
    detached(py, |cancel| weights.write(&store.0, url, cancel))
}

#[pyfunction]
pub fn convert_names(
    tensors: TensorRefs,
    others: Vec<String>,
    to: &str,
    replace: Vec<(String, String)>,
    like: Option<HashMap<String, Vec<usize>>>,
) -> PyResult<(Tensors, String)> {
    attached(|| -> Result<_> {
        let weights = Weights { tensors: from_python(tensors), others };
        let (weights, report) =
            checkpoint::convert_names(weights, from_json("names", to)?, &replace, like.as_ref())?;
        Ok((to_python(weights.tensors), to_json(&report)))
    })
}
