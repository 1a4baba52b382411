//! S3 and the stores that speak its protocol.

mod config;
mod retry;
mod upload;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

pub(crate) use self::config::with_environment;
use crate::{ErrorKind, Location, Object, Result};

/// A longer read is cut into requests of this size, so that a retry repeats little.
const REQUEST_BYTES: usize = 8 << 20;
const REQUESTS_PER_READ: usize = 4;

#[derive(Default)]
pub(crate) struct Pages {
    pub objects: Vec<Object>,
    /// Whole prefixes, each with its last slash.
    pub folders: Vec<String>,
    pub complete: bool,
}

/// A client for one bucket.
pub(crate) struct Bucket {
    name: String,
    endpoint: String,
    client: AmazonS3,
    /// For requests that carry a body, during which the server is rightly silent.
    uploader: std::sync::OnceLock<Result<AmazonS3>>,
    settings: config::Settings,
    retry_for: Duration,
    /// Until the store has answered once, a failure is more likely a wrong address than an outage.
    answered: AtomicBool,
}

impl Bucket {
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    fn location(&self, key: &str) -> Location {
        Location::S3 { bucket: self.name.clone(), key: key.to_owned() }
    }

    /// `Path::from` would percent-encode some signs, and so name another object.
    fn path(&self, key: &str) -> Result<Path> {
        let path = Path::parse(key).ok().filter(|path| path.as_ref() == key);
        path.ok_or_else(|| {
            ErrorKind::Argument.at(
                self.location(key),
                "a key with an empty, \".\" or \"..\" part cannot be used. Check its slashes",
            )
        })
    }

    fn object(&self, meta: ObjectMeta) -> Object {
        Object {
            location: self.location(meta.location.as_ref()),
            size: meta.size,
            version: version(meta.e_tag),
        }
    }

    pub async fn stat(&self, key: &str) -> Result<Object> {
        let path = self.path(key)?;
        let head = self.retrying(key, || self.client.head(&path)).await;
        if head.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Access | ErrorKind::Storage)) {
            // The answer to a HEAD has no body, so only a GET can say why it was refused.
            self.retrying(key, || self.client.get_range(&path, 0..1)).await?;
        }
        Ok(self.object(head?))
    }

    /// The first `pages` pages of what is under `prefix`; with `deep`, in subfolders too.
    pub async fn list(&self, prefix: &str, deep: bool, pages: usize) -> Result<Pages> {
        let mut options =
            PaginatedListOptions { delimiter: (!deep).then_some("/".into()), ..Default::default() };
        let mut found = Pages::default();
        for _ in 0..pages {
            let filter = Some(prefix).filter(|prefix| !prefix.is_empty());
            let page = self.retrying(prefix, || self.client.list_paginated(filter, options.clone())).await?;
            found.objects.extend(page.result.objects.into_iter().map(|meta| self.object(meta)));
            found.folders.extend(page.result.common_prefixes.iter().map(|folder| format!("{folder}/")));
            options.page_token = page.page_token;
            found.complete = options.page_token.is_none();
            if found.complete {
                break;
            }
        }
        Ok(found)
    }

    /// Every request names `version`, so the result is never a blend of two objects.
    pub async fn read(&self, key: &str, version: &str, offset: u64, out: &mut [u8]) -> Result<()> {
        let path = self.path(key)?;
        let mut reads = Vec::new();
        for (start, part) in (offset..).step_by(REQUEST_BYTES).zip(out.chunks_mut(REQUEST_BYTES)) {
            reads.push(self.read_part(&path, version, start, part));
        }
        stream::iter(reads).buffer_unordered(REQUESTS_PER_READ).try_collect().await
    }

    async fn read_part(&self, path: &Path, version: &str, offset: u64, out: &mut [u8]) -> Result<()> {
        let (mut attempts, mut filled) = (self.attempts(path.as_ref()), 0);
        loop {
            let before = filled;
            let Err(error) = self.read_rest(path, version, offset, out, &mut filled).await else {
                return Ok(());
            };
            if filled > before {
                attempts = self.attempts(path.as_ref());
            }
            attempts.pause_after(error).await?;
        }
    }

    /// Reads `out[filled..]`, and counts up `filled` so that a broken body goes on where it broke.
    async fn read_rest(
        &self,
        path: &Path,
        wanted: &str,
        offset: u64,
        out: &mut [u8],
        filled: &mut usize,
    ) -> object_store::Result<()> {
        let options = GetOptions::new()
            .with_range(Some(offset + *filled as u64..offset + out.len() as u64))
            .with_if_match(Some(format!("\"{wanted}\"")).filter(|_| !wanted.is_empty()));
        let answer = self.client.get_opts(path, options).await?;
        self.note_answer();
        // Not every server honours If-Match.
        if version(answer.meta.e_tag.clone()) != wanted {
            return Err(object_store::Error::Precondition {
                path: path.to_string(),
                source: "another ETag".into(),
            });
        }
        let broken =
            || object_store::Error::Generic { store: "S3", source: "the body had the wrong length".into() };
        let mut body = answer.into_stream();
        while let Some(bytes) = body.try_next().await? {
            out.get_mut(*filled..*filled + bytes.len()).ok_or_else(broken)?.copy_from_slice(&bytes);
            *filled += bytes.len();
        }
        if *filled == out.len() { Ok(()) } else { Err(broken()) }
    }

    pub async fn remove(&self, key: &str) -> Result<()> {
        let path = self.path(key)?;
        self.retrying(key, || self.client.delete(&path)).await
    }
}

/// Servers differ in whether a listing quotes its ETags.
fn version(e_tag: Option<String>) -> String {
    e_tag.unwrap_or_default().trim_matches('"').to_owned()
}
