//! Adds a picture and its annotation to a table.

use feedline_core::Result;
use feedline_core::path::split_ending;

use crate::files::{File, MemberData, TableBuilder};
use crate::names::member_name;

/// The key is `path` without its ending, and the picture's member is named after its file's ending.
pub(super) fn add_sample(
    builder: &mut TableBuilder,
    path: &[u8],
    picture: &File,
    others: &[(&str, MemberData)],
) -> Result<()> {
    let (key, name) = (split_ending(path).0, member_name(split_ending(&picture.path).1));
    let mut members = vec![(&name[..], MemberData::File(picture))];
    members.extend(others.iter().filter(|(other, _)| *other != name));
    members.sort_by_key(|(name, _)| *name);
    builder.measure(key, &members, None);
    builder.push(key, &members)
}
