//! Counting what one read asks of a store.

use std::cell::Cell;
use std::ops::AddAssign;

/// What a read cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Those that did not come from the cache.
    pub bytes: u64,
    /// Every request that was sent, and those of them that repeated one which failed or lagged.
    pub requests: u64,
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

    /// `read` gives the bytes.
    pub(crate) async fn of<E>(read: impl Future<Output = Result<u64, E>>) -> Result<Self, E> {
        COUNTED
            .scope(Cell::default(), async {
                read.await.map(|bytes| Self { bytes, ..COUNTED.with(Cell::get) })
            })
            .await
    }

    pub(crate) fn note_request() {
        let _ = COUNTED.try_with(|cell| cell.update(|all| Self { requests: all.requests + 1, ..all }));
    }

    pub(crate) fn note_retry() {
        let _ = COUNTED.try_with(|cell| cell.update(|all| Self { retries: all.retries + 1, ..all }));
    }
}
