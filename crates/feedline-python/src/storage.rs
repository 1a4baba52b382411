//! Converts storage options, and exposes the operations of a store.

use std::sync::Arc;

use feedline::checkpoint::ForeignCheckpoint;
use feedline::tools::{self, CopyOptions};
use feedline::{Credentials, CredentialsProvider, ErrorKind, Result, StorageOptions};
use feedline_store::{Listed, Location, StoredFile};
use pyo3::prelude::*;

use crate::boundary::{attached, detached, from_json, to_json};
use crate::files::{FileReader, FileWriter};

/// Wraps a Python function that returns a key, a secret and a token.
pub fn provider(function: Py<PyAny>) -> CredentialsProvider {
    Arc::new(move || {
        let answer = Python::try_attach(|py| {
            function.call0(py).and_then(|answer| answer.extract(py)).map_err(|raised| {
                // The exception's text could hold a secret, so only its type is named.
                let name = raised.get_type(py).name().map(|name| name.to_string()).unwrap_or_default();
                ErrorKind::Access
                    .error(format!("credentials_provider failed with {name}. Check it"))
                    .caused_by(raised)
            })
        });
        let (key, secret, token) =
            answer.unwrap_or_else(|| Err(ErrorKind::Closed.error("Python is exiting")))?;
        Ok(Credentials { key, secret, token })
    })
}

/// `storage_options` as JSON, and the credentials provider, which JSON cannot hold.
#[derive(FromPyObject)]
pub struct Storage(String, Option<Py<PyAny>>);

impl Storage {
    pub fn options(self) -> Result<StorageOptions> {
        let mut options: StorageOptions = from_json("storage_options", &self.0)?;
        options.credentials_provider = self.1.map(provider);
        Ok(options)
    }
}

#[pyclass(frozen, module = "feedline._native")]
pub struct Store(pub Arc<feedline_store::Store>);

impl Store {
    /// Passes the store's pending warning, if it has one, to `feedline._warnings.warn`.
    fn warn(&self, py: Python) -> PyResult<()> {
        if let Some(warning) = self.0.take_warning() {
            py.import("feedline._warnings")?.call_method1("warn", (warning,))?;
        }
        Ok(())
    }
}

#[pymethods]
impl Store {
    #[new]
    fn new(storage: Storage) -> PyResult<Self> {
        attached(|| Ok(Self(Arc::new(feedline_store::Store::new(&storage.options()?)))))
    }

    fn stat(&self, py: Python, url: &str) -> PyResult<String> {
        detached(py, |cancel| Ok(to_json(&Listed::from(self.0.stat(&Location::parse(url)?, cancel)?))))
    }

    fn page(
        &self,
        py: Python,
        prefix: &str,
        deep: bool,
        start: Option<&str>,
        most: Option<u32>,
    ) -> PyResult<String> {
        detached(py, |cancel| {
            Ok(to_json(&self.0.page(&Location::parse_or_store(prefix)?, deep, start, most, cancel)?))
        })
    }

    fn ls(&self, py: Python, source: &str) -> PyResult<String> {
        detached(py, |cancel| Ok(to_json(&tools::ls(&self.0, source, false, cancel)?)))
    }

    /// A file in the folder `url` that looks like another tool's checkpoint. The file called `own` does not
    /// count.
    fn foreign_checkpoint(&self, py: Python, url: &str, own: &str) -> PyResult<Option<String>> {
        detached(py, |cancel| {
            let found = ForeignCheckpoint::find(
                &self.0,
                &Location::parse(url)?,
                |name| name == own.as_bytes(),
                cancel,
            )?;
            Ok(found.map(|found| found.file.to_string()))
        })
    }

    fn remove(&self, py: Python, urls: Vec<String>) -> PyResult<()> {
        detached(py, |cancel| {
            self.0
                .remove_all(&urls.iter().map(|url| Location::parse(url)).collect::<Result<Vec<_>>>()?, cancel)
        })
    }

    fn make_folder(&self, py: Python, url: &str) -> PyResult<()> {
        detached(py, |cancel| self.0.make_folder(&Location::parse(url)?, cancel))
    }

    fn remove_folder(&self, py: Python, url: &str) -> PyResult<()> {
        detached(py, |cancel| self.0.remove_folder(&Location::parse(url)?, cancel))
    }

    fn reader(&self, py: Python, url: &str) -> PyResult<FileReader> {
        let reader = detached(py, |cancel| {
            feedline_store::FileReader::new(self.0.clone(), self.0.stat(&Location::parse(url)?, cancel)?)
        })?;
        self.warn(py).map(|()| FileReader(reader))
    }

    /// Opens a file for writing. `mode` is `w`, `x` or `a`, as for Python's `open`.
    #[pyo3(signature = (url, mode, content_type=None))]
    fn writer(
        &self,
        py: Python,
        url: &str,
        mode: char,
        content_type: Option<String>,
    ) -> PyResult<FileWriter> {
        detached(py, |cancel| {
            let (store, target) = (&self.0, Location::parse(url)?);
            let writer = match mode {
                'x' => feedline_store::FileWriter::exclusive(store, target, cancel),
                _ => feedline_store::FileWriter::new(store, target),
            };
            let writer = writer?.with_content_type(content_type);
            Ok(FileWriter(Some(if mode == 'a' { writer.appending(store, cancel)? } else { writer })))
        })
    }

    /// Copies one file and returns its size. Neither name is expanded as a pattern or a folder.
    #[pyo3(signature = (source, target, content_type=None))]
    fn copy_file(
        &self,
        py: Python,
        source: &str,
        target: &str,
        content_type: Option<String>,
    ) -> PyResult<u64> {
        let size = detached(py, |cancel| {
            let object = self.0.stat(&Location::parse(source)?, cancel)?;
            StoredFile { store: &self.0, object: &object }
                .copy_to(&self.0, &Location::parse(target)?, content_type, &|_| {}, cancel)
                .map(|()| object.size)
        })?;
        self.warn(py).map(|()| size)
    }

    fn copy(
        &self,
        py: Python,
        sources: Vec<String>,
        to: &Self,
        destination: &str,
        overwrite: bool,
    ) -> PyResult<String> {
        let options = CopyOptions { recursive: true, overwrite, progress: true };
        let done =
            detached(py, |cancel| tools::copy(&self.0, &sources, &to.0, destination, options, cancel))?;
        self.warn(py).map(|()| to_json(&done))
    }
}
