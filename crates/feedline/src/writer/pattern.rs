//! Parses patterns such as `train-%06d.tar`, which name numbered shards.

use feedline_core::path::has_ending;
use feedline_core::{ErrorKind, Result, printable};
use feedline_store::{Location, without_secrets};

pub(crate) struct Pattern {
    before: String,
    width: usize,
    after: String,
}

/// Finds each `%d` or `%06d` in `text`. Yields the text before it, its width, and the text after it.
fn placeholders(text: &str) -> impl Iterator<Item = (&str, usize, &str)> {
    text.match_indices('%').filter(|(at, _)| !text[..*at].ends_with('%')).filter_map(|(at, _)| {
        let (digits, after) = text[at + 1..].split_once('d')?;
        let width = if digits.is_empty() { 0 } else { digits.strip_prefix('0')?.parse::<u8>().ok()? };
        Some((&text[..at], usize::from(width), after))
    })
}

impl Pattern {
    /// Whether the file name in `text` has a placeholder for the number.
    pub fn is_pattern(text: &str) -> bool {
        placeholders(text).any(|(.., after)| !after.contains('/'))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let wrong = |problem: &str| ErrorKind::Argument.at(printable(&*without_secrets(text)), problem);
        if has_ending(text.as_bytes(), &["bz2", "xz"]) {
            return Err(wrong(
                "bzip2 and xz are slow to read back, and are not written. End the name in .tar, .tar.gz or .tar.zst",
            ));
        }
        let mut found: Vec<_> = placeholders(text).collect();
        if Self::is_pattern(text) {
            // A placeholder in the file's name wins, since a folder's name may hold text that only looks like one.
            found.retain(|(.., after)| !after.contains('/'));
        }
        let [(before, width, after)] = found[..] else {
            return Err(wrong(
                "the pattern needs one place for the shard's number. Write it like train-%06d.tar",
            ));
        };
        // The path is made absolute now, so that changing the working directory does not scatter the shards.
        let mut before = Location::parse(&format!("{}0", before.replace("%%", "%")))?.url();
        before.pop();
        Ok(Self { before, width, after: after.replace("%%", "%") })
    }

    /// Whether the number is in the file's name, and not in a folder's.
    pub fn has_one_folder(&self) -> bool {
        !self.after.contains('/')
    }

    pub fn location(&self, number: u64) -> Result<Location> {
        let Self { before, width, after } = self;
        Location::parse(&format!("{before}{number:0width$}{after}"))
    }

    /// Whether `location` has the name of one of these shards.
    pub fn matches(&self, location: &Location) -> bool {
        let url = location.url();
        url.strip_prefix(&self.before)
            .and_then(|rest| rest.strip_suffix(&self.after))
            .is_some_and(|digits| digits.parse::<u64>().is_ok())
    }
}
