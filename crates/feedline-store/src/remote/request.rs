//! Sending one request, with a watch on its progress.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Method};
use object_store::client::HttpRequestBody;
use reqwest::Response;
use tokio::time::{Instant, timeout_at};

use super::Bucket;
use super::failure::{Failure, Refusal};
use crate::{ErrorKind, Result, Scheme, lock};

/// A body goes out in slices of this size, so that a stall shows.
const SLICE: usize = 256 << 10;
/// Far more than a page of a listing takes.
const LARGEST_ANSWER: usize = 64 << 20;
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

impl Bucket {
    /// One attempt, as far as the headers of a successful answer.
    pub(super) async fn send(&self, call: &Call<'_>, pulse: &Pulse) -> Result<Response, Failure> {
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
        let request =
            call.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let too_odd =
            || Failure::Final(ErrorKind::Argument.error("it does not make a valid request. Check the name"));
        let mut request = request.body(HttpRequestBody::empty()).map_err(|_| too_odd())?;
        let keys = self.keyring.get().await.map_err(Failure::Final)?;
        if let Some(keys) = &keys {
            let digest = call.digest.as_ref().map(AsRef::as_ref);
            keys.sign(&route, &mut request, !call.body.is_empty(), digest).map_err(Failure::Final)?;
        }

        let head = request.into_parts().0;
        let mut request = self.client.request(head.method, head.uri.to_string()).headers(head.headers);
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
        let response = pulse.watch(self.timeout * call.patience, request.send()).await?;
        self.note_answer();
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        // Without its body, a refusal may be mistaken for a lasting one.
        let body = self.whole_body(response, call, pulse).await?;
        Err(Failure::Refused(Box::new(Refusal::of(status, &headers, &body, keys.as_deref())), keys))
    }

    async fn whole_body(
        &self,
        mut response: Response,
        call: &Call<'_>,
        pulse: &Pulse,
    ) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        while body.len() < LARGEST_ANSWER
            && let Some(bytes) = pulse.watch(self.timeout * call.patience, response.chunk()).await?
        {
            body.extend_from_slice(&bytes);
        }
        Ok(body)
    }

    /// Makes the call until `read` takes its whole answer. `None` from that is an answer that was cut or garbled.
    pub(super) async fn call<T>(&self, call: &Call<'_>, read: impl Fn(Answer) -> Option<T>) -> Result<T> {
        let read = &read;
        let once = |pulse: Pulse| async move {
            let pulse = &pulse;
            let response = self.send(call, pulse).await?;
            let headers = response.headers().clone();
            let body = self.whole_body(response, call, pulse).await?;
            // A long operation sends its status before it knows how it will end.
            if call.patience > 1 && body.windows(7).any(|word| word == b"<Error>") {
                return Err(Failure::Refused(Box::new(Refusal::of(200, &headers, &body, None)), None));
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
