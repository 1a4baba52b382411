//! Reads byte ranges of one version of an object.

use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;
use feedline_core::{Error, Result, lock};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{Method, StatusCode};

use super::activity::Activity;
use super::bucket::Bucket;
use super::failure::Failure;
use super::headers::{extent, version_in};
use super::send::Request;
use crate::location::Object;

/// A longer read is cut into requests of this size, so that a retry repeats little.
pub(crate) const REQUEST_BYTES: usize = 8 << 20;
const REQUESTS_PER_READ: usize = 8;

/// Copies `chunks` into `out`, which must have room for all of them.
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
            reads.push(self.read_part(object, start, part));
        }
        stream::iter(reads).buffer_unordered(REQUESTS_PER_READ).try_collect().await
    }

    /// Fills `out` with one request, as its bytes arrive. The connection can then keep receiving into one buffer.
    async fn read_part(&self, object: &Object, offset: u64, out: &mut [u8]) -> Result<()> {
        let range = offset..offset + out.len() as u64;
        let unclaimed = Mutex::new(Some(&mut *out));
        // A second request that races the first collects its chunks instead.
        let request = |activity: Activity| {
            let (out, range) = (lock(&unclaimed).take(), range.clone());
            async move {
                let Some(mut out) = out else { return self.get_range(object, range, activity).await };
                let copy = move |bytes: Bytes| {
                    out.split_off_mut(..bytes.len()).expect("the chunks fit").copy_from_slice(&bytes);
                    Ok(())
                };
                self.download(object, range, &activity, copy).await.map(|()| Vec::new())
            }
        };
        let chunks = self.get_with(object, range.clone(), request).await?;
        copy_chunks(&chunks, out);
        Ok(())
    }

    /// Fetches exactly `range`. Every request names the version, so the result is never a blend of two objects.
    pub async fn get(&self, object: &Object, range: Range<u64>) -> Result<Vec<Bytes>> {
        self.get_with(object, range.clone(), |activity| self.get_range(object, range.clone(), activity)).await
    }

    /// Fetches `range` by a hedged `request`, or from a full download if the server ignores ranges.
    async fn get_with<F: Future<Output = Result<Vec<Bytes>>>>(
        &self,
        object: &Object,
        range: Range<u64>,
        request: impl Fn(Activity) -> F,
    ) -> Result<Vec<Bytes>> {
        let is_whole = range == (0..object.size);
        if is_whole || !self.full_downloads.is_needed() {
            let chunks = self.hedged(range.end - range.start, request).await?;
            if is_whole || !self.full_downloads.is_needed() {
                return Ok(chunks);
            }
        }
        let activity = Activity::new();
        let download = |sink| self.download(object, 0..object.size, &activity, sink);
        Ok(vec![self.full_downloads.read(object, range, download).await?])
    }

    /// Collects the chunks of [`Self::download`].
    async fn get_range(&self, object: &Object, range: Range<u64>, activity: Activity) -> Result<Vec<Bytes>> {
        let mut chunks = Vec::new();
        let collect = |bytes| {
            chunks.push(bytes);
            Ok(())
        };
        self.download(object, range, &activity, collect).await.map(|()| chunks)
    }

    /// Passes the bytes of `range` to `sink` in order. If a body breaks off, the next request resumes from there.
    ///
    /// If the server turns out to ignore ranges, this marks full downloads as needed and returns early.
    async fn download(
        &self,
        object: &Object,
        range: Range<u64>,
        activity: &Activity,
        mut sink: impl FnMut(Bytes) -> Result<()>,
    ) -> Result<()> {
        let key = String::from_utf8_lossy(object.location.path());
        let is_whole = range == (0..object.size);
        // The Hub's requests name a commit instead of a version. An object without one may be from an earlier commit.
        let checks_e_tag = self.hub.is_none();
        if !checks_e_tag && !object.location.is_pinned() && self.stat(&key).await?.version != object.version {
            return Err(Error::changed(&object.location));
        }
        let (mut attempts, mut rest) = (self.attempts(&key), range);
        while !rest.is_empty() {
            let mut request = Request::new(Method::GET, &key)
                .header("range", format!("bytes={}-{}", rest.start, rest.end - 1));
            if checks_e_tag && !object.version.is_empty() && !object.version.starts_with("W/") {
                request = request.header("if-match", format!("\"{}\"", object.version));
            }
            let start_of_attempt = rest.start;
            // The outer error may be retried, and the inner one is final.
            let attempt = async {
                let mut response = self.send(&request, activity).await?;
                let garbled = || Failure::Broken("it gave another range than was asked for".into());
                let (mut offset, size) = extent(response.status(), response.headers())
                    .filter(|(offset, _)| *offset <= rest.start)
                    .ok_or_else(garbled)?;
                // Not every server honours If-Match.
                if (checks_e_tag && version_in(response.headers()) != object.version) || size != object.size {
                    return Ok(Err(Error::changed(&object.location)));
                } else if response.status() != StatusCode::PARTIAL_CONTENT && !is_whole {
                    self.full_downloads.set_needed();
                    rest.start = rest.end;
                    return Ok(Ok(()));
                }
                while let Some(bytes) = activity.watch(self.timeout, response.chunk()).await? {
                    let [from, to] = [rest.start, rest.end]
                        .map(|edge| edge.saturating_sub(offset).min(bytes.len() as u64) as usize);
                    offset += bytes.len() as u64;
                    rest.start += (to - from) as u64;
                    if from < to
                        && let Err(error) = sink(bytes.slice(from..to))
                    {
                        return Ok(Err(error));
                    }
                    // A server that sends more than was asked for may never stop.
                    if offset > rest.end {
                        break;
                    }
                }
                if rest.is_empty() { Ok(Ok(())) } else { Err(Failure::Broken("the body was cut".into())) }
            };
            match attempt.await {
                Ok(outcome) => outcome?,
                // An attempt that made progress resets the count of attempts and their time limit.
                Err(_) if rest.start > start_of_attempt => attempts = self.attempts(&key),
                Err(failure) => attempts.pause_after(failure, activity).await?,
            }
        }
        Ok(())
    }
}
