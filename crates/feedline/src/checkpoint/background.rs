//! Saving while the caller goes on.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use feedline_store::{Cancel, Error, ErrorKind, PerProcess, Result};

use super::{Loaded, Retention, Run, Snapshot, Summary, Which};
use crate::{Claim, lock, ranks};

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
    /// What no caller has been told yet.
    failure: Option<Error>,
    warnings: Vec<String>,
}

impl Checkpoints {
    pub fn new(run: Run, retention: Retention) -> Result<Self> {
        retention.check().map(|()| Self { run: Arc::new(run), retention, shared: PerProcess::new() })
    }

    /// Whether this is the rank that writes a job's replicated state. `claims` are what the frameworks say.
    pub fn is_first_rank(claims: Vec<Claim>) -> Result<bool> {
        let claims = [claims, ranks::from_environment()?].concat();
        Ok(ranks::settle(None, None, &claims)??.rank == 0)
    }

    fn shared(&self) -> &Arc<Shared> {
        self.shared.get_or(Arc::default)
    }

    /// Gives `then` the state once no save is under way.
    fn when_idle<T>(&self, cancel: &Cancel, then: impl FnOnce(&mut State) -> T) -> Result<T> {
        let Shared { state, ended } = &**self.shared();
        loop {
            let waited = ended.wait_timeout_while(lock(state), Cancel::INTERVAL, |state| state.is_saving);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
            if !state.is_saving {
                return Ok(then(&mut state));
            }
            drop(state);
            cancel.check()?;
        }
    }

    /// Waits for the last save, and gives its failure or its warnings.
    pub fn wait(&self, cancel: &Cancel) -> Result<Vec<String>> {
        self.when_idle(cancel, |state| {
            state.failure.take().map_or_else(|| Ok(std::mem::take(&mut state.warnings)), Err)
        })?
    }

    /// Begins to save `snapshot`, unless the last save has failed unheard.
    pub fn save(&self, snapshot: Snapshot, cancel: &Cancel) -> Result<()> {
        let (run, retention, shared, step) =
            (self.run.clone(), self.retention.clone(), self.shared().clone(), snapshot.step);
        let work = move || {
            let outcome = Error::catching(|| run.save(snapshot, &retention, &Cancel::default()));
            let mut state = lock(&shared.state);
            match outcome {
                Ok(warning) => state.warnings.extend(warning),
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
            let started = std::thread::Builder::new().name("feedline-save".into()).spawn(work);
            started
                .map(|_| state.is_saving = true)
                .map_err(|error| ErrorKind::Storage.error(format!("a thread did not start: {error}")))
        })?
    }

    /// As [`Run::list`], once any save has ended.
    pub fn list(&self, cancel: &Cancel) -> Result<Vec<Summary>> {
        self.when_idle(cancel, |_| ()).and_then(|()| self.run.list(cancel))
    }

    /// As [`Run::load`], once any save has ended.
    pub fn load(&self, which: Which, cancel: &Cancel) -> Result<Option<Loaded>> {
        self.when_idle(cancel, |_| ()).and_then(|()| self.run.load(which, &self.retention, cancel))
    }

    pub fn url(&self) -> String {
        self.run.url()
    }
}
