//! Builds and parses listing requests: both versions of S3's, which Google's XML API shares, and Azure's.

use http::Method;
use serde::Deserialize;

use super::page::Page;
use crate::location::{Object, Scheme, folder_of};
use crate::remote::bucket::Bucket;
use crate::remote::headers::{MAX_OBJECT_SIZE, seconds_since_1970, version};
use crate::remote::send::{Reply, Request};

/// The ends of the closing tags of the listings in all dialects.
const ROOT_ENDINGS: [&str; 5] = [
    "ListBucketResult>",
    "ListAllMyBucketsResult>",
    "EnumerationResults>",
    "ListObjectsResponse>",
    "ListObjectsV2Response>",
];

/// A way to request a listing. Stores differ in which ones they accept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Style {
    /// Whether to use `ListObjects` and its markers, instead of `ListObjectsV2` and its tokens.
    pub by_marker: bool,
    /// Whether to ask for one level of one whole folder, which is all that hierarchical and directory buckets allow.
    pub by_folder: bool,
}

impl Style {
    /// The styles in the order of preference. Each has a letter that starts a page's `next`, because a marker or token
    /// is valid only in its own style.
    pub const ALL: [(&str, Self); 4] = [
        ("t", Self { by_marker: false, by_folder: false }),
        ("m", Self { by_marker: true, by_folder: false }),
        ("T", Self { by_marker: false, by_folder: true }),
        ("M", Self { by_marker: true, by_folder: true }),
    ];

    /// The `next` of a page, given the store's marker or token.
    fn next(self, start: &str) -> String {
        let (letter, _) = Self::ALL.iter().find(|(_, style)| *style == self).expect("every style is listed");
        format!("{letter}{start}")
    }
}

/// The XML response to a listing, in any dialect.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Document {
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
    size: u64,
    #[serde(rename = "ETag", alias = "Etag")]
    e_tag: String,
    last_modified: String,
    properties: Option<Properties>,
}

/// A blob's properties in Azure's dialect. Reusing [`Item`] here would let a nested response overflow the stack.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Properties {
    #[serde(rename = "Content-Length")]
    size: u64,
    etag: String,
    #[serde(rename = "Last-Modified")]
    last_modified: String,
    resource_type: String,
}

impl Item {
    fn size(&self) -> u64 {
        self.properties.as_ref().map_or(self.size, |properties| properties.size)
    }
}

pub(super) fn parse(Reply { body, .. }: Reply) -> Option<Document> {
    let text = std::str::from_utf8(&body).ok()?;
    // Without this check, any other page, such as a proxy's, would pass for an empty listing.
    if !ROOT_ENDINGS.iter().any(|ending| text.trim_end().ends_with(ending)) {
        return None;
    }
    let document: Document = quick_xml::de::from_str(text).ok()?;
    let is_plausible =
        document.contents.iter().chain(&document.blobs.blob).all(|item| item.size() <= MAX_OBJECT_SIZE);
    is_plausible.then_some(document)
}

impl Bucket {
    pub(super) fn listing_request(
        &self,
        style: Style,
        prefix: &str,
        deep: bool,
        start: &str,
        max_keys: Option<u32>,
    ) -> Request<'static> {
        let (is_azure, lists_buckets) = (self.route().vendor == Scheme::Az, self.origin.name.is_empty());
        let request = Request::new(Method::GET, "");
        let request = match (is_azure, lists_buckets) {
            (true, true) => request.query("comp", "list"),
            (true, false) => request.query("restype", "container").query("comp", "list"),
            (false, false) if !style.by_marker => request.query("list-type", 2).query("encoding-type", "url"),
            // Some stores loop on a V1 listing that is encoded.
            _ => request,
        };
        let parameters = [
            ("prefix", if style.by_folder { folder_of(prefix) } else { prefix }),
            ("delimiter", if (deep && !style.by_folder) || lists_buckets { "" } else { "/" }),
            (if style.by_marker { "marker" } else { "continuation-token" }, start),
            (
                if is_azure { "maxresults" } else { "max-keys" },
                &max_keys.map_or(String::new(), |n| n.to_string()),
            ),
        ];
        let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
        given.fold(request, |request, (name, value)| request.query(name, value))
    }

    pub(super) fn read_page(&self, document: Document, style: Style) -> Page {
        let decode = |text: &str| match &document.encoding_type[..] {
            "url" => {
                percent_encoding::percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
            }
            _ => text.to_owned(),
        };
        let object = |item: &Item| {
            let azure = item.properties.as_ref();
            // An account with a hierarchical namespace lists its folders as empty blobs.
            let slash = if azure.is_some_and(|properties| properties.resource_type == "directory") {
                "/"
            } else {
                ""
            };
            Object {
                location: self.location(&(decode(&item.key) + slash)),
                size: item.size(),
                version: version(azure.map_or(&item.e_tag, |properties| &properties.etag)),
                modified: seconds_since_1970(
                    azure.map_or(&item.last_modified, |properties| &properties.last_modified),
                ),
            }
        };
        let folder = |item: &Item| decode(&item.key) + if self.origin.name.is_empty() { "/" } else { "" };
        let folders: Vec<_> =
            document.common_prefixes.iter().chain(&document.blobs.blob_prefix).map(folder).collect();
        let last = document.contents.last().map(|item| decode(&item.key)).max(folders.last().cloned());
        let (by_marker, by_token) = (Style { by_marker: true, ..style }, Style { by_marker: false, ..style });
        let next = match (&document.next_continuation_token[..], &document.next_marker[..]) {
            _ if !document.is_truncated && self.route().vendor != Scheme::Az => None,
            // A store that ignores the request for V2 answers as V1 does.
            ("", "") => document.is_truncated.then(|| by_marker.next(&last.unwrap_or_default())),
            ("", marker) => Some(by_marker.next(&decode(marker))),
            (token, _) => Some(by_token.next(token)),
        };
        let objects = document.contents.iter().chain(&document.blobs.blob).map(object).collect();
        Page { objects, folders, next }
    }
}
