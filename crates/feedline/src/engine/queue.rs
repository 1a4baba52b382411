//! The queue of batches between the planner, the decode threads and the consumer. It keeps them in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use feedline_core::{Error, Result, lock};

use super::collate::Assembly;
use crate::batch::{Batch, Origin};
use crate::read::{Fetched, Request};

/// The most rows that a thread claims at a time. With tiny samples, neighbouring rows share cache lines.
const LARGEST_CLAIM: usize = 32;

/// A training loop drops its last batch just after it gets the next. Waiting this long reuses that buffer.
const GRACE: Duration = Duration::from_millis(1);
/// A smaller buffer is not worth waiting for.
const LARGE_BATCH: usize = 8 << 20;

/// The rows of a step that may be decoded before the step is allowed a buffer.
///
/// They keep the threads awake between batches. A thread that sleeps is often woken on a core that is busy.
pub(crate) const EARLY_ROWS: usize = 6;

/// A planned batch, whose rows the decode threads claim and fill.
pub(super) struct Step {
    pub number: u64,
    /// Each row's sample, and what was prefetched for it.
    pub rows: Vec<(Origin, Option<Arc<Fetched>>)>,
    pub assembly: Assembly,
    claimed: AtomicUsize,
    filled: AtomicUsize,
}

impl Step {
    pub fn new(number: u64, rows: Vec<(Origin, Option<Arc<Fetched>>)>, assembly: Assembly) -> Self {
        Self { number, rows, assembly, claimed: 0.into(), filled: 0.into() }
    }

    /// Claims rows that no other thread has, with no lock. Claims shrink towards the end, so that threads finish together.
    pub fn claim(&self, threads: usize) -> Option<Range<usize>> {
        self.claim_up_to((self.unclaimed() / (2 * threads)).clamp(1, LARGEST_CLAIM))
    }

    /// Counts `rows` more as filled, and says whether they were the last.
    pub fn count_filled(&self, rows: usize) -> bool {
        rows > 0 && self.filled.fetch_add(rows, Ordering::SeqCst) + rows == self.rows.len()
    }

    fn claim_up_to(&self, count: usize) -> Option<Range<usize>> {
        let first = self.claimed.fetch_add(count, Ordering::Relaxed);
        (first < self.rows.len()).then(|| first..(first + count).min(self.rows.len()))
    }

    fn unclaimed(&self) -> usize {
        self.rows.len().saturating_sub(self.claimed.load(Ordering::Relaxed))
    }
}

/// One batch on its way through the queue.
struct Entry {
    number: u64,
    /// `None` once a thread has taken the step to collate it.
    step: Option<Arc<Step>>,
    /// Threads that have joined the step and not yet left.
    working: usize,
    /// The size of the dense columns, from when the step is taken.
    collated_bytes: usize,
    batch: Option<Result<Batch>>,
}

impl Entry {
    fn bytes(&self) -> usize {
        self.step.as_ref().map_or(self.collated_bytes, |step| step.assembly.bytes())
    }
}

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    /// No step takes a buffer before this time, unless the consumer is back sooner.
    grace: Option<Instant>,
    /// Items of a sequence, for the consumer to get.
    requests: VecDeque<Request>,
    /// Set by a close or by a thread's failure. It ends every wait.
    stop: Option<Error>,
}

impl State {
    fn has_batch(&self) -> bool {
        self.entries.front().is_some_and(|entry| entry.batch.is_some())
    }

    fn entry(&mut self, number: u64) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.number == number)
    }
}

/// How far the engine may run ahead of the consumer.
pub(crate) struct Depth {
    /// Only this many steps at the front are decoded. Those behind them are only fetched.
    pub decoded: usize,
    /// A step takes no buffer while those before it take this many bytes.
    pub decoded_bytes: usize,
    pub planned: usize,
}

pub(crate) struct Queue {
    state: Mutex<State>,
    /// Whether `State::stop` is set, for the decode threads to check between samples without a lock.
    is_stopped: AtomicBool,
    for_planner: Condvar,
    for_workers: Condvar,
    for_consumer: Condvar,
    depth: Depth,
}

impl Queue {
    pub fn new(depth: Depth) -> Self {
        let (state, is_stopped, for_planner, for_workers, for_consumer) = Default::default();
        Self { state, is_stopped, for_planner, for_workers, for_consumer, depth }
    }

    /// Adds `step`, and then waits until there is room for another.
    pub(super) fn push(&self, step: Step) -> Result<()> {
        let mut state = lock(&self.state);
        if state.stop.is_none() {
            let (number, step) = (step.number, Some(Arc::new(step)));
            state.entries.push_back(Entry { number, step, working: 0, collated_bytes: 0, batch: None });
        }
        if state.entries.len() <= self.depth.decoded {
            self.for_workers.notify_all();
        }
        let is_full = |state: &mut State| state.stop.is_none() && state.entries.len() >= self.depth.planned;
        let state = self.for_planner.wait_while(state, is_full).unwrap_or_else(PoisonError::into_inner);
        state.stop.clone().map_or(Ok(()), Err)
    }

    /// Waits for a step that has rows to claim. `None` means that the pass is over.
    ///
    /// If the step is not allowed a buffer yet, it comes with one early row, and no more may be claimed.
    pub(super) fn join(&self) -> Option<(Arc<Step>, Option<Range<usize>>)> {
        let mut state = lock(&self.state);
        while state.stop.is_none() {
            let grace = state.grace.and_then(|end| end.checked_duration_since(Instant::now()));
            let front = || state.entries.iter().take(self.depth.decoded);
            let mut steps = front().enumerate().filter_map(|(at, entry)| Some((at, entry.step.as_ref()?)));
            if let Some((at, step)) = steps.find(|(_, step)| step.unclaimed() > 0) {
                let bytes_before: usize = front().take(at).map(Entry::bytes).sum();
                let has_room = grace.is_none() && bytes_before < self.depth.decoded_bytes;
                let is_admitted = has_room || step.assembly.bytes() > 0;
                if is_admitted || step.claimed.load(Ordering::Relaxed) < EARLY_ROWS {
                    let joined =
                        (step.clone(), (!is_admitted).then(|| step.claim_up_to(1).unwrap_or_default()));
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

    /// Leaves a step that was joined. The last thread to leave a filled step gets it, to collate and [`Self::deliver`].
    pub(super) fn leave(&self, step: Arc<Step>) -> Option<Step> {
        let number = step.number;
        drop(step);
        let mut state = lock(&self.state);
        let entry = state.entry(number)?;
        entry.working -= 1;
        let is_last = entry.working == 0;
        let step =
            entry.step.take_if(|step| is_last && step.filled.load(Ordering::SeqCst) == step.rows.len())?;
        entry.collated_bytes = step.assembly.bytes();
        Some(Arc::into_inner(step).expect("every thread has left it"))
    }

    pub(super) fn deliver(&self, number: u64, batch: Result<Batch>) {
        if let Some(entry) = lock(&self.state).entry(number) {
            entry.batch = Some(batch);
            self.for_consumer.notify_all();
        }
    }

    pub(super) fn push_request(&self, request: Request) {
        let mut state = lock(&self.state);
        if state.stop.is_none() {
            state.requests.push_back(request);
            self.for_consumer.notify_all();
        }
    }

    pub fn take_requests(&self) -> VecDeque<Request> {
        std::mem::take(&mut lock(&self.state).requests)
    }

    pub fn has_good_batch(&self) -> bool {
        matches!(lock(&self.state).entries.front(), Some(Entry { batch: Some(Ok(_)), .. }))
    }

    /// The next batch, if it is ready within `timeout`. A request for an item ends the wait.
    pub fn pop(&self, timeout: Duration) -> Result<Option<Batch>> {
        let mut state = lock(&self.state);
        if state.grace.take().is_some() {
            self.for_workers.notify_all();
        }
        let is_idle =
            |state: &mut State| state.stop.is_none() && state.requests.is_empty() && !state.has_batch();
        let waited = self.for_consumer.wait_timeout_while(state, timeout, is_idle);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        if let Some(error) = &state.stop {
            return Err(error.clone());
        }
        let Some(entry) = state.has_batch().then(|| state.entries.pop_front()).flatten() else {
            return Ok(None);
        };
        if entry.collated_bytes >= LARGE_BATCH {
            state.grace = Some(Instant::now() + GRACE);
        }
        self.for_planner.notify_one();
        self.for_workers.notify_all();
        entry.batch.transpose()
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    /// Ends every wait, now and later, with `reason` or with an earlier one.
    pub fn stop(&self, reason: Error) {
        let mut state = lock(&self.state);
        state.stop.get_or_insert(reason);
        self.is_stopped.store(true, Ordering::Relaxed);
        state.entries.clear();
        state.requests.clear();
        [&self.for_planner, &self.for_workers, &self.for_consumer].into_iter().for_each(Condvar::notify_all);
    }
}
