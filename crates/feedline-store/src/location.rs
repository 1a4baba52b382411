//! Naming a file or an object.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result, printable};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Location {
    /// An absolute path, so that a later change of directory does no harm.
    Local(PathBuf),
    /// The key is taken as it is written, with no percent-decoding.
    S3 { bucket: String, key: String },
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = |problem: &str| Err(ErrorKind::Argument.at(printable(text), problem));
        let scheme = text
            .split_once("://")
            .filter(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+'));
        let path = match scheme {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                if bucket.is_empty()
                    || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
                {
                    return wrong("that is not a bucket's name. Write s3://bucket/key");
                }
                return Ok(Self::S3 { bucket: bucket.into(), key: key.into() });
            }
            Some(("file", path)) => path,
            Some(_) => {
                return wrong("this kind of URL is not supported. Use a local path or s3://bucket/key");
            }
            None if text.is_empty() => {
                return Err(ErrorKind::Argument.error("the path is empty. Name a file or a URL"));
            }
            None => text,
        };
        let home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let absolute = std::path::absolute(home.unwrap_or_else(|| path.into()));
        absolute.map(Self::Local).map_err(|error| Error::io(printable(text), &error))
    }

    /// The neighbour whose name is this one's with `suffix` added.
    pub fn with_suffix(&self, suffix: &str) -> Self {
        let mut other = self.clone();
        match &mut other {
            Self::Local(path) => path.as_mut_os_string().push(suffix),
            Self::S3 { key, .. } => key.push_str(suffix),
        }
        other
    }

    /// `path` within this folder. A URL stands for itself, as does an absolute path if this is local.
    pub fn join(&self, path: &[u8]) -> Self {
        let text = String::from_utf8_lossy(path);
        if let Some(other) = text.contains("://").then(|| Self::parse(&text).ok()).flatten() {
            return other;
        }
        match self {
            Self::Local(folder) => Self::Local(folder.join(OsStr::from_bytes(path))),
            Self::S3 { bucket, key } => {
                let mut parts: Vec<_> = key.split_terminator('/').collect();
                for part in text.trim_start_matches('/').split('/') {
                    if part == ".." {
                        parts.truncate(parts.len().saturating_sub(1))
                    } else {
                        parts.push(part)
                    }
                }
                Self::S3 { bucket: bucket.clone(), key: parts.join("/") }
            }
        }
    }

    /// The path, or the key within its bucket.
    pub fn path(&self) -> &[u8] {
        match self {
            Self::Local(path) => path.as_os_str().as_bytes(),
            Self::S3 { key, .. } => key.as_bytes(),
        }
    }

    /// What the first `len` bytes of [`Self::path`] name.
    pub fn truncated(&self, len: usize) -> Self {
        match self {
            Self::Local(_) => Self::Local(OsStr::from_bytes(&self.path()[..len]).into()),
            Self::S3 { bucket, key } => Self::S3 { bucket: bucket.clone(), key: key[..len].into() },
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

    /// The path or URL, which [`Self::parse`] reads back. `Display` escapes it for people.
    pub fn url(&self) -> String {
        match self {
            Self::Local(path) => path.to_string_lossy().into_owned(),
            Self::S3 { bucket, key } => format!("s3://{bucket}/{key}"),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&match self {
            Self::Local(path) => printable(path.as_os_str().as_bytes()),
            Self::S3 { .. } => printable(self.url()),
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
}

impl Object {
    pub fn is_local(&self) -> bool {
        self.location.is_local()
    }
}
