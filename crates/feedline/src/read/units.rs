//! Shares decompressed units, so that each is fetched and decompressed once and serves all its rows.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use feedline_core::{DecodeError, PerProcess, lock};
use feedline_formats::{Shard, Unit};

use super::chunks::Chunk;

/// The budget of the cache that serves reads outside a loader.
const SHARED_BYTES: u64 = 128 << 20;
/// Units up to this size are kept in any case. They are mostly those of light columns, which serve many blocks.
const SMALL_UNIT: u64 = 512 << 10;

/// The id of a unit's shard, and its range there.
pub(super) type Key = (u64, u64, u64);

pub(super) fn key_of(shard: &Shard, range: &Range<u64>) -> Key {
    (shard.id, range.start, range.end)
}

/// A unit that rows are waiting for or reading. It lives for as long as a fetch, a reader or the cache holds it.
pub(crate) struct UnitSlot {
    pub(super) key: Key,
    /// The stored bytes, until they are unpacked. It is locked meanwhile, so that other threads wait for the result.
    chunk: Mutex<Option<Arc<Chunk>>>,
    /// The unit, or what is wrong with its bytes.
    unit: OnceLock<Result<Box<dyn Unit>, String>>,
    /// Whether the order will not come back to the unit once its rows are read.
    is_passing: bool,
}

/// It finds the units that are in use, and keeps the latest others up to a budget.
pub(crate) struct UnitCache {
    budget: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    slots: HashMap<Key, Weak<UnitSlot>>,
    /// The kept units and their sizes, oldest first.
    kept: VecDeque<(Arc<UnitSlot>, u64)>,
    bytes: u64,
}

impl UnitCache {
    pub fn new(budget: u64) -> Arc<Self> {
        Arc::new(Self { budget, state: Mutex::default() })
    }

    /// The process's cache for reads outside a loader, so that `data[i]` finds the unit that `data[i - 1]` unpacked.
    pub fn shared() -> Arc<Self> {
        static SHARED: PerProcess<Arc<UnitCache>> = PerProcess::new();
        SHARED.get_or(|| Self::new(SHARED_BYTES)).clone()
    }

    /// The slot of the unit in `range` of `shard`, and whether it is new, so that nobody has fetched its bytes.
    pub fn slot(&self, shard: &Shard, range: &Range<u64>, is_passing: bool) -> (Arc<UnitSlot>, bool) {
        let (key, slots) = (key_of(shard, range), &mut lock(&self.state).slots);
        if let Some(slot) = slots.get(&key).and_then(Weak::upgrade) {
            return (slot, false);
        } else if slots.len() == slots.capacity() {
            slots.retain(|_, slot| slot.strong_count() > 0);
            slots.reserve(slots.len());
        }
        let slot = Arc::new(UnitSlot { key, chunk: Mutex::default(), unit: OnceLock::new(), is_passing });
        slots.insert(key, Arc::downgrade(&slot));
        (slot, true)
    }

    fn keep(&self, slot: &Arc<UnitSlot>, bytes: u64) {
        let mut state = lock(&self.state);
        state.bytes += bytes;
        while state.bytes > self.budget
            && let Some((_, oldest)) = state.kept.pop_front()
        {
            state.bytes -= oldest;
        }
        state.kept.push_back((slot.clone(), bytes));
    }
}

impl UnitSlot {
    /// Tells the slot of the chunk that will have its bytes, unless a reader has begun to fetch them itself.
    pub fn expect(&self, chunk: &Arc<Chunk>) {
        if let Some(mut own) = self.chunk.try_lock().ok().filter(|_| self.unit.get().is_none()) {
            *own = Some(chunk.clone());
        }
    }

    /// The unit. The first thread to ask calls `unpack`, with the chunk that was fetched for it if there is one.
    #[inline]
    pub(super) fn get<'s>(
        self: &'s Arc<Self>,
        cache: &UnitCache,
        unpack: impl FnOnce(Option<&Chunk>) -> Result<Box<dyn Unit>, DecodeError>,
    ) -> Result<&'s dyn Unit, DecodeError> {
        if self.unit.get().is_none()
            && let mut chunk = lock(&self.chunk)
            && self.unit.get().is_none()
        {
            let outcome = match unpack(chunk.take().as_deref()) {
                Err(DecodeError::BadSample(problem)) => Err(problem),
                outcome => Ok(outcome?),
            };
            let bytes = 256 + self.unit.get_or_init(|| outcome).as_ref().map_or(0, |unit| unit.bytes());
            if !self.is_passing || bytes <= SMALL_UNIT {
                cache.keep(self, bytes);
            }
        }
        self.unit.wait().as_deref().map_err(|problem| problem.clone().into())
    }
}
