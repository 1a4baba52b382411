use feedline::WriterOptions;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::boundary::{attached, detached, from_json};

#[pyclass(module = "feedline._native")]
pub struct ShardWriter(feedline::ShardWriter);

#[pymethods]
impl ShardWriter {
    #[new]
    fn new(pattern: &str, maxcount: u64, maxsize: u64, start_shard: u64, storage: &str) -> PyResult<Self> {
        attached(|| {
            let mut options = WriterOptions::default();
            (options.max_count, options.max_size, options.start_shard) = (maxcount, maxsize, start_shard);
            options.storage = from_json("storage_options", storage)?;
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

    fn shards(&self) -> Vec<String> {
        self.0.shards().to_vec()
    }

    fn unpublished(&self) -> usize {
        self.0.unpublished()
    }
}
