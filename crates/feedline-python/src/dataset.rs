//! Opens datasets, derives others from them, and reads samples by index.

use feedline::tools::{self, Preview, PreviewOptions};
use feedline::{Cancel, ColumnOptions, ErrorKind, Live, OpenOptions, Result, SplitBy, Weights};
use feedline_formats::content::parse_json;
use pyo3::prelude::*;

use crate::batch::{Batch, convert};
use crate::boundary::{attached, detached, from_json, to_json};
use crate::in_memory;
use crate::storage::{Storage, provider};

#[pyclass(frozen, module = "feedline._native")]
pub struct Dataset(pub feedline::Dataset);

type LiveObjects<'py> = (Option<Bound<'py, PyAny>>, Option<Bound<'py, PyAny>>, Vec<PyRef<'py, Dataset>>);

fn open_options(options: &str, storage: Option<Storage>, cancel: &Cancel) -> Result<OpenOptions> {
    let mut options: OpenOptions = from_json("options", options)?;
    options.storage = storage.map(Storage::options).transpose()?.unwrap_or_default();
    (options.progress, options.cancel) = (true, cancel.clone());
    Ok(options)
}

#[pymethods]
impl Dataset {
    #[staticmethod]
    fn open(
        py: Python,
        sources: Vec<String>,
        fields: &str,
        options: &str,
        storage: Storage,
    ) -> PyResult<Self> {
        detached(py, |cancel| {
            let options = open_options(options, Some(storage), cancel)?;
            feedline::Dataset::open(&sources, from_json("fields", fields)?, &options).map(Self)
        })
    }

    #[staticmethod]
    fn from_files(
        py: Python,
        paths: Vec<String>,
        labels: Option<Vec<String>>,
        fields: &str,
        options: &str,
        storage: Storage,
    ) -> PyResult<Self> {
        detached(py, |cancel| {
            let options = open_options(options, Some(storage), cancel)?;
            feedline::Dataset::from_files(&paths, labels, from_json("fields", fields)?, &options).map(Self)
        })
    }

    #[staticmethod]
    fn from_memory(py: Python, samples: &Bound<PyAny>, fields: &str, options: &str) -> PyResult<Self> {
        let samples = in_memory::convert(samples)?;
        detached(py, |cancel| {
            let options = open_options(options, None, cancel)?;
            feedline::Dataset::from_held(samples, from_json("fields", fields)?, &options).map(Self)
        })
    }

    /// Reopens a pickled dataset. `live` has, for each source, its in-memory samples, its credentials provider and its joins' tables.
    #[staticmethod]
    fn from_description(py: Python, description: &str, live: Vec<LiveObjects>) -> PyResult<Self> {
        let convert = |(samples, credentials, tables): LiveObjects| {
            Ok(Live {
                in_memory: samples.as_ref().map(in_memory::convert).transpose()?,
                provider: credentials.map(Bound::unbind).map(provider),
                tables: tables.iter().map(|table| table.0.clone()).collect(),
            })
        };
        let live = live.into_iter().map(convert).collect::<PyResult<_>>()?;
        detached(py, |cancel| feedline::Dataset::from_description(description, live, cancel).map(Self))
    }

    #[staticmethod]
    fn mix(datasets: Vec<PyRef<Self>>, weights: Vec<f64>, epoch_size: Option<u64>) -> PyResult<Self> {
        let datasets: Vec<_> = datasets.iter().map(|dataset| dataset.0.clone()).collect();
        attached(|| feedline::Dataset::mix(&datasets, &weights, epoch_size).map(Self))
    }

    fn to_description(&self, py: Python) -> PyResult<String> {
        detached(py, |_| self.0.to_description())
    }

    fn samples(&self) -> u64 {
        self.0.len()
    }

    fn shards(&self) -> String {
        to_json(&self.0.shards())
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.take_warnings()
    }

    fn member_names(&self) -> Vec<&str> {
        self.0.member_names()
    }

    fn classes(&self, py: Python) -> PyResult<Vec<String>> {
        detached(py, |cancel| self.0.classes(cancel))
    }

    fn preview(
        &self,
        py: Python,
        url: Option<&str>,
        count: u64,
        seed: u64,
        tile: u32,
        predictions: Option<Vec<u64>>,
    ) -> PyResult<Vec<u8>> {
        detached(py, |cancel| {
            let preview = Preview::of(&self.0, &PreviewOptions { count, seed, tile, predictions }, cancel)?;
            url.map_or(Ok(()), |url| tools::save(url, &preview.png, &self.0, cancel)).map(|()| preview.png)
        })
    }

    fn get(&self, py: Python, indices: Vec<u64>, seed: u64) -> PyResult<Vec<Batch>> {
        detached(py, |cancel| Ok(self.0.get_each(&indices, seed, cancel)?.into_iter().map(Batch).collect()))
    }

    fn is_augmented(&self) -> bool {
        self.0.is_augmented()
    }

    /// This dataset with its images left as uint8, and as JSON the normalisation that each field still needs.
    fn defer_normalization(&self) -> (Self, String) {
        let (data, normalizations) = self.0.defer_normalisation();
        (Self(data), to_json(&normalizations))
    }

    /// An alias of `defer_normalization`, under the name that `tests/test_torch.py` calls.
    fn untoned(&self) -> (Self, String) {
        self.defer_normalization()
    }

    fn describe(&self, batch: &Batch, row: usize) -> PyResult<String> {
        attached(|| Ok(self.0.describe(&batch.0, row)))
    }

    /// The message for two rows of `field` that cannot be stacked. `one` and `other` describe them.
    fn shape_mismatch(&self, field: usize, one: &str, other: &str) -> PyResult<String> {
        attached(|| Ok(self.0.shape_mismatch(field, one, other).to_string()))
    }

    /// `default` is JSON.
    fn column<'py>(
        &self,
        py: Python<'py>,
        member: &str,
        default: Option<&str>,
        as_text: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let column = detached(py, |cancel| {
            let mut options = ColumnOptions::default();
            let default = default.map(|json| parse_json(json.as_bytes())).transpose();
            (options.default, options.as_text) =
                (default.map_err(|problem| ErrorKind::Argument.at("default", problem))?, as_text);
            self.0.column(member, &options, cancel)
        })?;
        convert(py, column, &mut Vec::new())
    }

    fn targets<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        convert(py, detached(py, |cancel| self.0.targets(cancel))?, &mut Vec::new())
    }

    fn open_table(&self, py: Python, sources: Vec<String>) -> PyResult<Self> {
        detached(py, |cancel| self.0.open_table(&sources, cancel).map(Self))
    }

    fn join(&self, py: Python, table: &Self, options: &str) -> PyResult<Self> {
        detached(py, |cancel| self.0.join(&table.0, &from_json("join", options)?, cancel).map(Self))
    }

    fn with_fields(&self, py: Python, fields: &str) -> PyResult<Self> {
        detached(py, |cancel| self.0.with_fields(from_json("fields", fields)?, cancel).map(Self))
    }

    /// With no `weights`, it balances the classes in the member `by`.
    fn resample(
        &self,
        py: Python,
        weights: Option<Vec<f64>>,
        by: Option<String>,
        epoch_size: Option<u64>,
        seed: u64,
    ) -> PyResult<Self> {
        let weights = weights.map_or(Weights::Balanced(by), Weights::PerSample);
        detached(py, |cancel| self.0.resample(&weights, epoch_size, seed, cancel).map(Self))
    }

    /// The documents as token files, and the error of each that was left out.
    fn tokenized(&self, py: Python, options: &str) -> PyResult<(Self, Vec<String>)> {
        let (data, skipped) =
            detached(py, |cancel| self.0.tokenized(&from_json("tokenized", options)?, cancel))?;
        Ok((Self(data), skipped))
    }

    fn pack(&self, py: Python, options: &str) -> PyResult<Self> {
        detached(py, |cancel| self.0.pack(&from_json("pack", options)?, cancel).map(Self))
    }

    fn packing(&self) -> String {
        to_json(&self.0.packing())
    }

    fn select(&self, py: Python, indices: Vec<u64>) -> PyResult<Self> {
        detached(py, |_| self.0.select(indices).map(Self))
    }

    fn select_range(&self, py: Python, start: u64, stop: u64) -> PyResult<Self> {
        detached(py, |_| Ok(Self(self.0.select_range(start..stop))))
    }

    fn select_mask(&self, py: Python, mask: &[u8]) -> PyResult<Self> {
        detached(py, |_| Ok(Self(self.0.select_mask(mask))))
    }

    fn split(
        &self,
        py: Python,
        shares: Vec<f64>,
        seed: u64,
        by: &str,
        label: Option<String>,
    ) -> PyResult<Vec<Self>> {
        let by = match by {
            "shard" => SplitBy::Shard,
            "class" => SplitBy::Class(label),
            _ => SplitBy::Sample,
        };
        detached(py, |cancel| Ok(self.0.split(&shares, seed, &by, cancel)?.into_iter().map(Self).collect()))
    }
}
