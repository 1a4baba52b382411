//! Loaders, their passes over an epoch, and rank discovery.

use std::sync::Arc;
use std::time::Duration;

use feedline::{Cancel, ErrorKind, LoaderOptions, Mixing, Poll, RankReport, Stride};
use pyo3::prelude::*;

use crate::batch::Batch;
use crate::boundary::{attached, detached, from_json, to_json};
use crate::dataset::Dataset;
use crate::in_memory::Request;

/// A framework's name, and the rank and world size that it reports.
type FrameworkRank = (String, u64, u64);

fn rank_report((source, rank, world_size): FrameworkRank) -> RankReport {
    RankReport { source, rank: Some(rank), world_size: Some(world_size) }
}

#[pyfunction]
pub fn find_rank(
    rank: Option<u64>,
    world_size: Option<u64>,
    framework_ranks: Vec<FrameworkRank>,
) -> PyResult<(u64, u64)> {
    attached(|| {
        feedline::find_rank(
            rank,
            world_size,
            &framework_ranks.into_iter().map(rank_report).collect::<Vec<_>>(),
        )
    })
}

#[pyclass(frozen, module = "feedline._native")]
pub struct Loader(feedline::Loader);

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python,
        data: &Dataset,
        options: &str,
        mixings: &str,
        framework_ranks: Vec<FrameworkRank>,
    ) -> PyResult<Self> {
        let options = attached(|| {
            let mut options: LoaderOptions = from_json("Loader", options)?;
            for (position, choices) in (0..).zip(from_json::<Vec<_>>("batch_transforms", mixings)?) {
                options.batch_transforms.push(Arc::new(Mixing::new(&data.0, choices, position)?));
            }
            options.rank_reports = framework_ranks.into_iter().map(rank_report).collect();
            Ok(options)
        })?;
        // Only buckets make this wait.
        match options.buckets {
            Some(_) => detached(py, |cancel| {
                feedline::Loader::cancellable(data.0.clone(), options, cancel).map(Self)
            }),
            None => attached(|| feedline::Loader::new(data.0.clone(), options).map(Self)),
        }
    }

    /// The dataset that the batches refer to.
    fn dataset(&self) -> Dataset {
        Dataset(self.0.dataset().clone())
    }

    fn add_framework_ranks(&self, framework_ranks: Vec<FrameworkRank>) -> PyResult<()> {
        attached(|| framework_ranks.into_iter().try_for_each(|report| self.0.observe(rank_report(report))))
    }

    fn steps(&self) -> PyResult<u64> {
        attached(|| self.0.steps())
    }

    fn ranks(&self) -> PyResult<(u64, u64)> {
        attached(|| self.0.ranks())
    }

    fn rank_warning(&self) -> PyResult<Option<String>> {
        attached(|| Ok(feedline::rank_warning(self.0.ranks()?.1)))
    }

    fn global_batch_size(&self) -> PyResult<u64> {
        attached(|| self.0.global_batch_size())
    }

    fn epoch(&self) -> u64 {
        self.0.epoch()
    }

    fn set_epoch(&self, epoch: u64) {
        self.0.set_epoch(epoch);
    }

    fn state(&self, step: Option<u64>) -> PyResult<String> {
        attached(|| self.0.state(step))
    }

    fn load_state(&self, state: &str) -> PyResult<()> {
        attached(|| self.0.load_state(state))
    }

    fn adapt_state(&self, state: &str) -> PyResult<()> {
        attached(|| self.0.adapt_state(state))
    }

    fn loaded_state(&self) -> Option<String> {
        self.0.loaded_state()
    }

    fn skipped(&self) -> String {
        to_json(&self.0.skipped())
    }

    fn stats(&self) -> String {
        to_json(&self.0.stats())
    }

    fn trace(&self) -> Option<String> {
        self.0.trace()
    }

    /// A pass over every `stride`th of the remaining steps, from the `first`. `DataLoader` workers each take
    /// one.
    fn new_pass(&self, first: u64, stride: std::num::NonZero<u64>) -> Pass {
        Pass(self.0.strided_pass(Stride { offset: first, step: stride.get() }))
    }
}

#[pyclass(frozen, module = "feedline._native")]
pub struct Pass(feedline::Pass);

#[pymethods]
impl Pass {
    fn start(&self) -> PyResult<()> {
        attached(|| self.0.start())
    }

    /// Waits for the next batch. `None` is the end of the epoch.
    fn wait(&self, py: Python) -> PyResult<Option<Batch>> {
        detached(py, |cancel| {
            loop {
                match self.0.poll(Cancel::INTERVAL)? {
                    Poll::Ready(batch) => return Ok(Some(Batch(batch))),
                    Poll::Done => return Ok(None),
                    Poll::Pending => cancel.check()?,
                }
            }
        })
    }

    /// Waits up to `seconds`, or until an item is requested. Gives any batch, and whether the epoch is over.
    fn poll(&self, py: Python, seconds: f64) -> PyResult<(Option<Batch>, bool)> {
        Ok(match detached(py, |_| self.0.poll_serving(Duration::from_secs_f64(seconds), false))? {
            Poll::Ready(batch) => (Some(Batch(batch)), false),
            Poll::Pending => (None, false),
            Poll::Done => (None, true),
        })
    }

    fn poll_ahead(&self) -> PyResult<Option<Batch>> {
        attached(|| Ok(self.0.poll_ahead()?.map(Batch)))
    }

    fn take_requests(&self) -> PyResult<Vec<Request>> {
        attached(|| Ok(self.0.take_requests()?.into_iter().map(Request::new).collect()))
    }

    /// Marks the start or the end of the user's functions, so that the stats count their time apart.
    fn time_callbacks(&self, running: bool) {
        self.0.note_functions(running);
    }

    fn substitute(&self, py: Python, batch: &mut Batch, row: usize, problem: &str) -> PyResult<Batch> {
        detached(py, |cancel| self.0.substitute(&mut batch.0, row, problem, cancel).map(Batch))
    }

    fn commit(&self, batch: &Batch) -> PyResult<()> {
        attached(|| self.0.commit(&batch.0))
    }

    /// Stops the pass. Unless it has ended or failed already, later calls raise an error that says `reason`.
    fn close(&self, py: Python, reason: &str) -> PyResult<()> {
        self.0.stop(ErrorKind::Closed.error(reason));
        detached(py, |_| {
            self.0.close();
            Ok(())
        })
    }
}
