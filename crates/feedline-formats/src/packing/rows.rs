//! The container whose samples are rows of one length, packed from the documents of token files.
//!
//! Rows are packed anew in each **round**. Sample `row + round * rows` is that row of that round, and round 0 keeps the
//! documents in their order.

use std::ops::Range;
use std::sync::Arc;

use feedline_core::{Cancel, DecodeError, ErrorKind, Result};
use feedline_order::{Rng, hash};
use feedline_store::Object;
use serde::{Deserialize, Serialize};

use super::fitted::Fitted;
use super::stream::{Span, Stream};
use crate::container::Container;
use crate::content::Content;
use crate::digest::Digest;
use crate::record::{Member, Record};
use crate::shard::{Name, Shard};
use crate::shard_set::ShardSet;
use crate::tokens::{LABELS, TOKENS, VOLUME_BITS, check_located, unlocated};

/// The member with the length of each document of a row, as a `u32`. A row has [`TOKENS`] once for each place that it reads.
pub const LENGTHS: &str = "lengths";
const MOST_FILES: usize = 1 << (63 - VOLUME_BITS);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PackMode {
    /// Cuts the stream of documents into rows.
    #[default]
    Concat,
    /// Keeps each document whole, unless it is longer than a row, and pads the rest.
    Fit,
}

/// What becomes of the tokens in one epoch of a packed dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Packing {
    pub documents: u64,
    /// The tokens of all documents.
    pub tokens: u64,
    /// Those that fill no row, and are left out. There are fewer than a row holds.
    pub remainder: u64,
    /// The places in rows that hold no token.
    pub padding: u64,
}

struct PackedRows {
    stream: Stream,
    length: u64,
    rows: u64,
    fitted: Option<Fitted>,
}

impl PackedRows {
    fn each_in_row(&self, sample: u64, mut visit: impl FnMut(Span)) -> Result<()> {
        let (row, round, total) = (sample % self.rows, sample / self.rows, self.stream.tokens);
        if let Some(fitted) = &self.fitted {
            return fitted.each_in_row(&self.stream, row, round, visit);
        }
        // The cuts move by less than a row, so that a row stays where it is stored. The last may wrap round to the start.
        let shift = if round == 0 { 0 } else { Rng::new(hash(&[round])).below(self.length) };
        let (start, end) = (row * self.length + shift, (row + 1) * self.length + shift);
        self.stream.each_within(start..end.min(total), |_, span| visit(span))?;
        self.stream.each_within(0..end.saturating_sub(total), |_, span| visit(span))
    }
}

impl Container for PackedRows {
    fn samples(&self) -> u64 {
        self.rows
    }

    fn locate(&self, sample: u64, record: &mut Record) {
        record.start_numbered(b"row ", sample % self.rows);
        let (mut lengths, mut places) = (Vec::new(), Vec::<Span>::new());
        let located = self.each_in_row(sample, |span| {
            lengths.push((span.tokens.end - span.tokens.start) as u32);
            match places.last_mut() {
                Some(last) if (last.shard, last.tokens.end) == (span.shard, span.tokens.start) => {
                    last.tokens.end = span.tokens.end
                }
                _ => places.push(span),
            }
        });
        if located.is_err() {
            return record.members.push(unlocated(0, sample));
        }
        let members = places
            .into_iter()
            .flat_map(|Span { shard, tokens }| self.stream.file(shard).members(tokens, 2 * shard as u64));
        record.members.extend(members);
        let lengths = record.inline(2, bytemuck::cast_slice(&lengths));
        record.members.push(lengths);
    }

    fn volume(&self, address: u64) -> Option<(&Object, u64)> {
        self.stream.file((address >> VOLUME_BITS) as usize / 2).volume(address)
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        stored: &'a [u8],
        _: &'a mut Vec<u8>,
        _: u64,
    ) -> Result<Content<'a>, DecodeError> {
        check_located(member, |sample| self.each_in_row(sample, drop))?;
        self.stream
            .file((member.range().unwrap_or_default().start >> VOLUME_BITS) as usize / 2)
            .array(member, stored)
    }

    fn has_exact_names(&self) -> bool {
        true
    }
}

/// Packs the documents in `runs` of the token files `shards` into rows of `length`. `selection` is a hash of the runs.
pub fn pack_rows(
    shards: &Arc<ShardSet>,
    (runs, selection): (impl Iterator<Item = Range<u64>> + Clone, u64),
    length: u32,
    mode: PackMode,
    cancel: &Cancel,
) -> Result<(ShardSet, Packing)> {
    let (location, documents) = (&shards.list[0].location, runs.clone().map(|run| run.end - run.start).sum());
    if shards.list.len() > MOST_FILES {
        return Err(
            ErrorKind::Argument.at(location, format!("at most {MOST_FILES} files can be packed. Join some"))
        );
    }
    let stream = Stream::new(shards, runs)?;
    let fitted =
        (mode == PackMode::Fit).then(|| Fitted::new(&stream, length, selection, cancel)).transpose()?;
    let (tokens, length) = (stream.tokens, u64::from(length));
    let rows = fitted.as_ref().map_or(tokens / length, Fitted::rows);
    if rows == 0 {
        return Err(ErrorKind::Argument
            .at(location, format!("its {tokens} tokens fill no row of {length}. Pack shorter rows")));
    }
    let packing = Packing {
        documents,
        tokens,
        remainder: tokens.saturating_sub(rows * length),
        padding: (rows * length).saturating_sub(tokens),
    };
    // The size is reckoned at two bytes a token whatever the type, so that the same tokens have the same order.
    let (bytes, identity) = (2 * tokens, [shards.digest, selection, length, mode as u64]);
    let shard = Shard {
        names: [TOKENS, LABELS, LENGTHS].map(|name| Name::new(name.into())).into(),
        bytes,
        ..Shard::unmeasured(location, "packed", PackedRows { stream, length, rows, fitted })
    };
    Ok((shards.derived(shard, Digest::hash(bytemuck::cast_slice(&identity)).sum), packing))
}
