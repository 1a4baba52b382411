//! Tracks when a request last moved a byte, so that a stalled request can be told from a slow one.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use feedline_core::{Result, lock};
use tokio::time::{Instant, timeout_at};

use super::failure::Failure;

/// The progress of one attempt. Clones share it.
#[derive(Clone)]
pub(super) struct Activity(Arc<Mutex<Times>>);

struct Times {
    began: Instant,
    last_active: Instant,
}

impl Activity {
    pub fn new() -> Self {
        let now = Instant::now();
        Self(Arc::new(Mutex::new(Times { began: now, last_active: now })))
    }

    pub fn restart_at(&self, when: Instant) {
        *lock(&self.0) = Times { began: when, last_active: when };
    }

    /// Records that bytes have just moved.
    pub fn touch(&self) {
        lock(&self.0).last_active = Instant::now();
    }

    fn last(&self) -> Instant {
        lock(&self.0).last_active
    }

    /// The moment at which the attempt will have been silent for `silence` or have run for `total`.
    pub fn deadline(&self, silence: Duration, total: Duration) -> Instant {
        let times = lock(&self.0);
        (times.last_active + silence).min(times.began + total)
    }

    /// Waits for `work`, and fails once no byte has moved for `silence`.
    pub async fn watch<T>(
        &self,
        silence: Duration,
        work: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Failure> {
        let mut work = std::pin::pin!(work);
        loop {
            match timeout_at(self.last() + silence, &mut work).await {
                Ok(outcome) => return Ok(outcome.inspect(|_| self.touch())?),
                Err(_) if self.last().elapsed() >= silence => {
                    return Err(Failure::Broken(format!("no answer for {} s", silence.as_secs_f64())));
                }
                Err(_) => {}
            }
        }
    }
}
