//! Assigns samples to shards, and writes one shard.

use std::collections::HashSet;
use std::ops::Range;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_formats::content::Content;
use feedline_formats::names::split_name;
use feedline_formats::tar::{PackNote, TAR_BLOCK, tar_bytes};
use feedline_formats::{LABEL, Member, Name, OpenOptions, Record};
use feedline_image::Downscale;
use feedline_order::Permutation;
use indicatif::ProgressBar;

use crate::dataset::Part;
use crate::fields::image::{PictureDecoder, catch_panic};
use crate::ranks;
use crate::read::{Located, MemberReader};
use crate::tools::samples::map_samples;
use crate::tools::share::Share;
use crate::writer::{ShardWriter, WriterOptions};

#[derive(Clone, Debug)]
pub struct PackOptions {
    /// The most samples in a shard.
    pub max_count: u64,
    /// The most bytes in a shard, counted before any resizing.
    pub max_size: u64,
    /// The seed of the shuffle. With `None`, the samples keep their order.
    pub seed: Option<u64>,
    pub downscale: Option<Downscale>,
    /// Whether to skip a sample that cannot be read or resized, instead of failing.
    pub skip_bad: bool,
    pub threads: Option<usize>,
    pub share: Share,
}

/// The source and settings of one pack.
pub(super) struct Job<'a> {
    pub part: &'a Part,
    pub pattern: &'a str,
    pub open: &'a OpenOptions,
    pub options: &'a PackOptions,
    pub order: Option<Permutation>,
    pub note: PackNote,
    pub bar: ProgressBar,
}

impl Job<'_> {
    /// The source's sample that goes to `position` in the pack.
    pub fn sample(&self, position: u64) -> u64 {
        self.order.as_ref().map_or(position, |order| order.get(position))
    }

    /// Cuts the positions into one range for each shard.
    pub fn plan(&self) -> Result<Vec<Range<u64>>> {
        let overhead = tar_bytes(self.note.to_record().len() as u64 + 40) + 2 * TAR_BLOCK;
        let (mut plan, mut record, mut start, mut size) = (Vec::new(), Record::default(), 0, overhead);
        for position in 0..self.part.len() {
            if position.is_multiple_of(1 << 16) {
                self.open.cancel.check()?;
            }
            let names = &self.part.shards.list
                [self.part.locate(self.sample(position), &mut record, &self.open.cancel)?]
            .names;
            let is_part = |member: &Member| names[member.name].hidden && names[member.name].heading.is_some();
            // A long name takes a header of its own.
            let long_name = if record.key.len() > 80 { tar_bytes(record.key.len() as u64 + 40) } else { 0 };
            let bytes: u64 = record
                .members
                .iter()
                .filter(|member| !is_part(member))
                .map(|member| tar_bytes(member.size) + long_name)
                .sum();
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

    /// Writes and publishes the shard `number`. Returns the errors of the samples that were skipped.
    pub fn write(&self, number: u64, positions: Range<u64>, cancel: &Cancel) -> Result<Vec<String>> {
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
        writer.packed_from = Some(self.source_hash(positions.clone(), cancel)?);
        let skipped = self.samples(positions, cancel, |key, members| writer.write(key, members, cancel))?;
        writer.close(cancel).map(|()| skipped)
    }

    /// Passes the key and members of each sample at `positions` to `sink`. Returns the errors of those that were
    /// skipped.
    pub fn samples(
        &self,
        positions: Range<u64>,
        cancel: &Cancel,
        mut sink: impl FnMut(&str, &[(&str, &[u8])]) -> Result<()>,
    ) -> Result<Vec<String>> {
        let (mut keys, mut skipped) = (HashSet::new(), Vec::new());
        // Gives a sample's key and members, or else the error for which it is skipped.
        let read = |reader: &mut MemberReader, pictures: &mut PictureDecoder, sample: &Located| match self
            .members(reader, pictures, sample)
        {
            Ok(members) => Ok(Ok((to_tar_key(&sample.record.key), members))),
            Err(error) if error.kind() != ErrorKind::Data => Err(error),
            Err(error) if self.options.skip_bad => Ok(Err(error.to_string())),
            Err(error) => Err(error.reworded(format!("{error}. Pass --skip-bad to go on without it"))),
        };
        let threads = self.options.threads.unwrap_or_else(ranks::share_of_cores);
        let samples = positions.map(|position| self.sample(position));
        map_samples(self.part, samples, threads, cancel, read, |sample| {
            self.bar.inc(1);
            let Ok((key, members)) = sample.map_err(|problem| skipped.push(problem)) else { return Ok(()) };
            let is_usable = |key: &String| {
                let reads_back = |name: &str| split_name(format!("{key}.{name}").as_bytes()).is_some();
                !keys.contains(key) && members.iter().all(|(name, _)| reads_back(name))
            };
            // Samples from different shards or folders may have the same key, and then get a numeric suffix.
            let with_suffixes = (keys.len()..).map(|suffix| format!("{key}-{suffix}"));
            let key = std::iter::once(key.clone()).chain(with_suffixes).find(is_usable).unwrap_or(key);
            sink(&key, &members.iter().map(|(name, bytes)| (&name[..], &bytes[..])).collect::<Vec<_>>())?;
            keys.insert(key);
            Ok(())
        })?;
        Ok(skipped)
    }

    /// Reads the names and bytes of a sample's members, and shrinks its images if the options ask for that.
    fn members(
        &self,
        reader: &mut MemberReader,
        pictures: &mut PictureDecoder,
        sample: &Located,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let mut members = Vec::new();
        let (is_table, name_of) =
            (sample.shard.container.is_table(), |member: &Member| &sample.shard.names[member.name]);
        // A table's label is only another name for one of its columns.
        let label = sample
            .record
            .members
            .iter()
            .filter(|member| is_table && name_of(member).hidden && name_of(member).text == LABEL);
        for member in sample.members().chain(label) {
            let name = name_of(member);
            if is_table && matches!(reader.read(sample, member)?, Content::Null) {
                continue;
            }
            let mut bytes = reader.read_as_file(sample, member)?;
            // A TFRecord's label is a list of one number.
            if is_table
                && name.text == LABEL
                && let Ok(number) = Content::Bytes(&bytes).number()
            {
                bytes = number.to_string().into();
            }
            if let Some(downscale) = self.options.downscale.filter(|_| name.is_image) {
                let smaller =
                    catch_panic(|| downscale.run(&bytes, reader.context.max_pixels, &mut pictures.scratch));
                bytes = smaller.map_err(|problem| sample.bad(member, problem))?.unwrap_or(bytes);
            }
            let mut text = name.text.replace(['/', '\0'], "_");
            if is_table && name.is_image && !Name::new(text.clone()).is_image {
                text += if bytes.starts_with(b"\x89PNG") { ".png" } else { ".jpg" };
            }
            members.push((text, bytes));
        }
        Ok(members)
    }
}

/// Changes `key` as little as it takes to be read back from a tar, and to be extracted within its folder.
fn to_tar_key(key: &[u8]) -> String {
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
