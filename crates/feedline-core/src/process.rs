//! Holds state that a forked child must not inherit.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::error::Result;
use crate::parallel::lock;

/// A lazily made value, of which each process has its own.
///
/// A forked child neither uses nor drops its parent's value, whose threads are gone and whose locks may never be
/// released. For the same reason this type takes no lock itself.
pub struct PerProcess<T> {
    slot: AtomicPtr<(u32, T)>,
    marker: PhantomData<OnceLock<T>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self { slot: AtomicPtr::new(std::ptr::null_mut()), marker: PhantomData }
    }

    /// Returns this process's value, which is made on first use. If threads race to `make` it, one result wins.
    pub fn get_or_try<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let pid = std::process::id();
        let seen = self.slot.load(Ordering::Acquire);
        // SAFETY: the pointer is null or came from a box that was published with `Release`. A box that has been
        // in the slot is freed only by `drop`, which cannot run while `self` is borrowed.
        if let Some((_, value)) = unsafe { seen.as_ref() }.filter(|(owner, _)| *owner == pid) {
            return Ok(value);
        }
        let fresh = Box::into_raw(Box::new((pid, make()?)));
        let current = match self.slot.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => fresh,
            Err(winner) => {
                // SAFETY: `fresh` came from a box just above and was never shared.
                drop(unsafe { Box::from_raw(fresh) });
                winner
            }
        };
        // SAFETY: `current` is `fresh`, or the box with which another thread of this process replaced `seen`.
        // Neither is null, and both live until `drop`.
        Ok(unsafe { &(*current).1 })
    }

    pub fn get_or(&self, make: impl FnOnce() -> T) -> &T {
        let Ok(value) = self.get_or_try(|| Ok::<T, std::convert::Infallible>(make()));
        value
    }
}

impl<T: Default> PerProcess<Mutex<T>> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(self.get_or(Mutex::default))
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let pointer = *self.slot.get_mut();
        // SAFETY: the pointer is null or came from a box that is still live, and `&mut self` rules out borrows of it.
        unsafe {
            if pointer.as_ref().is_some_and(|(owner, _)| *owner == std::process::id()) {
                drop(Box::from_raw(pointer));
            }
        }
    }
}
