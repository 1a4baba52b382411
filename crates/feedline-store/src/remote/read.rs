//! Reading ranges of one version of an object.

use std::ops::Range;

use bytes::Bytes;
use feedline_core::{Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, Method, StatusCode};

use super::failure::Failure;
use super::request::{Call, Pulse};
use super::{Bucket, LARGEST_OBJECT, header, version};
use crate::location::Object;

/// A longer read is cut into requests of this size, so that a retry repeats little.
pub(crate) const REQUEST_BYTES: usize = 8 << 20;
const REQUESTS_PER_READ: usize = 8;

/// A web server may give a weak ETag, or only a date.
pub(super) fn version_in(headers: &HeaderMap) -> String {
    let date = || header(headers, "last-modified").map(|date| format!("W/{date}"));
    header(headers, "etag").map(version).or_else(date).unwrap_or_default()
}

/// Where the answer's body starts in the object, and the object's size.
pub(super) fn extent(status: StatusCode, headers: &HeaderMap) -> Option<(u64, u64)> {
    let (start, size) = if status == StatusCode::PARTIAL_CONTENT {
        let (range, size) = header(headers, "content-range")?.strip_prefix("bytes ")?.split_once('/')?;
        (range.split_once('-')?.0, size)
    } else {
        // Google sends a large gzipped object in chunks, with no Content-Length.
        ("0", header(headers, "content-length").or(header(headers, "x-goog-stored-content-length"))?)
    };
    Some((start.parse().ok()?, size.parse().ok().filter(|size| *size <= LARGEST_OBJECT)?))
}

/// `out` is as long as all of `chunks`.
pub(crate) fn copy_chunks(chunks: &[Bytes], mut out: &mut [u8]) {
    for chunk in chunks {
        out.split_off_mut(..chunk.len()).expect("the chunks fit").copy_from_slice(chunk);
    }
}

impl Bucket {
    /// Fills `out` from `offset` on.
    pub async fn read(&self, object: &Object, offset: u64, out: &mut [u8]) -> Result<()> {
        let mut reads = Vec::new();
        for (start, part) in (offset..).step_by(REQUEST_BYTES).zip(out.chunks_mut(REQUEST_BYTES)) {
            reads.push(async move {
                self.get(object, start..start + part.len() as u64)
                    .await
                    .map(|chunks| copy_chunks(&chunks, part))
            });
        }
        stream::iter(reads).buffer_unordered(REQUESTS_PER_READ).try_collect().await
    }

    /// Exactly `range`. Every request names the version, so the result is never a blend of two objects.
    pub async fn get(&self, object: &Object, range: Range<u64>) -> Result<Vec<Bytes>> {
        let is_whole = range == (0..object.size);
        if is_whole || !self.spool.is_needed() {
            let chunks = self
                .hedged(range.end - range.start, |pulse| self.get_range(object, range.clone(), pulse))
                .await?;
            if is_whole || !self.spool.is_needed() {
                return Ok(chunks);
            }
        }
        self.spool.read(self, object, range).await
    }

    /// It gives up, with too little, on finding that the server knows no ranges.
    async fn get_range(&self, object: &Object, range: Range<u64>, pulse: Pulse) -> Result<Vec<Bytes>> {
        let mut chunks = Vec::new();
        let keep = |bytes| {
            chunks.push(bytes);
            Ok(())
        };
        self.download(object, range, &pulse, keep).await.map(|()| chunks)
    }

    /// Gives `sink` the bytes of `range` in order. A body that breaks goes on where it broke.
    pub(super) async fn download(
        &self,
        object: &Object,
        range: Range<u64>,
        pulse: &Pulse,
        mut sink: impl FnMut(Bytes) -> Result<()>,
    ) -> Result<()> {
        let key = String::from_utf8_lossy(object.location.path());
        let (mut attempts, mut rest, is_whole) =
            (self.attempts(&key), range.clone(), range == (0..object.size));
        while !rest.is_empty() {
            let mut call = Call::new(Method::GET, &key)
                .header("range", format!("bytes={}-{}", rest.start, rest.end - 1));
            if !object.version.is_empty() && !object.version.starts_with("W/") {
                call = call.header("if-match", format!("\"{}\"", object.version));
            }
            let before = rest.start;
            let attempt = async {
                let mut answer = self.send(&call, pulse).await?;
                let garbled = || Failure::Broken("it gave another range than was asked for".into());
                let (mut at, size) = extent(answer.status(), answer.headers())
                    .filter(|(at, _)| *at <= rest.start)
                    .ok_or_else(garbled)?;
                // Not every server honours If-Match.
                if version_in(answer.headers()) != object.version || size != object.size {
                    return Ok(Err(Error::changed(&object.location)));
                } else if answer.status() != StatusCode::PARTIAL_CONTENT && !is_whole {
                    self.spool.is_needed_from_now();
                    rest.start = rest.end;
                    return Ok(Ok(()));
                }
                while let Some(bytes) = pulse.watch(self.timeout, answer.chunk()).await? {
                    let [from, to] = [rest.start, rest.end]
                        .map(|edge| edge.saturating_sub(at).min(bytes.len() as u64) as usize);
                    at += bytes.len() as u64;
                    rest.start += (to - from) as u64;
                    if from < to
                        && let Err(error) = sink(bytes.slice(from..to))
                    {
                        return Ok(Err(error));
                    }
                    // A server that sends more than was asked for may never stop.
                    if at > rest.end {
                        break;
                    }
                }
                if rest.is_empty() { Ok(Ok(())) } else { Err(Failure::Broken("the body was cut".into())) }
            };
            match attempt.await {
                Ok(outcome) => outcome?,
                Err(_) if rest.start > before => attempts = self.attempts(&key),
                Err(failure) => attempts.pause_after(failure, pulse).await?,
            }
        }
        Ok(())
    }
}
