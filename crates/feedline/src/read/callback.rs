//! Reads samples from a user's sequence.
//!
//! Decode threads may not take Python's GIL, so they queue requests for the consumer thread.

use std::sync::{Arc, OnceLock};

use feedline_core::{ErrorKind, Result};
use feedline_formats::in_memory::item_shard;
use feedline_formats::{Shard, ShardSet, Values};
use feedline_order::Draw;

/// Will hold the item, as a shard of one sample.
pub(crate) type Reply = Arc<OnceLock<Result<Shard>>>;
/// Queues a request for the consumer thread.
pub(crate) type Enqueue<'a> = &'a (dyn Fn(Request) + Sync);

pub struct Request {
    shards: Arc<ShardSet>,
    index: u64,
    /// The draw that the item is for, if it is for one.
    draw: Option<Draw>,
    reply: Reply,
}

impl Request {
    /// Queues a request for item `index`. The consumer thread passes no `enqueue`, and serves its request at once.
    pub(crate) fn send(
        shards: &Arc<ShardSet>,
        index: u64,
        draw: Option<Draw>,
        enqueue: Option<Enqueue>,
    ) -> Reply {
        let request = Self { shards: shards.clone(), index, draw, reply: Reply::default() };
        let reply = request.reply.clone();
        match enqueue {
            Some(enqueue) => enqueue(request),
            // The reply holds any error.
            None => drop(request.serve()),
        }
        reply
    }

    pub(crate) fn part(&self) -> usize {
        self.draw.map_or(0, |draw| draw.source)
    }

    /// The item's index, and the seed of its sample's random choices.
    pub fn item(&self) -> (u64, Option<u64>) {
        (self.index, self.draw.map(|draw| draw.seed))
    }

    /// Calls the sequence.
    pub(crate) fn serve(self) -> Result<()> {
        let sequence =
            self.shards.list[0].container.callback().expect("only a shard with a callback has items");
        let members = sequence.seeded_item(self.index, self.item().1);
        self.answer(members)
    }

    /// Takes the item's `members`. A bad sample is only recorded in the reply; any other error, such as an interrupt, is returned too.
    pub fn answer(self, members: Result<Vec<(String, Values)>>) -> Result<()> {
        let item = item_shard(&self.shards.list[0], self.index, members);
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
