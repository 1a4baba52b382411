//! Opens a folder, or the files that a glob matched, as one shard.

use std::collections::HashSet;

use feedline_core::path::{common_folder, folder_of};
use feedline_core::{ErrorKind, Result, memory, option, printable};
use feedline_store::{Entry, FileInfo, Listing, Location, Object};

use super::samples::find_samples;
use crate::context::Context;
use crate::files::{File, FileTree, SeparateFiles, Storage, TreeRules};
use crate::names::is_junk;
use crate::shard::Shard;

const FOLDER_RULES: TreeRules = TreeRules {
    lone_folder_is_class: true,
    is_selection: false,
    has_encoded_names: false,
    glob_advice: "end the source with ",
};
const GLOB_RULES: TreeRules = TreeRules { lone_folder_is_class: false, is_selection: true, ..FOLDER_RULES };

/// Opens all the files below `root`. `listing` is its own directory listing, if that has been fetched.
///
/// `named` is the name of a file in it that describes the samples, if the user named one.
pub(crate) fn open(
    context: &Context,
    root: &Location,
    listing: Option<&Listing>,
    named: Option<&[u8]>,
) -> Result<Shard> {
    let Listing { mut files, folders } = match listing {
        Some(listing) => {
            check_memory_for(root, listing.files.iter().map(|file| &file.path[..]))?;
            listing.clone()
        }
        None => context.store.list(root, context.cancel)?,
    };
    let count = |files: u64| context.files_listed.inc(files);
    count(files.len() as u64);
    let below = context.store.walk(root, folders.clone(), &count, context.cancel)?;
    memory::reserve(&mut files, below.len()).map_err(|problem| ErrorKind::Data.at(root, problem))?;
    files.extend(below);
    let mut shard = open_entries(context, root, files, FOLDER_RULES, "folder", named)?;
    shard.is_whole_folder = true;
    if let Some(empty) = empty_class_folder(&folders, &shard.labels).filter(|_| context.classes.is_none()) {
        shard.warnings.push(format!(
            "{} holds no sample, so it is no class and has no number. To keep its number, give {}",
            printable(empty),
            option("classes")
        ));
    }
    Ok(shard)
}

/// The first of the top-level `folders` that is not among `classes`, provided that those are the other folders.
fn empty_class_folder<'a>(folders: &'a [Vec<u8>], classes: &[String]) -> Option<&'a Vec<u8>> {
    let names: HashSet<_> = classes.iter().map(String::as_bytes).collect();
    let folders = folders.iter().filter(|folder| !is_junk(folder));
    let (used, empty): (Vec<_>, Vec<_>) =
        folders.partition(|folder| names.contains(folder.strip_suffix(b"/").unwrap_or(folder)));
    empty.into_iter().min().filter(|_| classes.len() > 1 && used.len() == classes.len())
}

/// Opens the matches of a glob, of which there must be at least one.
pub(crate) fn open_matches(context: &Context, objects: &[Object]) -> Result<Shard> {
    let (first, paths) = (&objects[0].location, objects.iter().map(|object| object.location.path()));
    let shared = paths.clone().fold(folder_of(first.path()), common_folder);
    // The root is one level above the shared folder, which may be a class. A local root keeps its first slash.
    let parent = folder_of(shared.strip_suffix(b"/").unwrap_or(shared));
    let root_len = parent.len().max(usize::from(first.is_local()));
    check_memory_for(first, paths)?;
    let entry = |object: &Object| Entry {
        path: object.location.path()[root_len..].to_vec(),
        info: Ok(object.clone().into()),
    };
    open_entries(
        context,
        &first.truncated(root_len),
        objects.iter().map(entry).collect(),
        GLOB_RULES,
        "files",
        None,
    )
}

/// Fails unless there is memory for an entry, with its version, for each of `paths`.
fn check_memory_for<'a>(location: &Location, paths: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let bytes = paths.map(|path| path.len() + 96 + size_of::<Entry>()).sum();
    memory::check(bytes).map_err(|problem| ErrorKind::Data.at(location, problem))
}

fn open_entries(
    context: &Context,
    root: &Location,
    entries: Vec<Entry>,
    rules: TreeRules,
    kind: &'static str,
    named: Option<&[u8]>,
) -> Result<Shard> {
    let file = |Entry { path, info }| match info {
        Ok(FileInfo { size, version, .. }) => File { path, size, storage: Storage::Separate { version } },
        Err(error) => File { path, size: 0, storage: Storage::Unreadable(error) },
    };
    let read = |File { path, size, storage }: &File| match storage {
        Storage::Separate { version } => context.read(&Object {
            location: root.join(path),
            size: *size,
            version: version.clone(),
            modified: None,
        }),
        Storage::Unreadable(error) => Err(*error.clone()),
        Storage::Embedded { .. } => unreachable!("a folder's files are in no archive"),
    };
    memory::check(entries.len() * size_of::<File>()).map_err(|problem| ErrorKind::Data.at(root, problem))?;
    let tree = FileTree { context, root, files: entries.into_iter().map(file).collect(), rules, read: &read };
    Ok(find_samples(tree, named.map(Into::into))?
        .finish(kind, |table| SeparateFiles { root: root.clone(), table }))
}
