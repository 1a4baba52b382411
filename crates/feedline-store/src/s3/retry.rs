//! Which failures to try again, for how long, and what to say of the rest.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use object_store::Error as Failure;

use super::Bucket;
use crate::{Error, ErrorKind, Result, printable};

/// How long to keep trying a store that has never answered.
const FIRST_CONTACT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// The attempts at one request.
pub(super) struct Attempts<'a> {
    bucket: &'a Bucket,
    key: &'a str,
    began: Instant,
    count: u32,
}

impl Bucket {
    pub(super) fn attempts<'a>(&'a self, key: &'a str) -> Attempts<'a> {
        Attempts { bucket: self, key, began: Instant::now(), count: 0 }
    }

    pub(super) fn note_answer(&self) {
        self.answered.store(true, Ordering::Relaxed);
    }

    pub(super) async fn retrying<T, F>(&self, key: &str, request: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let mut attempts = self.attempts(key);
        loop {
            match request().await {
                Ok(value) => {
                    self.note_answer();
                    return Ok(value);
                }
                Err(failure) => attempts.pause_after(failure).await?,
            }
        }
    }
}

impl Attempts<'_> {
    /// Waits before the next attempt, or gives the error if there is to be none.
    pub async fn pause_after(&mut self, failure: Failure) -> Result<()> {
        let Self { bucket, key, .. } = *self;
        let report = Report::of(&failure);
        if report.status.is_some() {
            bucket.note_answer();
        }
        if let Some(error) = report.lasting(&failure, bucket, key) {
            return Err(error);
        }
        self.count += 1;
        let patience = if bucket.answered.load(Ordering::Relaxed) {
            bucket.retry_for
        } else {
            bucket.retry_for.min(FIRST_CONTACT)
        };
        let Some(left) = patience.checked_sub(self.began.elapsed()) else {
            return Err(ErrorKind::Unavailable.at(
                bucket.location(key),
                format!(
                    "{} could not be reached or kept failing ({}; tried for {:.0} s). Check endpoint_url in \
                     storage_options or AWS_ENDPOINT_URL, and the network. To sit out longer outages, raise retry_for",
                    bucket.endpoint,
                    report.summary,
                    self.began.elapsed().as_secs_f64()
                ),
            ));
        };
        // Jitter keeps many ranks from coming back at the same moment.
        let jitter = 0.5 + (RandomState::new().hash_one(0) % 512) as f64 / 1024.0;
        let pause = FIRST_PAUSE.saturating_mul(1 << (self.count - 1).min(16)).min(LONGEST_PAUSE);
        tokio::time::sleep(pause.mul_f64(jitter).min(left)).await;
        Ok(())
    }
}

/// What a failure says. object_store keeps the status and the body private, so they are read from its text.
struct Report {
    status: Option<u16>,
    /// The `Code` of S3's error document.
    code: String,
    summary: String,
}

impl Report {
    fn of(failure: &Failure) -> Self {
        let text = failure.to_string();
        let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
        let status = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
        let mut cause: &dyn std::error::Error = failure;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        let summary = match (status, element("Code"), element("Message")) {
            (_, Some(code), Some(message)) => format!("{code}: {}", message.trim_end_matches('.')),
            (Some(status), ..) => format!("HTTP {status}"),
            _ => cause.to_string(),
        };
        Self { status, code: element("Code").unwrap_or_default().to_owned(), summary: printable(summary) }
    }

    /// The error, if trying again cannot help.
    fn lasting(&self, failure: &Failure, bucket: &Bucket, key: &str) -> Option<Error> {
        let (place, endpoint, summary) = (bucket.location(key), &bucket.endpoint, &self.summary);
        let refused = |kind: ErrorKind, remedy: &str| {
            Some(kind.at(&place, format!("{endpoint} refused the request ({summary}). {remedy}")))
        };
        let keys = "Check the key and secret in storage_options, or AWS_ACCESS_KEY_ID and \
                    AWS_SECRET_ACCESS_KEY, and what they may do in this bucket";
        let region = "Set the bucket's region in storage_options or AWS_REGION";
        match (failure, self.status, self.code.as_str()) {
            (_, _, "RequestTimeout" | "SlowDown") | (_, Some(408 | 429 | 500 | 502..), _) => None,
            (_, _, "NoSuchBucket") => {
                refused(ErrorKind::NotFound, "Check the bucket's name and the endpoint")
            }
            (_, _, "AuthorizationHeaderMalformed" | "PermanentRedirect") => {
                refused(ErrorKind::Storage, region)
            }
            (_, _, "ExpiredToken" | "InvalidToken") => {
                refused(ErrorKind::Access, "Get a fresh session token")
            }
            (Failure::NotFound { .. }, ..) | (_, Some(404), _) => Some(ErrorKind::NotFound.at(
                place,
                format!(
                    "there is no such object at {endpoint}. Check the bucket, the key and any range in braces"
                ),
            )),
            (Failure::Precondition { .. }, ..) | (_, Some(412 | 416), _) => Some(Error::changed(place)),
            (_, Some(401 | 403), _) => refused(ErrorKind::Access, keys),
            (_, Some(_), _) => refused(ErrorKind::Storage, "Check the endpoint and the region"),
            _ if summary.contains("redirect") => refused(ErrorKind::Storage, region),
            _ if summary.contains("certificate") => refused(
                ErrorKind::Storage,
                "If its certificate comes from a private authority, set AWS_CA_BUNDLE",
            ),
            (Failure::Generic { .. }, ..) => None,
            _ => Some(
                ErrorKind::Storage
                    .at(place, format!("{summary}. Name the shards one by one, or with braces")),
            ),
        }
    }
}
