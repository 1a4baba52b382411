//! Saving while the caller goes on.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use feedline_core::{Cancel, Error, ErrorKind, Result, lock};
use feedline_store::PerProcess;

use crate::checksums::Checksums;
use crate::manifest::Summary;
use crate::retention::Retention;
use crate::run::{History, Loaded, Run, Snapshot, Which};

/// A rank that is further ahead of rank 0 than this leaves a state uncompared.
const MOST_COMPARISONS: usize = 16;

/// A run, with at most one save under way.
pub struct Checkpoints {
    run: Arc<Run>,
    retention: Retention,
    /// A forked child knows nothing of its parent's save.
    shared: PerProcess<Arc<Shared>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    is_saving: bool,
    history: History,
    /// Comparisons with rank 0's state that are under way.
    comparisons: usize,
    /// One comparison has ended in a warning, which is enough.
    has_differed: bool,
    /// What no caller has been told yet.
    failure: Option<Error>,
    warnings: Vec<String>,
}

fn start_thread(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = std::thread::Builder::new().name("feedline-save".into()).spawn(work);
    started.map(drop).map_err(|error| ErrorKind::Storage.error(format!("a thread did not start: {error}")))
}

impl Checkpoints {
    pub fn new(run: Run, retention: Retention) -> Result<Self> {
        retention.check().map(|()| Self { run: Arc::new(run), retention, shared: PerProcess::new() })
    }

    fn shared(&self) -> &Arc<Shared> {
        self.shared.get_or(Arc::default)
    }

    /// Gives `then` the state once no save or comparison is under way.
    fn when_idle<T>(&self, cancel: &Cancel, then: impl FnOnce(&mut State) -> T) -> Result<T> {
        let Shared { state, ended } = &**self.shared();
        let is_busy = |state: &mut State| state.is_saving || (state.comparisons > 0 && !state.has_differed);
        loop {
            let waited = ended.wait_timeout_while(lock(state), Cancel::INTERVAL, is_busy);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
            if !is_busy(&mut state) {
                return Ok(then(&mut state));
            }
            drop(state);
            cancel.check()?;
        }
    }

    /// Waits for the last save, and gives its failure or its warnings.
    pub fn wait(&self, cancel: &Cancel) -> Result<Vec<String>> {
        self.when_idle(cancel, |state| state.failure.take().map_or(Ok(()), Err))??;
        Ok(self.take_warnings())
    }

    /// Those that there are so far.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.shared().state).warnings)
    }

    /// Begins to save `snapshot`, unless the last save has failed unheard.
    pub fn save(&self, snapshot: Snapshot, cancel: &Cancel) -> Result<()> {
        let (run, retention, shared, step) =
            (self.run.clone(), self.retention.clone(), self.shared().clone(), snapshot.step);
        let work = move |history: History| {
            let outcome = Error::catching(|| run.save(snapshot, &retention, &history, &Cancel::default()));
            let mut state = lock(&shared.state);
            match outcome {
                Ok((url, effect, warnings)) => {
                    state.history.note_saved(&run, &url, &effect);
                    state.warnings.extend(warnings);
                }
                Err(error) => {
                    state.failure =
                        Some(error.reworded(format!("the checkpoint of step {step} was not saved: {error}")))
                }
            }
            state.is_saving = false;
            shared.ended.notify_all();
        };
        self.when_idle(cancel, |state| {
            state.failure.take().map_or(Ok(()), Err)?;
            let history = state.history.begin_save(&self.run);
            start_thread(move || work(history)).map(|()| state.is_saving = true)
        })?
    }

    /// Whether [`Self::compare`] has any use for another state.
    pub fn is_comparing(&self) -> bool {
        let state = lock(&self.shared().state);
        !state.has_differed && state.comparisons < MOST_COMPARISONS
    }

    /// Begins [`Run::compare`], and never waits. It is what the ranks other than 0 do in place of saving.
    pub fn compare(&self, step: u64, checksums: Checksums, bytes: u64) -> Result<()> {
        let (run, shared) = (self.run.clone(), self.shared().clone());
        let work = move || {
            let warning = Error::catching(|| Ok(run.compare(step, &checksums, bytes, &Cancel::default())));
            let mut state = lock(&shared.state);
            if let Some(warning) = warning.unwrap_or_else(|bug| Some(bug.to_string()))
                && !std::mem::replace(&mut state.has_differed, true)
            {
                state.warnings.push(warning);
            }
            state.comparisons -= 1;
            shared.ended.notify_all();
        };
        let mut state = lock(&self.shared().state);
        start_thread(work).map(|()| state.comparisons += 1)
    }

    /// As [`Run::delete`], once any save has ended.
    pub fn delete(&self, step: u64, cancel: &Cancel) -> Result<()> {
        self.when_idle(cancel, |_| ()).and_then(|()| self.run.delete(step, cancel))
    }

    /// As [`Run::list`], once any save has ended.
    pub fn list(&self, cancel: &Cancel) -> Result<Vec<Summary>> {
        self.when_idle(cancel, |_| ()).and_then(|()| self.run.list(cancel))
    }

    /// As [`Run::load`], once any save has ended. The next save may turn out to be a rollback to this checkpoint.
    pub fn load(&self, which: Which, cancel: &Cancel) -> Result<(Option<Loaded>, Vec<String>)> {
        self.when_idle(cancel, |_| ())?;
        let (loaded, warnings) = self.run.load(which, &self.retention, cancel)?;
        if let Some(loaded) = &loaded {
            lock(&self.shared().state).history.note_loaded(&self.run, &loaded.summary.url);
        }
        Ok((loaded, warnings))
    }

    pub fn url(&self) -> String {
        self.run.url()
    }
}
