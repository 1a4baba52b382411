//! Recognises tars, and opens many at once so that the ranks on a machine share the scans.

use feedline_core::path::has_ending;
use feedline_core::{IO_THREADS, Result};
use feedline_store::Object;

use super::indexer::Indexer;
use crate::context::Context;
use crate::format::Format;
use crate::shard::Shard;

pub const ENDINGS: [&str; 5] = ["tar", "tar.gz", "tgz", "tar.zst", "tzst"];

pub(crate) struct TarFormat;

impl Format for TarFormat {
    fn name(&self) -> &'static str {
        "tar"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        has_ending(path, &ENDINGS)
    }

    fn matches_start(&self, _path: &[u8], start: &[u8]) -> bool {
        start.get(257..262) == Some(b"ustar")
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        self.open_many(context, &[object])?.remove(0)
    }

    fn open_many(&self, context: &Context, objects: &[&Object]) -> Result<Vec<Result<Shard>>> {
        let mut indexer = Indexer::new(context);
        let mut shards = context.try_each(objects, |object| indexer.open_cached(object))?;
        let mut unindexed: Vec<_> = (0..objects.len()).filter(|&at| matches!(shards[at], Ok(None))).collect();
        indexer.parallel_scans = unindexed.len().clamp(1, IO_THREADS);
        indexer.progress =
            context.progress_bar("indexing", unindexed.iter().map(|&at| objects[at].size).sum());
        // Each rank first takes the shards that no other has begun, and only then waits for the rest.
        for wait in [false, true] {
            let opened = context.try_each(&unindexed, |&at| indexer.open(objects[at], wait))?;
            unindexed.iter().zip(opened).for_each(|(&at, shard)| shards[at] = shard);
            unindexed.retain(|&at| matches!(shards[at], Ok(None)));
        }
        Ok(shards.into_iter().map(|shard| Ok(shard?.expect("waiting always gives a shard"))).collect())
    }
}
