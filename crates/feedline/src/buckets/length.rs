//! Chooses each sample's bucket by its length.

use feedline_audio::{Header, MediaFile};
use feedline_core::{Cancel, ErrorKind, Result, option};
use feedline_formats::Record;
use feedline_formats::content::Content;
use feedline_order::bucket_ends;

use super::options::LengthBuckets;
use crate::dataset::Part;
use crate::fields::audio::{AudioCodec, DURATION};
use crate::fields::tokens::TokensCodec;
use crate::metadata::{Measure, read_measures, read_numbers};

const MOST_BUCKETS: usize = 256;

/// The most milliseconds that come of each sound: by its member `duration`, or else by its header.
fn milliseconds(part: &Part, field: usize, codec: &AudioCodec, cancel: &Cancel) -> Result<Vec<u64>> {
    let is_listed = part.shards.list.iter().any(|shard| shard.has(DURATION));
    let mut seconds =
        if is_listed { read_numbers(part, DURATION, cancel)? } else { vec![f64::NAN; part.len() as usize] };
    if seconds.iter().any(|seconds| seconds.is_nan()) {
        let of = |content: Content| Some(Header::of(MediaFile::Bytes(content.bytes().ok()?)).ok()?.seconds());
        let measured = read_measures(
            part,
            &part.fields.selectors[field],
            &Measure { name: "seconds", of: &of },
            cancel,
        )?;
        seconds
            .iter_mut()
            .zip(measured)
            .filter(|(listed, _)| listed.is_nan())
            .for_each(|(listed, own)| *listed = own.max(0.0));
    }
    Ok(seconds.into_iter().map(|seconds| (1000.0 * codec.pipeline.longest(seconds)).ceil() as u64).collect())
}

impl LengthBuckets {
    fn sound<'a>(&self, part: &'a Part) -> Option<&'a AudioCodec> {
        part.fields.codecs.get(self.field).and_then(AudioCodec::of)
    }

    /// The length of each sample, in tokens or milliseconds. That of a damaged one is 0, so that it is reported or skipped in its turn.
    pub(super) fn lengths(&self, part: &Part, cancel: &Cancel) -> Result<Vec<u64>> {
        let codec = match (
            part.fields.codecs.get(self.field).and_then(TokensCodec::of),
            self.sound(part),
            self.count,
        ) {
            (Some(tokens), _, 1..=MOST_BUCKETS) => tokens,
            (_, Some(sound), 1..=MOST_BUCKETS) => return milliseconds(part, self.field, sound, cancel),
            _ => {
                let problem = format!(
                    "it needs an Audio field or a Tokens field that is not packed, and a count from 1 to {MOST_BUCKETS}"
                );
                return Err(ErrorKind::Argument.at("LengthBuckets", problem));
            }
        };
        let (selector, mut record) = (&part.fields.selectors[self.field], Record::default());
        if part.shards.are_token_files() {
            let length = |sample| {
                let shard = &part.shards.list[part.locate(sample, &mut record, cancel)?];
                let stored =
                    selector.pick(&record, shard).and_then(|member| shard.container.tokens_in(member));
                Ok(stored.unwrap_or(0).min(codec.options.max_length.map_or(u64::MAX, |most| most as u64)))
            };
            return (0..part.len()).map(length).collect();
        }
        let of = |content: Content| {
            let mut ids = Vec::new();
            codec.ids_of(content, &mut ids).ok().map(|()| ids.len() as f64)
        };
        let lengths = read_measures(
            part,
            selector,
            &Measure { name: &format!("length of {codec:?}"), of: &of },
            cancel,
        )?;
        Ok(lengths.into_iter().map(|length| length as u64).collect())
    }

    /// The longest length of each bucket, and with a budget the rows that a rank's batch of it has. `part` is any of the dataset's.
    pub(super) fn choose(&self, lengths: &[Vec<u64>], part: &Part) -> Result<(Vec<u64>, Option<Vec<u64>>)> {
        let ends = bucket_ends(&lengths.concat(), self.count);
        let Some(budget) = self.budget else { return Ok((ends, None)) };
        let (unit, remedy) =
            self.sound(part).map_or((1.0, option("max_length")), |_| (1000.0, "RandomCrop".into()));
        let longest = ends[ends.len() - 1] as f64 / unit;
        if longest > budget {
            let problem = format!(
                "a sample of {longest} is over the budget of {budget}. Raise that, or give the field {remedy}"
            );
            return Err(ErrorKind::Argument.at("LengthBuckets", problem));
        }
        let rows = ends.iter().map(|&end| (budget * unit / end.max(1) as f64).max(1.0) as u64).collect();
        Ok((ends, Some(rows)))
    }
}
