//! Naming a file or an object.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use feedline_core::{Error, ErrorKind, Result, printable};
use serde::{Deserialize, Serialize};

use crate::remote::secret_value_in;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scheme {
    #[default]
    S3,
    Tos,
    Obs,
    Gs,
    Az,
    Http,
    Https,
}

/// A scheme's own spelling comes before its others.
const SCHEMES: [(&str, Scheme); 10] = [
    ("s3", Scheme::S3),
    ("s3a", Scheme::S3),
    ("tos", Scheme::Tos),
    ("obs", Scheme::Obs),
    ("gs", Scheme::Gs),
    ("gcs", Scheme::Gs),
    ("az", Scheme::Az),
    ("abfs", Scheme::Az),
    ("http", Scheme::Http),
    ("https", Scheme::Https),
];

impl Scheme {
    fn of(text: &str) -> Option<(Self, &str)> {
        let (name, rest) = text.split_once("://")?;
        SCHEMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, scheme)| (*scheme, rest))
    }

    pub fn name(self) -> &'static str {
        SCHEMES.iter().find(|(_, scheme)| *scheme == self).map_or("", |(name, _)| name)
    }

    pub fn is_web(self) -> bool {
        matches!(self, Self::Http | Self::Https)
    }
}

/// A bucket, a container, or a web server.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    pub scheme: Scheme,
    /// With no name, it is the store itself, whose buckets can be listed.
    pub name: String,
    /// A web URL's `user:password@` and `?query`. Either may be a secret, so only requests get them.
    pub(crate) login: String,
    pub(crate) query: String,
}

impl fmt::Debug for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}", self.scheme.name(), self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Location {
    /// An absolute path, so that a later change of directory does no harm.
    Local(PathBuf),
    /// The key is taken as it is written, with no percent-decoding.
    Remote { origin: Origin, key: String },
}

/// `path` up to its query, if that holds a signature or a token. Any other `?` is part of a key or a glob.
fn without_signature(path: &str) -> &str {
    path.split_once('?').filter(|(_, query)| secret_value_in(query).is_some()).map_or(path, |(path, _)| path)
}

/// `text`, which may be a URL, without any password, signature or web query.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    let Some((scheme, mut rest)) = text.split_once("://") else { return text.into() };
    let is_web = ["http", "https"].iter().any(|web| scheme.to_ascii_lowercase().ends_with(web));
    let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
    // A password may hold any sign, and then what follows the colon is no port. No bucket's name holds a colon.
    let after_colon = host.rsplit([']', '@']).next().and_then(|host| Some(host.split_once(':')?.1));
    let is_cut = after_colon.is_some_and(|port| port.parse::<u16>().is_err());
    if let Some(at) = if is_cut || (host.contains(':') && !is_web) { rest } else { host }.rfind('@') {
        rest = &rest[at + 1..];
    }
    let rest =
        if is_web { rest.split(['?', '#']).next().unwrap_or_default() } else { without_signature(rest) };
    format!("{scheme}://{rest}").into()
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = |problem: &str| Err(ErrorKind::Argument.at(printable(&*without_secrets(text)), problem));
        let unknown = text
            .split_once("://")
            .filter(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+'));
        let path = match (Scheme::of(text), unknown) {
            (Some((scheme, rest)), _) if scheme.is_web() => {
                let rest = rest.split('#').next().unwrap_or_default();
                let (rest, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
                let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
                let (login, name) = host.split_at(host.rfind('@').map_or(0, |at| at + 1));
                if name.is_empty() || reqwest::Url::parse(&format!("http://{host}/")).is_err() {
                    return Err(ErrorKind::Argument.error("a URL has no valid host. Write https://host/path"));
                }
                let origin = Origin { scheme, name: name.into(), login: login.into(), query: query.into() };
                return Ok(Self::Remote { origin, key: key.into() });
            }
            (Some((scheme, rest)), _) => {
                let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
                if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c)) {
                    let scheme = scheme.name();
                    return wrong(&format!(
                        "that is not a bucket's name. Write {scheme}://bucket/key, with any keys in storage_options"
                    ));
                }
                return Ok(Self::Remote {
                    origin: Origin { scheme, name: name.into(), ..Origin::default() },
                    key: key.into(),
                });
            }
            (_, Some(("file", path))) => path,
            (_, Some(_)) => {
                return wrong(
                    "this kind of URL is not supported. Use a local path, s3://, tos://, obs://, gs://, az:// or https://",
                );
            }
            _ if text.is_empty() => {
                return Err(ErrorKind::Argument.error("the path is empty. Name a file or a URL"));
            }
            _ => text,
        };
        let home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let absolute = std::path::absolute(home.unwrap_or_else(|| path.into()));
        absolute.map(Self::Local).map_err(|error| Error::io(printable(&*without_secrets(text)), &error))
    }

    /// The same, but `s3://` alone stands for the store itself.
    pub fn parse_or_store(text: &str) -> Result<Self> {
        match Scheme::of(text) {
            Some((scheme, "")) if !scheme.is_web() => {
                Ok(Self::Remote { origin: Origin { scheme, ..Origin::default() }, key: String::new() })
            }
            _ => Self::parse(text),
        }
    }

    /// The neighbour whose name is this one's with `suffix` added.
    pub fn with_suffix(&self, suffix: &str) -> Self {
        let mut other = self.clone();
        match &mut other {
            Self::Local(path) => path.as_mut_os_string().push(suffix),
            Self::Remote { key, .. } => key.push_str(suffix),
        }
        other
    }

    /// `path` within this folder. A URL stands for itself, as does an absolute path if this is local.
    pub fn join(&self, path: &[u8]) -> Self {
        let mut text = String::from_utf8_lossy(path);
        if let Some(other) = text.contains("://").then(|| Self::parse(&text).ok()).flatten() {
            return other;
        }
        match self {
            Self::Local(folder) => Self::Local(folder.join(OsStr::from_bytes(path))),
            Self::Remote { origin, key } => {
                if origin.scheme.is_web() {
                    text = text.replace('%', "%25").replace('#', "%23").replace('?', "%3F").into();
                }
                let mut parts: Vec<_> = key.split_terminator('/').collect();
                for part in text.trim_start_matches('/').split('/') {
                    if part == ".." {
                        parts.truncate(parts.len().saturating_sub(1))
                    } else {
                        parts.push(part)
                    }
                }
                Self::Remote { origin: origin.clone(), key: parts.join("/") }
            }
        }
    }

    /// What a listing of this folder calls `path`, with nothing read into it.
    pub fn child(&self, path: &[u8]) -> Self {
        let slash = if self.name().is_empty() { "" } else { "/" };
        let mut child = self.with_suffix(slash);
        match &mut child {
            Self::Local(folder) => folder.as_mut_os_string().push(OsStr::from_bytes(path)),
            Self::Remote { origin, .. } if origin.name.is_empty() => {
                origin.name = String::from_utf8_lossy(path).trim_end_matches('/').into();
            }
            Self::Remote { key, .. } => key.push_str(&String::from_utf8_lossy(path)),
        }
        child
    }

    /// The path, or the key within its bucket.
    pub fn path(&self) -> &[u8] {
        match self {
            Self::Local(path) => path.as_os_str().as_bytes(),
            Self::Remote { key, .. } => key.as_bytes(),
        }
    }

    /// What the first `len` bytes of [`Self::path`] name.
    pub fn truncated(&self, len: usize) -> Self {
        match self {
            Self::Local(_) => Self::Local(OsStr::from_bytes(&self.path()[..len]).into()),
            Self::Remote { origin, key } => Self::Remote { origin: origin.clone(), key: key[..len].into() },
        }
    }

    /// What follows the last slash.
    pub fn name(&self) -> &[u8] {
        self.path().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub fn folder(&self) -> Self {
        self.truncated(self.path().len() - self.name().len())
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local(_))
    }

    pub fn is_web(&self) -> bool {
        matches!(self, Self::Remote { origin, .. } if origin.scheme.is_web())
    }

    /// The path or URL, with no secret. `Display` escapes it for people.
    pub fn url(&self) -> String {
        match self {
            Self::Local(path) => path.to_string_lossy().into_owned(),
            Self::Remote { origin, .. } if origin.name.is_empty() => format!("{origin:?}"),
            Self::Remote { origin, key } => format!("{origin:?}/{key}"),
        }
    }

    /// What [`Self::parse`] reads back. It is never to be shown or stored.
    pub fn url_with_secrets(&self) -> String {
        match self {
            Self::Local(_) => self.url(),
            Self::Remote { origin: Origin { scheme, name, login, query }, key } => {
                format!("{}://{login}{name}/{key}{query}", scheme.name())
            }
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&match self {
            Self::Local(path) => printable(path.as_os_str().as_bytes()),
            Self::Remote { .. } => printable(without_signature(&self.url())),
        })
    }
}

/// One version of a file or an object. Reads fail if it has been replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub location: Location,
    pub size: u64,
    /// The ETag, or the time of the last change.
    pub version: String,
    /// Seconds since 1970, if the store says.
    pub modified: Option<u64>,
}

impl Object {
    pub fn is_local(&self) -> bool {
        self.location.is_local()
    }
}

#[cfg(test)]
mod tests {
    use super::without_secrets;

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
}
