//! Recognises a zip, and opens all of it or a place inside it.

use feedline_core::path::{has_ending, parts};
use feedline_core::{ErrorKind, Limit, Result, memory};
use feedline_store::Object;

use super::container::{Zip, extract};
use super::directory::{Directory, read_directory};
use crate::context::Context;
use crate::encoding::mention_guess;
use crate::files::{File, FileTree, Storage, TreeRules};
use crate::folder::find_samples;
use crate::format::{FileRole, Format};
use crate::names::is_junk;
use crate::record::Member;
use crate::shard::Shard;

const RULES: TreeRules = TreeRules {
    lone_folder_is_class: false,
    is_selection: false,
    has_encoded_names: true,
    glob_advice: "unpack the zip and open FOLDER",
};

pub(crate) struct ZipFormat;

impl Format for ZipFormat {
    fn name(&self) -> &'static str {
        "zip"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        has_ending(path, &["zip"])
    }

    /// The three signatures begin an ordinary zip, an empty one and a multi-part one.
    fn matches_start(&self, _path: &[u8], start: &[u8]) -> bool {
        matches!(start, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..])
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        self.open_inside(context, object, "")
    }

    fn open_inside(&self, context: &Context, object: &Object, inner: &str) -> Result<Shard> {
        let Directory { mut files, links, encoding_warning } = read_directory(context, object)?;
        let (mut root, mut list) = (object.location.clone(), None);
        if !inner.is_empty() {
            let missing = || ErrorKind::NotFound.at(&root, format!("it holds no {inner:?}. Check the name"));
            let path = full_path(&files, inner.as_bytes()).ok_or_else(missing)?;
            if files.iter().any(|file| file.path == path) {
                list = Some(path);
            } else {
                files.retain(|file| is_at_or_below(file, &path));
                files.iter_mut().for_each(|file| drop(file.path.drain(..=path.len())));
                root = root.join(&path);
            }
        }
        let read = |file: &File| {
            let (range, detail) = match &file.storage {
                Storage::Embedded { range, detail } => (range, *detail),
                Storage::Unreadable(error) => return Err(*error.clone()),
                Storage::Separate { .. } => unreachable!("a zip's files are inside it"),
            };
            let member = Member::at(0, file.size, range.clone()).with_detail(detail);
            let (limit, stored) = (Limit::INFLATED_BYTES.get()?, context.read_range(object, range.clone())?);
            extract(&member, &stored, &mut Vec::new(), limit)
                .map_err(|problem| format!("{problem}. Copy the zip again"))
                .and_then(memory::copy)
                .map_err(|problem| ErrorKind::Data.at(root.join(&file.path), problem))
        };
        let tree = FileTree { context, root: &root, files, rules: RULES, read: &read };
        let mut builder = find_samples(tree, list.as_deref())
            .map_err(|error| mention_guess(error, encoding_warning.as_deref()))?;
        builder.warnings.extend(encoding_warning);
        if let Some(first) = links.names.first() {
            builder.warnings.push(format!(
                "{} symbolic links in it, such as {first}, are ignored. Make the zip without --symlinks",
                links.count
            ));
            builder.ignored.count += links.count;
        }
        Ok(builder.finish(self.name(), |table| Zip { object: object.clone(), table }))
    }

    fn role(&self) -> FileRole {
        FileRole::Archive
    }
}

/// Finds `inner` at the top of the zip or else in its first folder, since the user need not know of a wrapping folder.
fn full_path(files: &[File], inner: &[u8]) -> Option<Vec<u8>> {
    let first = files.iter().find(|file| !is_junk(&file.path));
    let wrapper = first.and_then(|file| parts(&file.path).next()).unwrap_or_default();
    let candidates = [inner.to_vec(), [wrapper, b"/", inner].concat()];
    candidates.into_iter().find(|path| files.iter().any(|file| is_at_or_below(file, path)))
}

fn is_at_or_below(file: &File, path: &[u8]) -> bool {
    file.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
}
