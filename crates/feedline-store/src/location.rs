//! Parses paths and URLs into locations, and describes the file or object at one.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use feedline_core::path::file_name;
use feedline_core::{Error, ErrorKind, Result, printable};
use serde::{Deserialize, Serialize};

use crate::options::OPTIONS;
use crate::redact::{without_secrets, without_signature};
use crate::repository::{Repository, is_commit};

/// The kind of store that a URL names.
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
    Hf,
}

/// The accepted spellings of each scheme. The first is the one that is displayed.
const SCHEMES: [(&str, Scheme); 11] = [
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
    ("hf", Scheme::Hf),
];

impl Scheme {
    /// Splits a URL into its scheme, if that is a known one, and the text after `://`.
    fn split(text: &str) -> Option<(Self, &str)> {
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

/// A bucket, an Azure container, a web server, or a revision of a repository on the Hugging Face Hub.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    pub scheme: Scheme,
    /// The name of the bucket or host. An empty name stands for the store itself, whose buckets can be listed.
    pub name: String,
    /// A web URL's `user:password@` and `?query`. Either may be a secret, so they appear only in requests.
    pub(crate) login: String,
    pub(crate) query: String,
    /// The commit that a revision on the Hub has been pinned to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) commit: Option<Box<str>>,
}

impl fmt::Debug for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}", self.scheme.name(), self.name)
    }
}

/// The place of a file or folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Location {
    /// The path is absolute, so that changing the working directory does not affect it.
    #[doc(hidden)]
    Local(PathBuf),
    /// The key is taken as it is written, with no percent-decoding.
    #[doc(hidden)]
    Remote { origin: Origin, key: String },
}

impl Location {
    /// The local path, or the key within the bucket.
    pub fn path(&self) -> &[u8] {
        match self {
            Self::Local(path) => path.as_os_str().as_bytes(),
            Self::Remote { key, .. } => key.as_bytes(),
        }
    }

    /// The part after the last slash. It is empty for a folder whose path ends in a slash.
    pub fn name(&self) -> &[u8] {
        file_name(self.path())
    }

    /// The path or URL without its login and query. `Display` also escapes control characters.
    pub fn url(&self) -> String {
        match self {
            Self::Local(path) => path.to_string_lossy().into_owned(),
            Self::Remote { origin, .. } if origin.name.is_empty() => format!("{origin:?}"),
            Self::Remote { origin, key } => format!("{origin:?}/{key}"),
        }
    }
}

// `feedline` re-exports this type for formats to use, and promises them only the methods above.
#[doc(hidden)]
impl Location {
    /// Parses a URL or a local path. A leading `~/` stands for the home folder.
    pub fn parse(text: &str) -> Result<Self> {
        let shown = || printable(&*without_secrets(text));
        let wrong = |problem: &str| ErrorKind::Argument.at(shown(), problem);
        if let Some((scheme, rest)) = Scheme::split(text) {
            if scheme.is_web() {
                return Self::parse_web(scheme, rest);
            } else if scheme == Scheme::Hf {
                let problem = "that is not a repository's name. Write hf://datasets/OWNER/NAME[@REVISION]/PATH, \
                               or for a model hf://OWNER/NAME[@REVISION]/PATH";
                let (Repository { revision, .. }, len) =
                    Repository::parse(rest).ok_or_else(|| wrong(problem))?;
                let ((name, path), commit) =
                    (rest.split_at(len), is_commit(revision).then(|| revision.into()));
                let origin = Origin { scheme, name: name.into(), commit, ..Origin::default() };
                return Ok(Self::Remote { origin, key: path.trim_start_matches('/').into() });
            }
            let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c)) {
                let scheme = scheme.name();
                return Err(wrong(&format!(
                    "that is not a bucket's name. Write {scheme}://bucket/key, with any keys in {OPTIONS}"
                )));
            }
            let origin = Origin { scheme, name: name.into(), ..Origin::default() };
            return Ok(Self::Remote { origin, key: key.into() });
        }
        let path = match text.split_once("://") {
            Some(("file", path)) => path,
            Some((scheme, _)) if scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+') => {
                return Err(wrong(
                    "this kind of URL is not supported. Use a local path, s3://, tos://, obs://, gs://, az://, hf:// or https://",
                ));
            }
            _ if text.is_empty() => {
                return Err(ErrorKind::Argument.error("the path is empty. Name a file or a URL"));
            }
            _ => text,
        };
        let in_home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let absolute = std::path::absolute(in_home.unwrap_or_else(|| path.into()));
        absolute.map(Self::Local).map_err(|error| Error::io(shown(), &error))
    }

    /// Parses the text after `http://` or `https://`.
    fn parse_web(scheme: Scheme, rest: &str) -> Result<Self> {
        let rest = rest.split('#').next().unwrap_or_default();
        let (rest, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, name) = host.split_at(host.rfind('@').map_or(0, |at| at + 1));
        if name.is_empty() || reqwest::Url::parse(&format!("http://{host}/")).is_err() {
            return Err(ErrorKind::Argument.error("a URL has no valid host. Write https://host/path"));
        }
        let origin =
            Origin { scheme, name: name.into(), login: login.into(), query: query.into(), commit: None };
        Ok(Self::Remote { origin, key: key.into() })
    }

    /// Like [`Self::parse`], but also accepts a bare `s3://`, which stands for the store itself.
    pub fn parse_or_store(text: &str) -> Result<Self> {
        match Scheme::split(text) {
            Some((scheme, "")) if !scheme.is_web() && scheme != Scheme::Hf => {
                Ok(Self::Remote { origin: Origin { scheme, ..Origin::default() }, key: String::new() })
            }
            _ => Self::parse(text),
        }
    }

    /// This location with `suffix` appended to its name.
    pub fn with_suffix(&self, suffix: &str) -> Self {
        let mut other = self.clone();
        match &mut other {
            Self::Local(path) => path.as_mut_os_string().push(suffix),
            Self::Remote { key, .. } => key.push_str(suffix),
        }
        other
    }

    /// Resolves a `path` that a user wrote against this folder, `..` included.
    ///
    /// A URL replaces the folder, and so does an absolute path if the folder is local.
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

    /// Appends `path`, as a listing of this folder gave it. Unlike [`Self::join`], this takes it literally.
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

    /// This location with its [`Self::path`] cut to `len` bytes.
    pub fn truncated(&self, len: usize) -> Self {
        match self {
            Self::Local(_) => Self::Local(OsStr::from_bytes(&self.path()[..len]).into()),
            Self::Remote { origin, key } => Self::Remote { origin: origin.clone(), key: key[..len].into() },
        }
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

    pub fn is_on_hub(&self) -> bool {
        matches!(self, Self::Remote { origin, .. } if origin.scheme == Scheme::Hf)
    }

    /// Whether this location is tied to a commit, so that what is there cannot change.
    pub fn is_pinned(&self) -> bool {
        matches!(self, Self::Remote { origin, .. } if origin.commit.is_some())
    }

    /// The repository of a location on the Hub.
    pub(crate) fn repository(&self) -> Option<Repository<'_>> {
        let Self::Remote { origin, .. } = self else { return None };
        Some(Repository::parse(&origin.name).filter(|_| self.is_on_hub())?.0)
    }

    /// The full URL, which [`Self::parse`] turns back into the same place. Never display or store it.
    pub fn url_with_secrets(&self) -> String {
        match self {
            Self::Local(_) => self.url(),
            Self::Remote { origin: Origin { name, commit: Some(commit), .. }, key } => {
                format!("hf://{}@{commit}/{key}", name.split('@').next().unwrap_or_default())
            }
            Self::Remote { origin: Origin { scheme, name, login, query, .. }, key } => {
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
    /// The size in bytes.
    pub size: u64,
    /// The ETag, or the time of the last change.
    #[doc(hidden)]
    pub version: String,
    /// Seconds since 1970, if the store says.
    #[doc(hidden)]
    pub modified: Option<u64>,
}

#[doc(hidden)]
impl Object {
    pub fn is_local(&self) -> bool {
        self.location.is_local()
    }
}

/// `key` up to and including its last slash.
pub(crate) fn folder_of(key: &str) -> &str {
    &key[..key.rfind('/').map_or(0, |slash| slash + 1)]
}
