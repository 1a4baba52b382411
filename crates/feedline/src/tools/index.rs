//! Putting indexes beside tars.

use feedline_core::{IO_THREADS, Result, each_in_parallel};
use feedline_store::Store;

use super::Share;
use crate::index::write_sidecar;
use crate::shard::{Body, Shard, ShardInfo};
use crate::shards::OpenOptions;
use crate::source;

/// Scans this rank's share of the tars afresh, and puts each one's index beside it, so that no reader has to.
///
/// Other sources need no index, and are only counted.
pub fn index(sources: &[impl AsRef<str>], options: &OpenOptions, share: Share) -> Result<Vec<ShardInfo>> {
    let (store, cancel) = (Store::new(&options.storage), options.cancel.child());
    let mut infos = Vec::new();
    // A few at a time, so that an interruption loses little and memory stays flat.
    for sources in
        share.of(source::recognise(&store, sources, &[], &cancel)?.sources)?.chunks(16 * IO_THREADS)
    {
        let shards = source::open_all(&store, sources, options, &[], true)?.shards;
        each_in_parallel(&shards, IO_THREADS, &cancel, |shard| match shard {
            // A compressed shard has to be unpacked on each machine anyway, and is indexed then.
            Ok(Shard { location, body: Body::Tar { data, index, .. }, .. }) if data.location == *location => {
                write_sidecar(&store, location, index, &cancel)
            }
            _ => Ok(()),
        })?;
        for shard in shards {
            infos.push(shard?.info());
        }
    }
    Ok(infos)
}
