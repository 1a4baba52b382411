//! Looks up the files that a list names.

use std::borrow::Cow;

use feedline_core::path::split_ending;
use feedline_core::{Cancel, Result};

use super::grid::Grid;
use crate::files::File;

/// The first rows, whose files decide which folder the paths start from.
const PROBES: usize = 8;
/// The files to look up at a time, where a further lookup costs nothing extra.
pub(super) const CHUNK: usize = 1 << 13;
/// What is appended in turn to the ids in a list that leaves out its files' endings.
const LEFT_OUT_ENDINGS: [&str; 10] =
    [".jpg", ".png", ".jpeg", ".JPEG", ".JPG", ".PNG", ".tif", ".tiff", ".webp", ".bmp"];

/// Gives the file at each of some paths, or `None` where there is none.
type Find<'a> = dyn Fn(Vec<String>) -> Result<Vec<Option<File>>> + Sync + 'a;

pub(crate) struct Finder<'a> {
    pub cancel: &'a Cancel,
    /// The folders that the paths may start from, the likeliest first. One of them applies to the whole list.
    bases: Vec<String>,
    find: Box<Find<'a>>,
    /// The most paths in one call of `find`.
    pub chunk: usize,
    /// Whether the paths lack their endings.
    pub adds_endings: bool,
}

/// The usual folders that the paths in the list called `name` start from, relative to its own.
pub(super) fn usual_bases(name: &[u8]) -> Vec<String> {
    let stem = String::from_utf8_lossy(split_ending(name).0);
    vec![
        String::new(),
        "images/".into(),
        format!("{stem}/"),
        "../".into(),
        format!("{stem}_images/"),
        "clips/".into(),
    ]
}

fn join(base: &str, path: &str, ending: &str) -> String {
    [if path.starts_with('/') || path.contains("://") { "" } else { base }, path, ending].concat()
}

impl<'a> Finder<'a> {
    pub fn new(
        cancel: &'a Cancel,
        bases: Vec<String>,
        chunk: usize,
        find: impl Fn(Vec<String>) -> Result<Vec<Option<File>>> + Sync + 'a,
    ) -> Self {
        Self { cancel, bases, find: Box::new(find), chunk, adds_endings: false }
    }

    fn endings(&self) -> &'static [&'static str] {
        if self.adds_endings { &LEFT_OUT_ENDINGS } else { &[""] }
    }

    /// Whether any of `paths` is a file under any of `bases`.
    fn has_any(&self, bases: &[String], paths: &[&str]) -> Result<bool> {
        let ended = paths.iter().flat_map(|path| self.endings().iter().map(move |ending| (path, ending)));
        let joined =
            bases.iter().flat_map(|base| ended.clone().map(|(path, ending)| join(base, path, ending)));
        Ok((self.find)(joined.collect())?.iter().any(Option::is_some))
    }

    pub fn first_base(&self) -> &str {
        &self.bases[0]
    }

    /// Whether `path` is a file under any base. A failure of the store is ignored here, and recurs later.
    pub fn exists(&self, path: &str) -> bool {
        self.has_any(&self.bases, &[path]).unwrap_or(false)
    }

    /// The first base that has a file of the first rows, if any has.
    pub fn choose_base(&self, grid: &Grid, column: usize) -> Result<Option<&str>> {
        let paths: Vec<_> = grid.rows().take(PROBES).filter_map(|row| row.filled(column)).collect();
        self.base_of(&paths)
    }

    /// The first base that has any of `paths`.
    pub fn base_of(&self, paths: &[&str]) -> Result<Option<&str>> {
        if self.bases.len() == 1 && !self.adds_endings {
            return Ok(Some(&self.bases[0]));
        }
        for base in &self.bases {
            if self.has_any(std::slice::from_ref(base), paths)? {
                return Ok(Some(base));
            }
        }
        Ok(None)
    }

    /// The file at each of `paths` under `base`.
    pub fn files(&self, base: &str, paths: &[Cow<str>]) -> Result<Vec<Option<File>>> {
        let mut files = vec![None; paths.len()];
        for ending in self.endings() {
            let missing: Vec<_> = (0..paths.len()).filter(|&at| files[at].is_none()).collect();
            let wanted: Vec<_> = missing.iter().map(|&at| join(base, &paths[at], ending)).collect();
            missing.into_iter().zip((self.find)(wanted)?).for_each(|(at, file)| files[at] = file);
        }
        Ok(files)
    }
}
