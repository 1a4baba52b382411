//! Packing any source into shuffled shards.
//!
//! Which samples go into which shard is settled from the index alone, before anything is read. So ranks
//! need not talk, an interrupted pack goes on where it stopped, and the bytes never depend on either.

mod resume;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Mutex;

use feedline_core::path::has_ending;
use feedline_core::{Cancel, ErrorKind, Result, each_in_parallel, lock, printable, progress};
use feedline_formats::names::split_name;
use feedline_formats::tar::{PackNote, TAR_BLOCK, tar_bytes};
use feedline_formats::{OpenOptions, Record, SIDECAR_SUFFIX};
use feedline_image::Shrink;
use feedline_order::{Permutation, hash};
use feedline_store::{Draft, Location, Store, without_secrets};
use indicatif::ProgressBar;
use serde::Serialize;

use super::Share;
use super::sweep::sweep;
use crate::dataset::{Dataset, Part};
use crate::fields::catalogue::Field;
use crate::fields::image::{PictureDecoder, catch_panic};
use crate::ranks;
use crate::read::{Located, MemberReader};
use crate::writer::{Pattern, ShardWriter, WriterOptions};

/// One is read and resized while the other is synced or uploaded.
const SHARDS_AT_ONCE: usize = 2;
/// Class names go into each shard's header, which must stay well within what a reader accepts.
const LONGEST_NOTE: usize = 768 << 10;

#[derive(Clone, Debug)]
pub struct PackOptions {
    /// The most samples in a shard, and the most bytes before any resizing.
    pub max_count: u64,
    pub max_size: u64,
    /// With none, the samples keep their order.
    pub seed: Option<u64>,
    pub shrink: Option<Shrink>,
    /// Leave out a sample that cannot be read or resized, rather than stopping.
    pub skip_bad: bool,
    pub threads: Option<usize>,
    pub share: Share,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Packed {
    /// Of the whole pack.
    pub samples: u64,
    pub shards: Vec<String>,
    /// This rank's shards that it wrote, and those that were there already.
    pub written: u64,
    pub kept: u64,
    /// What is wrong with each sample that was left out.
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
}

struct Job<'a> {
    part: &'a Part,
    pattern: &'a str,
    open: &'a OpenOptions,
    options: &'a PackOptions,
    order: Option<Permutation>,
    note: PackNote,
    bar: ProgressBar,
}

/// `destination` is a folder, or a pattern such as `train-%06d.tar`.
pub fn pack(
    sources: &[impl AsRef<str>],
    destination: &str,
    open: &OpenOptions,
    options: &PackOptions,
) -> Result<Packed> {
    let is_pattern = Pattern::is_one(destination);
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
    if let Some(source) = part.shards.list.iter().find(|shard| {
        shard.is_whole_folder
            && folder.url().starts_with(&format!("{}/", shard.location.url().trim_end_matches('/')))
    }) {
        return Err(ErrorKind::Argument.at(
            &folder,
            format!("it lies within the source {}. Name a folder outside it", source.location),
        ));
    }

    let mut packed = Packed { samples: data.len(), warnings: data.warnings(), ..Packed::default() };
    let order = options.seed.map(|seed| Permutation::new(data.len(), hash(&[seed, data.len()])));
    let shrink = options.shrink.map(|shrink| (shrink.max_side, shrink.quality));
    let settings = format!(
        "{:?}",
        (
            data.identity(),
            &part.shards.class_names(),
            options.max_count,
            options.max_size,
            options.seed,
            shrink
        )
    );
    let pack = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(settings.as_bytes()));
    let mut note = PackNote {
        version: PackNote::VERSION,
        pack,
        shard: 0,
        shards: 0,
        classes: part.shards.class_names().to_vec(),
    };
    if note.to_record().len() > LONGEST_NOTE {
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

    let mine = options.share.of((0u64..).zip(plan))?;
    let target = |number: u64| &targets[number as usize];
    let in_the_way = |location: &Location| {
        pattern.matches(location)
            || (!is_pattern && has_ending(location.path(), &["tar", "tgz", "tar.gz", "tar.zst", "tzst"]))
    };
    let earlier = job.earlier(&store, &targets, &in_the_way)?;
    let (kept, due): (Vec<_>, Vec<_>) =
        mine.into_iter().partition(|(number, _)| earlier.contains_key(number));
    (packed.kept, packed.written) = (kept.len() as u64, due.len() as u64);
    let drafts = kept
        .iter()
        .chain(&due)
        .flat_map(|(number, _)| [target(*number).clone(), target(*number).with_suffix(SIDECAR_SUFFIX)]);
    Draft::remove_leftovers(&drafts.collect::<Vec<_>>());

    job.bar = progress::samples(
        open.progress,
        "packing",
        kept.iter().chain(&due).map(|(_, range)| range.end - range.start).sum(),
    );
    let (skipped, cancel) = (Mutex::new(Vec::new()), open.cancel.child());
    each_in_parallel(&kept, SHARDS_AT_ONCE, &cancel, |shard| {
        job.confirm(&store, shard, &earlier[&shard.0], &cancel).map(|bad| lock(&skipped).extend(bad))
    })?;
    each_in_parallel(&due, SHARDS_AT_ONCE, &cancel, |(number, range)| {
        job.write(*number, range.clone(), &cancel).map(|bad| lock(&skipped).extend(bad))
    })?;
    packed.skipped = std::mem::take(&mut lock(&skipped));
    packed.skipped.sort();
    Ok(packed)
}

impl Job<'_> {
    fn sample(&self, position: u64) -> u64 {
        self.order.as_ref().map_or(position, |order| order.get(position))
    }

    /// The positions that go into each shard.
    fn plan(&self) -> Result<Vec<Range<u64>>> {
        let overhead = tar_bytes(self.note.to_record().len() as u64 + 40) + 2 * TAR_BLOCK;
        let (mut plan, mut record, mut start, mut size) = (Vec::new(), Record::default(), 0, overhead);
        for position in 0..self.part.len() {
            if position.is_multiple_of(1 << 16) {
                self.open.cancel.check()?;
            }
            self.part.locate(self.sample(position), &mut record);
            // A long name takes a header of its own.
            let long_name = if record.key.len() > 80 { tar_bytes(record.key.len() as u64 + 40) } else { 0 };
            let bytes: u64 = record.members.iter().map(|member| tar_bytes(member.size) + long_name).sum();
            if position > start
                && (position - start >= self.options.max_count || size + bytes > self.options.max_size)
            {
                plan.push(start..position);
                (start, size) = (position, overhead);
            }
            size += bytes;
        }
        plan.push(start..self.part.len());
        Ok(plan)
    }

    /// Gives what is wrong with each sample that it leaves out.
    fn write(&self, number: u64, positions: Range<u64>, cancel: &Cancel) -> Result<Vec<String>> {
        let storage = self.open.storage.clone();
        let options = WriterOptions {
            storage,
            max_count: u64::MAX,
            max_size: u64::MAX,
            start_shard: number,
            ..WriterOptions::default()
        };
        let mut writer = ShardWriter::new(self.pattern, options)?;
        writer.note = Some(PackNote { shard: number, ..self.note.clone() });
        writer.packed_from = Some(self.stamp(positions.clone()));
        let skipped = self.samples(positions, cancel, |key, members| writer.write(key, members, cancel))?;
        writer.close(cancel).map(|()| skipped)
    }

    /// Gives `sink` the key and members of each sample of one shard. Gives what is wrong with each that it leaves out.
    fn samples(
        &self,
        positions: Range<u64>,
        cancel: &Cancel,
        mut sink: impl FnMut(&str, &[(&str, &[u8])]) -> Result<()>,
    ) -> Result<Vec<String>> {
        let (mut keys, mut skipped) = (HashSet::new(), Vec::new());
        let read = |reader: &mut MemberReader, work: &mut PictureDecoder, sample: &Located| match self
            .members(reader, work, sample)
        {
            Err(error) if error.kind() == ErrorKind::Data && self.options.skip_bad => {
                Ok(Err(error.to_string()))
            }
            Err(error) if error.kind() == ErrorKind::Data => {
                Err(error.reworded(format!("{error}. Pass --skip-bad to go on without it")))
            }
            members => Ok(Ok((writable(&sample.record.key), members?))),
        };
        let threads = self.options.threads.unwrap_or_else(ranks::share_of_cores);
        sweep(self.part, positions.map(|position| self.sample(position)), threads, cancel, read, |sample| {
            self.bar.inc(1);
            let Ok((key, members)) = sample.map_err(|problem| skipped.push(problem)) else { return Ok(()) };
            let is_free = |key: &String| {
                !keys.contains(key)
                    && members
                        .iter()
                        .all(|(name, _)| split_name(format!("{key}.{name}").as_bytes()).is_some())
            };
            // Keys of different shards or folders may meet here.
            let taken = keys.len();
            let key = std::iter::once(key.clone())
                .chain((taken..).map(|at| format!("{key}-{at}")))
                .find(is_free)
                .unwrap_or(key);
            sink(&key, &members.iter().map(|(name, bytes)| (&name[..], &bytes[..])).collect::<Vec<_>>())?;
            keys.insert(key);
            Ok(())
        })?;
        Ok(skipped)
    }

    fn members(
        &self,
        reader: &mut MemberReader,
        work: &mut PictureDecoder,
        sample: &Located,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let mut members = Vec::new();
        for member in sample.members() {
            let (name, mut bytes) = (&sample.shard.names[member.name], reader.read_as_file(sample, member)?);
            if let Some(shrink) = self.options.shrink.filter(|_| name.is_image) {
                let smaller =
                    catch_panic(|| shrink.run(&bytes, reader.context.max_pixels, &mut work.scratch));
                bytes = smaller.map_err(|problem| sample.bad(member, problem))?.unwrap_or(bytes);
            }
            members.push((name.text.replace(['/', '\0'], "_"), bytes));
        }
        Ok(members)
    }
}

/// `key`, changed as little as it takes for a tar to give it back, and for unpacking to stay in its folder.
fn writable(key: &[u8]) -> String {
    let key = String::from_utf8_lossy(key);
    let parts: Vec<_> = key.split('/').filter(|part| !matches!(*part, "" | "." | "..")).collect();
    let (name, folders) = parts.split_last().unwrap_or((&"_", &[]));
    let folders: String = folders
        .iter()
        .map(|folder| format!("{}/", folder.trim_start_matches(['.', '_'])))
        .filter(|folder| folder != "/")
        .collect();
    (folders + &name.replace('.', "_")).replace('\0', "_")
}
