//! The options for opening a dataset's sources.

use std::sync::Arc;

use feedline_core::Cancel;
use feedline_store::{CacheOptions, StorageOptions};
use serde::{Deserialize, Serialize};

use crate::format::Format;

/// The `label` that makes each shard a class, named after its file.
const SHARD_LABEL: &str = "__shard__";

/// How a dataset's sources are reached and read.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// The endpoint, credentials and other settings of buckets and web servers.
    pub storage: StorageOptions,
    /// Keep what is fetched from a bucket or a web server on the local disk.
    pub cache: Option<CacheOptions>,
    /// The format of the sources, if it is not recognised rightly: `folder`, or the name of a [`Format`].
    pub format: Option<String>,
    /// The split to read, such as `train`. It is looked for in the names of files and folders, and in a list's column.
    pub split: Option<String>,
    /// The config to read of a Hugging Face dataset, whose `README.md` lists them. By default it is the card's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    /// Where a label list's paths start: absolute, or from the list's folder. It may be or lie in a zip or a tar.
    pub root: Option<String>,
    /// The headings of a label list that has none.
    pub columns: Option<Vec<String>>,
    /// The class names in the order of their numbers. By default, the names in the data are sorted.
    pub classes: Option<Vec<String>>,
    /// Whether class folders are named by their numbers, so that `10` is class 10.
    pub numbered_classes: bool,
    /// The column of a label list that holds the label. By default it is found by its heading.
    /// With `__shard__`, each shard is a class, named after its file.
    pub label: Option<String>,
    /// The columns of a label list that hold a one-hot label. Their headings are the classes.
    pub one_hot: Option<Vec<String>>,
    /// The text encoding of a label list, and of the file names in a zip that are not marked as UTF-8.
    /// By default, the encoding of text that is not UTF-8 is guessed.
    pub encoding: Option<String>,
    /// Keep the table of a folder's or a label list's files in the cache, and open from that while nothing shows a change.
    pub saved_table: bool,
    /// Whether JSON Lines and CSV files hold the samples themselves, and are never label lists.
    #[doc(hidden)]
    pub is_table: bool,
    /// Extra formats, which are tried in order before the built-in ones.
    #[serde(skip)]
    pub formats: Vec<Arc<dyn Format>>,
    /// Show a bar during long work, if standard error is a terminal.
    #[serde(skip)]
    pub progress: bool,
    /// Lets another thread interrupt the opening.
    #[serde(skip)]
    pub cancel: Cancel,
}

impl OpenOptions {
    /// The options for reaching the same stores, with none that describes the sources.
    #[doc(hidden)]
    pub fn for_other_sources(&self) -> Self {
        let (storage, cache, cancel) = (self.storage.clone(), self.cache.clone(), self.cancel.clone());
        Self { storage, cache, cancel, progress: self.progress, ..Self::default() }
    }

    /// The options that decide what the samples are, with none for reaching them.
    pub(crate) fn describing_sources(&self) -> Self {
        Self { storage: StorageOptions::default(), cache: None, saved_table: false, ..self.clone() }
    }

    pub(crate) fn given_classes(&self) -> Option<&[String]> {
        self.classes.as_deref().or(self.one_hot.as_deref())
    }

    #[doc(hidden)]
    pub fn labels_by_shard(&self) -> bool {
        self.label.as_deref() == Some(SHARD_LABEL)
    }
}
