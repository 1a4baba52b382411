//! The steps between the planner and the consumer, in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use feedline_core::{Error, Result, lock};

use crate::assembly::Assembly;
use crate::batch::Origin;
use crate::fetch::Fetched;
use crate::supply::Request;

/// Rows that a thread takes at a time, at most. Neighbouring rows share cache lines when samples are tiny.
const LARGEST_CLAIM: usize = 32;

/// A loop lets go of its last batch just after it gets the next. Waiting this long for that buffer saves another.
const GRACE: Duration = Duration::from_millis(1);
/// A smaller buffer is not worth waiting for.
const LARGE_BATCH: usize = 8 << 20;

/// Rows of a step that are decoded while it may not have a buffer yet. A thread that slept between batches would lose more
/// than its sleep, since the system then often wakes it on a core that is busy.
pub(super) const EARLY_ROWS: usize = 6;

/// One batch to be.
pub(super) struct Step {
    pub number: u64,
    pub rows: Vec<(Origin, Option<Arc<Fetched>>)>,
    pub assembly: Assembly,
    claimed: AtomicUsize,
    /// Rows that have been read and decoded.
    pub filled: AtomicUsize,
}

impl Step {
    pub fn new(number: u64, rows: Vec<(Origin, Option<Arc<Fetched>>)>, assembly: Assembly) -> Self {
        Self { number, rows, assembly, claimed: 0.into(), filled: 0.into() }
    }

    /// Some rows that no other thread has, with no lock. Claims shrink towards the end, so that threads finish together.
    pub fn claim(&self, threads: usize) -> Option<Range<usize>> {
        self.claim_some((self.unclaimed() / (2 * threads)).clamp(1, LARGEST_CLAIM))
    }

    fn claim_some(&self, count: usize) -> Option<Range<usize>> {
        let first = self.claimed.fetch_add(count, Ordering::Relaxed);
        (first < self.rows.len()).then(|| first..(first + count).min(self.rows.len()))
    }

    fn unclaimed(&self) -> usize {
        self.rows.len().saturating_sub(self.claimed.load(Ordering::Relaxed))
    }
}

struct Entry {
    step: Arc<Step>,
    /// Threads that have joined it and not yet left.
    working: usize,
}

impl Entry {
    fn is_whole(&self) -> bool {
        self.working == 0 && self.step.filled.load(Ordering::SeqCst) == self.step.rows.len()
    }
}

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    /// Until then, or until the consumer is back, no step takes a buffer.
    grace: Option<Instant>,
    /// For the consumer to serve.
    requests: VecDeque<Request>,
    /// Set by a close or by a thread's failure. It ends every wait.
    stop: Option<Error>,
}

pub(super) struct Queue {
    state: Mutex<State>,
    for_planner: Condvar,
    for_workers: Condvar,
    for_consumer: Condvar,
    /// Only this many steps at the front are decoded. Those behind them are only fetched.
    decoded: usize,
    /// Nor does a step take a buffer behind others that take this many bytes.
    decoded_bytes: usize,
    planned: usize,
}

impl Queue {
    pub fn new(decoded: usize, decoded_bytes: usize, planned: usize) -> Self {
        let (state, for_planner, for_workers, for_consumer) = Default::default();
        Self { state, for_planner, for_workers, for_consumer, decoded, decoded_bytes, planned }
    }

    /// Adds `step`, and then waits until there is room for another.
    pub fn push(&self, step: Step) -> Result<()> {
        let mut state = lock(&self.state);
        if state.stop.is_none() {
            state.entries.push_back(Entry { step: Arc::new(step), working: 0 });
        }
        if state.entries.len() <= self.decoded {
            self.for_workers.notify_all();
        }
        let full = |state: &mut State| state.stop.is_none() && state.entries.len() >= self.planned;
        self.for_planner
            .wait_while(state, full)
            .unwrap_or_else(PoisonError::into_inner)
            .stop
            .clone()
            .map_or(Ok(()), Err)
    }

    /// Waits for a step that has rows to claim. `None` means that the pass is over.
    ///
    /// If the step may not have a buffer yet, one row has been claimed, which is to be put aside.
    pub fn join(&self) -> Option<(Arc<Step>, Option<Range<usize>>)> {
        let mut state = lock(&self.state);
        while state.stop.is_none() {
            let grace = state.grace.and_then(|end| end.checked_duration_since(Instant::now()));
            let window = || state.entries.iter().take(self.decoded).map(|entry| &entry.step);
            if let Some((at, step)) = window().enumerate().find(|(_, step)| step.unclaimed() > 0) {
                let before: usize = window().take(at).map(|step| step.assembly.bytes()).sum();
                let is_admitted =
                    step.assembly.bytes() > 0 || (grace.is_none() && before < self.decoded_bytes);
                if is_admitted || step.claimed.load(Ordering::Relaxed) < EARLY_ROWS {
                    let joined =
                        (step.clone(), (!is_admitted).then(|| step.claim_some(1).unwrap_or_default()));
                    state.entries[at].working += 1;
                    return Some(joined);
                }
            }
            state = match grace {
                Some(left) => {
                    self.for_workers.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0
                }
                None => self.for_workers.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        }
        None
    }

    /// Gives back a step that has no rows left to claim.
    pub fn leave(&self, step: Arc<Step>) {
        let number = step.number;
        drop(step);
        let mut state = lock(&self.state);
        if let Some(entry) = state.entries.iter_mut().find(|entry| entry.step.number == number) {
            entry.working -= 1;
            if entry.is_whole() {
                self.for_consumer.notify_all();
            }
        }
    }

    /// Leaves `request` for the consumer.
    pub fn ask(&self, request: Request) {
        let mut state = lock(&self.state);
        if state.stop.is_none() {
            state.requests.push_back(request);
            self.for_consumer.notify_all();
        }
    }

    pub fn take_requests(&self) -> VecDeque<Request> {
        std::mem::take(&mut lock(&self.state).requests)
    }

    /// The next step, if it is whole within `timeout`. A request ends the wait.
    pub fn pop(&self, timeout: Duration) -> Result<Option<Step>> {
        let waiting = |state: &mut State| {
            state.stop.is_none()
                && state.requests.is_empty()
                && !state.entries.front().is_some_and(Entry::is_whole)
        };
        let mut state = lock(&self.state);
        if state.grace.take().is_some() {
            self.for_workers.notify_all();
        }
        let waited = self.for_consumer.wait_timeout_while(state, timeout, waiting);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        if let Some(error) = &state.stop {
            return Err(error.clone());
        }
        if !state.entries.front().is_some_and(Entry::is_whole) {
            return Ok(None);
        }
        let step = state
            .entries
            .pop_front()
            .map(|entry| Arc::into_inner(entry.step).expect("every thread has given it back"));
        if step.as_ref().is_some_and(|step| step.assembly.bytes() >= LARGE_BATCH) {
            state.grace = Some(Instant::now() + GRACE);
        }
        self.for_planner.notify_one();
        self.for_workers.notify_all();
        Ok(step)
    }

    /// Ends every wait, now and later, with `reason` or with an earlier one.
    pub fn stop(&self, reason: Error) {
        let mut state = lock(&self.state);
        state.stop.get_or_insert(reason);
        state.entries.clear();
        state.requests.clear();
        [&self.for_planner, &self.for_workers, &self.for_consumer].into_iter().for_each(Condvar::notify_all);
    }
}
