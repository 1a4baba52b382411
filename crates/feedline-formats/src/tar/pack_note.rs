//! The note that `feedline pack` writes into each shard, as a pax comment that other tar readers skip.

use serde::{Deserialize, Serialize};

const PREFIX: &str = "feedline ";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackNote {
    pub version: u32,
    /// A hash of the source and of the settings, which the shards of one pack share.
    pub pack: String,
    /// This shard's number, and the number of shards in the pack.
    pub shard: u64,
    pub shards: u64,
    /// The class names that the numbers in `cls` stand for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
}

impl PackNote {
    pub const VERSION: u32 = 1;

    pub(super) fn from_comment(comment: &[u8]) -> Option<Self> {
        serde_json::from_slice(comment.strip_prefix(PREFIX.as_bytes())?).ok()
    }

    /// The note as a pax record, which begins with its own length.
    pub fn to_record(&self) -> Vec<u8> {
        let rest =
            format!(" comment={PREFIX}{}\n", serde_json::to_string(self).expect("a note is plain data"));
        let len = (rest.len()..).find(|len| len.to_string().len() + rest.len() == *len);
        format!("{}{rest}", len.expect("some length counts its own digits")).into_bytes()
    }
}
