//! Keeps decompressed units, so that each is decompressed once and serves all its rows.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use feedline_core::{DecodeError, lock};
use feedline_formats::{Shard, Unit};

/// The address of a unit's shard, and the unit's offset in it.
type Key = (usize, u64);
/// Locked while its unit is unpacked, so that other threads wait for the result. A failure leaves it empty.
type Slot = Arc<Mutex<Option<Arc<dyn Unit>>>>;

/// Past its budget it drops the oldest units, which are unpacked again if they turn out to be needed.
pub(crate) struct UnitCache {
    budget: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    slots: HashMap<Key, Slot>,
    /// The unpacked units and their sizes, oldest first.
    by_age: VecDeque<(Key, u64)>,
    bytes: u64,
}

impl UnitCache {
    pub fn new(budget: u64) -> Arc<Self> {
        Arc::new(Self { budget, state: Mutex::default() })
    }

    /// The unit at `offset` of `shard`, which must outlive this cache. `unpack` is called if the unit is not kept.
    pub(super) fn get(
        &self,
        shard: &Shard,
        offset: u64,
        unpack: impl FnOnce() -> Result<Box<dyn Unit>, DecodeError>,
    ) -> Result<Arc<dyn Unit>, DecodeError> {
        let key = (std::ptr::from_ref(shard).addr(), offset);
        let slot = lock(&self.state).slots.entry(key).or_default().clone();
        let mut slot = lock(&slot);
        if let Some(unit) = &*slot {
            return Ok(unit.clone());
        }
        let unit = slot.insert(unpack()?.into()).clone();

        let mut state = lock(&self.state);
        state.bytes += unit.bytes();
        while state.bytes > self.budget
            && let Some((oldest, bytes)) = state.by_age.pop_front()
        {
            state.slots.remove(&oldest);
            state.bytes -= bytes;
        }
        state.by_age.push_back((key, unit.bytes()));
        Ok(unit)
    }
}
