//! Cancels work that blocks.

use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind, Result};

/// A flag that ends every wait made under it. Clones share the flag.
#[derive(Clone, Default)]
pub struct Cancel {
    token: CancellationToken,
    watch: Option<Arc<Watch>>,
}

/// A callback that is polled for interrupts, such as Ctrl-C in Python.
struct Watch {
    thread: ThreadId,
    last_polled: Mutex<Instant>,
    should_stop: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Cancel {
    /// How often a wait checks whether it has been cancelled.
    pub const INTERVAL: Duration = Duration::from_millis(100);

    /// A token that also asks `should_stop` about every 100 ms, only ever on the thread that made it.
    pub fn watching(should_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let watch = Watch {
            thread: thread::current().id(),
            last_polled: Mutex::new(Instant::now()),
            should_stop: Box::new(should_stop),
        };
        Self { token: CancellationToken::new(), watch: Some(Arc::new(watch)) }
    }

    /// A token that ends with this one, and that can also be cancelled alone.
    pub fn child(&self) -> Self {
        Self { token: self.token.child_token(), watch: self.watch.clone() }
    }

    pub fn cancel(&self) {
        self.token.cancel();
    }

    /// Fails once the token has been cancelled.
    pub fn check(&self) -> Result<()> {
        if let Some(watch) = self.watch.as_ref().filter(|watch| watch.thread == thread::current().id())
            && let Ok(mut last_polled) = watch.last_polled.try_lock()
            && last_polled.elapsed() >= Self::INTERVAL / 2
            && !self.token.is_cancelled()
        {
            *last_polled = Instant::now();
            if (watch.should_stop)() {
                self.cancel();
            }
        }
        if self.token.is_cancelled() { Err(Self::error()) } else { Ok(()) }
    }

    /// Runs `work` until it ends or the token is cancelled.
    #[doc(hidden)]
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.token.run_until_cancelled(work).await.unwrap_or_else(|| Err(Self::error()))
    }

    fn error() -> Error {
        ErrorKind::Closed.error("the work was cancelled")
    }
}
