//! Decoding everything, to find each bad sample.

use feedline_core::{Error, ErrorKind, Result, progress};
use feedline_formats::content::{Content, npy, parse_json, parse_text};
use feedline_formats::encoding::DEFAULT_CHARSET;
use feedline_formats::{LABEL, Member, OpenOptions, Recognised, Record, ShardSet};
use feedline_image::{Mode, Pipeline};
use feedline_store::Store;
use serde::Serialize;

use super::sweep::sweep;
use crate::dataset::Dataset;
use crate::fields::catalogue::Field;
use crate::fields::image::PictureDecoder;
use crate::fields::set::FieldSet;
use crate::ranks;
use crate::read::{Located, MemberReader};

/// A bad sample or, with no key, a source that cannot be opened.
#[derive(Clone, Debug, Serialize)]
pub struct Fault {
    pub url: Option<String>,
    pub key: Option<String>,
    pub error: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Verdict {
    pub samples: u64,
    pub bad: Vec<Fault>,
    pub warnings: Vec<String>,
}

/// What a member's name says that it holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    Image,
    Number,
    Text,
    Json,
    Array,
    Unknown,
}

impl Meaning {
    pub fn of(name: &feedline_formats::Name) -> Self {
        match name.text.strip_suffix(".gz").unwrap_or(&name.text).rsplit('.').next().unwrap_or_default() {
            "npy" => Self::Array,
            _ if name.is_image => Self::Image,
            "cls" | "cls2" | "index" | "inx" | "coarse" => Self::Number,
            "txt" | "text" | "transcript" => Self::Text,
            "json" | "jsn" => Self::Json,
            _ => Self::Unknown,
        }
    }
}

/// Reads every member, and decodes those whose ending says how. Only a fault of the store stops it.
pub fn verify(sources: &[impl AsRef<str>], options: &OpenOptions, threads: Option<usize>) -> Result<Verdict> {
    let (store, mut verdict, mut list) = (Store::new(&options.storage), Verdict::default(), Vec::new());
    let fields = FieldSet::new(vec![Field::Raw])?;
    let Recognised { sources, folders, warnings } =
        feedline_formats::recognise(&store, sources, options, &fields.selectors)?;
    verdict.warnings = warnings;
    for shard in feedline_formats::open_all(&store, &sources, options, &fields.selectors, true)?.shards {
        match shard {
            Ok(shard) => list.push(shard),
            Err(error) => verdict.bad.push(Fault { url: None, key: None, error: error.to_string() }),
        }
    }
    if verdict.bad.is_empty() {
        verdict.warnings.extend(feedline_formats::unfinished_packs(&folders, &list));
    } else if list.iter().all(|shard| shard.samples == 0) {
        return Ok(verdict);
    }
    let data = Dataset::of_shards(ShardSet::new(store, list, options, &fields.selectors)?, fields)?;
    verdict.warnings.extend(data.warnings());
    verdict.samples = data.len();

    // What at least half the samples have, all should.
    let (part, mut record, mut counts) = (&data.parts[0], Record::default(), [0; 2]);
    let has = |record: &Record, names: &[feedline_formats::Name]| {
        let mut names = record.members.iter().map(|member| &names[member.name]);
        [names.clone().any(|name| name.is_image), names.any(|name| name.text == LABEL)]
    };
    for sample in 0..part.len() {
        let number = part.locate(sample, &mut record);
        counts
            .iter_mut()
            .zip(has(&record, &part.shards.list[number].names))
            .for_each(|(count, has)| *count += u64::from(has));
    }
    let check = |reader: &mut MemberReader, work: &mut PictureDecoder, sample: &Located| {
        let mut lacks =
            ["an image", "a label"].into_iter().zip(counts).zip(has(sample.record, &sample.shard.names));
        let checked =
            match lacks.find(|((_, count), has)| !has && 2 * count >= part.len()) {
                Some(((what, _), _)) => Err(ErrorKind::Data
                    .at(sample.place(), format!("it lacks {what}, which the other samples have"))),
                None => sample.members().try_for_each(|member| decode(reader, work, sample, member)),
            };
        let fault = |error: Error| Fault {
            url: Some(sample.shard.location.url()),
            key: Some(String::from_utf8_lossy(&sample.record.key).into()),
            error: error.to_string(),
        };
        checked.map(|()| None).or_else(|error| {
            if error.kind() == ErrorKind::Data { Ok(Some(fault(error))) } else { Err(error) }
        })
    };
    let (bar, threads) = (
        progress::samples(options.progress, "verifying", data.len()),
        threads.unwrap_or_else(ranks::share_of_cores),
    );
    sweep(part, 0..part.len(), threads, &options.cancel, check, |fault| {
        verdict.bad.extend(fault);
        bar.inc(1);
        Ok(())
    })?;
    Ok(verdict)
}

fn decode(
    reader: &mut MemberReader,
    work: &mut PictureDecoder,
    sample: &Located,
    member: &Member,
) -> Result<()> {
    let max_pixels = reader.context.max_pixels;
    let content = reader.read_gunzipped(sample, member)?;
    let Content::Bytes(bytes) = content else { return Ok(()) };
    let mut as_picture = |mode: Mode| {
        let mut pipeline = Pipeline::default();
        pipeline.mode = mode;
        work.decode(content, &pipeline, None, 0, max_pixels).map(drop)
    };
    let decoded = match Meaning::of(&sample.shard.names[member.name]) {
        Meaning::Image => as_picture(Mode::Rgb).or_else(|problem| as_picture(Mode::F).map_err(|_| problem)),
        // A label list's own labels were checked when it was read, and may be several numbers.
        Meaning::Number if member.range().is_some() => content.number().map(drop),
        Meaning::Text => parse_text(bytes, DEFAULT_CHARSET).map(drop),
        Meaning::Json => parse_json(bytes).map(drop),
        Meaning::Array => npy::parse(bytes, &mut Vec::new()).map(drop),
        Meaning::Number | Meaning::Unknown => Ok(()),
    };
    decoded.map_err(|problem| sample.bad(member, problem))
}
