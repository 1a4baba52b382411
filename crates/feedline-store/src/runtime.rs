//! The Tokio runtime whose I/O threads carry all requests. Each process starts its own on first use.

use std::mem::ManuallyDrop;
use std::pin::pin;

use feedline_core::{Cancel, ErrorKind, PerProcess, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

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

/// Starts `work` on the runtime's pool of threads for blocking calls.
pub fn spawn_blocking(work: impl FnOnce() + Send + 'static) -> Result<()> {
    runtime()?.spawn_blocking(work);
    Ok(())
}

/// Runs `work` on this thread until it finishes or is cancelled.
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

/// A task on the I/O threads. Dropping it aborts the task.
pub(crate) struct Task<T> {
    /// A forked child never drops this handle, because the runtime's locks may be held by threads that are gone.
    handle: ManuallyDrop<JoinHandle<Result<T>>>,
    pid: u32,
}

impl<T: Send + 'static> Task<T> {
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        Ok(Self { handle: ManuallyDrop::new(runtime()?.spawn(work)), pid: std::process::id() })
    }

    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }

    /// Waits for the task to end, whatever its outcome.
    pub async fn settle(mut self) {
        let _ = (&mut *self.handle).await;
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
