//! The units of a table's columns, and the blocks of rows that follow them.

use std::ops::Range;

use crate::shard::Units;

/// A block of about this size makes a request whose time is mostly transfer.
const BLOCK_BYTES: u64 = 768 << 10;
/// A block is at least so many times the size of the spans that it shares with its neighbours, which are fetched twice.
const SHARED_FACTOR: u64 = 8;

/// Rows of one column that are stored together, and can be decoded by themselves.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub rows: Range<u64>,
    pub stored: Range<u64>,
    /// An estimate of the decoded size.
    pub memory: u64,
    /// The number of the row group or record batch.
    pub group: usize,
}

impl Span {
    fn len(&self) -> u64 {
        self.stored.end - self.stored.start
    }
}

/// The spans of `column` that hold any of `rows`.
fn overlapping(column: &[Span], rows: Range<u64>) -> &[Span] {
    let rest = &column[column.partition_point(|span| span.rows.end <= rows.start)..];
    &rest[..rest.partition_point(|span| span.rows.start < rows.end)]
}

/// Cuts a table into blocks where the spans of each group's heaviest column end. `columns` share no stored bytes.
///
/// Saved states depend on the result, and the fields must have no part in it.
pub(super) fn cut_into_blocks(columns: &[&[Span]], largest: Vec<u64>) -> Units {
    let (mut starts, mut start, mut bytes) = (Vec::new(), 0, 0);
    let size = |spans: &[Span]| spans.iter().map(Span::len).sum::<u64>();
    let mut rest = columns.to_vec();
    while let Some(group) = rest.first().and_then(|spans| spans.first()).map(|span| span.group) {
        let take = |spans: &mut &'_ [Span]| spans.partition_point(|span| span.group == group);
        let mut chunks: Vec<_> = rest
            .iter_mut()
            .filter_map(|spans| {
                let count = take(spans);
                spans.split_off(..count)
            })
            .collect();
        chunks.sort_by_key(|spans| size(spans));
        let Some((heaviest, others)) = chunks.split_last() else { break };
        let shared: u64 = others.iter().map(|spans| size(spans) / spans.len() as u64).sum();
        for (left, span) in (0..heaviest.len()).rev().zip(*heaviest) {
            bytes += span.len() + if left == 0 { others.iter().map(|spans| size(spans)).sum() } else { 0 };
            if bytes >= BLOCK_BYTES.max(if left == 0 { 0 } else { SHARED_FACTOR * shared }) {
                starts.push(std::mem::replace(&mut start, span.rows.end));
                bytes = 0;
            }
        }
    }
    let total = columns.first().and_then(|spans| spans.last()).map_or(0, |span| span.rows.end);
    starts.extend((start < total).then_some(start));
    let weighed = starts.iter().zip(starts.iter().skip(1).chain([&total])).map(|(&start, &end)| {
        let spans = columns.iter().flat_map(|column| overlapping(column, start..end));
        spans.map(|span| u128::from(span.memory)).sum::<u128>() * u128::from(end - start)
    });
    Units {
        block_memory: (weighed.sum::<u128>() / u128::from(total.max(1))) as u64,
        block_starts: starts,
        largest,
    }
}
