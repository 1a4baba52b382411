//! The `index` command, which writes an index beside each tar.

use feedline_core::{IO_THREADS, Result, map_in_parallel};
use feedline_formats::tar::publish_index;
use feedline_formats::{OpenOptions, ShardInfo};
use feedline_store::Store;

use super::share::Share;

pub struct Indexed {
    pub shards: Vec<ShardInfo>,
    /// Whether some of the sources need no index, and so were only counted.
    pub has_unindexed: bool,
}

/// Scans this rank's share of the tars afresh, and writes each index beside its tar so that readers need not scan.
pub fn index(sources: &[impl AsRef<str>], options: &OpenOptions, share: Share) -> Result<Indexed> {
    let (store, cancel) = (Store::new(&options.storage), options.cancel.child());
    let own_sources = share.of(feedline_formats::recognise(&store, sources, options, &[])?.sources)?;
    let mut indexed = Indexed { shards: Vec::new(), has_unindexed: false };
    // Sources are opened a few at a time, so that an interruption loses little and memory use stays flat.
    for sources in own_sources.chunks(16 * IO_THREADS) {
        let shards = feedline_formats::open_all(&store, sources, options, &[], None)?.shards;
        let sound: Vec<_> = shards.iter().flatten().collect();
        let published = map_in_parallel(&sound, &cancel, |shard| publish_index(&store, shard, &cancel))?;
        indexed.has_unindexed |= published.contains(&false);
        for shard in shards {
            indexed.shards.push(shard?.info());
        }
    }
    Ok(indexed)
}
