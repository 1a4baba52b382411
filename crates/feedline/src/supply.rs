//! Items of a caller's sequence. Only the caller's own thread gets them, on behalf of the engine's.

use std::sync::{Arc, OnceLock};

use feedline_core::{Error, ErrorKind, Result};

use crate::dataset::Part;
use crate::record::Record;
use crate::shard::{Body, Shard};
use crate::shards::Shards;
use crate::source;

/// An item, as a shard of one sample.
pub(crate) type Reply = Arc<OnceLock<Result<Shard>>>;
/// Hands a request to the caller's thread.
pub(crate) type Ask<'a> = &'a (dyn Fn(Request) + Sync);

pub(crate) struct Request {
    shards: Arc<Shards>,
    index: u64,
    reply: Reply,
}

impl Request {
    /// With no `ask`, this is the caller's thread, and the item is got at once.
    pub fn send(part: &Part, sample: u64, ask: Option<Ask>) -> Reply {
        let request =
            Self { shards: part.shards.clone(), index: part.stored(sample), reply: Reply::default() };
        let reply = request.reply.clone();
        match ask {
            Some(ask) => ask(request),
            // The reply holds any error.
            None => drop(request.serve()),
        }
        reply
    }

    /// Waits for `reply`, and gives `record`, which has its key already, the item's members.
    pub fn item<'r>(reply: &'r Reply, record: &mut Record) -> Result<&'r Shard> {
        let (shard, key) = (reply.wait().as_ref().map_err(Clone::clone)?, std::mem::take(&mut record.key));
        shard.read(0, record);
        record.key = key;
        Ok(shard)
    }

    /// Fails if the sequence did, with more than a bad sample: on an interrupt, say.
    pub fn serve(self) -> Result<()> {
        let Shard { location, kind, body: Body::Sequence(sequence), .. } = &self.shards.list[0] else {
            return Ok(());
        };
        let placed = |error: Error| error.reworded(format!("{location}: {}: {error}", self.index));
        let item =
            sequence.item(self.index).map_err(placed).and_then(|item| source::of_item(location, kind, item));
        match self.reply.get_or_init(|| item) {
            Err(error) if error.kind() != ErrorKind::Data => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

impl Drop for Request {
    /// Wakes whoever waits for a request that will never be served.
    fn drop(&mut self) {
        self.reply.get_or_init(|| Err(ErrorKind::Closed.error("the pass ended before this item was got")));
    }
}
