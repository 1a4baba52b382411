//! The shard writer. Its Python wrapper encodes the values.

use feedline::WriterOptions;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::boundary::{attached, detached, from_json};
use crate::storage::Storage;

#[pyclass(module = "feedline._native")]
pub struct ShardWriter(feedline::ShardWriter);

#[pymethods]
impl ShardWriter {
    #[new]
    fn new(pattern: &str, options: &str, storage: Storage) -> PyResult<Self> {
        attached(|| {
            let mut options: WriterOptions = from_json("ShardWriter", options)?;
            options.storage = storage.options()?;
            feedline::ShardWriter::new(pattern, options).map(Self)
        })
    }

    fn write(&mut self, py: Python, key: &str, members: Vec<(String, PyBackedBytes)>) -> PyResult<()> {
        let members: Vec<_> = members.iter().map(|(name, content)| (name.as_str(), &content[..])).collect();
        detached(py, |cancel| self.0.write(key, &members, cancel))
    }

    fn close(&mut self, py: Python) -> PyResult<()> {
        detached(py, |cancel| self.0.close(cancel))
    }

    /// The URLs of the published shards, without the first `start`.
    fn shards(&self, start: usize) -> Vec<String> {
        self.0.shards().iter().skip(start).cloned().collect()
    }

    fn next_shard(&self) -> PyResult<String> {
        attached(|| self.0.next_shard())
    }

    fn unpublished(&self) -> usize {
        self.0.unpublished()
    }
}
