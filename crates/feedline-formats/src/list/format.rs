//! Opens a label list, or the caller's own list of paths, and looks up the listed files in the store.

use std::io::{self, Read};

use feedline_core::path::{common_folder, folder_of, has_ending};
use feedline_core::{ErrorKind, Limit, Result};
use feedline_store::{FileInfo, Location, Object};

use super::columns::Columns;
use super::finder::{CHUNK, Finder, usual_bases};
use super::grid::Grid;
use super::lookup::{ITEM, build};
use super::samples::read_list;
use crate::context::Context;
use crate::files::{File, SeparateFiles, Storage};
use crate::format::{FileRole, Format};
use crate::read::read_all;
use crate::shard::Shard;

const ENDINGS: [&str; 6] = ["txt", "csv", "tsv", "jsonl", "ndjson", "lst"];

pub(crate) fn is_list_file(path: &[u8]) -> bool {
    has_ending(path, &ENDINGS)
}

pub(crate) struct ListFormat;

impl Format for ListFormat {
    fn name(&self) -> &'static str {
        "list"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        is_list_file(path.strip_suffix(b".gz").unwrap_or(path))
    }

    /// Such a file is a list only if it is named as a source. In a folder, JSON is a member of a sample.
    fn matches_start(&self, path: &[u8], _start: &[u8]) -> bool {
        has_ending(path.strip_suffix(b".gz").unwrap_or(path), &["json", "manifest"])
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        let (location, mut root) = (&object.location, object.location.folder());
        let mut bases = usual_bases(location.name());
        if let Some(given) = context.root {
            (root, bases) = (root.join(given.as_bytes()).child(b""), vec![String::new()]);
        }
        let (bytes, finder) = (read_bytes(context, object)?, finder_in_store(context, &root, bases));
        let builder = read_list(context, location, bytes, context.charset, finder, &mut |_| {})?;
        let shard = builder.finish(self.name(), |table| SeparateFiles { root: root.clone(), table });
        Ok(Shard { labels_are_handwritten: true, ..shard })
    }

    fn role(&self) -> FileRole {
        FileRole::List
    }
}

pub(super) fn read_bytes(context: &Context, list: &Object) -> Result<Vec<u8>> {
    let max_files = Limit::FILES.get()?;
    context.stream(list, |stream| read_all(list, LineLimit { stream, lines: 0, max_files }))
}

/// Opens `paths`, which are absolute or URLs. The samples' keys start from the folder that the paths share.
pub(crate) fn open_paths(context: &Context, paths: &[String], labels: Option<&[String]>) -> Result<Shard> {
    let shared = paths.iter().map(String::as_bytes).fold(folder_of(paths[0].as_bytes()), common_folder);
    let (root, skip) = match Location::parse(&String::from_utf8_lossy(shared)) {
        // Each web URL has its own escapes and query, and so is kept whole.
        Ok(root) if root.is_web() => (root, 0),
        Ok(root) => (root, shared.len()),
        Err(_) => (Location::parse("/")?, 0),
    };
    if let Some(split) = context.split.filter(|split| !split.holds(&root)) {
        return Err(ErrorKind::NotFound.at(root, split.missing()));
    }
    let (mut grid, bad) = (Grid::new(ITEM)?, |problem: String| ErrorKind::Data.at(&root, problem));
    for (at, path) in paths.iter().enumerate() {
        let label = labels.map(|labels| (1, &labels[at][..]));
        grid.push(at, [(0, &path[skip..])].into_iter().chain(label)).map_err(bad)?;
    }
    let columns = Columns::for_paths(context, &grid).map_err(bad)?;
    let finder = finder_in_store(context, &root, vec![String::new()]);
    let builder = build(&root, &mut grid, &columns, &finder, &mut |_| {})?;
    Ok(builder.finish("files", |table| SeparateFiles { root: root.clone(), table }))
}

pub(crate) fn finder_in_store<'a>(
    context: &'a Context,
    root: &'a Location,
    bases: Vec<String>,
) -> Finder<'a> {
    // Each lookup in a bucket lists its folders again, so there all the paths go together.
    let chunk = if root.is_local() { CHUNK } else { usize::MAX };
    Finder::new(context.cancel, bases, chunk, move |paths| find_in_store(context, root, paths))
}

fn find_in_store(context: &Context, root: &Location, paths: Vec<String>) -> Result<Vec<Option<File>>> {
    let found = context.store.find_under(root, &paths, context.cancel)?;
    context.files_listed.inc(paths.len() as u64);
    let file = |(info, path): (Option<FileInfo>, String)| {
        let FileInfo { size, version, .. } = info?;
        Some(File { path: path.into_bytes(), size, storage: Storage::Separate { version } })
    };
    Ok(found.into_iter().zip(paths).map(file).collect())
}

/// Stops the reading of a list that has far more lines than it may have samples. The rows are counted exactly later.
struct LineLimit<R> {
    stream: R,
    lines: u64,
    max_files: u64,
}

impl<R: Read> Read for LineLimit<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.stream.read(out)?;
        self.lines += memchr::memchr_iter(b'\n', &out[..len]).count() as u64;
        if self.lines / 64 > self.max_files.max(1024) {
            let over = Limit::FILES.exceeded(self.max_files);
            return Err(io::Error::other(format!("the number of its lines is {over}")));
        }
        Ok(len)
    }
}
