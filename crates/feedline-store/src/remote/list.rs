//! Listing: S3's two versions, which Google's XML interface shares, and Azure's.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use feedline_core::{Error, ErrorKind, Limit, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde::Deserialize;

use super::failure::Refusal;
use super::request::{Answer, Call};
use super::{Bucket, LARGEST_OBJECT, seconds_since_1970, version};
use crate::location::{Object, Scheme};
use crate::resolve::folder_of;
use crate::walk::{extend, too_many_files};

const CONCURRENT_FOLDERS: usize = 16;

#[derive(Default)]
pub(crate) struct Page {
    /// Folder markers too, which end in a slash.
    pub objects: Vec<Object>,
    /// Whole prefixes, or buckets' names, each with a last slash.
    pub folders: Vec<String>,
    /// Where the next page starts, if there is one.
    pub next: Option<String>,
}

impl Page {
    /// Directory buckets list in no order, and a later page can bring a folder up again.
    fn sort(&mut self) {
        self.objects.sort_by(|a, b| a.location.path().cmp(b.location.path()));
        self.objects.dedup_by(|a, b| a.location == b.location);
        self.folders.sort();
        self.folders.dedup();
    }

    /// Whether this page, once sorted, has anything within `folder`.
    fn has_within(&self, folder: &[u8]) -> bool {
        let object =
            self.objects.get(self.objects.partition_point(|object| object.location.path() <= folder));
        let inner = self.folders.get(self.folders.partition_point(|inner| inner.as_bytes() <= folder));
        object.is_some_and(|object| object.location.path().starts_with(folder))
            || inner.is_some_and(|inner| inner.as_bytes().starts_with(folder))
    }

    /// The folders below `prefix` that this sorted page names and shows nothing of.
    fn unentered(&self, prefix: &str) -> Vec<String> {
        let markers = self.objects.iter().filter_map(|object| str::from_utf8(object.location.path()).ok());
        let all = markers.filter(|key| key.ends_with('/')).chain(self.folders.iter().map(String::as_str));
        let below = all.filter(|folder| folder.len() > prefix.len() && folder.starts_with(prefix));
        let unentered: HashSet<_> = below.filter(|folder| !self.has_within(folder.as_bytes())).collect();
        unentered.into_iter().map(Into::into).collect()
    }

    /// Some stores and tools list a directory as an empty file of its name. This sorted page gets markers for those.
    fn mark_directories(&mut self) {
        let is_directory = |object: &Object| {
            let folder = [object.location.path(), b"/"].concat();
            self.has_within(&folder)
                || self.folders.binary_search_by(|other| other.as_bytes().cmp(&folder)).is_ok()
        };
        let empty = self.objects.iter().enumerate().filter(|(_, object)| object.size == 0);
        for at in empty.filter(|(_, object)| is_directory(object)).map(|(at, _)| at).collect::<Vec<_>>() {
            self.objects[at].location = self.objects[at].location.child(b"");
        }
    }
}

/// A way to ask for a listing. Not every store takes each.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Style {
    /// The first version of the protocol.
    by_marker: bool,
    /// One level of one whole folder, which is all that hierarchical and directory buckets give.
    by_folder: bool,
}

impl Style {
    /// A page's `next` starts with a letter for its style, since the rest means nothing in another.
    const ALL: [(&str, Self); 4] = [
        ("t", Self { by_marker: false, by_folder: false }),
        ("m", Self { by_marker: true, by_folder: false }),
        ("T", Self { by_marker: false, by_folder: true }),
        ("M", Self { by_marker: true, by_folder: true }),
    ];

    fn next(self, start: &str) -> String {
        Self::ALL
            .iter()
            .filter(|(_, style)| *style == self)
            .map(|(letter, _)| *letter)
            .chain([start])
            .collect()
    }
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
    size: u64,
    #[serde(rename = "ETag", alias = "Etag")]
    e_tag: String,
    last_modified: String,
    properties: Option<Properties>,
}

/// Azure's. It is a type of its own, since one that held itself would let an answer overflow the stack.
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
    let document: Document =
        roots.iter().any(|root| end.ends_with(root)).then(|| quick_xml::de::from_str(text).ok())??;
    let is_sound =
        document.contents.iter().chain(&document.blobs.blob).all(|item| item.size() <= LARGEST_OBJECT);
    is_sound.then_some(document)
}

impl Bucket {
    /// The first `pages` pages of what is under `prefix`, as one; with `deep`, in subfolders too.
    pub async fn list(&self, prefix: &str, deep: bool, pages: usize) -> Result<Page> {
        let limit = Limit::FILES.get()?;
        let mut found = self.pages(prefix, deep, pages, limit).await?;
        // A hierarchical bucket gives one level at a time.
        let mut level = if deep { found.unentered(prefix) } else { Vec::new() };
        while !level.is_empty() {
            let list = |folder: String| async move {
                self.pages(&folder, true, usize::MAX, limit).await.map(|page| (page.unentered(&folder), page))
            };
            let mut listings =
                stream::iter(std::mem::take(&mut level)).map(list).buffer_unordered(CONCURRENT_FOLDERS);
            while let Some((unentered, page)) = listings.try_next().await? {
                level.extend(unentered);
                self.gather(&mut found, page, prefix, limit)?;
            }
        }
        found.sort();
        found.mark_directories();
        Ok(found)
    }

    /// Adds `page` to `found`, within the limit on files and within memory.
    fn gather(&self, found: &mut Page, page: Page, prefix: &str, limit: u64) -> Result<()> {
        let files = (found.objects.len() + page.objects.len()) as u64;
        // Folders, and their markers, are allowed as many again.
        if files.max(found.folders.len() as u64) > limit.saturating_mul(2) {
            return Err(too_many_files(&self.location(prefix), limit));
        }
        extend(&mut found.objects, page.objects, &self.location(prefix))?;
        found.folders.extend(page.folders);
        found.next = page.next;
        Ok(())
    }

    /// The first `pages` pages of one listing, sorted.
    async fn pages(&self, prefix: &str, deep: bool, pages: usize, limit: u64) -> Result<Page> {
        let (mut found, mut starts) = (Page::default(), HashSet::new());
        for _ in 0..pages {
            let page = self.page(prefix, deep, found.next.as_deref(), None).await?;
            self.gather(&mut found, page, prefix, limit)?;
            match &found.next {
                Some(next) if !starts.insert(next.clone()) => return Err(self.circle(prefix)),
                Some(_) => {}
                None => break,
            }
        }
        found.sort();
        Ok(found)
    }

    fn circle(&self, prefix: &str) -> Error {
        ErrorKind::Storage.at(
            self.location(prefix),
            "the store's listing goes round in a circle. Name the files one by one, or with braces",
        )
    }

    /// `from` is an earlier page's `next`. Even with `deep`, a store may name subfolders and not enter them.
    pub async fn page(
        &self,
        prefix: &str,
        deep: bool,
        from: Option<&str>,
        most: Option<u32>,
    ) -> Result<Page> {
        let place = self.location(prefix);
        if self.origin.scheme.is_web() {
            return Err(ErrorKind::NotFound.at(place, "there is no such file, and a web server cannot be listed. Check the name, and use braces for several"));
        }
        let (letter, start) = from.and_then(|from| from.split_at_checked(1)).unwrap_or_default();
        let (by_marker, by_folder) =
            (self.lists_by_marker.load(Ordering::Relaxed), self.lists_by_folder.load(Ordering::Relaxed));
        let mut styles = Style::ALL.into_iter().filter(|(own, style)| match from {
            Some(_) => *own == letter,
            None => style.by_marker >= by_marker && style.by_folder >= by_folder,
        });
        let mut refused = None;
        let (document, style) = loop {
            let Some((_, style)) = styles.next() else {
                return Err(refused.unwrap_or_else(|| self.circle(prefix)));
            };
            let error = match self.call(&self.listing(style, prefix, deep, start, most), parse).await {
                Ok(document) => break (document, style),
                Err(error) => error,
            };
            let error = error.reworded(error.to_string().replacen(
                &self.location("").to_string(),
                &place.to_string(),
                1,
            ));
            let dislikes_style = |refusal: &Refusal| matches!(refusal.status, 400 | 405 | 409 | 501);
            if error.kind() != ErrorKind::Storage || !error.reason().is_some_and(dislikes_style) {
                return Err(error);
            }
            refused.get_or_insert(error);
        };
        if refused.is_some() {
            self.lists_by_marker.store(style.by_marker, Ordering::Relaxed);
            self.lists_by_folder.store(style.by_folder, Ordering::Relaxed);
        }
        let mut page = self.read_page(document, style);
        if page.next.as_deref().is_some_and(|next| Some(next) == from || next.len() == 1) {
            return Err(self.circle(prefix));
        }
        if style.by_folder {
            page.objects.retain(|object| object.location.path().starts_with(prefix.as_bytes()));
            page.folders.retain(|folder| folder.starts_with(prefix));
        }
        Ok(page)
    }

    fn listing(
        &self,
        style: Style,
        prefix: &str,
        deep: bool,
        start: &str,
        most: Option<u32>,
    ) -> Call<'static> {
        let (is_azure, of_buckets) = (self.route().vendor == Scheme::Az, self.origin.name.is_empty());
        let call = Call::new(Method::GET, "");
        let mut call = match (is_azure, of_buckets) {
            (true, true) => call.query("comp", "list"),
            (true, false) => call.query("restype", "container").query("comp", "list"),
            (false, false) if !style.by_marker => call.query("list-type", 2).query("encoding-type", "url"),
            // Some stores loop on a V1 listing that is encoded.
            _ => call,
        };
        let wanted = [
            ("prefix", if style.by_folder { folder_of(prefix) } else { prefix }.to_owned()),
            ("delimiter", if (deep && !style.by_folder) || of_buckets { "" } else { "/" }.into()),
            (if style.by_marker { "marker" } else { "continuation-token" }, start.into()),
            (
                if is_azure { "maxresults" } else { "max-keys" },
                most.map_or(String::new(), |most| most.to_string()),
            ),
        ];
        call.query.extend(wanted.into_iter().filter(|(_, value)| !value.is_empty()));
        call
    }

    fn read_page(&self, document: Document, style: Style) -> Page {
        let decode = |text: &str| match &document.encoding_type[..] {
            "url" => {
                percent_encoding::percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
            }
            _ => text.to_owned(),
        };
        let object = |item: &Item| {
            let azure = item.properties.as_ref();
            // An account with a hierarchical namespace lists its folders as empty blobs.
            let slash = if azure.is_some_and(|facts| facts.resource_type == "directory") { "/" } else { "" };
            Object {
                location: self.location(&(decode(&item.key) + slash)),
                size: item.size(),
                version: version(azure.map_or(&item.e_tag, |facts| &facts.etag)),
                modified: seconds_since_1970(azure.map_or(&item.last_modified, |facts| &facts.last_modified)),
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
        Page {
            objects: document.contents.iter().chain(&document.blobs.blob).map(object).collect(),
            folders,
            next,
        }
    }
}
