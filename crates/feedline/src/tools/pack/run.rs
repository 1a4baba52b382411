//! Runs a pack: plans the shards, confirms those that an earlier run left, and writes the rest.

use std::sync::Mutex;

use feedline_core::path::has_ending;
use feedline_core::{Error, ErrorKind, Result, each_in_parallel, lock, printable, progress};
use feedline_formats::tar::{self, ManifestWriter, PackNote};
use feedline_formats::{OpenOptions, SIDECAR_SUFFIX, Shard};
use feedline_order::{Permutation, hash};
use feedline_store::{Location, StagedFile, Store, without_secrets};
use indicatif::ProgressBar;
use serde::Serialize;

use super::job::{Job, PackOptions};
use crate::dataset::Dataset;
use crate::fields::catalogue::Field;
use crate::tools::share::Share;
use crate::writer::Pattern;

/// With two, one shard is read and resized while the other is synced or uploaded.
const SHARDS_AT_ONCE: usize = 2;
/// Class names go into each shard's header, which must stay well within what a reader accepts.
const MAX_NOTE_BYTES: usize = 768 << 10;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Packed {
    /// The number of samples in the whole pack, on all ranks.
    pub samples: u64,
    pub shards: Vec<String>,
    /// The number of shards that this rank wrote.
    pub written: u64,
    /// The number of this rank's shards that an earlier run had written.
    pub kept: u64,
    /// The error of each sample that was skipped.
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
}

/// Packs `sources` into shards at `destination`, which is a folder or a pattern such as `train-%06d.tar`.
pub fn pack(
    sources: &[impl AsRef<str>],
    destination: &str,
    open: &OpenOptions,
    options: &PackOptions,
) -> Result<Packed> {
    let is_pattern = Pattern::is_pattern(destination);
    if !is_pattern && has_ending(destination.as_bytes(), &["tar", "tgz", "gz", "zst", "zip"]) {
        return Err(ErrorKind::Argument.at(
            printable(&*without_secrets(destination)),
            "a pack is several shards. Name a folder, or a pattern like train-%06d.tar",
        ));
    }
    let text = if is_pattern {
        destination.into()
    } else {
        format!("{}/shard-%06d.tar", destination.trim_end_matches('/').replace('%', "%%"))
    };
    let (pattern, store) = (Pattern::parse(&text)?, Store::new(&open.storage));
    let data = Dataset::open(sources, vec![Field::Raw], open)?;
    let (part, folder) = (&data.parts[0], pattern.location(0)?.folder());
    if part.shards.are_all_in_units && options.seed.is_some() && !part.extent().is_small() {
        return pack_through_tars(sources, destination, open, options);
    }
    let holds_destination = |shard: &&Shard| {
        let prefix = format!("{}/", shard.location.url().trim_end_matches('/'));
        shard.is_whole_folder && folder.url().starts_with(&prefix)
    };
    if let Some(source) = part.shards.list.iter().find(holds_destination) {
        let problem = format!("it lies within the source {}. Name a folder outside it", source.location);
        return Err(ErrorKind::Argument.at(&folder, problem));
    }

    let mut packed = Packed { samples: data.len(), warnings: data.warnings(), ..Packed::default() };
    let order = options.seed.map(|seed| Permutation::new(data.len(), hash(&[seed, data.len()])));
    let mut note = new_note(&data, options);
    if note.to_record().len() > MAX_NOTE_BYTES {
        note.classes.clear();
        packed.warnings.push(
            "there are too many class names to keep in the shards. Save data.classes of the source".into(),
        );
    }
    let mut job = Job { part, pattern: &text, open, options, order, note, bar: ProgressBar::hidden() };
    let plan = job.plan()?;
    job.note.shards = plan.len() as u64;
    let targets = (0..job.note.shards).map(|number| pattern.location(number)).collect::<Result<Vec<_>>>()?;
    packed.shards = targets.iter().map(Location::url).collect();

    let own_shards = options.share.of((0u64..).zip(plan))?;
    let conflicts = |location: &Location| {
        pattern.matches(location) || (!is_pattern && has_ending(location.path(), &tar::ENDINGS))
    };
    let existing = job.existing_shards(&store, &targets, &conflicts)?;
    let (kept, to_write): (Vec<_>, Vec<_>) =
        own_shards.into_iter().partition(|(number, _)| existing.contains_key(number));
    (packed.kept, packed.written) = (kept.len() as u64, to_write.len() as u64);
    let own_shards = || kept.iter().chain(&to_write);
    let own_targets = own_shards().map(|(number, _)| &targets[*number as usize]);
    let own_files = own_targets.flat_map(|target| [target.clone(), target.with_suffix(SIDECAR_SUFFIX)]);
    StagedFile::remove_leftovers(&own_files.collect::<Vec<_>>());

    let own_samples = own_shards().map(|(_, range)| range.end - range.start).sum();
    job.bar = progress::samples(open.progress, "packing", own_samples);
    let (skipped, cancel) = (Mutex::new(Vec::new()), open.cancel.child());
    each_in_parallel(&kept, SHARDS_AT_ONCE, &cancel, |shard| {
        job.confirm(&store, shard, &existing[&shard.0], &cancel).map(|bad| lock(&skipped).extend(bad))
    })?;
    each_in_parallel(&to_write, SHARDS_AT_ONCE, &cancel, |(number, range)| {
        job.write(*number, range.clone(), &cancel).map(|bad| lock(&skipped).extend(bad))
    })?;
    // Of several ranks, those that finish once every shard is there write the manifest.
    if pattern.has_one_folder() && job.is_complete(&store, &targets)? {
        ManifestWriter::new(&store, folder, &cancel).write(&store, true, &cancel)?;
    }
    packed.skipped = std::mem::take(&mut lock(&skipped));
    packed.skipped.sort();
    Ok(packed)
}

/// Shuffles a table by way of plain shards in the cache folder, since a row in random order would cost its whole unit.
fn pack_through_tars(
    sources: &[impl AsRef<str>],
    destination: &str,
    open: &OpenOptions,
    options: &PackOptions,
) -> Result<Packed> {
    let cache = feedline_store::cache_folder();
    let folder = std::fs::create_dir_all(&cache)
        .and_then(|()| tempfile::tempdir_in(&cache))
        .map_err(|error| Error::io(cache.display(), &error))?;
    let sources: Vec<String> = sources.iter().map(|source| source.as_ref().into()).collect();
    let alone = Share { rank: Some(0), world_size: Some(1) };
    let in_order =
        PackOptions { seed: None, max_count: 100_000, max_size: 1 << 30, share: alone, ..options.clone() };
    let first = pack(&sources, &folder.path().to_string_lossy(), open, &in_order)?;
    let second = pack(
        &first.shards,
        destination,
        &open.for_other_sources(),
        &PackOptions { downscale: None, ..options.clone() },
    )?;
    Ok(Packed { skipped: first.skipped, warnings: first.warnings, ..second })
}

/// The note that the pack's shards carry. Its id is a hash of the source's identity and of the settings.
fn new_note(data: &Dataset, options: &PackOptions) -> PackNote {
    let classes = data.parts[0].shards.class_names().to_vec();
    let downscale = options.downscale.map(|downscale| (downscale.max_side, downscale.quality));
    let settings = (data.identity(), &classes, options.max_count, options.max_size, options.seed, downscale);
    let pack = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(format!("{settings:?}").as_bytes()));
    PackNote { version: PackNote::VERSION, pack, shard: 0, shards: 0, classes }
}
