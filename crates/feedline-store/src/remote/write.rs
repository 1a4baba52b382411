//! The requests that change a store. Each is safe to repeat, because its response may be lost.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use feedline_core::{Error, ErrorKind, Result};
use http::Method;
use md5::{Digest, Md5};
use quick_xml::escape::escape;

use super::bucket::Bucket;
use super::failure::Refusal;
use super::headers::{SOURCE_HEADERS, header, version};
use super::hub::READ_ONLY;
use super::route::escape_key;
use super::send::{Reply, Request};
use super::xml::element;
use crate::location::{Object, Scheme, folder_of};

/// A server may still be taking in the end of a body when the last slice has been sent.
const BODY_TIMEOUT_FACTOR: u32 = 2;
/// A server takes long to join an upload's parts or to copy an object.
const COMPLETE_TIMEOUT_FACTOR: u32 = 8;
const CHECKSUM_ALGORITHM_HEADER: &str = "x-amz-checksum-algorithm";
const CRC_HEADER: &str = "x-amz-checksum-crc32";
const MAX_COPY_BYTES: u64 = 5 << 30;
/// The metadata header that holds an upload's nonce, in Amazon's, Google's and Azure's dialects.
const NONCE_HEADERS: [&str; 3] = ["x-amz-meta-feedline", "x-goog-meta-feedline", "x-ms-meta-feedline"];

/// The metadata that is stored with an object.
#[derive(Clone, Default)]
pub(crate) struct Metadata {
    pub content_type: Option<String>,
    /// The identity of the file that the object is a copy of.
    pub source: Option<String>,
}

/// A multipart upload. Nothing of it is visible until it is completed.
pub(crate) struct Multipart {
    id: String,
    /// A random value in the object's metadata. It shows whether a completion whose response was lost took place.
    nonce: String,
    /// Whether the store has agreed to check each part's CRC, which costs a tenth of the SHA-256 in a signature.
    checks_crc: bool,
}

fn e_tag(reply: Reply) -> Option<String> {
    Some(header(&reply.headers, "etag").unwrap_or_default().into())
}

fn crc32(body: &[u8]) -> String {
    BASE64_STANDARD.encode(crc32fast::hash(body).to_be_bytes())
}

fn is_bad_request(error: &Error) -> bool {
    error.kind() == ErrorKind::Storage
        && error.reason().is_some_and(|refusal: &Refusal| matches!(refusal.status, 400 | 501))
}

fn is_no_such_upload(error: &Error) -> bool {
    error.reason().is_some_and(|refusal: &Refusal| refusal.code == "NoSuchUpload")
}

impl Bucket {
    /// Fails if `key` can never be written: it is on a web server or the Hub, or is the bucket itself.
    pub fn check_writable(&self, key: &str) -> Result<()> {
        let problem = if self.origin.scheme.is_web() {
            "a web server cannot be written to. Name a local path or a bucket"
        } else if self.hub.is_some() {
            READ_ONLY
        } else if key.is_empty() {
            "it is a bucket, not a file. Name a key in it"
        } else {
            return Ok(());
        };
        Err(ErrorKind::Argument.at(self.location(key), problem))
    }

    /// Attaches `body`, and over plain HTTP its SHA-256 for the signature.
    async fn with_body<'a>(&self, request: Request<'a>, body: Bytes) -> Request<'a> {
        let mut digest = None;
        if self.route().endpoint.scheme() == "http" && !self.is_azure() {
            let body = body.clone();
            let hash = move || ring::digest::digest(&ring::digest::SHA256, &body);
            digest = tokio::task::spawn_blocking(hash).await.ok();
        }
        Request { body, digest, timeout_factor: request.timeout_factor.max(BODY_TIMEOUT_FACTOR), ..request }
    }

    fn written(&self, key: &str, size: u64, e_tag: &str) -> Object {
        Object { location: self.location(key), size, version: version(e_tag), modified: None }
    }

    /// Sends an object or a part, with an MD5 if the store requires one, as a bucket with Object Lock does.
    ///
    /// MD5 is slow, so it is left out until an upload has been refused. `offered_crc` goes with the try that lacks it.
    async fn send_content<T>(
        &self,
        request: Request<'_>,
        offered_crc: Option<String>,
        parse: impl Fn(Reply) -> Option<T>,
    ) -> Result<T> {
        if !self.sends_md5.load(Ordering::Relaxed) {
            let mut first = request.clone();
            first.headers.extend(offered_crc.map(|crc| (CRC_HEADER, crc)));
            match self.call(&first, &parse).await {
                Err(error) if is_bad_request(&error) => {}
                outcome => return outcome,
            }
        }
        let body = request.body.clone();
        let md5 = tokio::task::spawn_blocking(move || BASE64_STANDARD.encode(Md5::digest(&body))).await;
        let md5 = md5.map_err(|error| {
            ErrorKind::Internal.error(format!("hashing failed ({error}). Please report it"))
        })?;
        let outcome = self.call(&request.header("content-md5", md5), parse).await;
        outcome.inspect(|_| self.sends_md5.store(true, Ordering::Relaxed))
    }

    /// Writes a whole object in one request.
    pub async fn put(&self, key: &str, body: Bytes, metadata: &Metadata) -> Result<Object> {
        self.check_writable(key)?;
        let size = body.len() as u64;
        let mut request = self.with_metadata(Request::new(Method::PUT, key), metadata).await?;
        if self.is_azure() {
            request = request.header("x-ms-blob-type", "BlockBlob");
        }
        let crc = self.route().offers_crc().then(|| crc32(&body));
        let e_tag = self.send_content(self.with_body(request, body).await, crc, e_tag).await?;
        Ok(self.written(key, size, &e_tag))
    }

    /// Picks this store's name for a header. Google accepts Amazon's only in requests that are signed Amazon's way.
    async fn in_dialect(&self, [amazon, google, azure]: [&'static str; 3]) -> Result<&'static str> {
        Ok(match self.route().vendor {
            Scheme::Az => azure,
            Scheme::Gs if self.keyring.get().await?.is_none_or(|keys| keys.secret.is_empty()) => google,
            _ => amazon,
        })
    }

    async fn with_metadata<'a>(&self, mut request: Request<'a>, metadata: &Metadata) -> Result<Request<'a>> {
        if let Some(kind) = &metadata.content_type {
            request =
                request.header(if self.is_azure() { "x-ms-blob-content-type" } else { "content-type" }, kind);
        }
        if let Some(source) = &metadata.source {
            request = request.header(self.in_dialect(SOURCE_HEADERS).await?, source);
        }
        Ok(request)
    }

    /// Begins a multipart upload, with CRCs if the store accepts them. Azure needs no request for this.
    pub async fn begin_multipart(&self, key: &str, metadata: &Metadata) -> Result<Multipart> {
        let nonce = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        if self.is_azure() {
            return Ok(Multipart { id: String::new(), nonce, checks_crc: false });
        }
        let request =
            self.with_metadata(Request::new(Method::POST, key).query("uploads", ""), metadata).await?;
        let request = request.header(self.in_dialect(NONCE_HEADERS).await?, &nonce);
        let begun = |reply: Reply| {
            let checks_crc = header(&reply.headers, CHECKSUM_ALGORITHM_HEADER) == Some("CRC32");
            Some(Multipart { id: element(&reply.body, "UploadId")?, nonce: nonce.clone(), checks_crc })
        };
        if self.route().offers_crc() && !self.sends_md5.load(Ordering::Relaxed) {
            match self.call(&request.clone().header(CHECKSUM_ALGORITHM_HEADER, "CRC32"), begun).await {
                Err(error) if error.kind() == ErrorKind::Storage => {}
                upload => return upload,
            }
        }
        self.call(&request, begun).await
    }

    /// Uploads a part, and returns its XML entry for [`Self::complete_multipart`]. `number` counts from 1.
    pub async fn put_part(
        &self,
        key: &str,
        upload: &Multipart,
        number: usize,
        body: Bytes,
    ) -> Result<String> {
        let request = Request::new(Method::PUT, key);
        if self.is_azure() {
            // Hexadecimal digits in fours are valid Base64.
            let id = format!("{}{number:08x}", upload.nonce);
            let request = self.with_body(request.query("comp", "block").query("blockid", &id), body).await;
            return self.send_content(request, None, |_| Some(format!("<Latest>{id}</Latest>"))).await;
        }
        let request = request.query("partNumber", number).query("uploadId", &upload.id);
        let crc = upload.checks_crc.then(|| crc32(&body));
        let request = match &crc {
            Some(crc) => {
                Request { body, timeout_factor: BODY_TIMEOUT_FACTOR, ..request }.header(CRC_HEADER, crc)
            }
            None => self.with_body(request, body).await,
        };
        let e_tag =
            self.send_content(request, None, |reply| e_tag(reply).filter(|e_tag| !e_tag.is_empty())).await?;
        let crc = crc.map(|crc| format!("<ChecksumCRC32>{crc}</ChecksumCRC32>")).unwrap_or_default();
        Ok(format!("<Part><PartNumber>{number}</PartNumber><ETag>{}</ETag>{crc}</Part>", escape(e_tag)))
    }

    /// Joins the uploaded `parts` into the object.
    pub async fn complete_multipart(
        &self,
        key: &str,
        upload: &Multipart,
        parts: &[String],
        size: u64,
        metadata: &Metadata,
    ) -> Result<Object> {
        let (request, root) = if self.is_azure() {
            let request = Request::new(Method::PUT, key).query("comp", "blocklist");
            (self.with_metadata(request, metadata).await?, "BlockList")
        } else {
            (Request::new(Method::POST, key).query("uploadId", &upload.id), "CompleteMultipartUpload")
        };
        let list = format!("<?xml version=\"1.0\" encoding=\"utf-8\"?><{root}>{}</{root}>", parts.concat());
        let request =
            self.with_body(Request { timeout_factor: COMPLETE_TIMEOUT_FACTOR, ..request }, list.into()).await;
        let parse = |reply: Reply| if self.is_azure() { e_tag(reply) } else { element(&reply.body, "ETag") };
        let e_tag = match self.call(&request, parse).await {
            // An earlier attempt whose response was lost may have completed the upload.
            Err(error) if is_no_such_upload(&error) => {
                let is_ours = |reply: Reply| {
                    let nonces = NONCE_HEADERS.map(|name| header(&reply.headers, name));
                    Some(nonces.contains(&Some(&upload.nonce)).then(|| e_tag(reply)).flatten())
                };
                self.call(&Request::new(Method::HEAD, key), is_ours).await.ok().flatten().ok_or(error)?
            }
            completed => completed?,
        };
        Ok(self.written(key, size, &e_tag))
    }

    /// Discards an upload's parts, which would stay invisible but be billed. Azure discards them itself after a week.
    pub async fn abort_multipart(&self, key: &str, upload: &Multipart) -> Result<()> {
        if self.is_azure() {
            return Ok(());
        }
        self.execute(Request::new(Method::DELETE, key).query("uploadId", &upload.id)).await
    }

    /// Aborts every unfinished upload of `key`.
    pub async fn abort_uploads(&self, key: &str) -> Result<()> {
        if self.is_azure() {
            return Ok(());
        }
        let uploads_under = |prefix| async move {
            let request = Request::new(Method::GET, "").query("uploads", "").query("prefix", prefix);
            self.call(&request, |reply| String::from_utf8(reply.body).ok()).await
        };
        let listing = match uploads_under(key).await {
            // As the prefix, MinIO accepts only a whole key, and a directory bucket only a whole folder.
            Err(error) if is_bad_request(&error) => uploads_under(folder_of(key)).await?,
            listing => listing?,
        };
        let uploads = listing
            .split("<Upload>")
            .skip(1)
            .filter(|upload| element(upload.as_bytes(), "Key").as_deref() == Some(key));
        for id in uploads.filter_map(|upload| element(upload.as_bytes(), "UploadId")).collect::<Vec<_>>() {
            let upload = Multipart { id, nonce: String::new(), checks_crc: false };
            match self.abort_multipart(key, &upload).await {
                Err(error) if is_no_such_upload(&error) => {}
                aborted => aborted?,
            }
        }
        Ok(())
    }

    /// Asks the store to copy `source` from the bucket `from` to `key`. Returns false if it cannot.
    pub async fn copy_on_server(&self, key: &str, from: &Self, source: &Object) -> Result<bool> {
        let speaks_s3 = matches!(self.route().vendor, Scheme::S3 | Scheme::Tos | Scheme::Obs);
        let is_same_server = from.origin.scheme == self.origin.scheme && from.endpoint == self.endpoint;
        if !speaks_s3 || !is_same_server || source.size > MAX_COPY_BYTES {
            return Ok(false);
        }
        self.check_writable(key)?;
        let name =
            escape_key(&format!("/{}/{}", from.origin.name, String::from_utf8_lossy(source.location.path())));
        let request = Request { timeout_factor: COMPLETE_TIMEOUT_FACTOR, ..Request::new(Method::PUT, key) }
            .header("x-amz-copy-source", name);
        let request = request.header("x-amz-copy-source-if-match", format!("\"{}\"", source.version));
        match self.call(&request, |reply| element(&reply.body, "ETag")).await {
            // The caller then downloads and uploads, which either works or shows which of the two is refused.
            Err(error) if error.reason::<Refusal>().is_some() => Ok(false),
            copied => copied.map(|_| true),
        }
    }

    pub async fn remove(&self, key: &str) -> Result<()> {
        self.check_writable(key)?;
        // Azure refuses a directory's name with a trailing slash.
        let key = match key.strip_suffix('/') {
            Some(directory) if self.is_azure() && self.is_directory(directory).await? => directory,
            _ => key,
        };
        self.execute(Request::new(Method::DELETE, key)).await
    }

    fn bucket_request(&self, method: Method) -> Request<'static> {
        let request = Request::new(method, "");
        if self.is_azure() { request.query("restype", "container") } else { request }
    }

    /// Creates the bucket.
    pub async fn create(&self) -> Result<()> {
        let (mut request, route) = (self.bucket_request(Method::PUT), self.route());
        if route.region != "us-east-1" && !self.is_azure() {
            let place = format!("<LocationConstraint>{}</LocationConstraint>", route.region);
            let configuration = format!("<CreateBucketConfiguration>{place}</CreateBucketConfiguration>");
            request = self.with_body(request, configuration.into()).await;
        }
        self.execute(request).await
    }

    /// Deletes the bucket. The caller must check that it is empty, because Azure would delete the blobs too.
    pub async fn delete(&self) -> Result<()> {
        self.execute(self.bucket_request(Method::DELETE)).await
    }
}
