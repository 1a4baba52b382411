//! Readers and writers of single files. Their Python wrappers admit one thread at a time.

use feedline::{ErrorKind, Result};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::boundary::detached;
use crate::numpy::ArrayBytes;

#[pyclass(module = "feedline._native")]
pub struct FileReader(pub feedline_store::FileReader);

#[pymethods]
impl FileReader {
    fn url(&self) -> String {
        self.0.object().location.url()
    }

    fn size(&self) -> u64 {
        self.0.object().size
    }

    fn read<'py>(&mut self, py: Python<'py>, offset: u64, most: u64) -> PyResult<Bound<'py, PyAny>> {
        let len = self.size().saturating_sub(offset).min(most) as usize;
        // `bytes(len)` gets zeroed pages from the system, which cost nothing until they are written.
        let bytes = py.get_type::<PyBytes>().call1((len,))?;
        // SAFETY: `bytes(len)` makes a new object of `len` zeros, which `bytes` keeps alive past the last use of
        // `out`. Nothing else refers to it, unless it is the shared empty one, of which `out` covers nothing.
        let out = unsafe {
            std::slice::from_raw_parts_mut(pyo3::ffi::PyBytes_AsString(bytes.as_ptr()).cast(), len)
        };
        detached(py, |cancel| self.0.read_at(offset, out, cancel)).map(|_| bytes)
    }

    fn read_into(&mut self, py: Python, offset: u64, array: &Bound<PyAny>) -> PyResult<usize> {
        let mut memory = ArrayBytes::of(array)?;
        let out = memory.writable()?;
        detached(py, |cancel| self.0.read_at(offset, out, cancel))
    }
}

#[pyclass(module = "feedline._native")]
pub struct FileWriter(pub Option<feedline_store::FileWriter>);

fn open<T>(writer: Option<T>) -> Result<T> {
    writer.ok_or_else(|| {
        ErrorKind::Closed
            .error("the file was not written, since a write failed or it was discarded. Write it again")
    })
}

#[pymethods]
impl FileWriter {
    fn size(&self) -> u64 {
        self.0.as_ref().map_or(0, feedline_store::FileWriter::size)
    }

    fn write(&mut self, py: Python, array: &Bound<PyAny>) -> PyResult<()> {
        let memory = ArrayBytes::of(array)?;
        detached(py, |cancel| open(self.0.as_mut())?.write(&memory, cancel))
    }

    fn commit(&mut self, py: Python) -> PyResult<()> {
        detached(py, |cancel| open(self.0.take())?.commit(cancel).map(drop))
    }

    fn discard(&mut self, py: Python) {
        py.detach(|| self.0 = None);
    }
}
