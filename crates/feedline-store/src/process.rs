//! State that must not cross a fork, the I/O runtime among it.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::pin::pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use feedline_core::{Cancel, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

/// A value that each process makes for itself.
///
/// A forked child neither uses nor drops its parent's value, whose threads are gone and whose locks
/// may be held for ever. For the same reason there is no lock here.
pub struct PerProcess<T> {
    slot: AtomicPtr<(u32, T)>,
    owns: PhantomData<OnceLock<T>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self { slot: AtomicPtr::new(std::ptr::null_mut()), owns: PhantomData }
    }

    /// This process's value. Threads that race may each call `make`; one result is kept.
    pub fn get_or_try<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let pid = std::process::id();
        let seen = self.slot.load(Ordering::Acquire);
        // SAFETY: the pointer is null or came from a box that was published with `Release`. A box that has been
        // in the slot is freed only by `drop`, which cannot run while `self` is borrowed.
        if let Some((_, value)) = unsafe { seen.as_ref() }.filter(|(owner, _)| *owner == pid) {
            return Ok(value);
        }
        let fresh = Box::into_raw(Box::new((pid, make()?)));
        let kept = match self.slot.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => fresh,
            Err(winner) => {
                // SAFETY: `fresh` came from a box just above and was never shared.
                drop(unsafe { Box::from_raw(fresh) });
                winner
            }
        };
        // SAFETY: `kept` is `fresh`, or the box with which another thread of this process replaced `seen`. Either
        // is not null, and lives until `drop`.
        Ok(unsafe { &(*kept).1 })
    }

    pub fn get_or(&self, make: impl FnOnce() -> T) -> &T {
        let Ok(value) = self.get_or_try(|| Ok::<T, std::convert::Infallible>(make()));
        value
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let held = *self.slot.get_mut();
        // SAFETY: the pointer is null or came from a box that nothing has freed, and `&mut self` shows that nothing borrows from it.
        unsafe {
            if held.as_ref().is_some_and(|(owner, _)| *owner == std::process::id()) {
                drop(Box::from_raw(held));
            }
        }
    }
}

fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    RUNTIME.get_or_try(|| {
        // One of these threads moves about as many bytes as eight decode threads use.
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(8).min(8));
        let built = Builder::new_multi_thread()
            .worker_threads(threads)
            .max_blocking_threads(feedline_core::IO_THREADS)
            .thread_name("feedline-io")
            .enable_all()
            .build();
        built.map_err(|error| ErrorKind::Storage.error(format!("the I/O threads did not start: {error}")))
    })
}

/// Starts `task` on this process's I/O threads.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Result<()> {
    runtime()?.spawn(task);
    Ok(())
}

/// Work on the I/O threads, which ends if this is dropped.
pub(crate) struct Task<T> {
    /// Not touched in a forked child, where the runtime's locks may be held for ever.
    handle: ManuallyDrop<JoinHandle<Result<T>>>,
    pid: u32,
}

impl<T: Send + 'static> Task<T> {
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        Ok(Self { handle: ManuallyDrop::new(runtime()?.spawn(work)), pid: std::process::id() })
    }

    pub fn has_ended(&self) -> bool {
        self.handle.is_finished()
    }

    pub fn wait(mut self, cancel: &Cancel) -> Result<T> {
        let failed =
            |error| ErrorKind::Internal.error(format!("a request failed ({error}). Please report it"));
        block_on(cancel, async { (&mut *self.handle).await.map_err(failed)? })
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if self.pid == std::process::id() {
            // SAFETY: only `drop` takes `handle`, it runs once, and the field is not used afterwards.
            unsafe { ManuallyDrop::take(&mut self.handle) }.abort();
        }
    }
}

/// Starts `work`, which may block, on a thread that is kept for that.
pub fn spawn_blocking(work: impl FnOnce() + Send + 'static) -> Result<()> {
    runtime()?.spawn_blocking(work);
    Ok(())
}

/// Runs `work` on this thread until it ends or `cancel` does.
pub fn block_on<T>(cancel: &Cancel, work: impl Future<Output = Result<T>>) -> Result<T> {
    let (runtime, mut work) = (runtime()?, pin!(cancel.guard(work)));
    loop {
        // The check runs outside the runtime: it may enter a signal handler that uses feedline.
        match runtime.block_on(async { tokio::time::timeout(Cancel::INTERVAL, &mut work).await }) {
            Ok(result) => return result,
            Err(_) => cancel.check()?,
        }
    }
}
