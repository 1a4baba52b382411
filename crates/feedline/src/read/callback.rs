//! Reads samples from a user's sequence.
//!
//! Decode threads may not take Python's GIL, so they queue requests for the consumer thread.

use std::sync::{Arc, OnceLock};

use feedline_core::{ErrorKind, Result};
use feedline_formats::in_memory::load_item;
use feedline_formats::{Shard, ShardSet};

/// Will hold the item, as a shard of one sample.
pub(crate) type Reply = Arc<OnceLock<Result<Shard>>>;
/// Queues a request for the consumer thread.
pub(crate) type Enqueue<'a> = &'a (dyn Fn(Request) + Sync);

pub(crate) struct Request {
    shards: Arc<ShardSet>,
    index: u64,
    reply: Reply,
}

impl Request {
    /// Queues a request for item `index`. The consumer thread passes no `enqueue`, and serves its request at once.
    pub fn send(shards: &Arc<ShardSet>, index: u64, enqueue: Option<Enqueue>) -> Reply {
        let request = Self { shards: shards.clone(), index, reply: Reply::default() };
        let reply = request.reply.clone();
        match enqueue {
            Some(enqueue) => enqueue(request),
            // The reply holds any error.
            None => drop(request.serve()),
        }
        reply
    }

    /// Calls the sequence. A bad sample is only recorded in the reply; any other error, such as an interrupt, is returned too.
    pub fn serve(self) -> Result<()> {
        let item = load_item(&self.shards.list[0], self.index);
        match self.reply.get_or_init(|| item) {
            Err(error) if error.kind() != ErrorKind::Data => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

impl Drop for Request {
    /// Wakes any thread that waits for a request that will never be served.
    fn drop(&mut self) {
        self.reply.get_or_init(|| Err(ErrorKind::Closed.error("the pass ended before this item was got")));
    }
}
