//! Makes one attempt at a request: builds, signs and sends it, and classifies the response.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use feedline_core::{ErrorKind, Result, spelt};
use futures_util::stream;
use http::{HeaderMap, Method};
use object_store::client::HttpRequestBody;
use reqwest::Response;

use super::activity::Activity;
use super::auth::sign;
use super::bucket::Bucket;
use super::failure::{Failure, Refusal};
use super::headers::header;
use super::hub::READ_ONLY;
use crate::location::Scheme;
use crate::memory::reserve;
use crate::options::Credentials;
use crate::traffic::Traffic;

/// A body is sent in slices of this size, so that each one shows that the upload is still active.
const SLICE: usize = 256 << 10;
/// Far more than a page of a listing takes.
pub(super) const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_REFUSAL_BYTES: usize = 64 << 10;
const AZURE_VERSION: &str = "2023-11-03";

/// A request to a bucket, before it is routed and signed.
#[derive(Clone)]
pub(super) struct Request<'a> {
    pub method: Method,
    pub key: &'a str,
    pub query: Vec<(&'static str, String)>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
    /// The body's SHA-256, which is signed where there is no TLS to protect the body.
    pub digest: Option<ring::digest::Digest>,
    /// Multiplies the timeout, for requests during which a healthy server stays silent, such as a copy.
    pub timeout_factor: u32,
}

impl<'a> Request<'a> {
    pub fn new(method: Method, key: &'a str) -> Self {
        let (query, headers, body) = Default::default();
        Self { method, key, query, headers, body, digest: None, timeout_factor: 1 }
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

/// A successful response, read to its end.
pub(super) struct Reply {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

fn is_gzip(headers: &HeaderMap, name: &str) -> bool {
    header(headers, name).is_some_and(|encoding| encoding.eq_ignore_ascii_case("gzip"))
}

/// Whether `body` is an error document. A long operation sends status 200 before it knows how it will end.
fn holds_error(body: &[u8]) -> bool {
    body.windows(7).any(|word| word == b"<Error>" || word == b"<Error ")
}

impl Bucket {
    /// Makes one attempt, and returns a successful response as soon as its headers have arrived.
    pub(super) async fn send(&self, request: &Request<'_>, activity: &Activity) -> Result<Response, Failure> {
        let credentials = self.keyring.get().await.map_err(Failure::Final)?;
        self.send_with(request, credentials, activity).await
    }

    /// Makes one attempt, and reads the whole response.
    pub(super) async fn send_and_read(
        &self,
        request: &Request<'_>,
        activity: &Activity,
    ) -> Result<Reply, Failure> {
        let credentials = self.keyring.get().await.map_err(Failure::Final)?;
        let response = self.send_with(request, credentials.clone(), activity).await?;
        let headers = response.headers().clone();
        let body = self.read_body(response, MAX_REPLY_BYTES, request, activity).await?;
        if holds_error(&body) {
            return Err(self.refusal(200, &headers, &body, credentials));
        }
        Ok(Reply { headers, body })
    }

    async fn send_with(
        &self,
        request: &Request<'_>,
        credentials: Option<Arc<Credentials>>,
        activity: &Activity,
    ) -> Result<Response, Failure> {
        if let Some(hub) = &self.hub {
            // Listings and lookups do not come here, so all but a file's download would change something.
            if request.method != Method::GET || !request.query.is_empty() {
                return Err(Failure::Final(ErrorKind::Argument.error(READ_ONLY)));
            }
            let commit = self.hub_commit(hub).await.map_err(Failure::Final)?;
            let response = hub.get_file(commit, request.key, &request.headers, activity).await?;
            self.has_answered.store(true, Ordering::Relaxed);
            return Ok(response);
        }
        let accepted_gzip = self.accepts_gzip.load(Ordering::Relaxed);
        let mut response = self.exchange(request, credentials.as_deref(), activity).await?;
        if is_gzip(response.headers(), "x-goog-stored-content-encoding") && !accepted_gzip {
            // The server is Google after all, reached by a signed URL or under s3://.
            self.accepts_gzip.store(true, Ordering::Relaxed);
            response = self.exchange(request, credentials.as_deref(), activity).await?;
        }
        self.has_answered.store(true, Ordering::Relaxed);
        if response.status().is_success() {
            self.warn_of_gzip(request, response.headers());
            return Ok(response);
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        // If the body cannot be read, the attempt counts as broken: only the body shows whether a refusal is transient.
        let body = self.read_body(response, MAX_REFUSAL_BYTES, request, activity).await?;
        Err(self.refusal(status, &headers, &body, credentials))
    }

    fn refusal(
        &self,
        status: u16,
        headers: &HeaderMap,
        body: &[u8],
        credentials: Option<Arc<Credentials>>,
    ) -> Failure {
        let of_keys = credentials.iter().flat_map(|keys| [&keys.secret, &keys.token]);
        let secrets: Vec<_> = self.secrets.iter().chain(of_keys).map(String::as_str).collect();
        Failure::Refused(Box::new(Refusal::parse(status, headers, body, &secrets)), credentials)
    }

    /// Warns that an object is read as it is stored, which would surprise the owner of a gzipped `labels.json`.
    fn warn_of_gzip(&self, request: &Request<'_>, headers: &HeaderMap) {
        let is_expected = [".gz", ".tgz", ".tar"].iter().any(|ending| request.key.ends_with(ending));
        if is_gzip(headers, "content-encoding") && !request.key.is_empty() && !is_expected {
            self.warning.set(|| {
                format!(
                    "{}: it is stored with Content-Encoding: gzip, and its bytes are read as they are stored. \
                     Shards and label lists are unpacked; read any other file through {}, or upload it uncompressed",
                    self.location(request.key),
                    spelt("a gzip decoder", "gzip.open")
                )
            });
        }
    }

    /// Signs and sends the request, and returns the response whatever its status.
    async fn exchange(
        &self,
        request: &Request<'_>,
        credentials: Option<&Credentials>,
        activity: &Activity,
    ) -> Result<Response, Failure> {
        let route = self.route();
        let invalid = |problem: &str| Failure::Final(ErrorKind::Argument.error(problem));
        // A URL would resolve `.` and `..`, and so name another object.
        let is_usable =
            route.vendor.is_web() || !request.key.split('/').any(|part| matches!(part, "." | ".."));
        let url = route.url(&self.origin, request.key, &request.query).filter(|_| is_usable);
        let url = url
            .ok_or_else(|| invalid("a key with a \".\" or \"..\" part cannot be used. Check its slashes"))?;
        let mut outgoing = http::Request::builder().method(request.method.clone()).uri(url.as_str());
        if matches!(request.method, Method::PUT | Method::POST) {
            outgoing = outgoing.header("content-length", request.body.len());
        }
        if route.vendor == Scheme::Az {
            outgoing = outgoing.header("x-ms-version", AZURE_VERSION);
        }
        for (name, value) in request.headers.iter().chain(&self.payer_header) {
            outgoing = outgoing.header(*name, value);
        }
        let outgoing = outgoing.body(HttpRequestBody::empty());
        let mut outgoing =
            outgoing.map_err(|_| invalid("it does not make a valid request. Check the name"))?;
        if let Some(credentials) = credentials {
            let digest = request.digest.as_ref().map(AsRef::as_ref);
            sign(credentials, &route, &mut outgoing, !request.body.is_empty(), digest)
                .map_err(Failure::Final)?;
        }

        let head = outgoing.into_parts().0;
        let mut outgoing = self.client.request(head.method, head.uri.to_string()).headers(head.headers);
        // Google's front end rewrites this header, so it must stay out of the signature.
        if self.accepts_gzip.load(Ordering::Relaxed) && !request.key.is_empty() {
            outgoing = outgoing.header("accept-encoding", "gzip");
        }
        if !request.body.is_empty() {
            let (body, activity) = (request.body.clone(), activity.clone());
            let slices = (0..body.len()).step_by(SLICE).map(move |start| {
                activity.touch();
                Ok::<_, Infallible>(body.slice(start..body.len().min(start + SLICE)))
            });
            outgoing = outgoing.body(reqwest::Body::wrap_stream(stream::iter(slices)));
        }
        activity.touch();
        Traffic::count_request();
        activity.watch(self.timeout * request.timeout_factor, outgoing.send()).await
    }

    /// Reads the response's body, and stops once it has `max_bytes`.
    pub(super) async fn read_body(
        &self,
        mut response: Response,
        max_bytes: usize,
        request: &Request<'_>,
        activity: &Activity,
    ) -> Result<Vec<u8>, Failure> {
        let (mut body, timeout) = (Vec::new(), self.timeout * request.timeout_factor);
        while body.len() < max_bytes
            && let Some(bytes) = activity.watch(timeout, response.chunk()).await?
        {
            reserve(&mut body, bytes.len()).map_err(Failure::Final)?;
            body.extend_from_slice(&bytes);
        }
        Ok(body)
    }
}
