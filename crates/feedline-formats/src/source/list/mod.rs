//! Label lists: a line for each sample, with the path of its file.

mod delimited;
mod grid;
pub mod labels;
mod layout;
mod role;
mod rows;
mod samples;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::io::{self, Read};

use feedline_core::path::{common_folder, file_name, folder_of, has_ending, split_ending};
use feedline_core::{ErrorKind, Limit, Result, memory, printable};
use feedline_store::{Location, Object, Stamp};

use super::Context;
use super::left_out::LeftOut;
use super::list::samples::{CHUNK, Columns, Finder, build};
use super::table::{Builder, File, Files, Stored};
use super::tree::{Remarks, Shape, Tree};
use crate::encoding::{self, Charset, UNNAMED};
use crate::names::is_image_file;
use crate::shard::Shard;

pub use self::grid::Grid;
pub use self::rows::parse;

pub(super) const ENDINGS: [&str; 6] = ["txt", "csv", "tsv", "jsonl", "ndjson", "lst"];
/// Lists with these names are meant for their whole folder.
const USUAL_NAMES: [&str; 3] = ["dataset", "labels", "metadata"];
/// A folder with more text files than this holds samples, not lists.
const MOST_CANDIDATES: usize = 16;

/// The text of a list, and a warning if its encoding had to be guessed.
pub fn decode(bytes: &[u8], named: Option<Charset>) -> Result<(Cow<'_, str>, Option<String>), String> {
    let lines = || bytes.split(|&byte| byte == b'\n');
    let attempt = |charset: Charset| memory::check(charset.room_for(bytes)).map(|()| charset.decode(bytes));
    let charset = named.unwrap_or(UNNAMED);
    if let Some(text) = attempt(charset)? {
        return Ok((text, None));
    }
    if named.is_none() && !has_mark(bytes) {
        let guess = encoding::guess(lines());
        if let Some(text) = attempt(guess)? {
            return Ok((text, Some(guess.guessed("it is"))));
        }
    }
    let (line, name) =
        (1 + lines().position(|line| charset.decode(line).is_none()).unwrap_or(0), charset.name());
    Err(format!("line {line} is not valid {name}. Save the list as UTF-8, or give the right encoding="))
}

fn has_mark(bytes: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(bytes).is_some()
}

/// Gives the samples of the list at `place`, and its warnings.
fn read(
    context: &Context,
    place: &Location,
    (bytes, named): (Vec<u8>, Option<Charset>),
    finder: &Finder,
    used: &mut dyn FnMut(&File),
) -> Result<(Builder, Vec<String>)> {
    let bad = |problem: String| ErrorKind::Data.at(place, problem);
    let (text, guessed) = decode(&bytes, named).map_err(bad)?;
    let explained = |error| encoding::explained(error, guessed.as_deref());
    let grid = parse(&text, &|path| finder.exists(path), Grid::new()?).map_err(bad).map_err(explained)?;
    drop(text);
    drop(bytes);
    let columns = Columns::of_list(context, &grid).map_err(bad).map_err(explained)?;
    let builder = build(place, (&grid, &columns), "line", finder, used).map_err(explained)?;
    Ok((builder, guessed.into_iter().chain(grid.warnings).chain(columns.warning).collect()))
}

/// Looks for files in the store, from `root`.
fn find_stored(context: &Context, root: &Location, paths: &[String]) -> Result<Vec<Option<File>>> {
    let locations: Vec<_> = paths.iter().map(|path| root.join(path.as_bytes())).collect();
    let found = context.store.find_all(&locations, context.cancel)?;
    context.counted(paths.len() as u64);
    let file = |(object, path): (Option<Object>, &String)| {
        let Stamp { size, version, .. } = object?.into();
        Some(File { path: path.clone().into_bytes(), size, stored: Stored::Object(version) })
    };
    Ok(found.into_iter().zip(paths).map(file).collect())
}

/// A bucket's folders are listed once for each chunk, so all its paths go together.
fn chunk_for(root: &Location) -> usize {
    if root.is_local() { CHUNK } else { usize::MAX }
}

/// Stops reading a list that has far more lines than it may have samples. The rows are counted exactly later.
struct FewLines<R> {
    stream: R,
    lines: u64,
    most_files: u64,
}

impl<R: Read> Read for FewLines<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.stream.read(out)?;
        self.lines += out[..len].iter().filter(|&&byte| byte == b'\n').count() as u64;
        if self.lines / 64 > self.most_files.max(1024) {
            return Err(io::Error::other(format!(
                "the number of its lines is {}",
                Limit::FILES.exceeded(self.most_files)
            )));
        }
        Ok(len)
    }
}

/// Where the paths of the list called `name` may start, the likeliest first.
fn bases(name: &[u8]) -> Vec<String> {
    let stem = String::from_utf8_lossy(split_ending(name).0);
    vec![String::new(), "images/".into(), format!("{stem}/"), "../".into()]
}

pub(super) fn open(context: &Context, object: &Object) -> Result<Shard> {
    let (place, root) = (&object.location, object.location.folder());
    let (find, chunk) = (|paths: &[String]| find_stored(context, &root, paths), chunk_for(&root));
    let finder = Finder { bases: bases(place.name()), find: &find, chunk };
    let most_files = Limit::FILES.get()?;
    let bytes = context
        .stream(object, |stream| super::read_all(object, FewLines { stream, lines: 0, most_files }))?;
    let (builder, warnings) = read(context, place, (bytes, context.charset), &finder, &mut |_| {})?;
    Ok(Shard { warnings, ..builder.finish("list", |table| Files { root: root.clone(), table }) })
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
    let (mut grid, bad) = (Grid::new()?, |problem: String| ErrorKind::Data.at(&root, problem));
    for (at, path) in paths.iter().enumerate() {
        let label = labels.map(|labels| (1, &labels[at][..]));
        grid.push(at, [(0, &path[skip..])].into_iter().chain(label)).map_err(bad)?;
    }
    let columns = Columns::of_paths(context, &grid).map_err(bad)?;
    let find = |paths: &[String]| find_stored(context, &root, paths);
    let finder = Finder { bases: vec![String::new()], find: &find, chunk: chunk_for(&root) };
    let builder = build(&root, (&grid, &columns), "item", &finder, &mut |_| {})?;
    Ok(builder.finish("files", |table| Files { root: root.clone(), table }))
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

/// `chosen` says that the user named the list, and so does not expect the other files.
pub(super) fn of_tree(tree: &Tree, list: &File, chosen: bool, remarks: &mut Remarks) -> Result<Builder> {
    let by_path: HashMap<_, _> = tree.files.iter().zip(0..).map(|(file, at)| (&file.path[..], at)).collect();
    // A bucket's rules for paths are the ones that need no disk.
    let home = Location::Remote {
        origin: Default::default(),
        key: String::from_utf8_lossy(folder_of(&list.path)).into(),
    };
    let find = |paths: &[String]| {
        Ok(paths
            .iter()
            .map(|path| {
                by_path.get(home.join(path.as_bytes()).path()).map(|&at: &usize| tree.files[at].clone())
            })
            .collect())
    };
    let mut bases = bases(file_name(&list.path));
    let folders =
        tree.files.iter().filter(|file| is_image_file(&file.path)).map(|file| folder_of(&file.path));
    let within = folders
        .reduce(|a, b| common_folder(a, b))
        .and_then(|folder| folder.strip_prefix(folder_of(&list.path)));
    bases.extend(within.map(|folder| String::from_utf8_lossy(folder).into_owned()));

    let (place, bytes) = (tree.root.join(&list.path), (tree.read)(list)?);
    // In a zip the option is also for the names, whose encoding need not be the list's.
    let named = tree.context.charset.filter(|_| tree.shape != Shape::Archive || !has_mark(&bytes));
    let mut used = vec![false; tree.files.len()];
    let mut mark = |file: &File| used[by_path[&file.path[..]]] = true;
    mark(list);
    let finder = Finder { bases, find: &find, chunk: CHUNK };
    let (mut builder, warnings) = read(tree.context, &place, (bytes, named), &finder, &mut mark)?;
    builder.place = tree.root.clone();
    let name = printable(&list.path);
    remarks.warnings.extend(warnings.into_iter().map(|warning| format!("{name}: {warning}")));
    let mut unlisted = LeftOut::default();
    for (file, _) in tree.files.iter().zip(used).filter(|(_, used)| !used) {
        remarks.ignored.add(&file.path);
        unlisted.add(&file.path);
    }
    if !chosen {
        let reason =
            |_: &str| format!("not in the label list. Add them to it or, if that is meant, open {place}");
        remarks.warnings.extend(builder.warning(&unlisted, tree.context.fields, reason));
    }
    Ok(builder)
}
