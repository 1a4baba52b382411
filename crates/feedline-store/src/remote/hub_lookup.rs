//! Answers a bucket's listings and lookups from the Hub's API, at one commit.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use feedline_core::{Error, ErrorKind, Limit, Result};
use http::Method;
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::activity::Activity;
use super::bucket::Bucket;
use super::failure::{Failure, Refusal};
use super::headers::{MAX_OBJECT_SIZE, header};
use super::hub::{Hub, Node, Tree, next_page};
use super::list::Page;
use super::send::{MAX_REPLY_BYTES, Request};
use crate::location::{Object, folder_of};
use crate::memory::{check_file_count, extend_listing};
use crate::repository::is_commit;

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

impl Bucket {
    /// Calls the API about `key` until the answer `is_valid`. Also returns the URL of the next page.
    ///
    /// It is never hedged, since a second request would count against the rate limit.
    async fn call_hub<T: DeserializeOwned>(
        &self,
        hub: &Hub,
        key: &str,
        url: &Url,
        is_valid: fn(&T) -> bool,
    ) -> Result<(T, Option<Url>)> {
        let (activity, request) = (Activity::new(), Request::new(Method::GET, key));
        let mut attempts = self.attempts(key);
        loop {
            let attempt = async {
                let garbled = || Failure::Broken("its answer is not what the Hub gives".into());
                let response = hub.get(url.clone(), &activity).await?;
                self.has_answered.store(true, Ordering::Relaxed);
                let next = header(response.headers(), "link").and_then(next_page);
                let next = next.map(|next| response.url().join(next)).transpose().map_err(|_| garbled())?;
                let body = self.read_body(response, MAX_REPLY_BYTES, &request, &activity).await?;
                Ok((serde_json::from_slice(&body).ok().filter(is_valid).ok_or_else(garbled)?, next))
            };
            match attempt.await {
                Ok(answer) => return Ok(answer),
                Err(failure) => attempts.pause_after(failure, &activity).await?,
            }
        }
    }

    /// The commit that the revision was at when this client first asked.
    pub async fn hub_commit<'a>(&self, hub: &'a Hub) -> Result<&'a str> {
        let ask = || async {
            let is_valid = |revision: &Revision| is_commit(&revision.sha);
            Ok::<_, Error>(self.call_hub(hub, "", &hub.revision_url(), is_valid).await?.0.sha)
        };
        Ok(hub.commit.get_or_try_init(ask).await?)
    }

    /// Fetches all the pages of `tree`. As in a bucket, a folder that does not exist is empty.
    async fn fetch_tree(&self, hub: &Hub, Tree { folder, deep, .. }: &Tree) -> Result<Vec<Node>> {
        let (place, limit) = (self.location(folder), Limit::FILES.get()?);
        let mut next = Some(hub.tree_url(self.hub_commit(hub).await?, folder, *deep));
        let (mut nodes, mut seen) = (Vec::new(), HashSet::new());
        let is_valid = |page: &Vec<Node>| page.iter().all(|node| node.size <= MAX_OBJECT_SIZE);
        let is_no_folder = |refusal: &Refusal| refusal.code == "EntryNotFound";
        while let Some(url) = next {
            let page;
            (page, next) = match self.call_hub(hub, folder, &url, is_valid).await {
                Err(error) if seen.is_empty() && error.reason().is_some_and(is_no_folder) => break,
                answer => answer?,
            };
            if !seen.insert(url) {
                return Err(
                    ErrorKind::Storage.at(place, "its listing goes round in a circle. Check HF_ENDPOINT")
                );
            }
            extend_listing(&mut nodes, page, &place)?;
            // The count is halved to leave space for folders.
            check_file_count(nodes.len().div_ceil(2), limit, &place)?;
        }
        nodes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(nodes)
    }

    /// Passes to `read` the nodes from `prefix` on, of a listing that covers its folder.
    async fn with_nodes<T>(
        &self,
        hub: &Hub,
        prefix: &str,
        deep: bool,
        read: impl FnOnce(&[Node]) -> T,
    ) -> Result<T> {
        let tree = hub.trees.covering(folder_of(prefix), deep);
        let nodes = tree.nodes.get_or_try_init(|| self.fetch_tree(hub, &tree)).await?;
        Ok(read(&nodes[nodes.partition_point(|node| node.path.as_str() < prefix)..]))
    }

    fn hub_object(&self, Node { path, size, oid, .. }: &Node) -> Object {
        Object { location: self.location(path), size: *size, version: oid.clone(), modified: None }
    }

    /// Everything under `prefix`, as one page.
    pub(super) async fn hub_page(&self, hub: &Hub, prefix: &str, deep: bool) -> Result<Page> {
        let read = |nodes: &[Node]| {
            let mut page = Page::default();
            let within = nodes.iter().take_while(|node| node.path.starts_with(prefix));
            for node in within.filter(|node| deep || !node.path[prefix.len()..].contains('/')) {
                if node.is_file() {
                    page.objects.push(self.hub_object(node));
                } else if !deep {
                    page.folders.push(format!("{}/", node.path));
                }
            }
            page
        };
        self.with_nodes(hub, prefix, deep, read).await
    }

    /// Describes the file at `key` from its folder's listing, which then answers for its neighbours too.
    pub(super) async fn hub_stat(&self, hub: &Hub, key: &str) -> Result<Object> {
        let read = |nodes: &[Node]| match nodes.first().filter(|node| node.path == key) {
            Some(node) if node.is_file() => Ok(self.hub_object(node)),
            None if !key.is_empty() => {
                Err("the repository has no such file. Check the path and the revision")
            }
            _ => Err("it is a folder, not a file. Name a file in it"),
        };
        let found = self.with_nodes(hub, key, false, read).await?;
        found.map_err(|problem| ErrorKind::NotFound.at(self.location(key), problem))
    }
}
