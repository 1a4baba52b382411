//! Describing objects, and reading ranges of one version of them.

use std::ops::Range;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, Method, StatusCode};

use super::failure::{Failure, Refusal};
use super::request::{Call, Pulse};
use super::{Bucket, header, seconds_since_1970, version};
use crate::{Error, ErrorKind, Object, Result};

/// A longer read is cut into requests of this size, so that a retry repeats little.
pub(crate) const REQUEST_BYTES: usize = 8 << 20;
const REQUESTS_PER_READ: usize = 8;

/// A web server may give a weak ETag, or only a date.
fn version_in(headers: &HeaderMap) -> String {
    let date = || header(headers, "last-modified").map(|date| format!("W/{date}"));
    header(headers, "etag").map(version).or_else(date).unwrap_or_default()
}

/// Where the answer's body starts in the object, and the object's size.
fn extent(status: StatusCode, headers: &HeaderMap) -> Option<(u64, u64)> {
    if status != StatusCode::PARTIAL_CONTENT {
        return Some((0, header(headers, "content-length")?.parse().ok()?));
    }
    let (range, size) = header(headers, "content-range")?.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, size.parse().ok()?))
}

/// `out` is as long as all of `chunks`.
pub(crate) fn copy_chunks(chunks: &[Bytes], mut out: &mut [u8]) {
    for chunk in chunks {
        out.split_off_mut(..chunk.len()).expect("the chunks fit").copy_from_slice(chunk);
    }
}

impl Bucket {
    fn object(&self, key: &str, size: u64, headers: &HeaderMap) -> Object {
        let modified = header(headers, "last-modified").and_then(seconds_since_1970);
        Object { location: self.location(key), size, version: version_in(headers), modified }
    }

    pub async fn stat(&self, key: &str) -> Result<Object> {
        if key.is_empty() && !self.origin.scheme.is_web() {
            return Err(
                ErrorKind::NotFound.at(self.location(key), "it is a bucket, not a file. Name a key in it")
            );
        }
        // A signed web URL is good for GET alone.
        if !self.origin.scheme.is_web() {
            let described = |answer: super::request::Answer| {
                Some(self.object(key, extent(StatusCode::OK, &answer.headers)?.1, &answer.headers))
            };
            match self.call(&Call::new(Method::HEAD, key), described).await {
                // The answer to a HEAD has no body, so only a GET can say why it was refused.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Access | ErrorKind::Storage)
                        && error.reason::<Refusal>().is_some() => {}
                outcome => return outcome,
            }
        }
        self.hedged(0, |pulse| self.stat_by_reading(key, pulse)).await
    }

    async fn stat_by_reading(&self, key: &str, pulse: Pulse) -> Result<Object> {
        let (mut call, mut attempts) =
            (Call::new(Method::GET, key).header("range", "bytes=0-0"), self.attempts(key));
        loop {
            match self.send(&call, &pulse).await {
                Ok(answer) => {
                    let unknown = || {
                        ErrorKind::Storage
                            .at(self.location(key), "the server does not tell its size. Download it first")
                    };
                    let (_, size) = extent(answer.status(), answer.headers()).ok_or_else(unknown)?;
                    let object = self.object(key, size, answer.headers());
                    if answer.status() == StatusCode::PARTIAL_CONTENT {
                        // Read to its end, the connection serves again.
                        let _ = pulse.watch(self.timeout, answer.bytes()).await;
                    }
                    return Ok(object);
                }
                // An empty object has no first byte.
                Err(Failure::Refused(refusal, _)) if refusal.status == 416 && !call.headers.is_empty() => {
                    call.headers.clear()
                }
                Err(failure) => attempts.pause_after(failure, &pulse).await?,
            }
        }
    }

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
                    if let Err(error) = sink(bytes.slice(from..to)) {
                        return Ok(Err(error));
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
