//! What went wrong with one request, whether trying again can help, and what to say if not.

use std::sync::Arc;
use std::time::Duration;

use feedline_core::{Error, ErrorKind};
use http::HeaderMap;

use super::credentials::key_variables;
use super::environment::variables;
use super::redact::redact;
use super::route::Route;
use super::{header, seconds_since_1970};
use crate::location::{Location, Scheme};
use crate::options::Credentials;

/// TOS's codes for a conflict that will not pass. Its own clients try again after any other.
const TOS_NOT_EMPTY: &str = "0026-00000013";
const TOS_BELOW_A_FILE: &str = "0026-00000020";
const TOS_OTHER_LASTING: [&str; 7] = [
    "0026-00000021",
    "0026-00000022",
    "0026-00000025",
    "0026-00000026",
    "0026-00000027",
    "0017-00000208",
    "0017-00000209",
];

pub(super) enum Failure {
    /// No connection was made.
    Unreached(String),
    /// It broke or stalled, or the answer made no sense.
    Broken(String),
    Refused(Box<Refusal>, Option<Arc<Credentials>>),
    Final(Error),
}

/// The server's own account. An error carries it, for callers that can do something about a certain code.
#[derive(Clone, thiserror::Error)]
#[error("{summary}")]
pub(super) struct Refusal {
    pub status: u16,
    pub code: String,
    /// TOS's finer code, or empty.
    tos_code: String,
    /// The only text here that has been cleared of secrets, and so the only one to show.
    pub summary: String,
    pub retry_after: Option<Duration>,
    pub region: Option<String>,
}

impl std::fmt::Debug for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.summary)
    }
}

/// The status that an error would have had, if the server had known of it before it sent 200.
fn late_status(code: &str) -> u16 {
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

/// The region in a URL or a host's name such as `bucket.obs.REGION.myhuaweicloud.com`.
fn obs_region_in(url: &str) -> Option<&str> {
    let host = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next()?;
    let labels: Vec<_> = host.split('.').collect();
    labels.windows(2).rfind(|pair| pair[0] == "obs").map(|pair| pair[1]).filter(|label| label.contains('-'))
}

/// Only the innermost error is sure to hold no URL.
pub(super) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(deeper) = error.source() {
        error = deeper;
    }
    redact(&error.to_string(), &[])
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
    pub fn of(status: u16, headers: &HeaderMap, body: &[u8], secrets: &[&str]) -> Self {
        let body = String::from_utf8_lossy(body);
        let element = |name: &str| body.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next();
        let code = element("Code").or(header(headers, "x-ms-error-code")).unwrap_or_default();
        let shown = |text: &str| redact(&quick_xml::escape::unescape(text).unwrap_or(text.into()), secrets);
        let summary = match element("Message") {
            Some(message) if !code.is_empty() => {
                format!("{}: {}", shown(code), shown(message).trim_end_matches('.'))
            }
            _ => format!("HTTP {status} {}", shown(code)).trim_end().into(),
        };
        let retry_after = header(headers, "retry-after").and_then(|text| {
            let until = || {
                Some(
                    seconds_since_1970(text)?.saturating_sub(std::time::UNIX_EPOCH.elapsed().ok()?.as_secs())
                        as f64,
                )
            };
            Duration::try_from_secs_f64(text.trim().parse().ok().or_else(until)?).ok()
        });
        let region =
            ["x-amz-bucket-region", "x-obs-bucket-location"].iter().find_map(|name| header(headers, name));
        let redirect = || obs_region_in(header(headers, "location").or(element("Endpoint"))?);
        Self {
            status: if status < 300 { late_status(code) } else { status },
            code: code.into(),
            tos_code: header(headers, "x-tos-ec").or(element("EC")).unwrap_or_default().into(),
            summary,
            retry_after,
            region: region.or(element("Region")).or_else(redirect).map(Into::into),
        }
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
            "ConditionalRequestConflict",
        ];
        let lasts = ["", TOS_NOT_EMPTY, TOS_BELOW_A_FILE]
            .iter()
            .chain(&TOS_OTHER_LASTING)
            .any(|code| *code == self.tos_code)
            || self.code.starts_with("Bucket");
        matches!(self.status, 408 | 429 | 500 | 502..)
            || codes.contains(&&self.code[..])
            || (self.status == 409 && !lasts)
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
                "If the store wants parts of one size, set part_size in storage_options to 1/5,000 of the file or more",
            ),
            (_, "AuthorizationHeaderMalformed") | (301 | 302 | 307 | 308, _) => refused(
                ErrorKind::Storage,
                &format!("Set the bucket's own region or endpoint in storage_options or {region}"),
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
