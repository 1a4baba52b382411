//! The `verify` command, which decodes a whole dataset to find every bad sample.

use std::sync::OnceLock;

use feedline_audio::Sound;
use feedline_core::{ErrorKind, Result, progress};
use feedline_formats::content::{Content, npy, parse_json, parse_text};
use feedline_formats::encoding::DEFAULT_CHARSET;
use feedline_formats::tar::unfinished_packs;
use feedline_formats::{LABEL, Member, Name, OpenOptions, Recognised, Record, Selector, ShardSet};
use feedline_image::{Mode, Pipeline, Run};
use feedline_store::Store;
use serde::Serialize;

use super::member_kind::MemberKind;
use super::samples::map_samples;
use crate::dataset::Dataset;
use crate::fields::catalogue::Field;
use crate::fields::image::PictureDecoder;
use crate::fields::set::FieldSet;
use crate::fields::video::Timeline;
use crate::ranks;
use crate::read::{Located, MemberReader, ReadContext};

/// A bad sample or, if there is no key, a source that cannot be opened.
#[derive(Clone, Debug, Serialize)]
pub struct Fault {
    pub url: Option<String>,
    pub key: Option<String>,
    pub error: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Verification {
    pub samples: u64,
    pub bad: Vec<Fault>,
    pub warnings: Vec<String>,
}

/// Reads every member, and decodes those whose ending names a known kind. Only a storage error stops it.
pub fn verify(
    sources: &[impl AsRef<str>],
    options: &OpenOptions,
    threads: Option<usize>,
) -> Result<Verification> {
    let store = Store::new(&options.storage);
    let (mut report, mut list) = (Verification::default(), Vec::new());
    let fields = FieldSet::new(vec![Field::Raw])?;
    let Recognised { sources, folders, warnings } =
        feedline_formats::recognise(&store, sources, options, &fields.selectors)?;
    report.warnings = warnings;
    for shard in feedline_formats::open_all(&store, &sources, options, &fields.selectors, None)?.shards {
        match shard {
            Ok(shard) => list.push(shard),
            Err(error) => report.bad.push(Fault { url: None, key: None, error: error.to_string() }),
        }
    }
    if report.bad.is_empty() {
        report.warnings.extend(unfinished_packs(&folders, &list));
    } else if list.iter().all(|shard| shard.samples == 0) {
        return Ok(report);
    }
    let data =
        Dataset::of_shards(ShardSet::new(store, list, options, &fields.selectors)?, fields, &options.cancel)?;
    report.warnings.extend(data.warnings());
    report.samples = data.len();

    let (part, mut record, mut counts) = (&data.parts[0], Record::default(), [0; 2]);
    for sample in 0..part.len() {
        let shard = &part.shards.list[part.locate(sample, &mut record, &options.cancel)?];
        for (count, has) in counts.iter_mut().zip(has_image_and_label(&record, &shard.names)) {
            *count += u64::from(has);
        }
    }
    // If at least half the samples have an image, or a label, then all should.
    let expected = counts.map(|count| 2 * count >= part.len());
    let unchecked = OnceLock::new();
    let check = |reader: &mut MemberReader, pictures: &mut PictureDecoder, sample: &Located| {
        let has = has_image_and_label(sample.record, &sample.shard.names);
        let checked = match (0..2).find(|&at| expected[at] && !has[at]) {
            Some(at) => {
                let problem =
                    format!("it lacks {}, which the other samples have", ["an image", "a label"][at]);
                Err(ErrorKind::Data.at(sample.place(), problem))
            }
            None => sample.members().try_for_each(|member| decode(reader, pictures, sample, member)),
        };
        match checked {
            Err(error) if error.kind() == ErrorKind::Data => Ok(Some(Fault {
                url: Some(sample.shard.location.url()),
                key: Some(String::from_utf8_lossy(&sample.record.key).into()),
                error: error.to_string(),
            })),
            // PyAV is not installed.
            Err(error) if error.kind() == ErrorKind::Argument => {
                unchecked.get_or_init(|| format!("some files were not decoded, since {error}"));
                Ok(None)
            }
            checked => checked.map(|()| None),
        }
    };
    let bar = progress::samples(options.progress, "verifying", data.len());
    let threads = threads.unwrap_or_else(ranks::share_of_cores);
    map_samples(part, 0..part.len(), threads, &options.cancel, check, |fault| {
        report.bad.extend(fault);
        bar.inc(1);
        Ok(())
    })?;
    report.warnings.extend(unchecked.into_inner());
    Ok(report)
}

fn has_image_and_label(record: &Record, names: &[Name]) -> [bool; 2] {
    let mut names = record.members.iter().map(|member| &names[member.name]);
    [names.clone().any(|name| name.is_image), names.any(|name| name.text == LABEL)]
}

fn decode_media(
    reader: &mut MemberReader,
    sample: &Located,
    member: &Member,
    kind: MemberKind,
) -> Result<()> {
    let (ReadContext { max_pixels, max_samples, .. }, selector) =
        (reader.context.clone(), Selector::exactly(sample.name_of(member)));
    let decoded = reader.with_media(sample, member, &selector, |file| match kind {
        MemberKind::Video => Timeline::of(file, Some(max_pixels)).map(drop),
        _ => Sound::open(file, max_samples)?.verify(),
    });
    decoded.map_err(|error| sample.placed(Some(member), error))
}

fn decode(
    reader: &mut MemberReader,
    pictures: &mut PictureDecoder,
    sample: &Located,
    member: &Member,
) -> Result<()> {
    let max_pixels = reader.context.max_pixels;
    let name = &sample.shard.names[member.name];
    if let kind @ (MemberKind::Sound | MemberKind::Video) = MemberKind::of(name) {
        return decode_media(reader, sample, member, kind);
    } else if name.is_composite && !name.is_image {
        // Its fields are read apart, in smaller units.
        let parts =
            sample.record.members.iter().filter(|part| sample.shard.names[part.name].heading == name.heading);
        return parts
            .filter(|part| sample.shard.names[part.name].is_raw())
            .try_for_each(|part| reader.read_value(sample, part).map(drop));
    } else if MemberKind::of(name) == MemberKind::Cell && sample.record.inline_content(member).is_none() {
        return reader.read_value(sample, member).map(drop);
    }
    let content = reader.read_gunzipped(sample, member)?;
    let Content::Bytes(bytes) = content else { return Ok(()) };
    let mut as_image = |mode: Mode| {
        let mut pipeline = Pipeline::default();
        (pipeline.mode, pipeline.is_strict) = (mode, true);
        pictures.decode(content, &pipeline, Run { max_pixels, ..Run::default() }).map(drop)
    };
    let decoded = match MemberKind::of(name) {
        MemberKind::Image => as_image(Mode::Rgb).or_else(|problem| as_image(Mode::F).map_err(|_| problem)),
        // A label list's own labels were checked when it was read, and may be several numbers.
        MemberKind::Number if member.range().is_some() => content.number().map(drop),
        MemberKind::Text => parse_text(bytes, DEFAULT_CHARSET).map(drop),
        MemberKind::Json => parse_json(bytes).map(drop),
        MemberKind::Array => npy::parse(bytes, &mut Vec::new()).map(drop),
        _ => Ok(()),
    };
    decoded.map_err(|problem| sample.bad(member, problem))
}
