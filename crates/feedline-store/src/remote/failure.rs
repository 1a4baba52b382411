//! Classifies a failed request as transient or final, and words the error for the user.

use std::sync::Arc;
use std::time::Duration;

use feedline_core::{Error, ErrorKind};
use http::HeaderMap;

use super::headers::{header, seconds_since_1970};
use super::route::Route;
use super::settings::{Variables, key_variables};
use super::xml;
use crate::location::{Location, Scheme};
use crate::options::{Credentials, OPTIONS};
use crate::redact::{redact, root_cause};

/// TOS's codes for permanent conflicts. Its own clients retry after any other conflict.
const TOS_NOT_EMPTY: &str = "0026-00000013";
const TOS_BELOW_A_FILE: &str = "0026-00000020";
const TOS_OTHER_PERMANENT: [&str; 7] = [
    "0026-00000021",
    "0026-00000022",
    "0026-00000025",
    "0026-00000026",
    "0026-00000027",
    "0017-00000208",
    "0017-00000209",
];

/// Why one attempt failed.
pub(super) enum Failure {
    /// No connection was made.
    Unreached(String),
    /// The connection broke or stalled, or the response made no sense.
    Broken(String),
    /// The server answered with an error, to a request that was signed with these credentials.
    Refused(Box<Refusal>, Option<Arc<Credentials>>),
    /// An error that no retry can cure.
    Final(Error),
}

/// A server's error response. It is attached to the [`Error`], for callers that handle particular codes.
#[derive(Clone, thiserror::Error)]
#[error("{summary}")]
pub(super) struct Refusal {
    pub status: u16,
    pub code: String,
    /// TOS's more detailed code. It is empty for other stores.
    tos_code: String,
    /// The code and message with secrets removed. No other field may be displayed.
    pub summary: String,
    pub retry_after: Option<Duration>,
    /// The time until a rate limit of the Hub, which is used up, starts afresh.
    pub rate_limit_reset: Option<Duration>,
    pub region: Option<String>,
}

impl std::fmt::Debug for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.summary)
    }
}

/// The status that belongs to the error `code`, for an error that arrived in the body of a 200 response.
fn implied_status(code: &str) -> u16 {
    match code {
        "AccessDenied" => 403,
        "PreconditionFailed" => 412,
        _ if code.starts_with("NoSuch") => 404,
        _ if ["Invalid", "EntityToo", "Malformed", "Expired"].iter().any(|start| code.starts_with(start)) => {
            400
        }
        _ => 500,
    }
}

/// Parses a `Retry-After` header, which holds either seconds or a date.
fn parse_retry_after(text: &str) -> Option<Duration> {
    let until_date = || {
        let now = std::time::UNIX_EPOCH.elapsed().ok()?.as_secs();
        Some(seconds_since_1970(text)?.saturating_sub(now) as f64)
    };
    Duration::try_from_secs_f64(text.trim().parse().ok().or_else(until_date)?).ok()
}

/// The region in a URL or a host's name such as `bucket.obs.REGION.myhuaweicloud.com`.
fn obs_region_in(url: &str) -> Option<&str> {
    let host = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next()?;
    let labels: Vec<_> = host.split('.').collect();
    labels.windows(2).rfind(|pair| pair[0] == "obs").map(|pair| pair[1]).filter(|label| label.contains('-'))
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let (is_unreached, is_redirect_loop) = (error.is_connect(), error.is_redirect());
        let cause = root_cause(&error.without_url());
        if cause.contains("certificate") {
            Self::Final(ErrorKind::Storage.error(format!(
        "the server is not trusted ({cause}). If its certificate comes from a private authority, set AWS_CA_BUNDLE"
    )))
        } else if is_redirect_loop {
            Self::Final(ErrorKind::Storage.error("it redirects without end. Check the URL"))
        } else if is_unreached {
            Self::Unreached(cause)
        } else {
            Self::Broken(cause)
        }
    }
}

impl Refusal {
    pub fn parse(status: u16, headers: &HeaderMap, body: &[u8], secrets: &[&str]) -> Self {
        let body = String::from_utf8_lossy(body);
        let element = |name: &str| xml::first_line(&body, name);
        let code = element("Code").or(header(headers, "x-ms-error-code")).unwrap_or_default();
        let shown = |text: &str| redact(&quick_xml::escape::unescape(text).unwrap_or(text.into()), secrets);
        let summary = match element("Message") {
            Some(message) if !code.is_empty() => {
                format!("{}: {}", shown(code), shown(message).trim_end_matches('.'))
            }
            _ => format!("HTTP {status} {}", shown(code)).trim_end().into(),
        };

        let region =
            ["x-amz-bucket-region", "x-obs-bucket-location"].iter().find_map(|name| header(headers, name));
        let redirect = || obs_region_in(header(headers, "location").or(element("Endpoint"))?);
        Self {
            status: if status < 300 { implied_status(code) } else { status },
            code: code.into(),
            tos_code: header(headers, "x-tos-ec").or(element("EC")).unwrap_or_default().into(),
            summary,
            retry_after: header(headers, "retry-after").and_then(parse_retry_after),
            rate_limit_reset: None,
            region: region.or(element("Region")).or_else(redirect).map(Into::into),
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        let transient_codes = [
            "RequestTimeout",
            "SlowDown",
            "InternalError",
            "IncompleteBody",
            "XAmzContentSHA256Mismatch",
            "XAmzContentChecksumMismatch",
            "BadDigest",
            "OperationAborted",
            "ConditionalRequestConflict",
        ];
        let is_permanent_conflict = ["", TOS_NOT_EMPTY, TOS_BELOW_A_FILE]
            .iter()
            .chain(&TOS_OTHER_PERMANENT)
            .any(|code| *code == self.tos_code)
            || self.code.starts_with("Bucket");
        matches!(self.status, 408 | 429 | 500 | 502..)
            || transient_codes.contains(&&self.code[..])
            || (self.status == 409 && !is_permanent_conflict)
    }

    /// Words the refusal as an error about `place`, with a remedy.
    pub fn into_error(self, place: &Location, route: &Route) -> Error {
        let (endpoint, summary) = (route.endpoint_text(), &self.summary);
        let refused = |kind: ErrorKind, remedy: &str| {
            kind.at(place, format!("{endpoint} refused the request ({summary}). {remedy}"))
        };
        let region = Variables::of(route.vendor).region.first().unwrap_or(&"the endpoint");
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
            (409, code) if code == "DirectoryIsNotEmpty" || self.tos_code == TOS_NOT_EMPTY => {
                refused(ErrorKind::Storage, "It is a folder that is not empty. Remove what is in it first")
            }
            (409, _) if self.tos_code == TOS_BELOW_A_FILE => {
                refused(ErrorKind::NotFound, "Check the name: a folder in it may be a file")
            }
            (409, _) => refused(
                ErrorKind::Storage,
                "Check that no folder has this name, and that no other job is writing it",
            ),
            (_, "InvalidPart") => refused(
                ErrorKind::Storage,
                &format!(
                    "If the store wants parts of one size, set part_size in {OPTIONS} to 1/5,000 of the file or more"
                ),
            ),
            (_, "AuthorizationHeaderMalformed") | (301 | 302 | 307 | 308, _) => refused(
                ErrorKind::Storage,
                &format!("Set the bucket's own region or endpoint in {OPTIONS} or {region}"),
            ),
            (_, "ExpiredToken" | "InvalidToken" | "InvalidTokenId") => refused(
                ErrorKind::Access,
                "Get a fresh session token, or give a credentials_provider that renews it",
            ),
            (_, "RequestTimeTooSkewed") => refused(ErrorKind::Access, "Set this machine's clock"),
            (404 | 410, _) => {
                let remedy = "Check the bucket, the key and any range in braces";
                ErrorKind::NotFound.at(place, format!("there is no such object at {endpoint}. {remedy}"))
            }
            (412 | 416, _) => Error::changed(place),
            (401 | 403, _) if route.vendor.is_web() => {
                refused(ErrorKind::Access, "Check the URL's password or signature, which may have expired")
            }
            (401 | 403, _) => {
                let places = format!("{OPTIONS}, or {}", key_variables(route.vendor));
                let remedy =
                    format!("Check the key and secret in {places}, and what they may do in this bucket");
                refused(ErrorKind::Access, &remedy)
            }
            _ if route.vendor == Scheme::Az || route.vendor.is_web() => {
                refused(ErrorKind::Storage, "Check the URL")
            }
            _ => refused(ErrorKind::Storage, "Check the endpoint, the region and the name"),
        };
        error.caused_by(self)
    }
}
