//! What went wrong with one request, whether trying again can help, and what to say if not.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

use super::credentials::key_variables;
use super::environment::variables;
use super::route::Route;
use super::{header, seconds_since_1970};
use crate::{Credentials, Error, ErrorKind, Location, Scheme, printable};

pub(super) enum Failure {
    /// No connection was made.
    Unreached(String),
    /// It broke or stalled, or the answer made no sense.
    Broken(String),
    Refused(Box<Refusal>, Option<Arc<Credentials>>),
    Final(Error),
}

/// The server's own account. An error carries it, for callers that can do something about a certain code.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{summary}")]
pub(super) struct Refusal {
    pub status: u16,
    pub code: String,
    pub summary: String,
    pub retry_after: Option<Duration>,
    pub region: Option<String>,
}

/// Only the innermost error is sure to hold no URL.
pub(super) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(deeper) = error.source() {
        error = deeper;
    }
    printable(error.to_string())
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let (unreached, endless) = (error.is_connect(), error.is_redirect());
        let cause = root_cause(&error.without_url());
        match () {
            () if cause.contains("certificate") => Self::Final(ErrorKind::Storage.error(format!(
                "the server is not trusted ({cause}). If its certificate comes from a private authority, set AWS_CA_BUNDLE"
            ))),
            () if endless => Self::Final(ErrorKind::Storage.error("it redirects without end. Check the URL")),
            () if unreached => Self::Unreached(cause),
            () => Self::Broken(cause),
        }
    }
}

impl Refusal {
    pub fn of(status: u16, headers: &HeaderMap, body: &[u8], keys: Option<&Credentials>) -> Self {
        let body = String::from_utf8_lossy(body);
        let element = |name: &str| body.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next();
        let code = element("Code").or(header(headers, "x-ms-error-code")).unwrap_or_default();
        let summary = match element("Message") {
            Some(message) if !code.is_empty() => format!("{code}: {}", message.trim().trim_end_matches('.')),
            _ => format!("HTTP {status} {code}").trim_end().into(),
        };
        let summary: String =
            keys.map_or(summary.clone(), |keys| keys.scrub(&summary)).chars().take(300).collect();
        let retry_after = header(headers, "retry-after").and_then(|text| {
            let until = || {
                Some(
                    seconds_since_1970(text)?.saturating_sub(std::time::UNIX_EPOCH.elapsed().ok()?.as_secs())
                        as f64,
                )
            };
            Duration::try_from_secs_f64(text.trim().parse().ok().or_else(until)?).ok()
        });
        let region = header(headers, "x-amz-bucket-region").or(element("Region")).map(Into::into);
        Self { status, code: code.into(), summary: printable(summary), retry_after, region }
    }

    pub fn may_pass(&self) -> bool {
        let codes = [
            "RequestTimeout",
            "SlowDown",
            "InternalError",
            "IncompleteBody",
            "XAmzContentSHA256Mismatch",
            "XAmzContentChecksumMismatch",
            "BadDigest",
            "OperationAborted",
        ];
        matches!(self.status, 408 | 429 | 500 | 502..) || codes.contains(&&self.code[..])
    }

    pub fn into_error(self, place: &Location, route: &Route) -> Error {
        let (endpoint, summary) = (route.shown(), &self.summary);
        let refused = |kind: ErrorKind, remedy: &str| {
            kind.at(place, format!("{endpoint} refused the request ({summary}). {remedy}"))
        };
        let region = variables(route.vendor)[1]
            .rsplit(' ')
            .next()
            .filter(|name| !name.is_empty())
            .unwrap_or("the endpoint");
        let error = match (self.status, &self.code[..]) {
            (_, "NoSuchBucket" | "ContainerNotFound") => {
                refused(ErrorKind::NotFound, "Check the bucket's name and the endpoint")
            }
            (_, "NoSuchUpload") => {
                refused(ErrorKind::Storage, "The upload was aborted by somebody else. Write the file again")
            }
            (_, "BucketAlreadyOwnedByYou" | "BucketAlreadyExists" | "ContainerAlreadyExists") => {
                refused(ErrorKind::Exists, "Use it, or choose another name")
            }
            (_, "BucketNotEmpty") => refused(ErrorKind::Storage, "Remove its objects first"),
            (_, "AuthorizationHeaderMalformed") | (301 | 307, _) => refused(
                ErrorKind::Storage,
                &format!("Set the bucket's region in storage_options or {region}"),
            ),
            (_, "ExpiredToken" | "InvalidToken" | "InvalidTokenId") => refused(
                ErrorKind::Access,
                "Get a fresh session token, or give a credentials_provider that renews it",
            ),
            (_, "RequestTimeTooSkewed") => refused(ErrorKind::Access, "Set this machine's clock"),
            (404 | 410, _) => ErrorKind::NotFound.at(
                place,
                format!(
                    "there is no such object at {endpoint}. Check the bucket, the key and any range in braces"
                ),
            ),
            (412 | 416, _) => Error::changed(place),
            (401 | 403, _) if route.vendor.is_web() => {
                refused(ErrorKind::Access, "Check the URL's password or signature, which may have expired")
            }
            (401 | 403, _) => {
                let variables = key_variables(route.vendor);
                refused(
                    ErrorKind::Access,
                    &format!(
                        "Check the key and secret in storage_options, or {variables}, and what they may do in this bucket"
                    ),
                )
            }
            _ if route.vendor == Scheme::Az || route.vendor.is_web() => {
                refused(ErrorKind::Storage, "Check the URL")
            }
            _ => refused(ErrorKind::Storage, "Check the endpoint, the region and the name"),
        };
        error.caused_by(self)
    }
}
