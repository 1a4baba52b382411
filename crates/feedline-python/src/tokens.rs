//! Finds tokenizers, and takes the documents that a Python function has tokenised.

use feedline::{CorpusWriter, ErrorKind, Tokenizer};
use pyo3::prelude::*;

use crate::boundary::{attached, detached, from_json, to_json};
use crate::dataset::Dataset;
use crate::numpy::ArrayBytes;
use crate::storage::Storage;

/// A tokenizer as JSON, by its `name` or else from the `content` of its file.
#[pyfunction]
pub fn load_tokenizer(py: Python, name: Option<&str>, content: &str, storage: Storage) -> PyResult<String> {
    detached(py, |cancel| {
        let storage = storage.options()?;
        Ok(to_json(
            &name.map_or_else(
                || Tokenizer::from_json(content),
                |name| Tokenizer::load(name, &storage, cancel),
            )?,
        ))
    })
}

/// The id of `token`, or with none of the one that ends a document.
#[pyfunction]
pub fn token_id(tokenizer: &str, token: Option<&str>) -> PyResult<u32> {
    attached(|| {
        let tokenizer: Tokenizer = from_json("tokenizer", tokenizer)?;
        token.map_or_else(|| tokenizer.known_eos(), |token| tokenizer.id_of(token))
    })
}

/// The writer is boxed, since its hasher needs more alignment than Python gives an object.
#[pyclass(module = "feedline._native")]
pub struct TokenWriter(std::sync::Mutex<Option<Box<CorpusWriter>>>);

impl TokenWriter {
    fn take(&mut self) -> feedline::Result<Box<CorpusWriter>> {
        self.0
            .get_mut()
            .ok()
            .and_then(Option::take)
            .ok_or_else(|| ErrorKind::Closed.error("the writer has ended"))
    }
}

#[pymethods]
impl TokenWriter {
    #[new]
    fn new(source: &Dataset) -> PyResult<Self> {
        attached(|| Ok(Self(Some(Box::new(CorpusWriter::new(&source.0)?)).into())))
    }

    /// `ids` and `labels` are int32 arrays, with the documents of these `lengths` end to end.
    fn write(
        &mut self,
        py: Python,
        ids: &Bound<PyAny>,
        labels: &Bound<PyAny>,
        lengths: Vec<usize>,
    ) -> PyResult<()> {
        let (ids, labels) = (ArrayBytes::of(ids)?, ArrayBytes::of(labels)?);
        detached(py, |cancel| {
            let mut writer = self.take()?;
            writer.write(&ids, &labels, &lengths, cancel).map(|()| self.0 = Some(writer).into())
        })
    }

    fn finish(&mut self, py: Python, has_labels: bool, marks_padding: bool) -> PyResult<Dataset> {
        detached(py, |cancel| {
            let data = self.take()?.finish(has_labels, cancel)?;
            Ok(Dataset(if marks_padding { data.with_valid()? } else { data }))
        })
    }
}
