//! Reads the Hub's error responses, and words them with their remedies.

use std::time::Duration;

use feedline_core::ErrorKind;
use reqwest::Response;

use crate::options::OPTIONS;
use crate::redact::redact;
use crate::remote::failure::{Failure, Refusal};
use crate::remote::headers::header;

pub(crate) const READ_ONLY: &str = "the Hugging Face Hub is read-only here. Write to a local path or a bucket, and send that with `hf upload`";

/// The time until a limit that is used up starts afresh, from a header such as `"api";r=0;t=55`.
///
/// Every response has the header, so a limit with requests left is not why this one was refused.
fn time_to_reset(rate_limit: &str) -> Option<Duration> {
    let of_limit = |limit: &str| {
        let number = |name: &str| {
            let mut pairs = limit.split(';').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| key.trim() == name)?.1.trim().parse::<u64>().ok()
        };
        number("t").filter(|_| number("r") == Some(0))
    };
    rate_limit.split(',').filter_map(of_limit).max().map(Duration::from_secs)
}

/// Classifies an unsuccessful `response`, which came from the Hub itself or from the storage that it redirected to.
pub(super) fn failure(response: &Response, is_from_hub: bool, token: Option<&str>) -> Failure {
    let (status, headers) = (response.status().as_u16(), response.headers());
    let mut refusal = Refusal::parse(status, headers, b"", &[]);
    refusal.code = header(headers, "x-error-code").unwrap_or_default().into();
    let message = header(headers, "x-error-message").unwrap_or_default();
    if !message.is_empty() {
        refusal.summary =
            format!("HTTP {status}: {}", redact(message, token.as_slice()).trim_end_matches('.'));
    }
    if status == 429 {
        refusal.rate_limit_reset = header(headers, "ratelimit").and_then(time_to_reset);
    }
    if refusal.is_transient() {
        return Failure::Refused(Box::new(refusal), None);
    }
    let about_token = match token {
        Some(_) => "check that your token may read it".into(),
        None => format!("set HF_TOKEN, run `hf auth login`, or pass \"token\" in {OPTIONS}"),
    };
    let (kind, problem, remedy) = match (status, &refusal.code[..]) {
        _ if !is_from_hub => (
            ErrorKind::Storage,
            "the storage that the Hub redirects to refused the request",
            "Check that no proxy or firewall blocks it".into(),
        ),
        (_, "GatedRepo") => (
            ErrorKind::Access,
            "the repository is gated",
            format!("Accept its terms on its web page, and {about_token}"),
        ),
        (_, "RevisionNotFound") => (
            ErrorKind::NotFound,
            "the repository has no such revision",
            "Check the branch, tag or commit after the @. If its history was rewritten, open it anew".into(),
        ),
        (_, "EntryNotFound") => (ErrorKind::NotFound, "there is no such file", "Check the path".into()),
        (401, _) if token.is_some() && message.starts_with("Invalid credentials") => (
            ErrorKind::Access,
            "the Hub does not accept the token",
            format!("Put a current one in HF_TOKEN or {OPTIONS}, or run `hf auth login`"),
        ),
        // The Hub does not let a stranger tell a private repository from one that does not exist.
        (401, _) | (_, "RepoNotFound") => (
            if status == 404 { ErrorKind::NotFound } else { ErrorKind::Access },
            "there is no such repository, or it is private",
            format!(
                "Check the name, which for a dataset starts with hf://datasets/. If it is private, {about_token}"
            ),
        ),
        (403, _) => {
            (ErrorKind::Access, "the Hub refused the request", format!("If it is restricted, {about_token}"))
        }
        _ => (ErrorKind::Storage, "the Hub refused the request", "Check the URL and HF_ENDPOINT".into()),
    };
    let host = response.url().origin().ascii_serialization();
    Failure::Final(kind.error(format!("{problem} ({host} says {refusal}). {remedy}")).caused_by(refusal))
}

#[cfg(test)]
mod tests {
    use super::time_to_reset;

    #[test]
    fn only_a_limit_that_is_used_up_is_waited_for() {
        let seconds = |text| time_to_reset(text).map(|time| time.as_secs());
        assert_eq!(seconds(r#""api";r=0;t=55"#), Some(55));
        assert_eq!(seconds(r#""api"; r=7; t=99, "resolvers"; r = 0; t = 3"#), Some(3));
        assert_eq!([r#""api";r=1;t=55"#, r#""api";r=0;t=-1"#, ""].map(seconds), [None; 3]);
    }
}
