//! Warnings about files that belong to no sample, although a field could read them.

use std::collections::BTreeMap;

use feedline_core::path::{file_name, has_ending, split_ending};
use feedline_core::printable;

use crate::names::{BARE, is_image_member, lower, member_name};
use crate::selector::Selector;

/// Sounds and videos.
pub(super) const MEDIA: [&str; 11] =
    ["wav", "flac", "mp3", "ogg", "opus", "m4a", "mp4", "avi", "mkv", "mov", "webm"];
/// How the names start of files that come with a dataset and are no part of it.
const PAPERWORK: [&str; 8] =
    ["licen", "copying", "notice", "citation", "changelog", "authors", "makefile", "readme"];

/// Whether `field` names `member`.
pub(super) fn reads(field: &Selector, member: &str) -> bool {
    field.alternatives().any(|name| name == member)
}

/// Whether `field` names the ending of `path`, which may be a long one such as `nii.gz`.
pub(super) fn reads_file(field: &Selector, path: &[u8]) -> bool {
    reads(field, &member_name(split_ending(path).1))
        || field.alternatives().any(|name| has_ending(path, &[name]))
}

/// Whether `path` is a document such as `LICENSE.txt`, unlike `license_plate.mp4` or `notice_17.txt`.
pub(super) fn is_paperwork(path: &[u8]) -> bool {
    let name = lower(file_name(path));
    PAPERWORK.iter().any(|word| name.starts_with(word))
        && !name.contains(|letter: char| letter.is_ascii_digit())
        && (!name.contains('.') || has_ending(path, &["txt", "md", "rst", "html", "pdf", "cff", "bib"]))
}

/// Files that were left out for one reason.
#[derive(Default)]
pub struct LeftOut {
    /// For each member that they would be, their count and the first one's path.
    by_member: BTreeMap<String, (u64, String)>,
}

impl LeftOut {
    pub fn add(&mut self, path: &[u8]) {
        if !is_paperwork(path) {
            let member = member_name(split_ending(path).1);
            self.by_member.entry(member).or_insert_with(|| (0, printable(path))).0 += 1;
        }
    }

    /// A warning, if any are images or `fields` could read them. `reason` gets their ending, and ends the message.
    ///
    /// Raw samples could hold any file, so for them only those count that look like data: sounds, videos,
    /// the kinds that the `samples` have as `members`, and any kind of which there are many.
    pub fn warning(
        &self,
        fields: &[Selector],
        samples: u64,
        members: &[String],
        reason: impl FnOnce(&str) -> String,
    ) -> Option<String> {
        let readable = |member: &String, count: u64| {
            is_image_member(member)
                || fields.iter().any(|field| {
                    if *field == Selector::EVERYTHING {
                        MEDIA.contains(&&member[..])
                            || members.contains(member)
                            || count >= 10.max(samples / 10)
                    } else if *field == Selector::ONLY_IMAGE {
                        member == BARE
                    } else {
                        field.alternatives().any(|name| name.rsplit('.').next() == Some(member))
                    }
                })
        };
        let lost = || self.by_member.iter().filter(|(member, (count, _))| readable(member, *count));
        let (member, (_, first)) = lost().max_by_key(|(_, (count, _))| count)?;
        let files = match lost().map(|(_, (count, _))| count).sum::<u64>() {
            1 => format!("{first} is"),
            count => format!("{count} files, such as {first}, are"),
        };
        Some(format!("{files} left out: {}", reason(&printable(member))))
    }
}
