//! Grouping the files of a tar into samples.

use std::collections::HashMap;
use std::ops::Range;

use feedline_core::{memory, printable};

use super::format::{Builder, Entry, Index};
use super::note::Note;
use crate::digest::TAR_BLOCK;
use crate::names::{Ignored, Numbering, split_name};

struct File {
    path: Range<usize>,
    /// The length of its key. Zero is a file that belongs to no sample.
    key: usize,
    entry: Entry,
}

/// The files met so far.
#[derive(Default)]
pub(super) struct Found {
    /// Every path, end to end.
    paths: Vec<u8>,
    files: Vec<File>,
    names: Numbering,
    name_bytes: usize,
    /// The first so many files by path. Only hard links need it, so it is filled when one comes.
    by_path: (usize, HashMap<Vec<u8>, Entry>),
    pub ignored: Ignored,
    pub symlinks: u64,
    pub note: Option<Note>,
}

impl Found {
    pub fn add(&mut self, path: &[u8], mut entry: Entry) -> Result<(), String> {
        memory::reserve(&mut self.paths, path.len())?;
        memory::reserve(&mut self.files, 1)?;
        let known = self.names.names.len();
        let split = split_name(path);
        match split {
            Some((_, name)) => entry.name = self.names.of_member(name),
            None => self.ignored.add(path),
        }
        if self.names.names.len() > known {
            // A new member's name is copied into the numbering, the index and the shard.
            self.name_bytes += 256 + 8 * path.len();
            memory::check(self.name_bytes)?;
        }
        let (start, key) = (self.paths.len(), split.map_or(0, |(key, _)| key.len()));
        self.paths.extend_from_slice(path);
        self.files.push(File { path: start..self.paths.len(), key, entry });
        Ok(())
    }

    pub fn at(&mut self, path: &[u8]) -> Result<Option<Entry>, String> {
        let (count, by_path) = &mut self.by_path;
        let grown = if self.files.len() > by_path.capacity() { 160 * self.files.len() } else { 0 };
        let new = self.files[*count..].iter().map(|file| 32 + file.path.len());
        memory::check(grown + new.sum::<usize>())?;
        by_path.extend(
            self.files[*count..].iter().map(|file| (self.paths[file.path.clone()].to_vec(), file.entry)),
        );
        *count = self.files.len();
        Ok(by_path.get(path).copied())
    }

    /// Samples keep the order in which their keys first came.
    pub fn into_index(self, mut warnings: Vec<String>) -> Result<Index, String> {
        // For the sort, and for the index as it is built and saved.
        memory::check(96 * self.files.len() + 3 * self.paths.len())?;
        let Self { paths, mut files, names: Numbering { names, .. }, symlinks, .. } = self;
        let key = |file: &File| &paths[file.path.start..][..file.key];
        files.retain(|file| file.key > 0);
        if !files.is_sorted_by_key(key) {
            let mut firsts = HashMap::with_capacity(files.len() / 2);
            let mut last = (&[][..], 0);
            files.sort_by_cached_key(|file| {
                if key(file) != last.0 {
                    last = (key(file), *firsts.entry(key(file)).or_insert(file.path.start));
                }
                last.1
            });
        }
        if symlinks > 0 {
            warnings
                .push(format!("{symlinks} symbolic links in it are ignored. Pack it with tar --dereference"));
        }

        let mut index = Builder::new(names.clone(), self.ignored, warnings, self.note);
        for sample in files.chunk_by_mut(|a, b| key(a) == key(b)) {
            sample.sort_by_key(|file| &names[file.entry.name]);
            if let Some([first, second]) =
                sample.windows(2).find(|pair| pair[0].entry.name == pair[1].entry.name)
            {
                return Err(format!(
                    "{}.{} is in it twice, at offsets {} and {}. Give each sample its own key, and pack the shard again",
                    printable(key(first)),
                    printable(&names[first.entry.name]),
                    first.entry.offset - TAR_BLOCK,
                    second.entry.offset - TAR_BLOCK
                ));
            }
            index.add(key(&sample[0]), sample.iter().map(|file| &file.entry));
        }
        Ok(index.finish())
    }
}
