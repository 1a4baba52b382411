//! Tells from the notes in a folder's shards whether its pack is finished.

use std::ops::Range;

use super::container::Tar;
use super::lazy::LazyTar;
use super::pack_note::PackNote;
use crate::shard::Shard;

fn note_of(shard: &Shard) -> Option<&PackNote> {
    Tar::pack_note(shard).or_else(|| shard.container_as::<LazyTar>()?.traits().note.as_ref())
}

/// A warning for each folder that has fewer shards than `feedline pack` meant to write there.
///
/// `folders` has the range of `shards` that came from each.
pub fn unfinished_packs(folders: &[Range<usize>], shards: &[Shard]) -> Vec<String> {
    let warning = |shards: &[Shard]| {
        let (shard, note) = shards.iter().find_map(|shard| Some((shard, note_of(shard)?)))?;
        let notes = shards.iter().filter_map(note_of);
        let (present, planned) = (notes.filter(|other| other.pack == note.pack).count() as u64, note.shards);
        let folder = shard.location.folder();
        (present < planned).then(|| {
            format!("{folder}: it has {present} of the {planned} shards of a pack. Run `feedline pack` again to finish it")
        })
    };
    folders.iter().filter_map(|range| warning(&shards[range.clone()])).collect()
}
