//! Looks up a key: whether it is a file or a directory, and a file's size, version and metadata.

use feedline_core::{ErrorKind, Result};
use http::{HeaderMap, Method, StatusCode};

use super::activity::Activity;
use super::bucket::Bucket;
use super::failure::{Failure, Refusal};
use super::headers::{SOURCE_HEADERS, extent, header, seconds_since_1970, version_in};
use super::send::{Reply, Request};
use crate::location::{Object, Scheme};

/// The type bits of a POSIX mode, and their value for a directory.
const FILE_TYPE: u32 = 0xf000;
const DIRECTORY: u32 = 0x4000;

/// What an object's metadata says about its content, for when its ETag cannot be compared.
#[derive(Default)]
pub(crate) struct Provenance {
    /// Whether the object is encrypted in a way that keeps its ETag from being the MD5 of its content.
    pub has_opaque_e_tag: bool,
    /// The identity of the file that the object was copied from.
    pub source: Option<String>,
    /// The name of an algorithm, followed by the checksum that the store computed with it.
    pub checksum: Option<String>,
}

/// Whether the headers of an empty object say that it is a directory.
fn shows_directory(headers: &HeaderMap) -> bool {
    let markers = [
        ("x-ms-resource-type", "directory"),
        ("x-ms-meta-hdi_isfolder", "true"),
        ("x-tos-directory", "true"),
        ("content-type", "application/x-directory"),
        ("content-type", "httpd/unix-directory"),
    ];
    // OBS gives -1 for a file that was migrated from a flat bucket, which does not parse.
    let modes = ["x-obs-meta-mode", "x-amz-meta-mode", "x-obs-mode", "mode"];
    let mut modes = modes.iter().filter_map(|name| header(headers, name)?.parse::<u32>().ok());
    let has = |name, marker| header(headers, name).is_some_and(|value| value.eq_ignore_ascii_case(marker));
    markers.into_iter().any(|(name, marker)| has(name, marker))
        || modes.any(|mode| mode & FILE_TYPE == DIRECTORY)
}

impl Bucket {
    /// Describes the object whose response had these `headers`. Returns `None` for a directory.
    fn object(&self, key: &str, size: u64, headers: &HeaderMap) -> Option<Object> {
        let is_directory = size == 0 && (key.ends_with('/') || shows_directory(headers));
        let modified = header(headers, "last-modified").and_then(seconds_since_1970);
        let (location, version) = (self.location(key), version_in(headers));
        (!is_directory).then_some(Object { location, size, version, modified })
    }

    /// Describes the file at `key`. A directory gives `NotFound`, as it would in a flat bucket.
    pub async fn stat(&self, key: &str) -> Result<Object> {
        let no_file = |what: &str| {
            Err(ErrorKind::NotFound
                .at(self.location(key), format!("it is a {what}, not a file. Name a key in it")))
        };
        if let Some(hub) = &self.hub {
            return self.hub_stat(hub, key).await;
        } else if key.is_empty() && !self.origin.scheme.is_web() {
            return no_file("bucket");
        }
        let found = match self.file_or_directory(key).await {
            // Azure refuses a directory's name with a trailing slash.
            Err(error) if key.ends_with('/') && error.kind() == ErrorKind::Storage && self.is_azure() => None,
            found => found?,
        };
        // TOS and OBS document their directory headers only for their native protocols.
        let may_hide_directories = matches!(self.route().vendor, Scheme::Tos | Scheme::Obs);
        match found {
            Some(object) if object.size > 0 || !may_hide_directories || !self.has_children(key).await? => {
                Ok(object)
            }
            _ => no_file("folder"),
        }
    }

    /// Whether `key`, which has no trailing slash, is a directory of a hierarchical bucket.
    pub async fn is_directory(&self, key: &str) -> Result<bool> {
        match self.file_or_directory(key).await {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Access) => Ok(false),
            found => Ok(found?.is_none()),
        }
    }

    /// Whether any key lies below `key`. Returns false if the credentials do not allow listing.
    pub async fn has_children(&self, key: &str) -> Result<bool> {
        match self.page(&format!("{key}/"), false, None, Some(1)).await {
            Ok(page) => Ok(!page.objects.is_empty() || !page.folders.is_empty() || page.next.is_some()),
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// Describes the file at `key`, or returns `None` for a directory.
    async fn file_or_directory(&self, key: &str) -> Result<Option<Object>> {
        // A signed web URL is good for GET alone.
        if !self.origin.scheme.is_web() {
            let parse = |reply: Reply| {
                Some(self.object(key, extent(StatusCode::OK, &reply.headers)?.1, &reply.headers))
            };
            match self.call(&Request::new(Method::HEAD, key), parse).await {
                // The response to a HEAD has no body, so only a GET can show why it was refused.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Access | ErrorKind::Storage)
                        && error.reason::<Refusal>().is_some() => {}
                outcome => return outcome,
            }
        }
        self.hedged(0, |activity| self.stat_by_get(key, activity)).await
    }

    /// Like [`Self::file_or_directory`], by fetching the first byte.
    async fn stat_by_get(&self, key: &str, activity: Activity) -> Result<Option<Object>> {
        let mut request = Request::new(Method::GET, key).header("range", "bytes=0-0");
        let mut attempts = self.attempts(key);
        loop {
            match self.send(&request, &activity).await {
                Ok(mut response) => {
                    let problem = "the server does not tell its size. Download it first";
                    let unknown = || ErrorKind::Storage.at(self.location(key), problem);
                    let (_, size) = extent(response.status(), response.headers()).ok_or_else(unknown)?;
                    let object = self.object(key, size, response.headers());
                    if response.status() == StatusCode::PARTIAL_CONTENT {
                        // Once its one byte has been read, the connection can be used again.
                        let _ = activity.watch(self.timeout, response.chunk()).await;
                    }
                    return Ok(object);
                }
                // An empty object has no first byte.
                Err(Failure::Refused(refusal, _)) if refusal.status == 416 && !request.headers.is_empty() => {
                    request.headers.clear()
                }
                Err(failure) => attempts.pause_after(failure, &activity).await?,
            }
        }
    }

    /// Reads the provenance of `key`. It is empty if the store refuses the request.
    pub async fn provenance(&self, key: &str) -> Result<Provenance> {
        let parse = |Reply { headers, .. }| {
            let encryption = ["x-amz-server-side-encryption", "x-obs-server-side-encryption"];
            let checksum =
                |kind| Some(format!("{kind} {}", header(&headers, &format!("x-amz-checksum-{kind}"))?));
            let names_kms = |name| header(&headers, name).is_some_and(|how| how.contains("kms"));
            Some(Provenance {
                has_opaque_e_tag: headers.contains_key("x-goog-encryption-kms-key-name")
                    || encryption.into_iter().any(names_kms),
                source: SOURCE_HEADERS.iter().find_map(|name| header(&headers, name)).map(Into::into),
                checksum: ["crc64nvme", "crc32", "crc32c", "sha1", "sha256"].into_iter().find_map(checksum),
            })
        };
        let mut request = Request::new(Method::HEAD, key);
        if self.route().vendor == Scheme::S3 {
            request = request.header("x-amz-checksum-mode", "ENABLED");
        }
        match self.call(&request, parse).await {
            Err(error) if error.kind() != ErrorKind::Unavailable => Ok(Provenance::default()),
            outcome => outcome,
        }
    }
}
