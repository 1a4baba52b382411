//! Some documents of some token files, seen as one stream of tokens.

use std::ops::Range;
use std::sync::Arc;

use feedline_core::{ErrorKind, Result, memory};

use crate::shard_set::ShardSet;
use crate::tokens::TokenFile;

/// Tokens that lie together in one file.
#[derive(Clone)]
pub(super) struct Span {
    pub shard: usize,
    pub tokens: Range<u64>,
}

pub(super) struct Stream {
    pub shards: Arc<ShardSet>,
    /// Each run of neighbouring documents, after its place in the stream.
    runs: Vec<(u64, Span)>,
    pub tokens: u64,
}

impl Stream {
    /// The stream of the documents in `runs`, which count through all of `shards`. Those must be token files.
    pub fn new(shards: &Arc<ShardSet>, runs: impl Iterator<Item = Range<u64>>) -> Result<Self> {
        let mut stream = Self { shards: shards.clone(), runs: Vec::new(), tokens: 0 };
        for mut run in runs {
            while !run.is_empty() {
                let shard = shards.shard_of(run.start);
                let (own, documents) = (shards.samples_of(shard), &stream.file(shard).documents);
                let end = run.end.min(own.end);
                let tokens = documents.tokens_of(run.start - own.start)?.start
                    ..documents.tokens_of(end - 1 - own.start)?.end;
                if !tokens.is_empty() {
                    memory::reserve(&mut stream.runs, 1)
                        .map_err(|problem| ErrorKind::Data.at(&shards.list[shard].location, problem))?;
                    let start = stream.tokens;
                    stream.tokens += tokens.end - tokens.start;
                    stream.runs.push((start, Span { shard, tokens }));
                }
                run.start = end;
            }
        }
        Ok(stream)
    }

    pub fn file(&self, shard: usize) -> &TokenFile {
        self.shards.list[shard].container_as().expect("only token files are packed")
    }

    /// Calls `visit` for each document with any tokens at `places` of the stream, with its first token and those tokens.
    pub fn each_within(&self, places: Range<u64>, mut visit: impl FnMut(u64, Span)) -> Result<()> {
        let first = self.runs.partition_point(|(start, _)| *start <= places.start).saturating_sub(1);
        for &(start, Span { shard, ref tokens }) in
            self.runs[first..].iter().take_while(|(start, _)| *start < places.end)
        {
            let wanted = tokens.start + places.start.saturating_sub(start)
                ..tokens.end.min(tokens.start + (places.end - start));
            if !wanted.is_empty() {
                self.file(shard).documents.each_within(wanted.clone(), |document| {
                    visit(
                        document.start,
                        Span {
                            shard,
                            tokens: document.start.max(wanted.start)..document.end.min(wanted.end),
                        },
                    );
                })?;
            }
        }
        Ok(())
    }
}
