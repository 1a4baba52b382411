//! One run through an epoch, and the threads that it owns.

use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use feedline_core::{Cancel, Error, ErrorKind, Result, lock};
use feedline_order::PassId;

use super::clock::Activity;
use super::job::Job;
use super::options::OnError;
use super::queue::Step;
use super::{Loader, planner, worker};
use crate::assembly::Assembly;
use crate::batch::Batch;
use crate::supply::Request;

/// How long a close waits for threads. One that a dead disk holds for longer is left to end by itself.
const CLOSE_WAIT: Duration = Duration::from_secs(2);

pub enum Poll {
    Ready(Batch),
    Pending,
    Done,
}

/// Of the steps that are left, every `of`th from the `first` on.
#[derive(Clone, Copy)]
pub struct Turns {
    pub first: u64,
    pub of: u64,
}

impl Turns {
    pub const ALL: Self = Self { first: 0, of: 1 };
}

/// An iterator over batches. It ends after its first error.
pub struct Pass {
    /// Not dropped in a forked child, where its threads are gone and its locks may be held for ever.
    inner: ManuallyDrop<Inner>,
    pid: u32,
    failed: bool,
}

struct Inner {
    loader: Loader,
    turns: Turns,
    phase: Mutex<Phase>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

enum Phase {
    Unstarted,
    Running(Run),
    Done,
    /// Closed or failed. Asking again gives the same error, so that it cannot pass for the end of the epoch.
    Stopped(Error),
}

struct Run {
    job: Arc<Job>,
    id: PassId,
    skipped: u64,
}

impl Pass {
    pub(super) fn new(loader: Loader, turns: Turns) -> Self {
        let inner = Inner { loader, turns, phase: Mutex::new(Phase::Unstarted), threads: Mutex::default() };
        Self { inner: ManuallyDrop::new(inner), pid: std::process::id(), failed: false }
    }

    /// Whether this is a copy that a fork left in another process.
    fn is_orphan(&self) -> bool {
        self.pid != std::process::id()
    }

    /// The running job, started if need be. `None` is the end of the epoch.
    fn job(&self) -> Result<Option<Arc<Job>>> {
        if self.is_orphan() {
            return Err(ErrorKind::Closed.error(
                "this iterator belongs to the process that forked this one. Call iter(loader) again here",
            ));
        }
        let mut phase = lock(&self.inner.phase);
        if let Phase::Unstarted = *phase {
            *phase = self.begin()?;
        }
        match &*phase {
            Phase::Running(run) => Ok(Some(run.job.clone())),
            Phase::Stopped(error) => Err(error.clone()),
            Phase::Unstarted | Phase::Done => Ok(None),
        }
    }

    fn begin(&self) -> Result<Phase> {
        let loader = &self.inner.loader;
        let place = loader.place()?;
        let (id, start) = lock(&loader.0.progress).cursor.begin();
        let job = Arc::new(
            Job::new(loader, place, start, self.inner.turns)
                .inspect_err(|_| lock(&loader.0.progress).cursor.end(id))?,
        );
        if start.step + job.turns.first >= job.order.steps() {
            return Ok(Phase::Done);
        }
        for decoder in std::iter::once(None).chain((0..job.threads).map(Some)) {
            let (theirs, name) =
                (job.clone(), if decoder.is_some() { "feedline-decode" } else { "feedline-plan" });
            let run = move || {
                let work =
                    || decoder.map_or_else(|| planner::run(&theirs), |number| worker::run(&theirs, number));
                Error::catching(work).unwrap_or_else(|error| theirs.queue.stop(error));
            };
            match thread::Builder::new().name(name.into()).spawn(run) {
                Ok(thread) => lock(&self.inner.threads).push(thread),
                Err(error) => job.queue.stop(
                    ErrorKind::Argument.error(format!("a thread did not start ({error}). Lower threads=")),
                ),
            }
        }
        Ok(Phase::Running(Run { job, id, skipped: 0 }))
    }

    /// Takes the loader's position and starts the threads, unless that has been done.
    #[doc(hidden)]
    pub fn start(&self) -> Result<()> {
        self.job().map(drop)
    }

    /// Waits up to `timeout` for the next batch, which does not count as handed out until [`Self::commit`].
    #[doc(hidden)]
    pub fn poll(&self, timeout: Duration) -> Result<Poll> {
        let Some(job) = self.job()? else { return Ok(Poll::Done) };
        // All that is asked for is served first, so that it is decoded while the consumer works on this batch.
        let requests = job.queue.take_requests();
        if !requests.is_empty() {
            job.turn_to(Activity::Functions);
        }
        let served = requests.into_iter().try_for_each(Request::serve);
        job.turn_to(Activity::Waiting);
        let step = served.and_then(|()| job.queue.pop(timeout));
        job.turn_to(Activity::Handover);
        let finish = |step: Step| {
            let mut batch = step.assembly.finish(job.data.fields(), job.start.epoch, step.number)?;
            if let Some(error) = batch.mismatch().filter(|_| job.on_error == OnError::Raise) {
                return Err(error.clone());
            }
            job.add_warnings(&mut batch);
            Ok(batch)
        };
        let batch = step.and_then(|step| step.map(finish).transpose());
        Ok(batch.inspect_err(|error| self.stop(error.clone()))?.map_or(Poll::Pending, Poll::Ready))
    }

    /// Says that the user's functions begin, or have ended, on the batch that [`Self::poll`] gave.
    #[doc(hidden)]
    pub fn note_functions(&self, running: bool) {
        if let Ok(Some(job)) = self.job() {
            job.turn_to(if running { Activity::Functions } else { Activity::Handover });
        }
    }

    /// Treats a row of `batch` as bad, because a later stage failed on it, and gives its stand-in as a batch of one.
    #[doc(hidden)]
    pub fn stand_in(&self, batch: &mut Batch, row: usize, problem: &str, cancel: &Cancel) -> Result<Batch> {
        let job = self.job()?.ok_or_else(closed)?;
        let error = ErrorKind::Data.at(job.data.describe(batch, row), problem);
        let assembly = Assembly::new(job.data.fields().len(), 1, job.warm.pool.clone());
        let mut decoder = job.decoder(cancel);
        assembly
            .fill(0, |slot| worker::replace(&job, &mut decoder, batch.step, batch.origins[row], error, slot));
        job.files.settle()?;
        let mut single = assembly.finish(job.data.fields(), batch.epoch, batch.step)?;
        batch.origins[row] = single.origins[0];
        batch.skipped.append(&mut single.skipped);
        Ok(single)
    }

    /// Counts `batch` as handed out, unless it takes the skipped samples past their budget.
    #[doc(hidden)]
    pub fn commit(&self, batch: &Batch) -> Result<()> {
        let mut phase = lock(&self.inner.phase);
        let Phase::Running(run) = &mut *phase else {
            return Err(if let Phase::Stopped(error) = &*phase { error.clone() } else { closed() });
        };
        let mut progress = lock(&self.inner.loader.0.progress);
        for (draw, skipped) in &batch.skipped {
            if progress.listed.insert((draw.source, draw.sample)) {
                progress.skipped.push(skipped.clone());
            }
        }
        run.skipped += batch.skipped.len() as u64;
        if let Some((_, last)) = batch.skipped.last().filter(|_| run.skipped > run.job.max_skipped) {
            let error = ErrorKind::Data.error(format!(
                "{}. That makes {} bad samples in this epoch, over the budget of {}. \
                 See loader.skipped, and mend the data or raise max_skipped",
                last.error, run.skipped, run.job.max_skipped
            ));
            drop((progress, phase));
            self.stop(error.clone());
            return Err(error);
        }
        run.job.warm.counters.add(|stats| {
            stats.batches += 1;
            stats.samples += batch.rows() as u64;
            stats.skipped += batch.skipped.len() as u64;
        });
        run.job.turn_to(Activity::Consuming);
        if run.job.turns.of == 1 {
            progress.cursor.advance(run.id, run.job.order.steps());
        }
        if batch.step + run.job.turns.of >= run.job.order.steps() {
            run.job.queue.stop(closed());
            *phase = Phase::Done;
        }
        Ok(())
    }

    /// The one cancel path, for a failure, a close, a drop and the process's exit. It does not wait.
    #[doc(hidden)]
    pub fn stop(&self, reason: Error) {
        if self.is_orphan() {
            return;
        }
        let mut phase = lock(&self.inner.phase);
        if let Phase::Running(Run { job, id, .. }) = &*phase {
            job.queue.stop(reason.clone());
            job.cancel.cancel();
            lock(&self.inner.loader.0.progress).cursor.end(*id);
        }
        if let Phase::Unstarted | Phase::Running(_) = *phase {
            *phase = Phase::Stopped(reason);
        }
    }

    /// Stops the pass, and waits two seconds at most for its threads.
    pub fn close(&self) {
        if self.is_orphan() {
            return;
        }
        self.stop(closed());
        let (threads, began) = (std::mem::take(&mut *lock(&self.inner.threads)), Instant::now());
        for thread in threads {
            while !thread.is_finished() && began.elapsed() < CLOSE_WAIT {
                thread::sleep(Duration::from_micros(100));
            }
            if thread.is_finished() {
                // A thread reports its own panic through the queue.
                let _ = thread.join();
            }
        }
    }
}

fn closed() -> Error {
    ErrorKind::Closed
        .error("this iterator was closed before its epoch ended. Call iter(loader) for a new one")
}

impl Iterator for Pass {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        while !self.failed {
            let outcome = match self.poll(Duration::from_secs(60)) {
                Ok(Poll::Ready(batch)) => match batch.mismatch().cloned() {
                    Some(error) => Err(error).inspect_err(|error| self.stop(error.clone())),
                    None => self.commit(&batch).map(|()| batch),
                },
                Ok(Poll::Pending) => continue,
                Ok(Poll::Done) => break,
                Err(error) => Err(error),
            };
            self.failed = outcome.is_err();
            return Some(outcome);
        }
        None
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if !self.is_orphan() {
            self.close();
            // SAFETY: this is the last use of `inner`.
            unsafe { ManuallyDrop::drop(&mut self.inner) };
        }
    }
}
