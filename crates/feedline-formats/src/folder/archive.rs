//! Opens an archive, or a folder or a label list inside it, by the rules for folders.

use feedline_core::path::parts;
use feedline_core::{ErrorKind, Result};
use feedline_store::Location;

use super::samples::find_samples;
use crate::context::Context;
use crate::encoding::mention_guess;
use crate::files::{Archive, File, FileTree};
use crate::names::is_junk;
use crate::shard::Shard;

/// Opens the place `inner` in the archive at `location`. An empty `inner` is all of it.
pub(crate) fn open_archive(
    context: &Context,
    location: &Location,
    archive: Archive,
    inner: &str,
) -> Result<Shard> {
    let Archive { kind, mut files, rules, encoding_warning, read, into_shard } = archive;
    let (mut root, mut list) = (location.clone(), None);
    if !inner.is_empty() {
        let path = find_in_archive(location, &files, inner)?;
        if files.iter().any(|file| file.path == path) {
            list = Some(path);
        } else {
            files.retain(|file| is_at_or_below(file, &path));
            files.iter_mut().for_each(|file| drop(file.path.drain(..=path.len())));
            root = root.join(&path);
        }
    }
    let tree = FileTree { context, root: &root, files, rules, read: &|file| read(&root, file) };
    let mut builder =
        find_samples(tree, list).map_err(|error| mention_guess(error, encoding_warning.as_deref()))?;
    builder.warnings.extend(encoding_warning);
    Ok(into_shard(builder, kind))
}

/// Finds `inner` at the top of an archive or else in its first folder, since the user need not know of a wrapping folder.
pub(crate) fn find_in_archive(location: &Location, files: &[File], inner: &str) -> Result<Vec<u8>> {
    let first = files.iter().find(|file| !is_junk(&file.path));
    let wrapper = first.and_then(|file| parts(&file.path).next()).unwrap_or_default();
    let mut candidates = [inner.into(), [wrapper, b"/", inner.as_bytes()].concat()].into_iter();
    let found = candidates.find(|path| files.iter().any(|file| is_at_or_below(file, path)));
    found.ok_or_else(|| ErrorKind::NotFound.at(location, format!("it holds no {inner:?}. Check the name")))
}

fn is_at_or_below(file: &File, path: &[u8]) -> bool {
    file.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
}
