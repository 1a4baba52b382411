//! Serves reads from the cache, and fetches and stores the pages that it lacks.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use feedline_core::{ErrorKind, Result, option};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::pages::Pages;
use super::quota::Quota;
use crate::location::Object;
use crate::remote::{Bucket, REQUEST_BYTES, copy_chunks};
use crate::scratch::cache_folder;
use crate::warning::OnceWarning;

/// Where to keep what is fetched from a bucket or a web server, for later epochs and for other processes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CacheOptions {
    /// The cache's folder. By default it is the one that holds the indexes.
    pub folder: Option<PathBuf>,
    /// The cache's largest size in bytes. By default it is half of the disk space that is available to it.
    pub size: Option<u64>,
}

pub(crate) struct Cache {
    quota: Quota,
    /// Set once a write has failed. Nothing more is written after that.
    pub warning: OnceWarning,
}

impl Cache {
    pub fn new(options: &CacheOptions) -> Arc<Self> {
        let folder = options.folder.clone().unwrap_or_else(cache_folder).join("data-v1");
        let cache = Self { quota: Quota::new(folder, options.size), warning: OnceWarning::default() };
        cache.warn_on_failure(cache.quota.check());
        Arc::new(cache)
    }

    /// Fills `out` from `offset` on, and returns the number of bytes that had to be fetched.
    ///
    /// `full_name` identifies the object among those of all servers.
    pub async fn read(
        self: &Arc<Self>,
        bucket: &Bucket,
        object: &Object,
        full_name: &str,
        offset: u64,
        out: &mut [u8],
    ) -> Result<u64> {
        let id = xxh3_128(format!("{full_name} {} {}", object.size, object.version).as_bytes());
        let mut fetched = 0;
        for (from, out) in (offset..).step_by(REQUEST_BYTES).zip(out.chunks_mut(REQUEST_BYTES)) {
            let pages = Pages::covering(id, object, from..from + out.len() as u64);
            let mut pages = self.run_blocking(pages, |cache, pages| pages.load(&cache.quota.folder)).await?;
            if let Some(missing) = pages.missing() {
                let range = pages.start + missing.start as u64..pages.start + missing.end as u64;
                fetched += missing.len() as u64;
                copy_chunks(&bucket.get(object, range).await?, &mut pages.bytes[missing]);
                if !self.warning.is_set() {
                    let save =
                        |cache: &Self, pages: &mut Pages| cache.warn_on_failure(pages.save(&cache.quota));
                    pages = self.run_blocking(pages, save).await?;
                }
            }
            out.copy_from_slice(&pages.bytes[(from - pages.start) as usize..][..out.len()]);
        }
        Ok(fetched)
    }

    /// Does disk `work` on a thread that may block, and hands `pages` back.
    async fn run_blocking(self: &Arc<Self>, mut pages: Pages, work: fn(&Self, &mut Pages)) -> Result<Pages> {
        let cache = self.clone();
        let done = tokio::task::spawn_blocking(move || {
            work(&cache, &mut pages);
            pages
        });
        done.await.map_err(|error| {
            ErrorKind::Internal.error(format!("the cache failed ({error}). Please report it"))
        })
    }

    fn warn_on_failure(&self, outcome: io::Result<()>) {
        // If the folder was deleted during a write, the next write makes it again.
        let was_deleted =
            |error: &io::Error| error.kind() == io::ErrorKind::NotFound && self.quota.check().is_ok();
        if let Some(error) = outcome.err().filter(|error| !was_deleted(error)) {
            self.warning.set(|| {
                format!(
                    "{}: no more can be cached here ({error}), so the rest is streamed. Give {} a folder that can \
                     be written and has room",
                    self.quota.folder.display(),
                    option("cache")
                )
            });
        }
    }
}
