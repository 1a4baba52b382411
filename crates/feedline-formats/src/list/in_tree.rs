//! Finds and reads a label list that lies among the files of a folder or an archive.

use std::collections::{HashMap, HashSet};

use feedline_core::path::{common_folder, file_name, folder_of, split_ending};
use feedline_core::{ErrorKind, Result, printable};
use feedline_store::Location;

use super::finder::{CHUNK, Finder, usual_bases};
use super::format::is_list_file;
use super::samples::read_list;
use crate::encoding::has_byte_order_mark;
use crate::files::{File, FileTree, LeftOut, TableBuilder};
use crate::names::{Ignored, is_image_file, is_media};
use crate::selector::read_media;

/// A list with one of these names is meant for its whole folder.
const USUAL_NAMES: [&str; 3] = ["dataset", "labels", "metadata"];
/// In a folder with more text files than this, they are samples rather than lists.
const MAX_CANDIDATES: usize = 16;
/// The start of a text file that shows whether it is a list.
pub(crate) const HEAD_BYTES: usize = 1 << 14;

/// The list that is plainly meant to label the images of `tree`, or the sounds or videos that are read, if there is one.
pub(crate) fn find_in_tree<'a>(tree: &'a FileTree) -> Result<Option<&'a File>> {
    if read_media(tree.context.selectors) && !tree.rules.is_selection {
        let folder = tree
            .files
            .iter()
            .filter(|file| is_media(&file.path))
            .map(|file| folder_of(&file.path))
            .reduce(common_folder);
        let is_above = |file: &File| folder.is_some_and(|folder| folder.starts_with(folder_of(&file.path)));
        return Ok(tree.files.iter().find(|file| is_usual_list(&file.path) && is_above(file)));
    }
    let Some(image_folder) = image_folder(tree).filter(|_| !tree.rules.is_selection) else { return Ok(None) };
    let has_class_folders = image_paths(tree).any(|path| folder_of(path) != image_folder);
    let is_candidate =
        |file: &&File| is_list_file(&file.path) && image_folder.starts_with(folder_of(&file.path));
    let mut candidates: Vec<_> = tree.files.iter().filter(is_candidate).collect();
    if has_class_folders || candidates.len() > MAX_CANDIDATES {
        candidates.retain(|file| is_usual_list(&file.path));
    } else if !candidates.is_empty() {
        // A text file that is named like an image is its caption.
        let stems: HashSet<_> = image_paths(tree).map(|path| split_ending(path).0).collect();
        candidates.retain(|file| !stems.contains(split_ending(&file.path).0));
    }

    let mut lists = Vec::new();
    for file in candidates {
        if mentions_image(&(tree.read)(file)?) {
            lists.push(file);
        }
    }
    if lists.iter().any(|file| is_usual_list(&file.path)) {
        lists.retain(|file| is_usual_list(&file.path));
    }
    if let [first, second, ..] = lists[..] {
        let (example, [first, second]) =
            (tree.root.join(&first.path), [&first.path, &second.path].map(printable));
        let problem = format!(
            "it has several label lists, {first} and {second} among them. Name one, such as {example}"
        );
        return Err(ErrorKind::Argument.at(tree.root, problem));
    }
    Ok(lists.pop())
}

fn image_paths<'a>(tree: &'a FileTree) -> impl Iterator<Item = &'a [u8]> {
    tree.files.iter().map(|file| &file.path[..]).filter(|path| is_image_file(path))
}

/// The deepest folder that holds all the images, if there are any.
fn image_folder<'a>(tree: &'a FileTree) -> Option<&'a [u8]> {
    image_paths(tree).map(folder_of).reduce(common_folder)
}

pub(crate) fn is_usual_list(path: &[u8]) -> bool {
    let stem = split_ending(file_name(path)).0;
    is_list_file(path) && USUAL_NAMES.iter().any(|name| stem.eq_ignore_ascii_case(name.as_bytes()))
}

/// Whether an image's name comes early in `text`. Zero bytes are skipped, so that UTF-16 reads as ASCII.
pub(crate) fn mentions_image(text: &[u8]) -> bool {
    let start: Vec<u8> = text.iter().take(HEAD_BYTES).copied().filter(|&byte| byte != 0).collect();
    start.split(|&byte| byte != b'.' && !byte.is_ascii_alphanumeric()).any(is_image_file)
}

/// Makes the samples that `list` names among the files of `tree`. The other files are added to `ignored`.
///
/// If the user named the list (`is_named`), those files are not expected, and get no warning.
pub(crate) fn read_in_tree(
    tree: &FileTree,
    list: &File,
    is_named: bool,
    ignored: Ignored,
) -> Result<TableBuilder> {
    let positions: HashMap<_, _> =
        tree.files.iter().enumerate().map(|(at, file)| (&file.path[..], at)).collect();
    // A remote location resolves `..` by its text alone, which is what paths within a tree need.
    let list_folder = Location::Remote {
        origin: Default::default(),
        key: String::from_utf8_lossy(folder_of(&list.path)).into(),
    };
    let files = &tree.files;
    let find = |paths: Vec<String>| {
        let position = |path: &String| positions.get(list_folder.join(path.as_bytes()).path());
        Ok(paths.iter().map(|path| position(path).map(|&at| files[at].clone())).collect())
    };
    let mut bases = usual_bases(file_name(&list.path));
    let to_images = image_folder(tree).and_then(|folder| folder.strip_prefix(folder_of(&list.path)));
    bases.extend(to_images.map(|folder| String::from_utf8_lossy(folder).into_owned()));
    if let Some(root) = tree.context.root {
        bases = vec![format!("{}/", root.trim_end_matches('/')).trim_start_matches("./").into()];
    }

    let (location, bytes) = (tree.root.join(&list.path), (tree.read)(list)?);
    // Where the option may be meant for the files' names, the list's own byte-order mark overrides it.
    let charset =
        tree.context.charset.filter(|_| !(tree.rules.has_encoded_names && has_byte_order_mark(&bytes)));
    let mut is_used = vec![false; tree.files.len()];
    let mut mark_used = |file: &File| is_used[positions[&file.path[..]]] = true;
    mark_used(list);
    let finder = Finder::new(tree.context.cancel, bases, CHUNK, find);
    let mut builder = read_list(tree.context, &location, bytes, charset, finder, &mut mark_used)?;
    (builder.location, builder.ignored) = (tree.root.clone(), ignored);
    for warning in &mut builder.warnings {
        *warning = format!("{}: {warning}", printable(&list.path));
    }
    let mut unlisted = LeftOut::default();
    for (file, _) in tree.files.iter().zip(is_used).filter(|(_, is_used)| !is_used) {
        builder.ignored.add(&file.path);
        unlisted.add(&file.path);
    }
    if !is_named {
        builder.warn_of(&unlisted, tree.context.selectors, |_| {
            format!("not in the label list. Add them to it or, if that is meant, open {location}")
        });
    }
    Ok(builder)
}
