//! Recognises the shards that an earlier run of the same pack left at the destination.
//!
//! A shard's note covers the settings and the samples' keys and sizes, but not their content. So a shard is kept only
//! if its source is untouched since, or if packing it again gives exactly the same bytes.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use feedline_core::leb128::{put, put_bytes};
use feedline_core::{Cancel, Error, ErrorKind, Result};
use feedline_formats::content::Content;
use feedline_formats::names::is_junk;
use feedline_formats::read::BufferedReader;
use feedline_formats::tar::{PackNote, Tar, publish_index};
use feedline_formats::{Record, Reuse, SIDECAR_SUFFIX, Shard, Source};
use feedline_store::{Location, Object, Store};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::job::Job;
use crate::writer::{Owner, encode, encode_note};

const REMEDY: &str = "Name another destination, or delete the old shards";

/// A shard that is at the destination already.
pub(super) struct ExistingShard {
    shard: Shard,
    has_sidecar: bool,
}

/// A hash that tells versions of a file apart.
///
/// It includes a local file's ctime, because extracting an archive or another tool can set the mtime back.
fn version_of(Object { location, version, .. }: &Object) -> u64 {
    let metadata = if let Location::Local(path) = location { path.metadata().ok() } else { None };
    let changed = metadata.map(|metadata| (metadata.ctime(), metadata.ctime_nsec()));
    xxh3_64(format!("{location} {version} {changed:?}").as_bytes())
}

impl Job<'_> {
    /// Finds the shards of this pack in the folder of `targets`, by number. Any other file that `conflicts` is an
    /// error.
    pub(super) fn existing_shards(
        &self,
        store: &Store,
        targets: &[Location],
        conflicts: &dyn Fn(&Location) -> bool,
    ) -> Result<HashMap<u64, ExistingShard>> {
        let folder = targets[0].folder();
        let files = match store.list(&folder, &self.open.cancel) {
            Err(error) if error.kind() == ErrorKind::NotFound && folder.is_local() => Vec::new(),
            listed => listed?.files,
        };
        let names: HashSet<_> = files.iter().map(|file| &file.path[..]).collect();
        let shards = files.iter().filter(|file| !is_junk(&file.path) && conflicts(&folder.join(&file.path)));
        let shards = shards.map(|file| file.object(&folder).map(Source::File)).collect::<Result<Vec<_>>>()?;
        let check_note = |shard: Result<Shard>| {
            let shard = shard?;
            let in_place = |note: &&PackNote| {
                targets.get(note.shard as usize).is_some_and(|target| target.name() == shard.location.name())
            };
            let note = Tar::pack_note(&shard).filter(|note| note.pack == self.note.pack).filter(in_place);
            let Some(number) = note.map(|note| note.shard) else {
                let problem =
                    format!("it is not a shard of this pack: its source or settings differ. {REMEDY}");
                return Err(ErrorKind::Argument.at(&shard.location, problem));
            };
            let has_sidecar = names.contains(shard.location.with_suffix(SIDECAR_SUFFIX).name());
            Ok((number, ExistingShard { shard, has_sidecar }))
        };
        let opened = feedline_formats::open_all(
            store,
            &shards,
            &self.open.for_other_sources(),
            &[],
            Some(Reuse::Never),
        )?;
        opened.shards.into_iter().map(check_note).collect()
    }

    /// Whether every one of `targets` has been written, by any rank.
    pub(super) fn is_complete(&self, store: &Store, targets: &[Location]) -> Result<bool> {
        Ok(store.find_all(targets, &self.open.cancel)?.iter().all(Option::is_some))
    }

    /// Hashes all that is known of the samples at `positions` without reading them.
    ///
    /// That is their labels and other list cells, and each file's location and version. Copies of the same data
    /// therefore have different hashes.
    pub(super) fn source_hash(&self, positions: Range<u64>, cancel: &Cancel) -> Result<u64> {
        let (mut hasher, mut record, mut facts) = (Xxh3::new(), Record::default(), Vec::new());
        let (mut containers, mut scratch) = (HashMap::new(), Vec::new());
        for position in positions {
            let number = self.part.locate(self.sample(position), &mut record, cancel)?;
            let shard = &self.part.shards.list[number];
            facts.clear();
            if let Some(data) = shard.container.object() {
                put(&mut facts, *containers.entry(number).or_insert_with(|| version_of(data)));
            }
            for member in &record.members {
                if let Some(text) = record.inline_content(member) {
                    put_bytes(&mut facts, text);
                } else if !shard.container.is_in_memory() {
                    let offset = member.range().map_or(0, |range| range.start);
                    let file = shard.container.file(&record, member);
                    put(&mut facts, file.as_ref().map_or(offset, version_of));
                } else if let Ok(Content::Array(array)) =
                    shard.container.content(member, &[], &mut scratch, u64::MAX)
                {
                    put_bytes(&mut facts, array.bytes);
                }
            }
            hasher.update(&facts);
        }
        Ok(hasher.digest())
    }

    /// Fails unless the existing shard holds the samples at `positions` as they are now. Returns the errors of skipped
    /// samples.
    pub(super) fn confirm(
        &self,
        store: &Store,
        (number, positions): &(u64, Range<u64>),
        ExistingShard { shard, has_sidecar }: &ExistingShard,
        cancel: &Cancel,
    ) -> Result<Vec<String>> {
        let Tar { data, index, .. } = Tar::from_shard(shard).expect("only a tar has a note");
        let (count, mut skipped) = (positions.end - positions.start, Vec::new());
        if shard.samples == count
            && index.summary.packed_from == Some(self.source_hash(positions.clone(), cancel)?)
        {
            self.bar.inc(count);
        } else {
            let stale = || {
                let problem = format!(
                    "it is from an earlier pack, and the source's labels or files have changed since. {REMEDY}"
                );
                ErrorKind::Argument.at(&shard.location, problem)
            };
            let mut reader = BufferedReader::new(store, data, cancel);
            let mut stream = reader.stream();
            let (mut stored, mut repacked, mut samples) = (Vec::new(), Vec::new(), 0);
            let mut compare_next = |bytes: &[u8]| {
                stored.clear();
                let read = stream.by_ref().take(bytes.len() as u64).read_to_end(&mut stored);
                read.map_err(|error| Error::io(&shard.location, &error))?;
                if stored == bytes { Ok(()) } else { Err(stale()) }
            };
            compare_next(&encode_note(&PackNote { shard: *number, ..self.note.clone() }))?;
            skipped = self.samples(positions.clone(), cancel, |key, members| {
                samples += 1;
                encode(key, members, &Owner::default(), &mut repacked)
                    .map_err(|problem| ErrorKind::Data.at(key.escape_debug(), problem))?;
                compare_next(&repacked)
            })?;
            if samples != shard.samples {
                return Err(stale());
            }
        }
        if !has_sidecar {
            publish_index(store, shard, cancel)?;
        }
        Ok(skipped)
    }
}
