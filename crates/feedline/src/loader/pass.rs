//! The iterator over an epoch's batches, which owns the engine's threads.

use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use feedline_core::{Cancel, Error, ErrorKind, Result, lock, option, spelt};

use super::clock::Activity;
use super::run::Run;
use super::shared::Shared;
use crate::batch::Batch;
use crate::engine::job::{Job, Stride};
use crate::engine::{decode, plan};
use crate::read::Request;

/// How long a close waits for threads. A thread that is stuck on a dead disk for longer is left to end by itself.
const CLOSE_WAIT: Duration = Duration::from_secs(2);

/// The outcome of waiting for a batch.
pub enum Poll {
    Ready(Batch),
    Pending,
    Done,
}

/// An iterator over batches. It ends after its first error.
pub struct Pass {
    /// Not dropped in a forked child, where its threads are gone and its locks may be held for ever.
    inner: ManuallyDrop<Inner>,
    pid: u32,
    failed: bool,
}

struct Inner {
    loader: Arc<Shared>,
    stride: Stride,
    phase: Mutex<Phase>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

enum Phase {
    Unstarted,
    Running(Arc<Run>),
    Done,
    /// Closed or failed. Asking again gives the same error, so that it cannot pass for the end of the epoch.
    Stopped(Error),
}

impl Pass {
    pub(super) fn new(loader: Arc<Shared>, stride: Stride) -> Self {
        let inner = Inner { loader, stride, phase: Mutex::new(Phase::Unstarted), threads: Mutex::default() };
        Self { inner: ManuallyDrop::new(inner), pid: std::process::id(), failed: false }
    }

    /// Whether this is a copy that a fork left in another process.
    fn is_orphan(&self) -> bool {
        self.pid != std::process::id()
    }

    /// The running pass, which is started now if need be. `None` is the end of the epoch.
    fn run(&self) -> Result<Option<Arc<Run>>> {
        if self.is_orphan() {
            let problem = format!(
                "this iterator belongs to the process that forked this one. Call {} again here",
                new_pass()
            );
            return Err(ErrorKind::Closed.error(problem));
        }
        let mut phase = lock(&self.inner.phase);
        if let Phase::Unstarted = *phase {
            *phase = self.begin()?;
        }
        match &*phase {
            Phase::Running(run) => Ok(Some(run.clone())),
            Phase::Stopped(error) => Err(error.clone()),
            Phase::Unstarted | Phase::Done => Ok(None),
        }
    }

    fn begin(&self) -> Result<Phase> {
        let Inner { loader, stride, .. } = &*self.inner;
        let assignment = loader.assignment()?;
        let (id, start) = lock(&loader.progress).cursor.begin();
        let run = Run::new(loader, &assignment, id, start, *stride)
            .inspect_err(|_| lock(&loader.progress).cursor.end(id))?;
        if start.step + stride.offset >= run.job.order.steps() {
            return Ok(Phase::Done);
        }
        self.spawn("feedline-plan", &run.job, plan::run);
        for number in 0..run.job.threads {
            self.spawn("feedline-decode", &run.job, move |job| decode::run(job, number));
        }
        Ok(Phase::Running(Arc::new(run)))
    }

    /// Starts a thread. Its error or panic, or a failure to start it, reaches the consumer through the queue.
    fn spawn(&self, name: &str, job: &Arc<Job>, work: impl FnOnce(&Job) -> Result<()> + Send + 'static) {
        let theirs = job.clone();
        let run = move || Error::catching(|| work(&theirs)).unwrap_or_else(|error| theirs.queue.stop(error));
        match thread::Builder::new().name(name.into()).spawn(run) {
            Ok(thread) => lock(&self.inner.threads).push(thread),
            Err(error) => {
                let problem = format!("a thread did not start ({error}). Lower {}", option("threads"));
                job.queue.stop(ErrorKind::Argument.error(problem));
            }
        }
    }

    /// Takes the loader's position and starts the threads, unless that has been done.
    #[doc(hidden)]
    pub fn start(&self) -> Result<()> {
        self.run().map(drop)
    }

    /// Waits up to `timeout` for the next batch, which does not count as handed out until [`Self::commit`].
    #[doc(hidden)]
    pub fn poll(&self, timeout: Duration) -> Result<Poll> {
        self.poll_serving(timeout, true)
    }

    /// As [`Self::poll`]. Unless it `serves` the requests for items, one ends the wait, for [`Self::take_requests`].
    #[doc(hidden)]
    pub fn poll_serving(&self, timeout: Duration, serves: bool) -> Result<Poll> {
        let Some(run) = self.run()? else { return Ok(Poll::Done) };
        let batch = run.take_batch(timeout, serves).inspect_err(|error| self.stop(error.clone()))?;
        Ok(batch.map_or(Poll::Pending, Poll::Ready))
    }

    /// The next batch if it is ready, although earlier ones have not been committed. An error waits for [`Self::poll`].
    #[doc(hidden)]
    pub fn poll_ahead(&self) -> Result<Option<Batch>> {
        Ok(self.run()?.and_then(|run| run.take_good_batch()))
    }

    /// The requests for a sequence's items, each with its dataset of the mix. The caller must answer them.
    #[doc(hidden)]
    pub fn take_requests(&self) -> Result<Vec<(usize, Request)>> {
        let Some(run) = self.run()? else { return Ok(Vec::new()) };
        let origin = |part| run.job.origins.as_ref().map_or(part, |origins| origins[part]);
        Ok(run
            .job
            .queue
            .take_requests()
            .into_iter()
            .map(|request| (origin(request.part()), request))
            .collect())
    }

    /// Notes for the stats that the user's functions begin, or have ended, on the batch that [`Self::poll`] gave.
    #[doc(hidden)]
    pub fn note_functions(&self, running: bool) {
        if let Ok(Some(run)) = self.run() {
            run.switch_to(if running { Activity::Functions } else { Activity::Handover });
        }
    }

    /// Treats a row of `batch` as bad, because a user's function failed on it, and gives its substitute as a batch of one.
    #[doc(hidden)]
    pub fn substitute(&self, batch: &mut Batch, row: usize, problem: &str, cancel: &Cancel) -> Result<Batch> {
        self.run()?.ok_or_else(closed)?.substitute(batch, row, problem, cancel)
    }

    /// Counts `batch` as handed out, unless it takes the skipped samples past their budget.
    #[doc(hidden)]
    pub fn commit(&self, batch: &Batch) -> Result<()> {
        let mut phase = lock(&self.inner.phase);
        let Phase::Running(run) = &*phase else {
            return Err(if let Phase::Stopped(error) = &*phase { error.clone() } else { closed() });
        };
        let committed = run.commit(batch, &mut lock(&self.inner.loader.progress));
        if committed.is_ok() && batch.step + run.job.stride.step >= run.job.order.steps() {
            run.job.queue.stop(closed());
            *phase = Phase::Done;
        }
        drop(phase);
        committed.inspect_err(|error| self.stop(error.clone()))
    }

    /// Cancels the pass without waiting. A failure, a close, a drop and the process's exit all come here.
    #[doc(hidden)]
    pub fn stop(&self, reason: Error) {
        if self.is_orphan() {
            return;
        }
        let mut phase = lock(&self.inner.phase);
        if let Phase::Running(run) = &*phase {
            run.job.queue.stop(reason.clone());
            run.job.cancel.cancel();
            lock(&self.inner.loader.progress).cursor.end(run.id);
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

fn new_pass() -> &'static str {
    spelt("`Loader::pass`", "iter(loader)")
}

fn closed() -> Error {
    ErrorKind::Closed
        .error(format!("this iterator was closed before its epoch ended. Call {} for a new one", new_pass()))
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
