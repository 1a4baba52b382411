//! What `pack` says of a shard. It stands in a pax comment, which other tar readers pass over.

use serde::{Deserialize, Serialize};

const MARK: &str = "feedline ";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub version: u32,
    /// A hash of the source and of the settings, which the shards of one pack share.
    pub pack: String,
    pub shard: u64,
    pub shards: u64,
    /// What the numbers in `cls` stand for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
}

impl Note {
    pub const VERSION: u32 = 1;

    pub fn from_comment(comment: &[u8]) -> Option<Self> {
        serde_json::from_slice(comment.strip_prefix(MARK.as_bytes())?).ok()
    }

    /// A pax record, which begins with its own length.
    pub fn to_record(&self) -> Vec<u8> {
        let rest = format!(" comment={MARK}{}\n", serde_json::to_string(self).expect("a note is plain data"));
        let len = (rest.len()..).find(|len| len.to_string().len() + rest.len() == *len);
        format!("{}{rest}", len.expect("some length counts its own digits")).into_bytes()
    }
}
