//! Sends one attempt at a request to the Hub, follows its redirects, and keeps the URL at which each file was found.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use feedline_core::{ErrorKind, Result, lock};
use percent_encoding::percent_decode_str;
use reqwest::{Client, Response, Url};
use tokio::sync::OnceCell;

use super::refusal::failure;
use super::tree::Trees;
use crate::location::Origin;
use crate::remote::activity::Activity;
use crate::remote::failure::Failure;
use crate::remote::headers::header;
use crate::repository::Repository;
use crate::traffic::Traffic;

const MAX_REDIRECTS: usize = 10;
/// A signed URL takes about a kilobyte. With more files than this, all their URLs are forgotten.
const MAX_FILE_URLS: usize = 50_000;

/// Where a file's bytes are. It is locked while the Hub is asked, so that many ranges of a file ask once.
type FileUrl = Arc<tokio::sync::Mutex<Option<Url>>>;

/// A client for one revision of one repository.
pub(crate) struct Hub {
    client: Client,
    endpoint: Url,
    token: Option<String>,
    timeout: Duration,
    /// The repository's kind, owner and name.
    id: [String; 3],
    revision: String,
    pub(in crate::remote) commit: OnceCell<String>,
    pub(in crate::remote) trees: Trees,
    file_urls: Mutex<HashMap<String, FileUrl>>,
}

impl Hub {
    pub fn new(
        origin: &Origin,
        client: Client,
        endpoint: Url,
        token: Option<String>,
        timeout: Duration,
    ) -> Result<Self> {
        let no_name = || ErrorKind::Argument.error("it names no repository. Write hf://datasets/OWNER/NAME");
        let (Repository { kind, owner, name, revision }, _) =
            Repository::parse(&origin.name).ok_or_else(no_name)?;
        Ok(Self {
            client,
            endpoint,
            token,
            timeout,
            id: [kind, owner, name].map(Into::into),
            revision: percent_decode_str(revision).decode_utf8_lossy().into(),
            commit: OnceCell::new_with(origin.commit.as_deref().map(Into::into)),
            trees: Trees::default(),
            file_urls: Mutex::default(),
        })
    }

    fn url<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.endpoint.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(parts);
        url
    }

    fn api_url(&self, parts: &[&str], query: &str) -> Url {
        let id = self.id.iter().map(String::as_str);
        let mut url = self.url(["api"].into_iter().chain(id).chain(parts.iter().copied()));
        url.set_query(Some(query));
        url
    }

    /// Where to ask for the revision's commit. Without `expand`, the answer would name every file too.
    pub fn revision_url(&self) -> Url {
        self.api_url(&["revision", &self.revision], "expand=sha")
    }

    /// The first page of the listing of `folder`, which is empty or ends in a slash.
    pub fn tree_url(&self, commit: &str, folder: &str, deep: bool) -> Url {
        let parts: Vec<_> = ["tree", commit].into_iter().chain(folder.strip_suffix('/')).collect();
        self.api_url(&parts, &format!("recursive={deep}&expand=false"))
    }

    fn resolve_url(&self, commit: &str, key: &str) -> Url {
        let id = self.id.iter().map(String::as_str).skip(usize::from(self.id[0] == "models"));
        self.url(id.chain(["resolve", commit]).chain(key.split('/')))
    }

    fn is_own(&self, url: &Url) -> bool {
        url.origin() == self.endpoint.origin()
    }

    /// Gets `url` and follows its redirects. Only the endpoint's own scheme, host and port are sent the token.
    async fn follow(
        &self,
        mut url: Url,
        headers: &[(&'static str, String)],
        activity: &Activity,
    ) -> Result<Response, Failure> {
        for _ in 0..MAX_REDIRECTS {
            let mut request = self.client.get(url.clone());
            for (name, value) in headers {
                request = request.header(*name, value);
            }
            if let Some(token) = self.token.as_ref().filter(|_| self.is_own(&url)) {
                request = request.bearer_auth(token);
            }
            activity.touch();
            Traffic::count_request();
            let response = activity.watch(self.timeout, request.send()).await?;
            let target =
                header(response.headers(), "location").filter(|_| response.status().is_redirection());
            match target.and_then(|target| url.join(target).ok()) {
                Some(target) => url = target,
                None => return Ok(response),
            }
        }
        Err(Failure::Final(ErrorKind::Storage.error("it redirects without end. Check HF_ENDPOINT")))
    }

    fn successful(&self, response: Response) -> Result<Response, Failure> {
        match response.status().is_success() {
            true => Ok(response),
            false => Err(failure(&response, self.is_own(response.url()), self.token.as_deref())),
        }
    }

    pub(in crate::remote) async fn get(&self, url: Url, activity: &Activity) -> Result<Response, Failure> {
        self.successful(self.follow(url, &[], activity).await?)
    }

    /// Gets the file `key` from where it was last found, or from where the Hub says if that URL has expired.
    pub(in crate::remote) async fn get_file(
        &self,
        commit: &str,
        key: &str,
        headers: &[(&'static str, String)],
        activity: &Activity,
    ) -> Result<Response, Failure> {
        let (file_url, mut expired) = (self.file_url(key), None);
        let mut kept = loop {
            let kept = file_url.lock().await;
            // Another request may have renewed the URL meanwhile.
            let Some(url) = kept.clone().filter(|url| Some(url) != expired.as_ref()) else { break kept };
            drop(kept);
            let response = self.follow(url.clone(), headers, activity).await?;
            // Storage services differ in how they refuse an old signature.
            if !matches!(response.status().as_u16(), 400 | 401 | 403 | 404 | 410) {
                return self.successful(response);
            }
            expired = Some(url);
        };
        *kept = None;
        let response = self.follow(self.resolve_url(commit, key), headers, activity).await?;
        let status = response.status();
        if status.is_success() || (status.is_server_error() && !self.is_own(response.url())) {
            *kept = Some(response.url().clone());
        }
        self.successful(response)
    }

    fn file_url(&self, key: &str) -> FileUrl {
        let mut urls = lock(&self.file_urls);
        if urls.len() > MAX_FILE_URLS {
            urls.clear();
        }
        urls.entry(key.into()).or_default().clone()
    }
}
