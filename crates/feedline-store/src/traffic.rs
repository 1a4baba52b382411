//! Counts the bytes and requests of one read, for the loader's statistics.

use std::cell::Cell;
use std::ops::AddAssign;

/// The cost of one or more reads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Bytes that did not come from the cache.
    pub bytes: u64,
    /// Requests sent, retries included.
    pub requests: u64,
    /// Requests that repeated a failed or lagging one.
    pub retries: u64,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.requests += other.requests;
        self.retries += other.retries;
    }
}

tokio::task_local! {
    static COUNTED: Cell<Traffic>;
}

impl Traffic {
    pub fn local(bytes: u64) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// Runs `read`, which returns the bytes that it fetched, and counts the requests that it sends.
    pub(crate) async fn measure<E>(read: impl Future<Output = Result<u64, E>>) -> Result<Self, E> {
        let counted = async { read.await.map(|bytes| Self { bytes, ..COUNTED.with(Cell::get) }) };
        COUNTED.scope(Cell::default(), counted).await
    }

    pub(crate) fn count_request() {
        let _ = COUNTED.try_with(|cell| cell.update(|all| Self { requests: all.requests + 1, ..all }));
    }

    pub(crate) fn count_retry() {
        let _ = COUNTED.try_with(|cell| cell.update(|all| Self { retries: all.retries + 1, ..all }));
    }
}
