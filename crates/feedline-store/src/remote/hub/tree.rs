//! Keeps the directory listings of one commit, which never change.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use feedline_core::lock;
use serde::Deserialize;
use tokio::sync::OnceCell;

/// Once this many listings lie below one folder, it is listed whole. A page holds 1,000 files of any subfolders.
const MAX_LISTINGS_BELOW: usize = 16;

/// A file or a folder in the Hub's listing.
#[derive(Deserialize)]
pub(crate) struct Node {
    #[serde(rename = "type")]
    kind: String,
    /// The path from the top of the repository.
    pub path: String,
    #[serde(default)]
    pub size: u64,
    /// Git's hash of the content, or of the pointer that holds a large file's hash. It outlasts commits to other files.
    pub oid: String,
}

impl Node {
    pub fn is_file(&self) -> bool {
        self.kind == "file"
    }
}

/// One listing.
pub(crate) struct Tree {
    /// The folder, which is empty or ends in a slash.
    pub folder: String,
    pub deep: bool,
    /// Sorted by path. The first caller fetches them, and the others wait for that.
    pub nodes: OnceCell<Vec<Node>>,
}

/// The listings by their folder and depth.
#[derive(Default)]
pub(crate) struct Trees(Mutex<BTreeMap<(String, bool), Arc<Tree>>>);

impl Trees {
    /// A listing that holds at least the contents of `folder`, and with `deep` those of its subfolders too.
    pub fn covering(&self, folder: &str, deep: bool) -> Arc<Tree> {
        let mut trees = lock(&self.0);
        // The folder itself comes first, and the top of the repository last.
        let upwards = || folder.rmatch_indices('/').map(|(at, _)| &folder[..=at]).chain([""]);
        let mut sufficient = [(folder, deep)].into_iter().chain(upwards().map(|above| (above, true)));
        if let Some(tree) = sufficient.find_map(|(folder, deep)| trees.get(&(folder.into(), deep))) {
            return tree.clone();
        }
        let is_crowded = |above: &&str| {
            let last = trees.range((above.to_string(), false)..).nth(MAX_LISTINGS_BELOW);
            last.is_some_and(|((folder, _), _)| folder.starts_with(above))
        };
        let (folder, deep) = upwards().find(is_crowded).map_or((folder, deep), |above| (above, true));
        let tree = Arc::new(Tree { folder: folder.into(), deep, nodes: OnceCell::new() });
        trees.insert((folder.into(), deep), tree.clone());
        tree
    }
}

/// The URL of the next page in a `Link` header.
pub(crate) fn next_page(link: &str) -> Option<&str> {
    let mut links = link.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, rest)| rest.replace('"', "").contains("rel=next")).map(|(url, _)| url)
}
