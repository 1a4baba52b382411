//! Bounds on what input may ask for, each set above real use and adjustable by a variable.

use crate::error::{ErrorKind, Result};

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    variable: &'static str,
    default: u64,
}

impl Limit {
    pub const PIXELS: Self = Self { variable: "FEEDLINE_MAX_PIXELS", default: 1 << 28 };
    /// The samples that are decoded of one sound, in all its channels.
    pub const SOUND_SAMPLES: Self = Self { variable: "FEEDLINE_MAX_SOUND_SAMPLES", default: 1 << 28 };
    pub const MEMBER_BYTES: Self = Self { variable: "FEEDLINE_MAX_MEMBER_BYTES", default: 8 << 30 };
    pub const UNPACKED_BYTES: Self = Self { variable: "FEEDLINE_MAX_UNPACKED_BYTES", default: 256 << 30 };
    /// A member's long name and extended headers together.
    pub const HEADER_BYTES: Self = Self { variable: "FEEDLINE_MAX_HEADER_BYTES", default: 1 << 20 };
    pub const SHARDS: Self = Self { variable: "FEEDLINE_MAX_SHARDS", default: 1 << 20 };
    /// Files in one folder tree, zip or label list.
    pub const FILES: Self = Self { variable: "FEEDLINE_MAX_FILES", default: 1 << 27 };
    /// What a compressed member, label list or IDX file may take in memory.
    pub const INFLATED_BYTES: Self = Self { variable: "FEEDLINE_MAX_INFLATED_BYTES", default: 1 << 30 };
    /// What the cache folder keeps of indexes and of all else that opening works out.
    pub const INDEX_CACHE_BYTES: Self =
        Self { variable: "FEEDLINE_MAX_INDEX_CACHE_BYTES", default: 32 << 30 };

    /// The limit: its environment variable, or else the default.
    pub fn get(self) -> Result<u64> {
        match std::env::var(self.variable) {
            Ok(text) if !text.trim().is_empty() => text.trim().parse().map_err(|_| {
                ErrorKind::Argument.error(format!("{} is {text:?}. Set it to a whole number", self.variable))
            }),
            _ => Ok(self.default),
        }
    }

    /// The end of a message about going past `value`.
    pub fn exceeded(self, value: u64) -> String {
        format!("over the limit of {value} (set {} to raise it)", self.variable)
    }
}
