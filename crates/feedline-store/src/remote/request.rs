//! Sending one request, with a watch on its progress.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use feedline_core::{ErrorKind, Result, lock};
use futures_util::stream;
use http::{HeaderMap, Method};
use object_store::client::HttpRequestBody;
use reqwest::Response;
use tokio::time::{Instant, timeout_at};

use super::failure::{Failure, Refusal};
use super::{Bucket, header};
use crate::location::Scheme;
use crate::options::Credentials;

/// A body goes out in slices of this size, so that a stall shows.
const SLICE: usize = 256 << 10;
/// Far more than a page of a listing takes.
const LARGEST_ANSWER: usize = 32 << 20;
const LARGEST_REFUSAL: usize = 64 << 10;
const AZURE_VERSION: &str = "2023-11-03";

#[derive(Clone)]
pub(super) struct Call<'a> {
    pub method: Method,
    pub key: &'a str,
    pub query: Vec<(&'static str, String)>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
    /// The body's SHA-256, where there is no TLS to guard it.
    pub digest: Option<ring::digest::Digest>,
    /// How many time-outs the server may stay silent for, as it rightly does while it joins or copies parts.
    pub patience: u32,
}

impl<'a> Call<'a> {
    pub fn new(method: Method, key: &'a str) -> Self {
        Self {
            method,
            key,
            query: Vec::new(),
            headers: Vec::new(),
            body: Bytes::new(),
            digest: None,
            patience: 1,
        }
    }

    pub fn query(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

/// When an attempt began, and when a byte last moved.
#[derive(Clone)]
pub(super) struct Pulse(Arc<Mutex<(Instant, Instant)>>);

impl Pulse {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new((Instant::now(), Instant::now()))))
    }

    pub fn restart_at(&self, when: Instant) {
        *lock(&self.0) = (when, when);
    }

    fn beat(&self) {
        lock(&self.0).1 = Instant::now();
    }

    fn last(&self) -> Instant {
        lock(&self.0).1
    }

    /// When the attempt will have been silent for `silence`, or have taken `in_all`.
    pub fn lags_from(&self, silence: Duration, in_all: Duration) -> Instant {
        let (began, last) = *lock(&self.0);
        (last + silence).min(began + in_all)
    }

    /// Waits for `work`, unless `silence` passes with no beat.
    pub async fn watch<T>(
        &self,
        silence: Duration,
        work: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Failure> {
        let mut work = std::pin::pin!(work);
        loop {
            match timeout_at(self.last() + silence, &mut work).await {
                Ok(outcome) => return Ok(outcome.inspect(|_| self.beat())?),
                Err(_) if self.last().elapsed() >= silence => {
                    return Err(Failure::Broken(format!("no answer for {} s", silence.as_secs_f64())));
                }
                Err(_) => {}
            }
        }
    }
}

pub(super) struct Answer {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

fn is_gzip(headers: &HeaderMap, name: &str) -> bool {
    header(headers, name).is_some_and(|encoding| encoding.eq_ignore_ascii_case("gzip"))
}

/// Whether `body` is an error's document. A long operation sends its status before it knows how it will end.
fn holds_error(body: &[u8]) -> bool {
    body.windows(7).any(|word| word == b"<Error>" || word == b"<Error ")
}

impl Bucket {
    /// One attempt, as far as the headers of a successful answer.
    pub(super) async fn send(&self, call: &Call<'_>, pulse: &Pulse) -> Result<Response, Failure> {
        let keys = self.keyring.get().await.map_err(Failure::Final)?;
        self.send_with(call, keys, pulse).await
    }

    async fn send_with(
        &self,
        call: &Call<'_>,
        keys: Option<Arc<Credentials>>,
        pulse: &Pulse,
    ) -> Result<Response, Failure> {
        let accepted_gzip = self.accepts_gzip.load(Ordering::Relaxed);
        let mut response = self.exchange(call, keys.as_deref(), pulse).await?;
        if is_gzip(response.headers(), "x-goog-stored-content-encoding") && !accepted_gzip {
            // It is Google after all, by a signed URL or under s3://.
            self.accepts_gzip.store(true, Ordering::Relaxed);
            response = self.exchange(call, keys.as_deref(), pulse).await?;
        }
        self.note_answer();
        if response.status().is_success() {
            self.warn_of_gzip(call, response.headers());
            return Ok(response);
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        // Without its body, a refusal may be mistaken for a lasting one.
        let body = self.body(response, LARGEST_REFUSAL, call, pulse).await?;
        Err(self.refusal(status, &headers, &body, keys))
    }

    fn refusal(
        &self,
        status: u16,
        headers: &HeaderMap,
        body: &[u8],
        keys: Option<Arc<Credentials>>,
    ) -> Failure {
        let of_keys = keys.iter().flat_map(|keys| [&keys.secret, &keys.token]);
        let secrets: Vec<_> = self.secrets.iter().chain(of_keys).map(String::as_str).collect();
        Failure::Refused(Box::new(Refusal::of(status, headers, body, &secrets)), keys)
    }

    /// Objects are read as they are stored, which would surprise whoever named a gzipped one `labels.json`.
    fn warn_of_gzip(&self, call: &Call<'_>, headers: &HeaderMap) {
        let is_expected = [".gz", ".tgz", ".tar"].iter().any(|ending| call.key.ends_with(ending));
        if is_gzip(headers, "content-encoding") && !call.key.is_empty() && !is_expected {
            self.warning.0.get_or_init(|| {
                format!(
                    "{}: it is stored with Content-Encoding: gzip, and its bytes are read as they are stored. \
                     Shards and label lists are unpacked; read any other file through gzip.open, or upload it uncompressed",
                    self.location(call.key)
                )
            });
        }
    }

    /// Signs and sends the request, and gives the answer whatever its status.
    async fn exchange(
        &self,
        call: &Call<'_>,
        keys: Option<&Credentials>,
        pulse: &Pulse,
    ) -> Result<Response, Failure> {
        let route = self.route();
        let unfit = || {
            Failure::Final(
                ErrorKind::Argument
                    .error("a key with a \".\" or \"..\" part cannot be used. Check its slashes"),
            )
        };
        // A URL would resolve such parts, and so name another object.
        let is_fit = route.vendor.is_web() || !call.key.split('/').any(|part| matches!(part, "." | ".."));
        let url = route.url(&self.origin, call.key, &call.query).filter(|_| is_fit).ok_or_else(unfit)?;
        let mut request = http::Request::builder().method(call.method.clone()).uri(url.as_str());
        if matches!(call.method, Method::PUT | Method::POST) {
            request = request.header("content-length", call.body.len());
        }
        if route.vendor == Scheme::Az {
            request = request.header("x-ms-version", AZURE_VERSION);
        }
        let request = call
            .headers
            .iter()
            .chain(&self.payer)
            .fold(request, |request, (name, value)| request.header(*name, value));
        let too_odd =
            || Failure::Final(ErrorKind::Argument.error("it does not make a valid request. Check the name"));
        let mut request = request.body(HttpRequestBody::empty()).map_err(|_| too_odd())?;
        if let Some(keys) = keys {
            let digest = call.digest.as_ref().map(AsRef::as_ref);
            keys.sign(&route, &mut request, !call.body.is_empty(), digest).map_err(Failure::Final)?;
        }

        let head = request.into_parts().0;
        let mut request = self.client.request(head.method, head.uri.to_string()).headers(head.headers);
        // Google's front end rewrites this header, so it must stay out of the signature.
        if self.accepts_gzip.load(Ordering::Relaxed) && !call.key.is_empty() {
            request = request.header("accept-encoding", "gzip");
        }
        if !call.body.is_empty() {
            let (body, pulse) = (call.body.clone(), pulse.clone());
            let slices = (0..body.len()).step_by(SLICE).map(move |start| {
                pulse.beat();
                Ok::<_, Infallible>(body.slice(start..body.len().min(start + SLICE)))
            });
            request = request.body(reqwest::Body::wrap_stream(stream::iter(slices)));
        }
        pulse.beat();
        crate::Traffic::note_request();
        pulse.watch(self.timeout * call.patience, request.send()).await
    }

    /// The answer's body, cut off once it has `most` bytes.
    async fn body(
        &self,
        mut response: Response,
        most: usize,
        call: &Call<'_>,
        pulse: &Pulse,
    ) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        while body.len() < most
            && let Some(bytes) = pulse.watch(self.timeout * call.patience, response.chunk()).await?
        {
            crate::reserve(&mut body, bytes.len()).map_err(Failure::Final)?;
            body.extend_from_slice(&bytes);
        }
        Ok(body)
    }

    /// Makes the call until `read` takes its whole answer. `None` from that is an answer that was cut or garbled.
    pub(super) async fn call<T>(&self, call: &Call<'_>, read: impl Fn(Answer) -> Option<T>) -> Result<T> {
        let read = &read;
        let once = |pulse: Pulse| async move {
            let pulse = &pulse;
            let keys = self.keyring.get().await.map_err(Failure::Final)?;
            let response = self.send_with(call, keys.clone(), pulse).await?;
            let headers = response.headers().clone();
            let body = self.body(response, LARGEST_ANSWER, call, pulse).await?;
            if holds_error(&body) {
                return Err(self.refusal(200, &headers, &body, keys));
            }
            read(Answer { headers, body })
                .ok_or_else(|| Failure::Broken("its answer is not what such a store gives".into()))
        };
        let retrying = |pulse: Pulse| {
            let once = &once;
            async move {
                let mut attempts = self.attempts(call.key);
                loop {
                    match once(pulse.clone()).await {
                        Ok(value) => return Ok(value),
                        Err(failure) => attempts.pause_after(failure, &pulse).await?,
                    }
                }
            }
        };
        match call.method {
            Method::GET | Method::HEAD => self.hedged(0, retrying).await,
            _ => retrying(Pulse::new()).await,
        }
    }
}
