//! Pages through a listing, in whichever style the store accepts.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use feedline_core::{Error, ErrorKind, Limit, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::page::Page;
use super::protocol::{Style, parse};
use crate::memory::{check_file_count, extend_listing};
use crate::remote::bucket::Bucket;
use crate::remote::failure::Refusal;

const CONCURRENT_FOLDERS: usize = 16;

impl Bucket {
    /// Lists up to `max_pages` pages of the keys under `prefix`, merged into one. `deep` includes subfolders.
    pub async fn list(&self, prefix: &str, deep: bool, max_pages: usize) -> Result<Page> {
        let limit = Limit::FILES.get()?;
        let mut found = self.pages(prefix, deep, max_pages, limit).await?;
        // A hierarchical bucket gives one level at a time.
        let mut level = if deep { found.unlisted_folders(prefix) } else { Vec::new() };
        while !level.is_empty() {
            let list = |folder: String| async move {
                let page = self.pages(&folder, true, usize::MAX, limit).await?;
                Ok::<_, Error>((page.unlisted_folders(&folder), page))
            };
            let mut listings =
                stream::iter(std::mem::take(&mut level)).map(list).buffer_unordered(CONCURRENT_FOLDERS);
            while let Some((unlisted_folders, page)) = listings.try_next().await? {
                level.extend(unlisted_folders);
                self.append(&mut found, page, prefix, limit)?;
            }
        }
        found.sort();
        found.mark_directories();
        Ok(found)
    }

    /// Appends `page` to `found`, unless that exceeds the `limit` on files or the free memory.
    fn append(&self, found: &mut Page, page: Page, prefix: &str, limit: u64) -> Result<()> {
        let count = (found.objects.len() + page.objects.len()).max(found.folders.len());
        // The count is halved to leave space for folders and their markers.
        check_file_count(count.div_ceil(2), limit, &self.location(prefix))?;
        extend_listing(&mut found.objects, page.objects, &self.location(prefix))?;
        found.folders.extend(page.folders);
        found.next = page.next;
        Ok(())
    }

    /// Merges and sorts the first `max_pages` pages of one listing.
    async fn pages(&self, prefix: &str, deep: bool, max_pages: usize, limit: u64) -> Result<Page> {
        let (mut found, mut seen_starts) = (Page::default(), HashSet::new());
        for _ in 0..max_pages {
            let page = self.page(prefix, deep, found.next.as_deref(), None).await?;
            self.append(&mut found, page, prefix, limit)?;
            match &found.next {
                Some(next) if !seen_starts.insert(next.clone()) => return Err(self.endless_listing(prefix)),
                Some(_) => {}
                None => break,
            }
        }
        found.sort();
        Ok(found)
    }

    fn endless_listing(&self, prefix: &str) -> Error {
        ErrorKind::Storage.at(
            self.location(prefix),
            "the store's listing goes round in a circle. Name the files one by one, or with braces",
        )
    }

    /// Fetches the page that starts at `from`, which is an earlier page's `next`.
    ///
    /// A first page is tried in each style until the store accepts one, which later listings then start with. Even with
    /// `deep`, a store may name subfolders without listing their contents.
    pub async fn page(
        &self,
        prefix: &str,
        deep: bool,
        from: Option<&str>,
        max_keys: Option<u32>,
    ) -> Result<Page> {
        let place = self.location(prefix);
        if let Some(hub) = &self.hub {
            return self.hub_page(hub, prefix, deep).await;
        } else if self.origin.scheme.is_web() {
            let problem = "there is no such file, and a web server cannot be listed. Check the name, and use braces for several";
            return Err(ErrorKind::NotFound.at(place, problem));
        }
        let (letter, start) = from.and_then(|from| from.split_at_checked(1)).unwrap_or_default();
        let by_marker = self.lists_by_marker.load(Ordering::Relaxed);
        let by_folder = self.lists_by_folder.load(Ordering::Relaxed);
        let mut styles = Style::ALL.into_iter().filter(|(own_letter, style)| match from {
            Some(_) => *own_letter == letter,
            None => style.by_marker >= by_marker && style.by_folder >= by_folder,
        });
        let mut first_refusal = None;
        let (document, style) = loop {
            let Some((_, style)) = styles.next() else {
                return Err(first_refusal.unwrap_or_else(|| self.endless_listing(prefix)));
            };
            let request = self.listing_request(style, prefix, deep, start, max_keys);
            let error = match self.call(&request, parse).await {
                Ok(document) => break (document, style),
                Err(error) => error,
            };
            // The request was for the bucket, but the message should name the prefix.
            let bucket = self.location("").to_string();
            let error = error.reworded(error.to_string().replacen(&bucket, &place.to_string(), 1));
            let rejects_style = |refusal: &Refusal| matches!(refusal.status, 400 | 405 | 409 | 501);
            if error.kind() != ErrorKind::Storage || !error.reason().is_some_and(rejects_style) {
                return Err(error);
            }
            first_refusal.get_or_insert(error);
        };
        if first_refusal.is_some() {
            self.lists_by_marker.store(style.by_marker, Ordering::Relaxed);
            self.lists_by_folder.store(style.by_folder, Ordering::Relaxed);
        }
        let mut page = self.read_page(document, style);
        // A `next` that repeats, or that holds only its style's letter, would never lead to an end.
        if page.next.as_deref().is_some_and(|next| Some(next) == from || next.len() == 1) {
            return Err(self.endless_listing(prefix));
        }
        if style.by_folder {
            page.objects.retain(|object| object.location.path().starts_with(prefix.as_bytes()));
            page.folders.retain(|folder| folder.starts_with(prefix));
        }
        Ok(page)
    }
}
