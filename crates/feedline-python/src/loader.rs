use feedline::{Cancel, Claim, ErrorKind, LoaderOptions, Poll, Turns};
use pyo3::prelude::*;

use crate::batch::Batch;
use crate::boundary::{attached, detached, from_json, to_json};
use crate::dataset::Dataset;

/// A framework's name, and the rank and world size that it reports.
pub type Report = (String, u64, u64);

pub fn claim((source, rank, world_size): Report) -> Claim {
    Claim { source, rank: Some(rank), world_size: Some(world_size) }
}

#[pyfunction]
pub fn find_rank(rank: Option<u64>, world_size: Option<u64>, reports: Vec<Report>) -> PyResult<(u64, u64)> {
    attached(|| feedline::find_rank(rank, world_size, &reports.into_iter().map(claim).collect::<Vec<_>>()))
}

#[pyclass(frozen, module = "feedline._native")]
pub struct Loader(feedline::Loader);

#[pymethods]
impl Loader {
    #[new]
    fn new(data: &Dataset, options: &str, reports: Vec<Report>) -> PyResult<Self> {
        attached(|| {
            let mut options: LoaderOptions = from_json("Loader", options)?;
            options.claims = reports.into_iter().map(claim).collect();
            feedline::Loader::new(data.0.clone(), options).map(Self)
        })
    }

    fn observe(&self, reports: Vec<Report>) -> PyResult<()> {
        attached(|| reports.into_iter().try_for_each(|report| self.0.observe(claim(report))))
    }

    fn steps(&self) -> PyResult<u64> {
        attached(|| self.0.steps())
    }

    fn ranks(&self) -> PyResult<(u64, u64)> {
        attached(|| self.0.ranks())
    }

    fn rank_warning(&self) -> PyResult<Option<String>> {
        attached(|| Ok(Claim::unexplained_processes(self.0.ranks()?.1)))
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

    /// Of the steps that are left, every `of`th from the `first` on.
    fn new_pass(&self, first: u64, of: std::num::NonZero<u64>) -> Pass {
        Pass(self.0.pass_in_turns(Turns { first, of: of.get() }))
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

    fn note_functions(&self, running: bool) {
        self.0.note_functions(running);
    }

    fn stand_in(&self, py: Python, batch: &mut Batch, row: usize, problem: &str) -> PyResult<Batch> {
        detached(py, |cancel| self.0.stand_in(&mut batch.0, row, problem, cancel).map(Batch))
    }

    fn commit(&self, batch: &Batch) -> PyResult<()> {
        attached(|| self.0.commit(&batch.0))
    }

    /// From now on the pass raises an error that says `reason`, unless it has ended or failed already.
    fn close(&self, py: Python, reason: &str) -> PyResult<()> {
        self.0.stop(ErrorKind::Closed.error(reason));
        detached(py, |_| {
            self.0.close();
            Ok(())
        })
    }
}
