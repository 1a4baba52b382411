//! The `inspect` command, which summarises what a source holds.

use std::collections::BTreeMap;

use feedline_core::{ErrorKind, Result, progress};
use feedline_formats::content::{Content, Number, npy};
use feedline_formats::{LABEL, Member, Name, OpenOptions, Record, Selector, ShardInfo};
use serde::Serialize;

use super::media_facts::{MediaFacts, probe_media};
use super::member_kind::MemberKind;
use super::samples::map_samples;
use crate::dataset::Dataset;
use crate::fields::catalogue::Field;
use crate::fields::image::{PictureDecoder, catch_panic};
use crate::read::{Located, MemberReader};

/// The number of samples whose images, arrays and numbers are read, to learn their shapes and types.
const PROBED_SAMPLES: u64 = 64;
/// What a probe gives in place of a field for a null.
const NULL: &str = "null";

#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    pub samples: u64,
    /// The total size of all members.
    pub bytes: u64,
    pub members: Vec<MemberFacts>,
    pub classes: Vec<String>,
    /// The number of samples in each class.
    pub class_counts: Vec<u64>,
    pub ignored: u64,
    pub shards: Vec<ShardInfo>,
    pub warnings: Vec<String>,
}

/// Statistics of all the members that have one name.
#[derive(Clone, Debug, Default, Serialize)]
pub struct MemberFacts {
    pub name: String,
    /// The field that reads it: `Image`, `Audio`, `Video`, `Tokens`, `Int`, `Float`, `Text`, `Json`, `Array` or `Bytes`.
    pub field: &'static str,
    pub count: u64,
    pub min_bytes: u64,
    pub max_bytes: u64,
    pub bytes: u64,
    /// The smallest and largest shape among the probed samples: an image's width and height, or an array's axes.
    pub shapes: Option<[Vec<usize>; 2]>,
    /// Whether a probed cell of a table was null.
    pub has_nulls: bool,
}

impl MemberFacts {
    fn new(name: &Name, member: &Member) -> Self {
        let field = match MemberKind::of(name) {
            MemberKind::Image => "Image",
            MemberKind::Sound => "Audio",
            MemberKind::Video => "Video",
            MemberKind::Number => "Int",
            MemberKind::Json => "Json",
            MemberKind::Array => "Array",
            MemberKind::Unknown if member.range().is_some() => "Bytes",
            MemberKind::Text | MemberKind::Unknown => "Text",
            MemberKind::Cell => "Json",
        };
        Self { name: name.text.clone(), field, min_bytes: u64::MAX, ..Self::default() }
    }

    fn add_size(&mut self, size: u64) {
        self.count += 1;
        self.bytes += size;
        self.min_bytes = self.min_bytes.min(size);
        self.max_bytes = self.max_bytes.max(size);
    }

    fn add_shape(&mut self, shape: Vec<usize>) {
        let [smallest, largest] = self.shapes.get_or_insert_with(|| [shape.clone(), shape.clone()]);
        let area = |shape: &[usize]| shape.iter().fold(1usize, |area, &axis| area.saturating_mul(axis));
        if area(&shape) < area(smallest) {
            *smallest = shape;
        } else if area(&shape) > area(largest) {
            *largest = shape;
        }
    }
}

pub fn inspect(sources: &[impl AsRef<str>], options: &OpenOptions) -> Result<Inspection> {
    inspect_with_media(sources, options).map(|(inspection, _)| inspection)
}

/// Also gives the facts of each member that is a sound or a video.
#[doc(hidden)]
pub fn inspect_with_media(
    sources: &[impl AsRef<str>],
    options: &OpenOptions,
) -> Result<(Inspection, BTreeMap<String, MediaFacts>)> {
    let data = Dataset::open(sources, vec![Field::Raw], options)?;
    let (part, mut record) = (&data.parts[0], Record::default());
    let mut members = BTreeMap::<&str, MemberFacts>::new();
    let bar = progress::samples(options.progress, "counting", data.len());
    for sample in 0..part.len() {
        if sample.is_multiple_of(1 << 16) {
            options.cancel.check()?;
            bar.set_position(sample);
        }
        let names = &part.shards.list[part.locate(sample, &mut record, &options.cancel)?].names;
        for member in record.members.iter().filter(|member| !names[member.name].hidden) {
            let name = &names[member.name];
            members.entry(&name.text).or_insert_with(|| MemberFacts::new(name, member)).add_size(member.size);
        }
    }

    let count = part.len().min(PROBED_SAMPLES);
    let keys_only = data.with_field(|_| Field::Key)?;
    // Each probe of a table may cost a whole row group, so there they lie together.
    let spread = if part.shards.are_all_in_units { count } else { part.len() };
    let mut media = BTreeMap::new();
    let probe_all = |reader: &mut MemberReader, _: &mut PictureDecoder, sample: &Located| {
        Ok((probe(reader, sample)?, probe_media(reader, sample)))
    };
    let evenly_spaced = (0..count).map(|at| at * spread / count);
    map_samples(&keys_only.parts[0], evenly_spaced, 16, &options.cancel, probe_all, |(probes, played)| {
        for (name, one) in played {
            media.entry(name).and_modify(|all: &mut MediaFacts| all.widen(&one)).or_insert(one);
        }
        for (name, shape, field) in probes {
            let Some(facts) = members.get_mut(&name[..]) else { continue };
            facts.has_nulls |= field == Some(NULL);
            facts.field = match (facts.field, field) {
                (known @ "Float", Some("Int"))
                | (known @ "Text", Some("Int" | "Float"))
                | (known, None | Some(NULL)) => known,
                (_, Some(found)) => found,
            };
            if let Some(shape) = shape {
                facts.add_shape(shape);
            }
        }
        Ok(())
    })?;

    let classes = data.classes(&options.cancel)?;
    let mut class_counts = vec![0; classes.len()];
    let counted = part.labels(LABEL, &options.cancel, |label| {
        let count = label.ok().and_then(|label| class_counts.get_mut(usize::try_from(label).ok()?));
        count.map(|count| *count += 1).is_some()
    });
    // A source with no labels, or with bad ones, still gets its summary.
    counted.or_else(|error| {
        if matches!(error.kind(), ErrorKind::MissingField | ErrorKind::Data) { Ok(()) } else { Err(error) }
    })?;
    let (shards, members) = (data.shards(), members.into_values().collect::<Vec<_>>());
    let inspection = Inspection {
        samples: data.len(),
        bytes: members.iter().map(|facts| facts.bytes).sum(),
        members,
        classes,
        class_counts,
        ignored: shards.iter().map(|shard| shard.ignored).sum(),
        shards,
        warnings: data.warnings(),
    };
    Ok((inspection, media))
}

/// A member's name, its shape, and a field that suits its content better than the one its name suggests.
type Probe = (String, Option<Vec<usize>>, Option<&'static str>);

fn probe(reader: &mut MemberReader, sample: &Located) -> Result<Vec<Probe>> {
    let mut probes = Vec::new();
    for member in sample.members() {
        let name = &sample.shard.names[member.name];
        let kind = MemberKind::of(name);
        if sample.shard.kind == "tokens" {
            probes.push((name.text.clone(), None, Some("Tokens")));
            continue;
        } else if kind == MemberKind::Cell {
            probes.extend(probe_cell(reader, sample, member).ok().flatten());
            continue;
        } else if !matches!(kind, MemberKind::Image | MemberKind::Array | MemberKind::Number) {
            continue;
        }
        let content = match reader.read_gunzipped(sample, member) {
            Err(error) if error.kind() == ErrorKind::Data => continue,
            content => content?,
        };
        let (shape, field) = match (kind, content) {
            (MemberKind::Number, _) => match content.number() {
                Ok(Number::Int(_)) => (None, None),
                Ok(_) => (None, Some("Float")),
                Err(_) => (None, Some("Text")),
            },
            (MemberKind::Image, Content::Array(array)) => {
                (array.geometry().map(|(width, height, ..)| vec![width, height]), None)
            }
            (MemberKind::Image, Content::Bytes(bytes)) => {
                let size = catch_panic(|| feedline_image::size_of(bytes)).ok();
                (size.map(|(width, height)| vec![width, height]), None)
            }
            (_, Content::Array(array)) => (Some(array.shape.to_vec()), None),
            (_, Content::Bytes(bytes)) => {
                (npy::parse(bytes, &mut Vec::new()).ok().map(|array| array.shape.to_vec()), None)
            }
            _ => (None, None),
        };
        probes.push((name.text.clone(), shape, field));
    }
    Ok(probes)
}

fn probe_cell(reader: &mut MemberReader, sample: &Located, member: &Member) -> Result<Option<Probe>> {
    let (name, is_text) = (sample.name_of(member), |bytes| str::from_utf8(bytes).is_ok());
    let number = |content: Content| {
        content.number().map(|number| if matches!(number, Number::Int(_)) { "Int" } else { "Float" })
    };
    let (shape, field) = match reader.read_cell(sample, member, &Selector::exactly(name))? {
        Content::Null | Content::Bytes([]) => (None, NULL),
        Content::Array(array) if !array.shape.is_empty() => (Some(array.shape.to_vec()), "Array"),
        Content::Json([b'"', ..]) => (None, "Text"),
        Content::Bytes(bytes) if !is_text(bytes) => (None, "Bytes"),
        Content::Bytes(_) if sample.shard.kind != "csv" => (None, "Text"),
        text @ Content::Bytes(_) => (None, number(text).unwrap_or("Text")),
        other => (None, number(other).unwrap_or("Json")),
    };
    Ok(Some((name.into(), shape, Some(field))))
}
