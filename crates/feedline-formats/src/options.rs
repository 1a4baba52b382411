//! The options for opening a dataset's sources.

use std::sync::Arc;

use feedline_core::Cancel;
use feedline_store::{CacheOptions, StorageOptions};
use serde::{Deserialize, Serialize};

use crate::format::Format;

/// How a dataset's sources are reached and read.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// The endpoint, credentials and other settings of buckets and web servers.
    pub storage: StorageOptions,
    /// Keep what is fetched from a bucket or a web server on the local disk.
    pub cache: Option<CacheOptions>,
    /// The class names in the order of their numbers. By default, the names in the data are sorted.
    pub classes: Option<Vec<String>>,
    /// The column of a label list that holds the label. By default it is found by its heading.
    pub label: Option<String>,
    /// The text encoding of a label list, and of the file names in a zip that are not marked as UTF-8.
    /// By default, the encoding of text that is not UTF-8 is guessed.
    pub encoding: Option<String>,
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
