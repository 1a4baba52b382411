//! The requests that change a store. Each may be repeated, since its answer can be lost.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use feedline_core::{Error, ErrorKind, Result};
use http::Method;
use md5::{Digest, Md5};
use quick_xml::escape::escape;

use super::failure::Refusal;
use super::request::{Answer, Call};
use super::route::escape_key;
use super::{Bucket, header, version};
use crate::location::{Object, Scheme};

/// In time-outs: a server may still be taking in the last of a body, and joining or copying takes it long.
const BODY_PATIENCE: u32 = 2;
const JOIN_PATIENCE: u32 = 8;
const CHECKSUM_KIND: &str = "x-amz-checksum-algorithm";
const CRC_HEADER: &str = "x-amz-checksum-crc32";
const LARGEST_COPY: u64 = 5 << 30;
/// The names of our metadata in Amazon's dialect, in Google's and in Azure's.
const MARK_HEADERS: [&str; 3] = ["x-amz-meta-feedline", "x-goog-meta-feedline", "x-ms-meta-feedline"];
pub(super) const SOURCE_HEADERS: [&str; 3] =
    ["x-amz-meta-feedlinesource", "x-goog-meta-feedlinesource", "x-ms-meta-feedlinesource"];

/// What is stored with an object, beside its content.
#[derive(Clone, Default)]
pub(crate) struct Metadata {
    pub content_type: Option<String>,
    /// Names the version of the file that it is a copy of.
    pub source: Option<String>,
}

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

fn crc32(body: &[u8]) -> String {
    BASE64_STANDARD.encode(crc32fast::hash(body).to_be_bytes())
}

fn is_bad_request(error: &Error) -> bool {
    error.kind() == ErrorKind::Storage
        && error.reason().is_some_and(|refusal: &Refusal| matches!(refusal.status, 400 | 501))
}

fn has_code(error: &Error, codes: &[&str]) -> bool {
    error.reason().is_some_and(|refusal: &Refusal| codes.contains(&&refusal.code[..]))
}

impl Bucket {
    pub(super) fn is_azure(&self) -> bool {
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

    /// Sends `call`, whose body is content, with an MD5 if the store wants one, as a bucket with Object Lock does.
    ///
    /// MD5 is slow, so it is left out until an upload has been refused. `offered_crc` goes with that first try.
    async fn upload<T>(
        &self,
        call: Call<'_>,
        offered_crc: Option<String>,
        read: impl Fn(Answer) -> Option<T>,
    ) -> Result<T> {
        if !self.sends_md5.load(Ordering::Relaxed) {
            let mut first = call.clone();
            first.headers.extend(offered_crc.map(|crc| (CRC_HEADER, crc)));
            match self.call(&first, &read).await {
                Err(error) if is_bad_request(&error) => {}
                outcome => return outcome,
            }
        }
        let body = call.body.clone();
        let md5 = tokio::task::spawn_blocking(move || BASE64_STANDARD.encode(Md5::digest(&body))).await;
        let md5 = md5.map_err(|error| {
            ErrorKind::Internal.error(format!("hashing failed ({error}). Please report it"))
        })?;
        let outcome = self.call(&call.header("content-md5", md5), read).await;
        outcome.inspect(|_| self.sends_md5.store(true, Ordering::Relaxed))
    }

    pub async fn put(&self, key: &str, body: Bytes, metadata: &Metadata) -> Result<Object> {
        self.check_writable(key)?;
        let (mut call, size) =
            (self.described(Call::new(Method::PUT, key), metadata).await?, body.len() as u64);
        if self.is_azure() {
            call = call.header("x-ms-blob-type", "BlockBlob");
        }
        let crc = self.route().offers_crc().then(|| crc32(&body));
        Ok(self.written(key, size, &self.upload(self.with_body(call, body).await, crc, e_tag).await?))
    }

    /// The store's own among `names`. Google takes Amazon's only in requests that are signed Amazon's way.
    async fn in_dialect(&self, [amazon, google, azure]: [&'static str; 3]) -> Result<&'static str> {
        Ok(match self.route().vendor {
            Scheme::Az => azure,
            Scheme::Gs if self.keyring.get().await?.is_none_or(|keys| keys.secret.is_empty()) => google,
            _ => amazon,
        })
    }

    async fn described<'a>(&self, mut call: Call<'a>, metadata: &Metadata) -> Result<Call<'a>> {
        if let Some(kind) = &metadata.content_type {
            call = call.header(if self.is_azure() { "x-ms-blob-content-type" } else { "content-type" }, kind);
        }
        if let Some(source) = &metadata.source {
            call = call.header(self.in_dialect(SOURCE_HEADERS).await?, source);
        }
        Ok(call)
    }

    pub async fn begin_parts(&self, key: &str, metadata: &Metadata) -> Result<Multipart> {
        let mark = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        if self.is_azure() {
            return Ok(Multipart { id: String::new(), mark, by_crc: false });
        }
        let call = self.described(Call::new(Method::POST, key).query("uploads", ""), metadata).await?;
        let call = call.header(self.in_dialect(MARK_HEADERS).await?, &mark);
        let begun = |answer: Answer| {
            let by_crc = header(&answer.headers, CHECKSUM_KIND) == Some("CRC32");
            Some(Multipart { id: element(&answer.body, "UploadId")?, mark: mark.clone(), by_crc })
        };
        if self.route().offers_crc() && !self.sends_md5.load(Ordering::Relaxed) {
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
            return self.upload(call, None, |_| Some(format!("<Latest>{id}</Latest>"))).await;
        }
        let call = call.query("partNumber", number).query("uploadId", &upload.id);
        let crc = upload.by_crc.then(|| crc32(&body));
        let call = match &crc {
            Some(crc) => Call { body, patience: BODY_PATIENCE, ..call }.header(CRC_HEADER, crc),
            None => self.with_body(call, body).await,
        };
        let e_tag = self.upload(call, None, |answer| e_tag(answer).filter(|e_tag| !e_tag.is_empty())).await?;
        let crc = crc.map(|crc| format!("<ChecksumCRC32>{crc}</ChecksumCRC32>")).unwrap_or_default();
        Ok(format!("<Part><PartNumber>{number}</PartNumber><ETag>{}</ETag>{crc}</Part>", escape(e_tag)))
    }

    pub async fn join_parts(
        &self,
        key: &str,
        upload: &Multipart,
        parts: &[String],
        size: u64,
        metadata: &Metadata,
    ) -> Result<Object> {
        let (call, root) = match self.is_azure() {
            true => (
                self.described(Call::new(Method::PUT, key).query("comp", "blocklist"), metadata).await?,
                "BlockList",
            ),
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
                    let marks = MARK_HEADERS.map(|name| header(&answer.headers, name));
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
        let uploads_under = |prefix| async move {
            let call = Call::new(Method::GET, "").query("uploads", "").query("prefix", prefix);
            self.call(&call, |answer| String::from_utf8(answer.body).ok()).await
        };
        let listing = match uploads_under(key).await {
            // MinIO takes only a whole key, and a directory bucket only a whole folder.
            Err(error) if is_bad_request(&error) => uploads_under(crate::resolve::folder_of(key)).await?,
            listing => listing?,
        };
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
        // Azure refuses a directory's name with a last slash.
        let key = match key.strip_suffix('/') {
            Some(directory) if self.is_azure() && self.is_directory(directory).await? => directory,
            _ => key,
        };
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
