//! Label lists: a line for each sample, with the path of its file.

mod layout;
mod rows;
mod samples;

use std::collections::{HashMap, HashSet};

use feedline_store::{ErrorKind, Location, Object, Result, Stamp, printable};

pub(crate) use self::rows::{List, Row, parse};
use self::samples::{Finder, build};
use super::table::{Builder, File, Stored};
use super::tree::{Remarks, Shape, Tree};
use super::{Context, encoding};
use crate::names::{common_folder, file_name, folder_of, has_ending, is_image_file, split_ending};
use crate::shard::{Body, Shard};

pub(super) const ENDINGS: [&str; 6] = ["txt", "csv", "tsv", "jsonl", "ndjson", "lst"];
/// Lists with these names are meant for their whole folder.
const USUAL_NAMES: [&str; 3] = ["dataset", "labels", "metadata"];
/// A folder with more text files than this holds samples, not lists.
const MOST_CANDIDATES: usize = 16;

/// Tries each likely encoding until the files that the list names are there.
fn read(context: &Context, place: &Location, bytes: &[u8], finder: &Finder) -> Result<(Builder, Vec<File>)> {
    let (charsets, mark) = encoding::of_file(bytes, context.charset);
    let mut first_error = None;
    for text in charsets.iter().filter_map(|charset| charset.decode(&bytes[mark..])) {
        let list = parse(&text, context.options.label.as_deref(), &|path| finder.exists(path));
        let list = list.map_err(|problem| ErrorKind::Data.at(place, problem));
        match list.and_then(|list| build(context, place, &list, "line", finder)) {
            Err(error) if error.kind() == ErrorKind::NotFound => first_error = first_error.or(Some(error)),
            outcome => return outcome.map_err(|error| first_error.unwrap_or(error)),
        }
    }
    let undecodable = || {
        let mut lines = bytes[mark..].split(|&byte| byte == b'\n');
        let line = 1 + lines.position(|line| charsets[0].decode(line).is_none()).unwrap_or(0);
        ErrorKind::Data.at(place, format!("line {line} is not in the encoding of the rest. Save the list as UTF-8, or give the right encoding="))
    };
    Err(first_error.unwrap_or_else(undecodable))
}

/// Looks for files in the store, from `root`.
fn find_stored(context: &Context, root: &Location, paths: &[String]) -> Result<Vec<Option<File>>> {
    let mut files = Vec::with_capacity(paths.len());
    // A bucket's folders are listed once, so all its paths go together.
    for paths in paths.chunks(if root.is_local() { 1 << 14 } else { usize::MAX }) {
        let locations: Vec<_> = paths.iter().map(|path| root.join(path.as_bytes())).collect();
        let found = context.store.find_all(&locations, context.cancel)?;
        context.counted(paths.len() as u64);
        files.extend(found.into_iter().zip(paths).map(|(object, path)| {
            let Stamp { size, version, .. } = object?.into();
            Some(File { path: path.clone().into_bytes(), size, stored: Stored::Object(version) })
        }));
    }
    Ok(files)
}

/// Where the paths of the list called `name` may start, the likeliest first.
fn bases(name: &[u8]) -> Vec<String> {
    let stem = String::from_utf8_lossy(split_ending(name).0);
    vec![String::new(), "images/".into(), format!("{stem}/"), "../".into()]
}

pub(super) fn open(context: &Context, object: &Object) -> Result<Shard> {
    let (place, root) = (&object.location, object.location.folder());
    let finder = Finder { bases: bases(place.name()), find: &|paths| find_stored(context, &root, paths) };
    let (builder, _) = read(context, place, &context.read(object)?, &finder)?;
    Ok(builder.finish(place, "list", |table| Body::Files { root: root.clone(), table }))
}

/// `paths` are absolute, or URLs. Their keys start from the folder that they share.
pub(super) fn of_paths(context: &Context, paths: &[String], labels: Option<&[String]>) -> Result<Shard> {
    let shared = paths
        .iter()
        .fold(folder_of(paths[0].as_bytes()), |folder, path| common_folder(folder, path.as_bytes()));
    let (root, skip) = match Location::parse(&String::from_utf8_lossy(shared)) {
        // Each web URL has its own escapes and query, and so is kept whole.
        Ok(root) if root.is_web() => (root, 0),
        Ok(root) => (root, shared.len()),
        Err(_) => (Location::parse("/")?, 0),
    };
    let row = |(at, path): (usize, &String)| Row {
        line: at,
        path: path[skip..].to_owned(),
        label: labels.map(|labels| labels[at].clone()),
        others: Vec::new(),
    };
    let list = List { rows: paths.iter().enumerate().map(row).collect(), ..List::default() };
    let finder = Finder { bases: vec![String::new()], find: &|paths| find_stored(context, &root, paths) };
    let (builder, _) = build(context, &root, &list, "item", &finder)?;
    Ok(builder.finish(&root, "files", |table| Body::Files { root: root.clone(), table }))
}

/// The list that labels a tree's files: the one that is `named`, or else the one that is plainly meant.
pub(super) fn choose<'a>(tree: &'a Tree, named: Option<&[u8]>) -> Result<Option<&'a File>> {
    if let Some(named) = named {
        return Ok(tree.files.iter().find(|file| file.path == named));
    }
    let mut images =
        tree.files.iter().map(|file| &file.path[..]).filter(|path| is_image_file(path)).peekable();
    let Some(first) = images.peek().copied().filter(|_| tree.shape != Shape::Matches) else {
        return Ok(None);
    };
    let home = images.clone().fold(folder_of(first), common_folder);
    let has_classes = images.clone().any(|path| folder_of(path) != home);
    let beside = |file: &&File| has_ending(&file.path, &ENDINGS) && home.starts_with(folder_of(&file.path));
    let mut candidates: Vec<_> = tree.files.iter().filter(beside).collect();
    let usual = |file: &&File| {
        USUAL_NAMES
            .iter()
            .any(|name| split_ending(file_name(&file.path)).0.eq_ignore_ascii_case(name.as_bytes()))
    };
    if has_classes || candidates.len() > MOST_CANDIDATES {
        candidates.retain(usual);
    } else if !candidates.is_empty() {
        // An image's own caption is no list.
        let stems: HashSet<_> = images.map(|path| split_ending(path).0).collect();
        candidates.retain(|file| !stems.contains(split_ending(&file.path).0));
    }

    let mut lists = Vec::new();
    for file in candidates {
        let bytes = (tree.read)(file)?;
        let start: Vec<u8> = bytes.iter().take(1 << 14).copied().filter(|&byte| byte != 0).collect();
        if start.split(|&byte| byte != b'.' && !byte.is_ascii_alphanumeric()).any(is_image_file) {
            lists.push(file);
        }
    }
    if lists.iter().any(usual) {
        lists.retain(usual);
    }
    if let [first, second, ..] = lists[..] {
        let (example, second) = (tree.root.join(&first.path), printable(&second.path));
        let problem = format!(
            "it has several label lists, {} and {second} among them. Name one, such as {example}",
            printable(&first.path)
        );
        return Err(ErrorKind::Argument.at(tree.root, problem));
    }
    Ok(lists.pop())
}

pub(super) fn of_tree(tree: &Tree, list: &File, remarks: &mut Remarks) -> Result<Builder> {
    let by_path: HashMap<_, _> = tree.files.iter().map(|file| (&file.path[..], file)).collect();
    // A bucket's rules for paths are the ones that need no disk.
    let home = Location::Remote {
        origin: Default::default(),
        key: String::from_utf8_lossy(folder_of(&list.path)).into(),
    };
    let find = |paths: &[String]| {
        Ok(paths
            .iter()
            .map(|path| by_path.get(home.join(path.as_bytes()).path()).copied().cloned())
            .collect())
    };
    let mut bases = bases(file_name(&list.path));
    let folders =
        tree.files.iter().filter(|file| is_image_file(&file.path)).map(|file| folder_of(&file.path));
    let within = folders
        .reduce(|a, b| common_folder(a, b))
        .and_then(|folder| folder.strip_prefix(folder_of(&list.path)));
    bases.extend(within.map(|folder| String::from_utf8_lossy(folder).into_owned()));

    let place = tree.root.join(&list.path);
    let (builder, used) = read(tree.context, &place, &(tree.read)(list)?, &Finder { bases, find: &find })?;
    let used: HashSet<_> = used.iter().chain([list]).map(|file| &file.path).collect();
    tree.files
        .iter()
        .filter(|file| !used.contains(&file.path))
        .for_each(|file| remarks.ignored.add(&file.path));
    Ok(builder)
}
