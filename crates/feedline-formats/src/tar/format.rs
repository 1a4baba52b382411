//! Recognises tars, and opens many at once so that the ranks on a machine share the scans.

use feedline_core::path::has_ending;
use feedline_core::{Cancel, IO_THREADS, Result};
use feedline_store::{Object, Store};

use super::as_folder::{TarFolder, into_archive, is_packed_folder};
use super::container::Tar;
use super::indexer::{Indexer, Settings, write_sidecar};
use crate::context::Context;
use crate::files::Archive;
use crate::folder::open_archive;
use crate::format::Format;
use crate::shard::Shard;

pub const ENDINGS: [&str; 10] =
    ["tar", "tar.gz", "tgz", "tar.zst", "tzst", "tar.bz2", "tbz2", "tbz", "tar.xz", "txz"];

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
        let shards = open_as_shards(context, objects)?;
        let as_it_is_meant = |shard: Shard| match is_packed_folder(context, &shard)? {
            true => open_archive(context, &objects[0].location, into_archive(context, shard)?, ""),
            false => Ok(shard),
        };
        if objects.len() > 1 || context.format.is_some() {
            return Ok(shards);
        }
        Ok(shards.into_iter().map(|shard| shard.and_then(as_it_is_meant)).collect())
    }

    fn is_archive(&self) -> bool {
        true
    }

    fn open_archive<'a>(&self, context: &'a Context, object: &'a Object) -> Result<Archive<'a>> {
        into_archive(context, open_as_shards(context, &[object])?.remove(0)?)
    }
}

fn open_as_shards(context: &Context, objects: &[&Object]) -> Result<Vec<Result<Shard>>> {
    let mut indexer = Indexer::new(context, Settings::new()?);
    let mut shards = context.try_each(objects, |object| indexer.open_cached(object))?;
    let mut unindexed: Vec<_> = (0..objects.len()).filter(|&at| matches!(shards[at], Ok(None))).collect();
    indexer.parallel_scans = unindexed.len().clamp(1, IO_THREADS);
    indexer.progress = context.progress_bar("indexing", unindexed.iter().map(|&at| objects[at].size).sum());
    // Each rank first takes the shards that no other has begun, and only then waits for the rest.
    for wait in [false, true] {
        let opened = context.try_each(&unindexed, |&at| indexer.open(objects[at], wait))?;
        unindexed.iter().zip(opened).for_each(|(&at, shard)| shards[at] = shard);
        unindexed.retain(|&at| matches!(shards[at], Ok(None)));
    }
    Ok(shards.into_iter().map(|shard| Ok(shard?.expect("waiting always gives a shard"))).collect())
}

/// Writes the sidecar that `shard` needs, if any, and returns whether it is a tar. Other shards have no index.
pub fn publish_index(store: &Store, shard: &Shard, cancel: &Cancel) -> Result<bool> {
    let packed = shard.container_as::<TarFolder>().filter(|_| shard.kind == "tar").map(|folder| &folder.tar);
    let Some(tar) = Tar::from_shard(shard).or(packed) else { return Ok(false) };
    // A compressed shard has to be unpacked on each machine anyway, and is indexed then.
    if tar.data.location == tar.location {
        write_sidecar(store, &tar.location, &tar.index, cancel)?;
    }
    Ok(true)
}
