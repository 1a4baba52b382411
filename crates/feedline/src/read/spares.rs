//! Reuses the vectors of undecoded members, once the consumer has copied them.
//!
//! If the consumer freed a batch of them, `malloc` would shrink the decode threads' heaps, and grow them again for
//! the next batch at a page fault for every 4 KiB.

use std::sync::Mutex;

use feedline_core::{lock, memory};

/// The most memory that is kept.
const MOST_BYTES: usize = 16 << 20;
/// About what a vector takes beside its content.
const OVERHEAD: usize = 48;
/// A decode thread takes about this much at a time.
const SHARE_BYTES: usize = 128 << 10;

/// The vectors that have come back to one loader.
#[derive(Default)]
pub(crate) struct Spares(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    vectors: Vec<Vec<u8>>,
    bytes: usize,
}

impl Spares {
    /// Keeps as many of `vectors` as there is room for.
    pub fn put(&self, vectors: Vec<Vec<u8>>) {
        // Never waits: in a forked child the lock may belong to a thread that no longer exists.
        let Ok(mut stock) = self.0.try_lock() else { return };
        for vector in vectors {
            if stock.bytes + vector.capacity() + OVERHEAD <= MOST_BYTES {
                stock.bytes += vector.capacity() + OVERHEAD;
                stock.vectors.push(vector);
            }
        }
    }

    /// Moves a share of the vectors into a decode thread's own `list`.
    pub(super) fn take(&self, list: &mut Vec<Vec<u8>>) {
        let mut stock = lock(&self.0);
        let until = stock.bytes.saturating_sub(SHARE_BYTES);
        while stock.bytes > until
            && let Some(vector) = stock.vectors.pop()
        {
            stock.bytes -= vector.capacity() + OVERHEAD;
            list.push(vector);
        }
    }
}

/// Copies `bytes`, into `spare` if that is large enough and not mostly wasted.
pub(super) fn copy_into(spare: Option<Vec<u8>>, bytes: &[u8]) -> Result<Vec<u8>, String> {
    let Some(mut copy) = spare.filter(|spare| (bytes.len()..=2 * bytes.len()).contains(&spare.capacity()))
    else {
        return memory::copy(bytes);
    };
    copy.clear();
    copy.extend_from_slice(bytes);
    Ok(copy)
}
