//! Removes secrets from URLs, and from text that a server or a library wrote, before they go into a message.

use std::borrow::Cow;

use feedline_core::printable;
use percent_encoding::percent_decode_str;

const HIDDEN: &str = "***";
const MAX_INPUT_CHARS: usize = 4096;
const MAX_OUTPUT_CHARS: usize = 300;
/// Every stretch of a secret that is this long is hidden, which also catches a secret that was cut or wrapped.
const FRAGMENT_BYTES: usize = 8;
/// Hiding a shorter secret would garble ordinary words.
const MIN_SECRET_BYTES: usize = 4;
/// A run of letters and digits this long is taken for a signature or a token.
const MIN_OPAQUE_RUN: usize = 20;
/// The endings of the names of parameters and headers whose values are secret.
const SECRET_NAMES: [&str; 8] =
    ["sig", "signature", "token", "secret", "password", "credential", "assertion", "key"];
const AUTHORIZATION_SCHEMES: [&str; 3] = ["Bearer", "Basic", "SharedKey"];

/// Returns `text` without `secrets` or anything that looks like one, shortened and safe to show in a terminal.
///
/// A secret may be a whole query, such as a shared access signature. The query's values are then hidden.
pub(crate) fn redact(text: &str, secrets: &[&str]) -> String {
    // A server may quote a URL within a URL.
    let text = decoded(&decoded(&text.chars().take(MAX_INPUT_CHARS).collect::<String>()));
    let mut hidden = vec![false; text.len()];
    for secret in secrets.iter().flat_map(|secret| values(secret)) {
        let plain = decoded(&decoded(secret));
        mark_fragments(&text, &plain.replace('+', " "), &mut hidden);
        mark_fragments(&text, &plain, &mut hidden);
    }
    mark_opaque_runs(&text, &mut hidden);
    let mut masked = String::new();
    for (at, letter) in text.char_indices() {
        if !hidden[at] {
            masked.push(letter);
        } else if !masked.ends_with(HIDDEN) {
            masked.push_str(HIDDEN);
        }
    }
    let (mut words, mut hides_next) = (Vec::new(), false);
    for word in masked.split_whitespace() {
        let value = secret_value_in(word);
        words.push(match value {
            _ if hides_next => HIDDEN.into(),
            Some(start) if start < word.len() => format!("{}{HIDDEN}", without_secrets(&word[..start])),
            _ => without_secrets(word).into_owned(),
        });
        hides_next = value == Some(word.len()) || AUTHORIZATION_SCHEMES.contains(&word);
    }
    printable(words.join(" ").chars().take(MAX_OUTPUT_CHARS).collect::<String>())
}

/// The offset of a secret in `word`, if one follows a name such as `sig=` or `"token":`.
fn secret_value_in(word: &str) -> Option<usize> {
    word.match_indices(['=', ':']).map(|(at, _)| at + 1).find(|&start| {
        let name = word[..start - 1].trim_end_matches(['"', '\'']).as_bytes();
        SECRET_NAMES.iter().any(|end| {
            name.len()
                .checked_sub(end.len())
                .is_some_and(|at| name[at..].eq_ignore_ascii_case(end.as_bytes()))
        })
    })
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The parts of `secret` to hide: all of it, or only the values if it is a query.
///
/// A query's names must stay visible, because error codes such as `SignatureDoesNotMatch` contain them.
fn values(secret: &str) -> Vec<&str> {
    if !secret.starts_with('?') && !secret.contains("sig=") {
        return vec![secret];
    }
    secret.split(['?', '&']).map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value)).collect()
}

fn mark_fragments(text: &str, secret: &str, hidden: &mut [bool]) {
    if secret.len() < MIN_SECRET_BYTES {
        return;
    }
    let len = secret.len().min(FRAGMENT_BYTES);
    let fragments: std::collections::HashSet<_> = secret.as_bytes().windows(len).collect();
    for (at, _) in text.as_bytes().windows(len).enumerate().filter(|(_, window)| fragments.contains(window)) {
        hidden[at..at + len].fill(true);
    }
}

/// Marks long random-looking runs, which may be unknown secrets such as a request's or a redirect's signature.
fn mark_opaque_runs(text: &str, hidden: &mut [bool]) {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let (text, mut at) = (text.as_bytes(), 0);
    for run in text.split(|byte| !is_base64(byte)) {
        let is_random = |part: &[u8]| part.len() >= MIN_OPAQUE_RUN && part.iter().any(u8::is_ascii_digit);
        let is_padded = text.get(at + run.len()) == Some(&b'=') && is_random(run);
        if is_padded || run.split(|byte| !byte.is_ascii_alphanumeric()).any(is_random) {
            hidden[at..at + run.len()].fill(true);
        }
        at += run.len() + 1;
    }
}

/// Cuts the query off `path` if it holds a signature or a token. Any other `?` is part of a key or a glob.
pub(crate) fn without_signature(path: &str) -> &str {
    path.split_once('?').filter(|(_, query)| secret_value_in(query).is_some()).map_or(path, |(path, _)| path)
}

/// Returns `text`, which may be a URL, without any password, signature or web query.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    let Some((scheme, mut rest)) = text.split_once("://") else { return text.into() };
    let is_web = ["http", "https"].iter().any(|web| scheme.to_ascii_lowercase().ends_with(web));
    let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
    // A `/`, `?` or `#` in a password cuts `host` short. That shows as a colon with no port after it, or as any colon
    // in a bucket's name.
    let after_colon = host.rsplit([']', '@']).next().and_then(|host| Some(host.split_once(':')?.1));
    let has_cut_password = after_colon.is_some_and(|port| port.parse::<u16>().is_err());
    let holds_login = if has_cut_password || (host.contains(':') && !is_web) { rest } else { host };
    if let Some(at) = holds_login.rfind('@') {
        rest = &rest[at + 1..];
    }
    let rest =
        if is_web { rest.split(['?', '#']).next().unwrap_or_default() } else { without_signature(rest) };
    format!("{scheme}://{rest}").into()
}

/// The redacted message of `error`'s innermost source. The outer errors may quote the URL.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(deeper) = error.source() {
        error = deeper;
    }
    redact(&error.to_string(), &[])
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use xxhash_rust::xxh3::xxh3_64;

    use super::{redact, without_secrets};

    #[test]
    fn a_url_is_shown_without_its_login_and_its_signature() {
        for (text, shown) in [
            ("https://me:pw@host:8/a@b?x=1#y", "https://host:8/a@b"),
            ("https://me:p/w?#@host/a", "https://host/a"),
            ("http://[::1]:80/a@b", "http://[::1]:80/a@b"),
            ("(HTTPS://host/a?x=1)", "(HTTPS://host/a"),
            ("s3://key:se/cret@bucket/a", "s3://bucket/a"),
            ("s3://bucket/a@b-?.tar", "s3://bucket/a@b-?.tar"),
            ("abfss://c@account/a?sv=1&sig=x", "abfss://account/a"),
            ("a?token=b", "a?token=b"),
        ] {
            assert_eq!(without_secrets(text), shown);
        }
    }

    #[test]
    fn hides_what_looks_secret_and_keeps_what_explains() {
        for (text, shown) in [
            ("GET https://me:pw@host/a?x=1 failed", "GET https://host/a failed"),
            ("bad /a?sv=1&sig=abc%2Bd here", "bad /a?sv=1&sig=*** here"),
            (r#"{"access_token": "abc"} came"#, r#"{"access_token": *** came"#),
            ("Bearer abc is old", "Bearer *** is old"),
            ("not 5d41402abc4b2a76b9719d911017c592", "not ***"),
            ("not 'Ab3/defghijk+lmnopqr/stuvw='", "not '***='"),
            ("\x1b[2J%07 \u{202e}", "\\u{1b}[2J\\u{7} \\u{202e}"),
            ("the region 'us-east-1' is wrong", "the region 'us-east-1' is wrong"),
            ("SignatureDoesNotMatch", "SignatureDoesNotMatch"),
        ] {
            assert_eq!(redact(text, &["?X-Amz-Signature=unrelated"]), shown);
        }
    }

    #[test]
    fn no_part_of_a_known_secret_survives_in_any_encoding() {
        let letters: Vec<char> = "abcXYZ+/=-_ é猫".chars().collect();
        for seed in 0..500u64 {
            let draw = |at: u64| xxh3_64(&(seed << 8 | at).to_le_bytes()) as usize;
            let secret: String =
                (0..10 + draw(0) as u64 % 40).map(|at| letters[draw(1 + at) % letters.len()]).collect();
            let encoded = utf8_percent_encode(&secret, NON_ALPHANUMERIC).to_string();
            let twice = utf8_percent_encode(&encoded, NON_ALPHANUMERIC).to_string();
            for form in
                [&secret, &encoded, &twice, &secret.replace('+', " "), &secret.chars().skip(2).collect()]
            {
                assert_eq!(redact(&format!("<{form}>"), &[&secret]), "<***>", "{secret}");
                assert_eq!(
                    redact(&format!("<{form}>"), &[&format!("?a=1&b={encoded}")]),
                    "<***>",
                    "{secret}"
                );
            }
        }
    }
}
