//! Putting indexes beside tars.

use feedline_core::{IO_THREADS, Result, each_in_parallel};
use feedline_formats::tar::{Tar, write_sidecar};
use feedline_formats::{OpenOptions, ShardInfo};
use feedline_store::Store;

use super::Share;

/// Scans this rank's share of the tars afresh, and puts each one's index beside it, so that no reader has to.
///
/// Other sources need no index, and are only counted.
pub fn index(sources: &[impl AsRef<str>], options: &OpenOptions, share: Share) -> Result<Vec<ShardInfo>> {
    let (store, cancel) = (Store::new(&options.storage), options.cancel.child());
    let mut infos = Vec::new();
    // A few at a time, so that an interruption loses little and memory stays flat.
    for sources in
        share.of(feedline_formats::recognise(&store, sources, options, &[])?.sources)?.chunks(16 * IO_THREADS)
    {
        let shards = feedline_formats::open_all(&store, sources, options, &[], true)?.shards;
        each_in_parallel(&shards, IO_THREADS, &cancel, |shard| {
            // A compressed shard has to be unpacked on each machine anyway, and is indexed then.
            let tar = shard
                .as_ref()
                .ok()
                .and_then(|shard| Tar::from_shard(shard).filter(|tar| tar.data.location == shard.location));
            tar.map_or(Ok(()), |tar| write_sidecar(&store, &tar.data.location, &tar.index, &cancel))
        })?;
        for shard in shards {
            infos.push(shard?.info());
        }
    }
    Ok(infos)
}
