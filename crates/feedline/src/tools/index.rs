//! The `index` command, which writes an index beside each tar.

use feedline_core::{IO_THREADS, Result, each_in_parallel};
use feedline_formats::tar::{Tar, write_sidecar};
use feedline_formats::{OpenOptions, ShardInfo};
use feedline_store::Store;

use super::share::Share;

/// Scans this rank's share of the tars afresh, and writes each index beside its tar so that readers need not scan.
///
/// Other sources need no index, and are only counted.
pub fn index(sources: &[impl AsRef<str>], options: &OpenOptions, share: Share) -> Result<Vec<ShardInfo>> {
    let (store, cancel) = (Store::new(&options.storage), options.cancel.child());
    let own_sources = share.of(feedline_formats::recognise(&store, sources, options, &[])?.sources)?;
    let mut infos = Vec::new();
    // Sources are opened a few at a time, so that an interruption loses little and memory use stays flat.
    for sources in own_sources.chunks(16 * IO_THREADS) {
        let shards = feedline_formats::open_all(&store, sources, options, &[], true)?.shards;
        each_in_parallel(&shards, IO_THREADS, &cancel, |shard| {
            let Ok(shard) = shard else { return Ok(()) };
            // A compressed shard has to be unpacked on each machine anyway, and is indexed then.
            let plain = Tar::from_shard(shard).filter(|tar| tar.data.location == shard.location);
            plain.map_or(Ok(()), |tar| write_sidecar(&store, &shard.location, &tar.index, &cancel))
        })?;
        for shard in shards {
            infos.push(shard?.info());
        }
    }
    Ok(infos)
}
