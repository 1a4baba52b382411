//! The `index` command, which writes an index beside each tar, and a manifest into each folder of them.

use std::collections::{BTreeMap, HashMap};

use feedline_core::path::has_ending;
use feedline_core::{IO_THREADS, Result, map_in_parallel};
use feedline_formats::tar::{ManifestWriter, Tar, publish_index};
use feedline_formats::{OpenOptions, Reuse, ShardInfo, Source};
use feedline_store::{Location, Store};

use super::share::Share;

pub struct Indexed {
    pub shards: Vec<ShardInfo>,
    /// Whether some of the sources need no index, and so were only counted.
    pub has_unindexed: bool,
    /// Each folder that has been given a manifest, and the number of shards in that.
    pub manifests: BTreeMap<String, usize>,
}

/// Scans this rank's share of the tars afresh, and writes each index beside its tar so that readers need not scan.
///
/// To `update` is to pass over the tars that a manifest lists as they are, and to scan only those with no valid index.
pub fn index(
    sources: &[impl AsRef<str>],
    options: &OpenOptions,
    share: Share,
    update: bool,
) -> Result<Indexed> {
    let (store, cancel) = (Store::new(&options.storage), options.cancel.child());
    let mut own_sources = share.of(feedline_formats::recognise(&store, sources, options, &[])?.sources)?;
    let mut manifests = HashMap::<Location, _>::new();
    let files = own_sources.iter().filter_map(Source::file).map(|file| &file.location);
    for folder in files.filter(|file| has_ending(file.path(), &["tar"])).map(Location::folder) {
        manifests
            .entry(folder)
            .or_insert_with_key(|folder| ManifestWriter::new(&store, folder.clone(), &cancel));
    }
    own_sources.retain(|source| {
        !update
            || source.file().is_none_or(|file| {
                manifests.get(&file.location.folder()).is_none_or(|known| !known.knows(file))
            })
    });
    let mut indexed = Indexed { shards: Vec::new(), has_unindexed: false, manifests: BTreeMap::new() };
    // Sources are opened a few at a time, so that an interruption loses little and memory use stays flat.
    for sources in own_sources.chunks(16 * IO_THREADS) {
        let shards =
            feedline_formats::open_all(&store, sources, options, &[], update.then_some(Reuse::Never))?.shards;
        let sound: Vec<_> = shards.iter().flatten().collect();
        let published = map_in_parallel(&sound, &cancel, |shard| publish_index(&store, shard, &cancel))?;
        indexed.has_unindexed |= published.contains(&false);
        for shard in shards {
            let shard = shard?;
            if let Some((tar, manifest)) =
                Tar::from_shard(&shard).zip(manifests.get_mut(&shard.location.folder()))
            {
                manifest.add(&shard.location, &tar.index);
            }
            indexed.shards.push(shard.info());
        }
    }
    for (folder, mut manifest) in manifests {
        indexed.manifests.extend(manifest.write(&store, true, &cancel)?.map(|shards| (folder.url(), shards)));
    }
    Ok(indexed)
}
