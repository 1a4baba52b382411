//! The requests that change a store. Each may be repeated, since its answer can be lost.

use std::hash::{BuildHasher, RandomState};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::Method;
use quick_xml::escape::escape;

use super::failure::Refusal;
use super::request::{Answer, Call};
use super::route::escape_key;
use super::{Bucket, header, version};
use crate::{Error, ErrorKind, Object, Result, Scheme};

/// In time-outs: a server may still be taking in the last of a body, and joining or copying takes it long.
const BODY_PATIENCE: u32 = 2;
const JOIN_PATIENCE: u32 = 8;
const CHECKSUM_KIND: &str = "x-amz-checksum-algorithm";
const LARGEST_COPY: u64 = 5 << 30;

/// An upload in parts, none of which is seen until they are joined.
pub(crate) struct Multipart {
    id: String,
    /// Goes into the object's metadata, to show whether a join whose answer was lost took place.
    mark: String,
    /// The store has agreed to check each part's CRC, which guards it at a tenth of the cost of signing it.
    by_crc: bool,
}

fn element(body: &[u8], name: &str) -> Option<String> {
    let text = std::str::from_utf8(body).ok()?.split_once(&format!("<{name}>"))?.1.split_once("</")?.0;
    quick_xml::escape::unescape(text).ok().map(Into::into)
}

fn e_tag(answer: Answer) -> Option<String> {
    Some(header(&answer.headers, "etag").unwrap_or_default().into())
}

fn has_code(error: &Error, codes: &[&str]) -> bool {
    error.reason().is_some_and(|refusal: &Refusal| codes.contains(&&refusal.code[..]))
}

impl Bucket {
    fn is_azure(&self) -> bool {
        self.route().vendor == Scheme::Az
    }

    /// Fails for what cannot be written at all.
    pub fn check_writable(&self, key: &str) -> Result<()> {
        let problem = match () {
            () if self.origin.scheme.is_web() => {
                "a web server cannot be written to. Name a local path or a bucket"
            }
            () if key.is_empty() => "it is a bucket, not a file. Name a key in it",
            () => return Ok(()),
        };
        Err(ErrorKind::Argument.at(self.location(key), problem))
    }

    async fn with_body<'a>(&self, call: Call<'a>, body: Bytes) -> Call<'a> {
        let (mut digest, hashed) = (None, body.clone());
        if self.route().endpoint.scheme() == "http" && !self.is_azure() {
            digest =
                tokio::task::spawn_blocking(move || ring::digest::digest(&ring::digest::SHA256, &hashed))
                    .await
                    .ok();
        }
        Call { body, digest, patience: call.patience.max(BODY_PATIENCE), ..call }
    }

    fn written(&self, key: &str, size: u64, e_tag: &str) -> Object {
        Object { location: self.location(key), size, version: version(e_tag), modified: None }
    }

    pub async fn put(&self, key: &str, body: Bytes) -> Result<Object> {
        self.check_writable(key)?;
        let (mut call, size) = (Call::new(Method::PUT, key), body.len() as u64);
        if self.is_azure() {
            call = call.header("x-ms-blob-type", "BlockBlob");
        }
        Ok(self.written(key, size, &self.call(&self.with_body(call, body).await, e_tag).await?))
    }

    /// The header that holds an upload's mark. Google takes Amazon's only in requests that are signed Amazon's way.
    async fn mark_header(&self) -> Result<&'static str> {
        let by_token = self.keyring.get().await?.is_none_or(|keys| keys.secret.is_empty());
        Ok(if self.route().vendor == Scheme::Gs && by_token {
            "x-goog-meta-feedline"
        } else {
            "x-amz-meta-feedline"
        })
    }

    pub async fn begin_parts(&self, key: &str) -> Result<Multipart> {
        let mark = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        if self.is_azure() {
            return Ok(Multipart { id: String::new(), mark, by_crc: false });
        }
        let call = Call::new(Method::POST, key).query("uploads", "").header(self.mark_header().await?, &mark);
        let begun = |answer: Answer| {
            let by_crc = header(&answer.headers, CHECKSUM_KIND) == Some("CRC32");
            Some(Multipart { id: element(&answer.body, "UploadId")?, mark: mark.clone(), by_crc })
        };
        // The other vendors want no such header, and TLS guards a body by itself.
        if self.route().vendor == Scheme::S3 && self.route().endpoint.scheme() == "http" {
            match self.call(&call.clone().header(CHECKSUM_KIND, "CRC32"), begun).await {
                Err(error) if error.kind() == ErrorKind::Storage => {}
                upload => return upload,
            }
        }
        self.call(&call, begun).await
    }

    /// Gives what the join needs to know of the part. `number` counts from 1.
    pub async fn put_part(
        &self,
        key: &str,
        upload: &Multipart,
        number: usize,
        body: Bytes,
    ) -> Result<String> {
        let call = Call::new(Method::PUT, key);
        if self.is_azure() {
            // Hexadecimal digits in fours are valid Base64.
            let id = format!("{}{number:08x}", upload.mark);
            let call = self.with_body(call.query("comp", "block").query("blockid", &id), body).await;
            return self.call(&call, |_| Some(format!("<Latest>{id}</Latest>"))).await;
        }
        let call = call.query("partNumber", number).query("uploadId", &upload.id);
        let crc = upload.by_crc.then(|| BASE64_STANDARD.encode(crc32fast::hash(&body).to_be_bytes()));
        let call = match &crc {
            Some(crc) => Call { body, patience: BODY_PATIENCE, ..call }.header("x-amz-checksum-crc32", crc),
            None => self.with_body(call, body).await,
        };
        let e_tag = self.call(&call, |answer| e_tag(answer).filter(|e_tag| !e_tag.is_empty())).await?;
        let crc = crc.map(|crc| format!("<ChecksumCRC32>{crc}</ChecksumCRC32>")).unwrap_or_default();
        Ok(format!("<Part><PartNumber>{number}</PartNumber><ETag>{}</ETag>{crc}</Part>", escape(e_tag)))
    }

    pub async fn join_parts(
        &self,
        key: &str,
        upload: &Multipart,
        parts: &[String],
        size: u64,
    ) -> Result<Object> {
        let (call, root) = match self.is_azure() {
            true => (Call::new(Method::PUT, key).query("comp", "blocklist"), "BlockList"),
            false => (Call::new(Method::POST, key).query("uploadId", &upload.id), "CompleteMultipartUpload"),
        };
        let list = format!("<?xml version=\"1.0\" encoding=\"utf-8\"?><{root}>{}</{root}>", parts.concat());
        let call = self.with_body(Call { patience: JOIN_PATIENCE, ..call }, list.into()).await;
        let joined =
            self.call(
                &call,
                |answer| if self.is_azure() { e_tag(answer) } else { element(&answer.body, "ETag") },
            );
        let e_tag = match joined.await {
            Err(error) if has_code(&error, &["NoSuchUpload"]) => {
                let is_ours = |answer: Answer| {
                    let marks = ["x-amz-meta-feedline", "x-goog-meta-feedline"]
                        .map(|name| header(&answer.headers, name));
                    Some(marks.contains(&Some(&upload.mark)).then(|| e_tag(answer)).flatten())
                };
                self.call(&Call::new(Method::HEAD, key), is_ours).await.ok().flatten().ok_or(error)?
            }
            joined => joined?,
        };
        Ok(self.written(key, size, &e_tag))
    }

    /// Parts that are left behind stay unseen, but are billed. Azure drops them by itself, after a week.
    pub async fn abort_parts(&self, key: &str, upload: &Multipart) -> Result<()> {
        match self.is_azure() {
            true => Ok(()),
            false => {
                self.call(&Call::new(Method::DELETE, key).query("uploadId", &upload.id), |_| Some(())).await
            }
        }
    }

    /// Aborts every unfinished upload of `key`.
    pub async fn abort_all(&self, key: &str) -> Result<()> {
        if self.is_azure() {
            return Ok(());
        }
        let call = Call::new(Method::GET, "").query("uploads", "").query("prefix", key);
        let listing = self.call(&call, |answer| String::from_utf8(answer.body).ok()).await?;
        let uploads = listing
            .split("<Upload>")
            .skip(1)
            .filter(|upload| element(upload.as_bytes(), "Key").as_deref() == Some(key));
        for id in uploads.filter_map(|upload| element(upload.as_bytes(), "UploadId")).collect::<Vec<_>>() {
            match self.abort_parts(key, &Multipart { id, mark: String::new(), by_crc: false }).await {
                Err(error) if has_code(&error, &["NoSuchUpload"]) => {}
                aborted => aborted?,
            }
        }
        Ok(())
    }

    /// Has the store copy `source`, of the bucket `from`, by itself. `false` is a copy that it cannot make.
    pub async fn copy_within(&self, key: &str, from: &Self, source: &Object) -> Result<bool> {
        let by_s3 = matches!(self.route().vendor, Scheme::S3 | Scheme::Tos | Scheme::Obs);
        if !by_s3
            || from.origin.scheme != self.origin.scheme
            || from.endpoint != self.endpoint
            || source.size > LARGEST_COPY
        {
            return Ok(false);
        }
        self.check_writable(key)?;
        let name =
            escape_key(&format!("/{}/{}", from.origin.name, String::from_utf8_lossy(source.location.path())));
        let call =
            Call { patience: JOIN_PATIENCE, ..Call::new(Method::PUT, key) }.header("x-amz-copy-source", name);
        let call = call.header("x-amz-copy-source-if-match", format!("\"{}\"", source.version));
        match self.call(&call, |answer| element(&answer.body, "ETag")).await {
            // Reading and writing will either work, or tell which of the two is at fault.
            Err(error) if error.reason::<Refusal>().is_some() => Ok(false),
            copied => copied.map(|_| true),
        }
    }

    pub async fn remove(&self, key: &str) -> Result<()> {
        self.check_writable(key)?;
        self.call(&Call::new(Method::DELETE, key), |_| Some(())).await
    }

    fn on_the_bucket(&self, method: Method) -> Call<'static> {
        let call = Call::new(method, "");
        if self.is_azure() { call.query("restype", "container") } else { call }
    }

    pub async fn create(&self) -> Result<()> {
        let (mut call, route) = (self.on_the_bucket(Method::PUT), self.route());
        if route.region != "us-east-1" && !self.is_azure() {
            let place = format!("<LocationConstraint>{}</LocationConstraint>", route.region);
            call = self
                .with_body(
                    call,
                    format!("<CreateBucketConfiguration>{place}</CreateBucketConfiguration>").into(),
                )
                .await;
        }
        self.call(&call, |_| Some(())).await
    }

    /// Azure would take a container's blobs with it, so the caller makes sure that there are none.
    pub async fn delete(&self) -> Result<()> {
        self.call(&self.on_the_bucket(Method::DELETE), |_| Some(())).await
    }
}
