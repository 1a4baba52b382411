//! Uploading a finished file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::multipart::MultipartStore;
use object_store::{ObjectStoreExt, PutPayload};

use super::{Bucket, version};
use crate::{Cancel, Error, Object, Result, block_on};

const PART_BYTES: u64 = 8 << 20;
const MAX_PARTS: u64 = 10_000;
const CONCURRENT_PARTS: usize = 4;
/// A server says nothing until it has the whole part, so uploads get this many times the usual time-out.
const UPLOAD_PATIENCE: u32 = 10;
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

impl Bucket {
    /// The object appears whole or not at all.
    pub fn upload(&self, key: &str, file: &File, size: u64, cancel: &Cancel) -> Result<Object> {
        let client =
            self.uploader.get_or_init(|| self.settings.client(self.settings.timeout * UPLOAD_PATIENCE));
        let (client, path) = (client.as_ref().map_err(Error::clone)?, &self.path(key)?);
        let part_bytes = PART_BYTES.max(size.div_ceil(MAX_PARTS));
        let part = |start: u64| {
            let mut bytes = vec![0; part_bytes.min(size - start) as usize];
            file.read_exact_at(&mut bytes, start).map_err(|error| Error::io(self.location(key), &error))?;
            Ok::<_, Error>(PutPayload::from(bytes))
        };

        let done = if size <= part_bytes {
            let whole = part(0)?;
            block_on(cancel, self.retrying(key, || client.put(path, whole.clone())))?
        } else {
            let id = &block_on(cancel, self.retrying(key, || self.client.create_multipart(path)))?;
            let parts = stream::iter((0..size).step_by(part_bytes as usize).enumerate()).map(
                |(number, start)| async move {
                    let bytes = part(start)?;
                    self.retrying(key, || client.put_part(path, id, number, bytes.clone())).await
                },
            );
            let done = block_on(cancel, async {
                let parts: Vec<_> = parts.buffered(CONCURRENT_PARTS).try_collect().await?;
                self.retrying(key, || client.complete_multipart(path, id, parts.clone())).await
            });
            // Parts that are left behind stay invisible but are billed.
            done.inspect_err(|_| {
                let abort = async {
                    Ok(tokio::time::timeout(ABORT_TIMEOUT, self.client.abort_multipart(path, id)).await)
                };
                let _ = block_on(&Cancel::default(), abort);
            })?
        };
        Ok(Object { location: self.location(key), size, version: version(done.e_tag) })
    }
}
