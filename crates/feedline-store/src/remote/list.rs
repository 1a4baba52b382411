//! Listing: S3's two versions, which Google's XML interface shares, and Azure's.

use std::sync::atomic::Ordering;

use http::Method;
use serde::Deserialize;

use super::failure::Refusal;
use super::request::{Answer, Call};
use super::{Bucket, seconds_since_1970, version};
use crate::{ErrorKind, Object, Result, Scheme};

#[derive(Default)]
pub(crate) struct Page {
    /// Folder markers too, which end in a slash.
    pub objects: Vec<Object>,
    /// Whole prefixes, or buckets' names, each with a last slash.
    pub folders: Vec<String>,
    /// Where the next page starts, if there is one.
    pub next: Option<String>,
}

/// The answer to any of the listings.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Document {
    is_truncated: bool,
    next_continuation_token: String,
    next_marker: String,
    encoding_type: String,
    contents: Vec<Item>,
    common_prefixes: Vec<Item>,
    #[serde(alias = "Buckets", alias = "Containers")]
    blobs: Group,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Group {
    blob: Vec<Item>,
    #[serde(alias = "Bucket", alias = "Container")]
    blob_prefix: Vec<Item>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Item {
    #[serde(alias = "Name", alias = "Prefix")]
    key: String,
    #[serde(alias = "Content-Length")]
    size: u64,
    #[serde(rename = "ETag", alias = "Etag")]
    e_tag: String,
    #[serde(alias = "Last-Modified")]
    last_modified: String,
    /// Azure's.
    properties: Option<Box<Item>>,
    resource_type: String,
}

fn parse(Answer { body, .. }: Answer) -> Option<Document> {
    let text = std::str::from_utf8(&body).ok()?;
    // Any other page, such as a proxy's, would pass for an empty listing.
    let end = text.trim_end();
    let roots = [
        "ListBucketResult>",
        "ListAllMyBucketsResult>",
        "EnumerationResults>",
        "ListObjectsResponse>",
        "ListObjectsV2Response>",
    ];
    roots.iter().any(|root| end.ends_with(root)).then(|| quick_xml::de::from_str(text).ok())?
}

impl Bucket {
    /// The first `pages` pages of what is under `prefix`, as one; with `deep`, in subfolders too.
    pub async fn list(&self, prefix: &str, deep: bool, pages: usize) -> Result<Page> {
        let mut found = Page::default();
        for _ in 0..pages {
            let Page { objects, folders, next } =
                self.page(prefix, deep, found.next.as_deref(), None).await?;
            found.objects.extend(objects);
            found.folders.extend(folders);
            found.next = next;
            if found.next.is_none() {
                break;
            }
        }
        // A marker within a folder brings that folder up again.
        found.folders.dedup();
        Ok(found)
    }

    /// `from` is an earlier page's `next`, whose first letter tells a token from a marker.
    pub async fn page(
        &self,
        prefix: &str,
        deep: bool,
        from: Option<&str>,
        most: Option<u32>,
    ) -> Result<Page> {
        let (vendor, place) = (self.route().vendor, self.location(prefix));
        if vendor.is_web() {
            return Err(ErrorKind::NotFound.at(place, "there is no such file, and a web server cannot be listed. Check the name, and use braces for several"));
        }
        let (kind, start) = from.and_then(|from| from.split_at_checked(1)).unwrap_or_default();
        let request = |by_marker: bool| {
            let mut call = match (vendor, self.origin.name.is_empty()) {
                (Scheme::Az, true) => Call::new(Method::GET, "").query("comp", "list"),
                (Scheme::Az, false) => {
                    Call::new(Method::GET, "").query("restype", "container").query("comp", "list")
                }
                (_, false) if !by_marker => {
                    Call::new(Method::GET, "").query("list-type", 2).query("encoding-type", "url")
                }
                // Some stores loop on a V1 listing that is encoded.
                _ => Call::new(Method::GET, ""),
            };
            let wanted = [
                ("prefix", prefix.to_owned()),
                ("delimiter", if deep || self.origin.name.is_empty() { "" } else { "/" }.into()),
                (if kind == "t" { "continuation-token" } else { "marker" }, start.into()),
                (
                    if vendor == Scheme::Az { "maxresults" } else { "max-keys" },
                    most.map_or(String::new(), |most| most.to_string()),
                ),
            ];
            call.query.extend(wanted.into_iter().filter(|(_, value)| !value.is_empty()));
            call
        };
        let by_marker = kind == "m" || (kind != "t" && self.lists_by_marker.load(Ordering::Relaxed));
        let lacks_v2 =
            |refusal: &Refusal| !by_marker && from.is_none() && matches!(refusal.status, 400 | 405 | 501);
        let document = match self.call(&request(by_marker), parse).await {
            Err(error) if error.kind() == ErrorKind::Storage && error.reason().is_some_and(lacks_v2) => self
                .call(&request(true), parse)
                .await
                .inspect(|_| self.lists_by_marker.store(true, Ordering::Relaxed)),
            document => document,
        };
        let page = self.read_page(document.map_err(|error| {
            error.reworded(error.to_string().replacen(&self.location("").to_string(), &place.to_string(), 1))
        })?);
        if page.next.is_some() && (page.next.as_deref() == from || page.next.as_deref() == Some("m")) {
            return Err(ErrorKind::Storage.at(
                place,
                "the store's listing goes round in a circle. Name the files one by one, or with braces",
            ));
        }
        Ok(page)
    }

    fn read_page(&self, document: Document) -> Page {
        let decode = |text: &str| match &document.encoding_type[..] {
            "url" => {
                percent_encoding::percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
            }
            _ => text.to_owned(),
        };
        let object = |item: &Item| {
            let facts = item.properties.as_deref().unwrap_or(item);
            // An account with a hierarchical namespace lists its folders as empty blobs.
            let slash = if facts.resource_type == "directory" { "/" } else { "" };
            Object {
                location: self.location(&(decode(&item.key) + slash)),
                size: facts.size,
                version: version(&facts.e_tag),
                modified: seconds_since_1970(&facts.last_modified),
            }
        };
        let folder = |item: &Item| decode(&item.key) + if self.origin.name.is_empty() { "/" } else { "" };
        let folders: Vec<_> =
            document.common_prefixes.iter().chain(&document.blobs.blob_prefix).map(folder).collect();
        let last = document.contents.last().map(|item| decode(&item.key)).max(folders.last().cloned());
        let next = match (&document.next_continuation_token[..], &document.next_marker[..]) {
            _ if !document.is_truncated && self.route().vendor != Scheme::Az => None,
            // A store that ignores the request for V2 answers as V1 does.
            ("", "") => document.is_truncated.then(|| format!("m{}", last.unwrap_or_default())),
            ("", marker) => Some(format!("m{}", decode(marker))),
            (token, _) => Some(format!("t{token}")),
        };
        Page {
            objects: document.contents.iter().chain(&document.blobs.blob).map(object).collect(),
            folders,
            next,
        }
    }
}
