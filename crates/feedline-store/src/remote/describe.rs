//! Asking what is at a key: a file, with its size and version, or a directory.

use feedline_core::{ErrorKind, Result};
use http::{HeaderMap, Method, StatusCode};

use super::failure::{Failure, Refusal};
use super::read::{extent, version_in};
use super::request::{Answer, Call, Pulse};
use super::write::SOURCE_HEADERS;
use super::{Bucket, header, seconds_since_1970};
use crate::location::{Object, Scheme};

/// The type bits of a POSIX mode, and their value for a directory.
const FILE_TYPE: u32 = 0xf000;
const DIRECTORY: u32 = 0x4000;

/// What an object's metadata says of its content, for when its ETag cannot.
#[derive(Default)]
pub(crate) struct Provenance {
    /// It is encrypted in a way that makes its ETag no MD5 of its content.
    pub has_opaque_e_tag: bool,
    /// Names the version of the file that it was copied from.
    pub source: Option<String>,
    /// The store's own checksum, after the name of its kind.
    pub checksum: Option<String>,
}

/// Whether the headers of an empty object say that it is a directory.
fn shows_directory(headers: &HeaderMap) -> bool {
    let signs = [
        ("x-ms-resource-type", "directory"),
        ("x-ms-meta-hdi_isfolder", "true"),
        ("x-tos-directory", "true"),
        ("content-type", "application/x-directory"),
        ("content-type", "httpd/unix-directory"),
    ];
    // OBS gives -1 for a file that was migrated from a flat bucket, which does not parse.
    let modes = ["x-obs-meta-mode", "x-amz-meta-mode", "x-obs-mode", "mode"];
    let mut modes = modes.iter().filter_map(|name| header(headers, name)?.parse::<u32>().ok());
    signs
        .iter()
        .any(|(name, sign)| header(headers, name).is_some_and(|value| value.eq_ignore_ascii_case(sign)))
        || modes.any(|mode| mode & FILE_TYPE == DIRECTORY)
}

impl Bucket {
    /// `None` is a directory.
    fn object(&self, key: &str, size: u64, headers: &HeaderMap) -> Option<Object> {
        let is_directory = size == 0 && (key.ends_with('/') || shows_directory(headers));
        let modified = header(headers, "last-modified").and_then(seconds_since_1970);
        (!is_directory).then(|| Object {
            location: self.location(key),
            size,
            version: version_in(headers),
            modified,
        })
    }

    /// The file at `key`. A directory is `NotFound`, as it is in a flat bucket.
    pub async fn stat(&self, key: &str) -> Result<Object> {
        let no_file = |what: &str| {
            Err(ErrorKind::NotFound
                .at(self.location(key), format!("it is a {what}, not a file. Name a key in it")))
        };
        if key.is_empty() && !self.origin.scheme.is_web() {
            return no_file("bucket");
        }
        let found = match self.file_or_directory(key).await {
            // Azure refuses a directory's name with a last slash.
            Err(error) if key.ends_with('/') && error.kind() == ErrorKind::Storage && self.is_azure() => None,
            found => found?,
        };
        // These vendors document their signs of a directory only for their native protocols.
        let may_hide_directories = matches!(self.route().vendor, Scheme::Tos | Scheme::Obs);
        match found {
            Some(object) if object.size > 0 || !may_hide_directories || !self.has_children(key).await? => {
                Ok(object)
            }
            _ => no_file("folder"),
        }
    }

    /// Whether `key`, which has no last slash, is a directory of a hierarchical bucket.
    pub async fn is_directory(&self, key: &str) -> Result<bool> {
        match self.file_or_directory(key).await {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Access) => Ok(false),
            found => Ok(found?.is_none()),
        }
    }

    /// Whether anything lies below `key`. Keys that may not list are told no.
    pub async fn has_children(&self, key: &str) -> Result<bool> {
        match self.page(&format!("{key}/"), false, None, Some(1)).await {
            Ok(page) => Ok(!page.objects.is_empty() || !page.folders.is_empty() || page.next.is_some()),
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// `None` is a directory.
    async fn file_or_directory(&self, key: &str) -> Result<Option<Object>> {
        // A signed web URL is good for GET alone.
        if !self.origin.scheme.is_web() {
            let described = |answer: Answer| {
                Some(self.object(key, extent(StatusCode::OK, &answer.headers)?.1, &answer.headers))
            };
            match self.call(&Call::new(Method::HEAD, key), described).await {
                // The answer to a HEAD has no body, so only a GET can say why it was refused.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Access | ErrorKind::Storage)
                        && error.reason::<Refusal>().is_some() => {}
                outcome => return outcome,
            }
        }
        self.hedged(0, |pulse| self.describe_by_reading(key, pulse)).await
    }

    async fn describe_by_reading(&self, key: &str, pulse: Pulse) -> Result<Option<Object>> {
        let (mut call, mut attempts) =
            (Call::new(Method::GET, key).header("range", "bytes=0-0"), self.attempts(key));
        loop {
            match self.send(&call, &pulse).await {
                Ok(mut answer) => {
                    let unknown = || {
                        ErrorKind::Storage
                            .at(self.location(key), "the server does not tell its size. Download it first")
                    };
                    let (_, size) = extent(answer.status(), answer.headers()).ok_or_else(unknown)?;
                    let object = self.object(key, size, answer.headers());
                    if answer.status() == StatusCode::PARTIAL_CONTENT {
                        // Once its one byte has been read, the connection can be used again.
                        let _ = pulse.watch(self.timeout, answer.chunk()).await;
                    }
                    return Ok(object);
                }
                // An empty object has no first byte.
                Err(Failure::Refused(refusal, _)) if refusal.status == 416 && !call.headers.is_empty() => {
                    call.headers.clear()
                }
                Err(failure) => attempts.pause_after(failure, &pulse).await?,
            }
        }
    }

    /// Where the store will not tell, nothing is known.
    pub async fn provenance(&self, key: &str) -> Result<Provenance> {
        let read = |Answer { headers, .. }| {
            let encryption = ["x-amz-server-side-encryption", "x-obs-server-side-encryption"];
            let checksum =
                |kind| Some(format!("{kind} {}", header(&headers, &format!("x-amz-checksum-{kind}"))?));
            Some(Provenance {
                has_opaque_e_tag: headers.contains_key("x-goog-encryption-kms-key-name")
                    || encryption
                        .iter()
                        .any(|name| header(&headers, name).is_some_and(|how| how.contains("kms"))),
                source: SOURCE_HEADERS.iter().find_map(|name| header(&headers, name)).map(Into::into),
                checksum: ["crc64nvme", "crc32", "crc32c", "sha1", "sha256"].into_iter().find_map(checksum),
            })
        };
        let mut call = Call::new(Method::HEAD, key);
        if self.route().vendor == Scheme::S3 {
            call = call.header("x-amz-checksum-mode", "ENABLED");
        }
        match self.call(&call, read).await {
            Err(error) if error.kind() != ErrorKind::Unavailable => Ok(Provenance::default()),
            outcome => outcome,
        }
    }
}
