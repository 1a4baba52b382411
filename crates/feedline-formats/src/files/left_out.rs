//! Warns of files that belong to no sample, although a field could read them.

use std::collections::BTreeMap;

use feedline_core::path::split_ending;
use feedline_core::printable;

use crate::names::{NO_ENDING, SOUND_ENDINGS, VIDEO_ENDINGS, is_image_member, is_paperwork, member_name};
use crate::selector::Selector;

/// The files that were left out for one reason.
#[derive(Default)]
pub(crate) struct LeftOut {
    /// The count of the files and the first one's path, by the member name that they would have had.
    by_member: BTreeMap<String, (u64, String)>,
}

impl LeftOut {
    pub fn add(&mut self, path: &[u8]) {
        if !is_paperwork(path) {
            let member = member_name(split_ending(path).1);
            self.by_member.entry(member).or_insert_with(|| (0, printable(path))).0 += 1;
        }
    }

    /// A warning, if any of the files are images or `selectors` could read them. `reason` is given their commonest
    /// ending, and completes the message.
    ///
    /// A raw sample could hold any file, so there only the files that look like data count: sounds, videos, files
    /// like the `members` of the shard's `samples`, and files of which there are many.
    pub fn warning(
        &self,
        selectors: &[Selector],
        samples: u64,
        members: &[String],
        reason: impl FnOnce(&str) -> String,
    ) -> Option<String> {
        let could_read = |selector: &Selector, member: &String, count: u64| {
            if *selector == Selector::EVERYTHING {
                SOUND_ENDINGS.iter().chain(&VIDEO_ENDINGS).any(|ending| ending == member)
                    || members.contains(member)
                    || count >= 10.max(samples / 10)
            } else if *selector == Selector::ONLY_IMAGE {
                member == NO_ENDING
            } else {
                selector.alternatives().any(|name| name.rsplit('.').next() == Some(member))
            }
        };
        let missed = self.by_member.iter().filter(|(member, (count, _))| {
            is_image_member(member) || selectors.iter().any(|selector| could_read(selector, member, *count))
        });
        let (member, (_, first)) = missed.clone().max_by_key(|(_, (count, _))| count)?;
        let files = match missed.map(|(_, (count, _))| count).sum::<u64>() {
            1 => format!("{first} is"),
            count => format!("{count} files, such as {first}, are"),
        };
        Some(format!("{files} left out: {}", reason(&printable(member))))
    }
}
