//! A summary of what a source holds.

use std::collections::BTreeMap;

use feedline_core::{ErrorKind, Result, progress};
use feedline_formats::content::{Content, npy};
use feedline_formats::{LABEL, OpenOptions, Record, ShardInfo};
use serde::Serialize;

use super::sweep::sweep;
use super::verify::Meaning;
use crate::dataset::Dataset;
use crate::fields::catalogue::Field;
use crate::fields::image::{PictureDecoder, catch_panic};
use crate::read::{Located, MemberReader};

/// Samples whose images and arrays are looked at.
const LOOKED_AT: u64 = 64;

#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    pub samples: u64,
    /// Of all the members.
    pub bytes: u64,
    pub members: Vec<MemberFacts>,
    pub classes: Vec<String>,
    /// The samples of each.
    pub class_counts: Vec<u64>,
    pub ignored: u64,
    pub shards: Vec<ShardInfo>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct MemberFacts {
    pub name: String,
    /// The field that reads it: `Image`, `Int`, `Float`, `Text`, `Json`, `Array` or `Bytes`.
    pub field: &'static str,
    pub count: u64,
    pub min_bytes: u64,
    pub max_bytes: u64,
    pub bytes: u64,
    /// The least and the greatest among a few samples: width and height, or an array's axes.
    pub shapes: Option<[Vec<usize>; 2]>,
}

pub fn inspect(sources: &[impl AsRef<str>], options: &OpenOptions) -> Result<Inspection> {
    let data = Dataset::open(sources, vec![Field::Raw], options)?;
    let (part, mut record, mut members) =
        (&data.parts[0], Record::default(), BTreeMap::<&str, MemberFacts>::new());
    let bar = progress::samples(options.progress, "counting", data.len());
    for sample in 0..part.len() {
        if sample.is_multiple_of(1 << 16) {
            options.cancel.check()?;
            bar.set_position(sample);
        }
        let names = &part.shards.list[part.locate(sample, &mut record)].names;
        for (member, name) in
            record.members.iter().map(|member| (member, &names[member.name])).filter(|(_, name)| !name.hidden)
        {
            let facts = members.entry(&name.text).or_insert_with(|| {
                let field = match Meaning::of(name) {
                    Meaning::Image => "Image",
                    Meaning::Number => "Int",
                    Meaning::Json => "Json",
                    Meaning::Array => "Array",
                    Meaning::Unknown if member.range().is_some() => "Bytes",
                    Meaning::Text | Meaning::Unknown => "Text",
                };
                MemberFacts { name: name.text.clone(), field, min_bytes: u64::MAX, ..MemberFacts::default() }
            });
            (facts.count, facts.bytes) = (facts.count + 1, facts.bytes + member.size);
            (facts.min_bytes, facts.max_bytes) =
                (facts.min_bytes.min(member.size), facts.max_bytes.max(member.size));
        }
    }

    let count = part.len().min(LOOKED_AT);
    let few = data.with_field(|_| Field::Key)?;
    sweep(&few.parts[0], (0..count).map(|at| at * part.len() / count), 16, &options.cancel, look, |seen| {
        for (name, shape, field) in seen {
            let Some(facts) = members.get_mut(&name[..]) else { continue };
            facts.field = field.unwrap_or(facts.field);
            if let Some(shape) = shape {
                let [least, most] = facts.shapes.get_or_insert_with(|| [shape.clone(), shape.clone()]);
                let area =
                    |shape: &[usize]| shape.iter().fold(1usize, |area, &axis| area.saturating_mul(axis));
                if area(&shape) < area(least) {
                    *least = shape;
                } else if area(&shape) > area(most) {
                    *most = shape;
                }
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
    counted.or_else(|error| {
        if matches!(error.kind(), ErrorKind::MissingField | ErrorKind::Data) { Ok(()) } else { Err(error) }
    })?;
    let (shards, members) = (data.shards(), members.into_values().collect::<Vec<_>>());
    Ok(Inspection {
        samples: data.len(),
        bytes: members.iter().map(|facts| facts.bytes).sum(),
        members,
        classes,
        class_counts,
        ignored: shards.iter().map(|shard| shard.ignored).sum(),
        shards,
        warnings: data.warnings(),
    })
}

/// A member's name, its shape, and the field that suits it better than its name's.
type Seen = (String, Option<Vec<usize>>, Option<&'static str>);

fn look(reader: &mut MemberReader, _: &mut PictureDecoder, sample: &Located) -> Result<Vec<Seen>> {
    let mut seen = Vec::new();
    for member in sample.members() {
        let name = &sample.shard.names[member.name];
        let meaning = Meaning::of(name);
        if !matches!(meaning, Meaning::Image | Meaning::Array | Meaning::Number) {
            continue;
        }
        let content = match reader.read_gunzipped(sample, member) {
            Err(error) if error.kind() == ErrorKind::Data => continue,
            content => content?,
        };
        let (shape, field) = match (meaning, content) {
            (Meaning::Number, _) => match content.number() {
                Ok(feedline_formats::content::Number::Int(_)) => (None, None),
                Ok(_) => (None, Some("Float")),
                Err(_) => (None, Some("Text")),
            },
            (Meaning::Image, Content::Array(cell)) => {
                (cell.geometry().map(|(width, height, ..)| vec![width, height]), None)
            }
            (Meaning::Image, Content::Bytes(bytes)) => (
                catch_panic(|| feedline_image::size_of(bytes))
                    .ok()
                    .map(|(width, height)| vec![width, height]),
                None,
            ),
            (_, Content::Array(cell)) => (Some(cell.shape.to_vec()), None),
            (_, Content::Bytes(bytes)) => {
                (npy::parse(bytes, &mut Vec::new()).ok().map(|cell| cell.shape.to_vec()), None)
            }
        };
        seen.push((name.text.clone(), shape, field));
    }
    Ok(seen)
}
