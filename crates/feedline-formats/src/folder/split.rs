//! Narrows a tree of files to one split.

use std::collections::BTreeSet;

use feedline_core::path::{folder_of, parts};
use feedline_core::{ErrorKind, Result};

use crate::files::FileTree;
use crate::list::is_list_file;
use crate::names::is_split_name;
use crate::splits::Split;

/// What [`narrow`] found.
pub(super) enum Narrowed {
    /// The tree holds only the split.
    Done,
    /// The path of the split's label list.
    List(Vec<u8>),
    /// Only a column of a label list can tell the split.
    NotFound,
}

/// Finds the split's list at the top of `tree`, or else removes the files outside the split's folders.
pub(super) fn narrow(tree: &mut FileTree, split: Split) -> Result<Narrowed> {
    // Below a folder called `train`, another of that name is a class, unless other splits lie there too.
    let is_other_split = |name: &[u8]| is_split_name(name) && !split.is(name);
    if split.names(tree.root.path())
        && !tree.files.iter().any(|file| parts(folder_of(&file.path)).any(is_other_split))
    {
        return Ok(Narrowed::Done);
    }
    let (root, paths) = (tree.root, tree.files.iter().map(|file| &file.path[..]));
    let unclear = |problem| ErrorKind::Argument.at(root, problem);
    let top = paths.clone().map(depth).min();
    let lists = paths.clone().filter(|path| is_list_file(path) && Some(depth(path)) == top);
    if let Some(list) = split.choose(lists).map_err(unclear)? {
        return Ok(Narrowed::List(list.to_vec()));
    }

    let parents: BTreeSet<_> = paths.map(folder_of).collect();
    let mut folders: BTreeSet<_> =
        parents.into_iter().filter_map(|parent| split_folder(parent, split)).collect();
    let top = folders.iter().map(|folder| depth(folder)).min();
    folders.retain(|folder| Some(depth(folder)) == top);
    let name = |folder: &[u8]| folder[folder_of(&folder[..folder.len() - 1]).len()..].to_vec();
    // Parallel folders each have the split, under one name.
    let names: BTreeSet<_> = folders.iter().map(|folder| name(folder)).collect();
    let Some(chosen) = split.choose(names.iter().map(Vec::as_slice)).map_err(unclear)? else {
        return Ok(if split.holds(root) { Narrowed::Done } else { Narrowed::NotFound });
    };
    let kept: BTreeSet<_> =
        folders.into_iter().filter(|folder| name(folder) == chosen).map(<[u8]>::to_vec).collect();
    tree.files.retain(|file| split_folder(&file.path, split).is_some_and(|folder| kept.contains(folder)));
    Ok(Narrowed::Done)
}

fn depth(path: &[u8]) -> usize {
    path.iter().filter(|&&byte| byte == b'/').count()
}

/// The start of `path`, up to the slash after its first folder that has the split in its name.
fn split_folder<'p>(path: &'p [u8], split: Split) -> Option<&'p [u8]> {
    (0..path.len())
        .filter(|&at| path[at] == b'/')
        .map(|at| &path[..=at])
        .find(|folder| split.is_in_name(folder))
}
