//! Chooses each sample's bucket by its length.

use feedline_core::{Cancel, ErrorKind, Result, option};
use feedline_formats::Record;
use feedline_formats::content::Content;
use feedline_order::bucket_ends;

use super::options::LengthBuckets;
use crate::dataset::Part;
use crate::fields::tokens::TokensCodec;
use crate::metadata::{Measure, read_measures};

const MOST_BUCKETS: usize = 256;

impl LengthBuckets {
    /// The length of each sample. That of a damaged one is 0, so that it is reported or skipped in its turn.
    pub(super) fn lengths(&self, part: &Part, cancel: &Cancel) -> Result<Vec<u64>> {
        let codec = part.fields.codecs.get(self.field).and_then(TokensCodec::of);
        let Some(codec) = codec.filter(|_| (1..=MOST_BUCKETS).contains(&self.count)) else {
            let problem =
                format!("it needs a Tokens field that is not packed, and a count from 1 to {MOST_BUCKETS}");
            return Err(ErrorKind::Argument.at("LengthBuckets", problem));
        };
        let (selector, mut record) = (&part.fields.selectors[self.field], Record::default());
        if part.shards.are_token_files() {
            let length = |sample| {
                let shard = &part.shards.list[part.locate(sample, &mut record)];
                let stored =
                    selector.pick(&record, shard).and_then(|member| shard.container.tokens_in(member));
                stored.unwrap_or(0).min(codec.options.max_length.map_or(u64::MAX, |most| most as u64))
            };
            return Ok((0..part.len()).map(length).collect());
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

    /// The longest length of each bucket, and with a budget the rows that a rank's batch of it has.
    pub(super) fn choose(&self, lengths: &[Vec<u64>]) -> Result<(Vec<u64>, Option<Vec<u64>>)> {
        let ends = bucket_ends(&lengths.concat(), self.count);
        let Some(budget) = self.budget else { return Ok((ends, None)) };
        match ends[ends.len() - 1] {
            longest if longest as f64 > budget => Err(ErrorKind::Argument.at(
                "LengthBuckets",
                format!(
                    "a sample of {longest} is over the budget of {budget}. Raise that, or give the field {}",
                    option("max_length")
                ),
            )),
            _ => Ok((
                ends.clone(),
                Some(ends.iter().map(|&end| (budget / end.max(1) as f64).max(1.0) as u64).collect()),
            )),
        }
    }
}
