//! Runs blocking work on several threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, mpsc};

use crate::cancel::Cancel;
use crate::error::{Error, Result};

/// The number of threads for work that mostly waits for storage, and so needs no core of its own.
pub const IO_THREADS: usize = 16;

/// Locks `mutex` even if it is poisoned. A panic is reported where it happens, and need not fail later locks too.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does `work` on each item, with a `state` for each thread.
///
/// The first error cancels `cancel`. The calling thread only waits, so that it can check for interrupts.
pub fn in_parallel<T: Sync, S>(
    items: &[T],
    threads: usize,
    cancel: &Cancel,
    state: impl Fn() -> Result<S> + Sync,
    work: impl Fn(&mut S, &T) -> Result<()> + Sync,
) -> Result<()> {
    let (next, failure) = (AtomicUsize::new(0), OnceLock::new());
    let fail = |error: Error| {
        failure.get_or_init(|| error);
        cancel.cancel();
    };
    let drain = || {
        let mut state = state()?;
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            cancel.check()?;
            work(&mut state, item)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let start = |running| {
            std::thread::Builder::new().name("feedline-work".into()).spawn_scoped(scope, || {
                let _running = running;
                Error::catching(drain).unwrap_or_else(fail);
            })
        };
        // Where memory or threads are short, fewer threads do the work, or else this one.
        let wanted = std::iter::repeat_n(running, items.len().min(threads));
        if wanted.map(start).take_while(Result::is_ok).count() == 0 && !items.is_empty() {
            Error::catching(drain).unwrap_or_else(fail);
        }
        while ended.recv_timeout(Cancel::INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
            cancel.check().unwrap_or_else(fail);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// [`in_parallel`] for work that needs no state.
pub fn each_in_parallel<T: Sync>(
    items: &[T],
    threads: usize,
    cancel: &Cancel,
    work: impl Fn(&T) -> Result<()> + Sync,
) -> Result<()> {
    in_parallel(items, threads, cancel, || Ok(()), |(), item| work(item))
}

/// Maps `items` through `work`, which should be short and mostly wait for storage. The results keep their order.
pub fn map_in_parallel<T: Sync, R: Send + Sync>(
    items: &[T],
    cancel: &Cancel,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if items.len() <= 1 {
        return items.iter().map(work).collect();
    }
    let runs = items.chunks((items.len() / (4 * IO_THREADS)).clamp(1, 256));
    let runs: Vec<_> = runs.map(|run| (run, OnceLock::<Vec<R>>::new())).collect();
    each_in_parallel(&runs, IO_THREADS, &cancel.child(), |(run, results)| {
        let _ = results.set(run.iter().map(&work).collect::<Result<_>>()?);
        Ok(())
    })?;
    Ok(runs.into_iter().filter_map(|(_, results)| results.into_inner()).flatten().collect())
}

/// Runs `there` on another thread while this one runs `here`. If no thread starts, this one runs both.
pub fn alongside<A: Send, B>(there: impl Fn() -> A + Sync, here: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let other = std::thread::Builder::new().name("feedline-work".into()).spawn_scoped(scope, &there);
        let own = here();
        let joined = other.map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        (joined.unwrap_or_else(|_| there()), own)
    })
}
