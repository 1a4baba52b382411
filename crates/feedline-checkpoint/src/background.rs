//! Saves checkpoints on a background thread while training goes on.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use feedline_core::{Cancel, Error, ErrorKind, PerProcess, Result, lock};

use crate::checksums::Checksums;
use crate::manifest::Summary;
use crate::retention::Retention;
use crate::run::{Heartbeat, History, Loaded, RankSnapshot, Run, Saved, Snapshot, Wanted, Which};

/// The most comparisons in progress. A rank that is further ahead of rank 0 skips the comparison.
const MAX_COMPARISONS: usize = 16;

/// Saves to a [`Run`] in the background, one checkpoint at a time.
pub struct Checkpoints {
    run: Arc<Run>,
    retention: Retention,
    /// A forked child starts afresh, without its parent's save in progress.
    shared: PerProcess<Arc<Shared>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    work_ended: Condvar,
}

#[derive(Default)]
struct State {
    is_saving: bool,
    history: History,
    /// Set while this process claims the run.
    heartbeat: Option<Heartbeat>,
    /// The number of comparisons with rank 0's state that are in progress.
    comparisons: usize,
    /// Set once a comparison has given a warning. No more comparisons are made after that.
    has_warned: bool,
    /// The last save's error, until a caller has been given it.
    failure: Option<Error>,
    warnings: Vec<String>,
}

fn start_thread(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = std::thread::Builder::new().name("feedline-save".into()).spawn(work);
    started.map(drop).map_err(|error| ErrorKind::Storage.error(format!("a thread did not start: {error}")))
}

impl Shared {
    fn claim(&self, run: &Arc<Run>, cancel: &Cancel) -> Result<()> {
        run.claim(cancel)?;
        lock(&self.state).heartbeat.get_or_insert_with(|| Heartbeat::start(run.clone()));
        Ok(())
    }
}

impl Checkpoints {
    pub fn new(run: Run, retention: Retention) -> Result<Self> {
        retention.check().map(|()| Self { run: Arc::new(run), retention, shared: PerProcess::new() })
    }

    fn shared(&self) -> &Arc<Shared> {
        self.shared.get_or(Arc::default)
    }

    /// Waits until no save or comparison is in progress, and then calls `action` with the state locked.
    fn when_idle<T>(&self, cancel: &Cancel, action: impl FnOnce(&mut State) -> T) -> Result<T> {
        let Shared { state, work_ended } = &**self.shared();
        let is_busy = |state: &mut State| state.is_saving || (state.comparisons > 0 && !state.has_warned);
        loop {
            let waited = work_ended.wait_timeout_while(lock(state), Cancel::INTERVAL, is_busy);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
            if !is_busy(&mut state) {
                return Ok(action(&mut state));
            }
            drop(state);
            cancel.check()?;
        }
    }

    /// Waits for the last save, and returns its error or else all pending warnings.
    pub fn wait(&self, cancel: &Cancel) -> Result<Vec<String>> {
        self.when_idle(cancel, |state| state.failure.take().map_or(Ok(()), Err))??;
        Ok(self.take_warnings())
    }

    /// Returns the pending warnings without waiting.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.shared().state).warnings)
    }

    /// Waits for the last save, and begins to save `snapshot`. If the last save failed, returns its error instead.
    pub fn save(&self, snapshot: Snapshot, cancel: &Cancel) -> Result<()> {
        let (step, shared) = (snapshot.step, self.shared().clone());
        let save = move |run: &Arc<Run>, (retention, history): (&Retention, &History)| {
            shared.claim(run, &Cancel::default())?;
            run.save(snapshot, retention, history, &Cancel::default()).map(Some)
        };
        self.in_background(step, save, cancel)
    }

    /// Makes the folder of a sharded save. Rank 0 calls this, and passes the name that it returns to every rank.
    pub fn begin_sharded(&self, step: u64, ranks: u64, cancel: &Cancel) -> Result<String> {
        self.shared().claim(&self.run, cancel).and_then(|()| self.run.begin_sharded(step, ranks, cancel))
    }

    /// As [`Self::save`], for one rank's part. Every rank must call it, and the save ends when all parts are committed.
    pub fn save_sharded(&self, snapshot: RankSnapshot, cancel: &Cancel) -> Result<()> {
        self.in_background(
            snapshot.step,
            move |run, rules| run.save_sharded(snapshot, rules, &Cancel::default()),
            cancel,
        )
    }

    /// Lets another job save into the run, unless a save is in progress. The next save claims it again.
    pub fn release(&self) {
        let mut state = lock(&self.shared().state);
        let heartbeat = if state.is_saving { None } else { state.heartbeat.take() };
        drop(state);
        heartbeat.into_iter().for_each(Heartbeat::stop);
    }

    fn in_background(
        &self,
        step: u64,
        save: impl FnOnce(&Arc<Run>, (&Retention, &History)) -> Result<Option<Saved>> + Send + 'static,
        cancel: &Cancel,
    ) -> Result<()> {
        let (run, retention, shared) = (self.run.clone(), self.retention.clone(), self.shared().clone());
        let work = move |history: History| {
            let outcome = Error::catching(|| save(&run, (&retention, &history)));
            let mut state = lock(&shared.state);
            match outcome {
                Ok(None) => {}
                Ok(Some((url, effect, warnings))) => {
                    state.history.record_save(&run, &url, &effect);
                    state.warnings.extend(warnings);
                }
                Err(error) => {
                    state.failure =
                        Some(error.reworded(format!("the checkpoint of step {step} was not saved: {error}")))
                }
            }
            state.is_saving = false;
            shared.work_ended.notify_all();
        };
        self.when_idle(cancel, |state| {
            state.failure.take().map_or(Ok(()), Err)?;
            let history = state.history.begin_save(&self.run);
            start_thread(move || work(history)).map(|()| state.is_saving = true)
        })?
    }

    /// Whether another comparison is wanted. If not, the caller need not compute checksums.
    pub fn is_comparing(&self) -> bool {
        let state = lock(&self.shared().state);
        !state.has_warned && state.comparisons < MAX_COMPARISONS
    }

    /// Begins [`Run::compare`] in the background. Ranks other than 0 call this instead of [`Self::save`].
    pub fn compare(&self, step: u64, checksums: Checksums, bytes: u64) -> Result<()> {
        let (run, shared) = (self.run.clone(), self.shared().clone());
        let work = move || {
            let warning = Error::catching(|| Ok(run.compare(step, &checksums, bytes, &Cancel::default())));
            let mut state = lock(&shared.state);
            if let Some(warning) = warning.unwrap_or_else(|bug| Some(bug.to_string()))
                && !std::mem::replace(&mut state.has_warned, true)
            {
                state.warnings.push(warning);
            }
            state.comparisons -= 1;
            shared.work_ended.notify_all();
        };
        let mut state = lock(&self.shared().state);
        start_thread(work).map(|()| state.comparisons += 1)
    }

    /// Waits for any save, and calls [`Run::delete`].
    pub fn delete(&self, step: u64, cancel: &Cancel) -> Result<()> {
        self.when_idle(cancel, |_| ()).and_then(|()| self.run.delete(step, cancel))
    }

    /// Waits for any save, and calls [`Run::list`].
    pub fn list(&self, cancel: &Cancel) -> Result<Vec<Summary>> {
        self.when_idle(cancel, |_| ()).and_then(|()| self.run.list(cancel))
    }

    /// Waits for any save, and calls [`Run::load`]. The load is recorded, since the next save may be a rollback to it.
    pub fn load(
        &self,
        which: Which,
        wanted: &Wanted,
        cancel: &Cancel,
    ) -> Result<(Option<Loaded>, Vec<String>)> {
        self.when_idle(cancel, |_| ())?;
        let (loaded, warnings) = self.run.load(which, wanted, &self.retention, cancel)?;
        if let Some(loaded) = &loaded {
            lock(&self.shared().state).history.record_load(&self.run, &loaded.summary.url);
        }
        Ok((loaded, warnings))
    }

    pub fn url(&self) -> String {
        self.run.url()
    }
}
