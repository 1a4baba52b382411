//! Collects the files that a scan finds, and groups them into samples.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use feedline_core::path::has_ending;
use feedline_core::{memory, printable};

use super::index::{Entry, Index, IndexBuilder};
use super::pack_note::PackNote;
use crate::digest::TAR_BLOCK;
use crate::names::{Ignored, Interner, NO_ENDING, is_junk, split_name};

struct File {
    /// A range of [`Entries::paths`].
    path: Range<usize>,
    /// Zero for a file that belongs to no sample.
    key_len: usize,
    entry: Entry,
}

/// The files that a scan has found so far.
#[derive(Default)]
pub(super) struct Entries {
    /// If this is set, each file is a sample, whose key is this folder and then the file's whole path.
    pub folder: Option<Vec<u8>>,
    /// Every path, end to end.
    paths: Vec<u8>,
    files: Vec<File>,
    names: Interner,
    /// The memory that the names will take in all.
    name_bytes: usize,
    /// The first `mapped` files by path. Only hard links need this, so it is brought up to date when one comes.
    by_path: HashMap<Vec<u8>, Entry>,
    mapped: usize,
    pub ignored: Ignored,
    pub symlinks: u64,
    pub note: Option<PackNote>,
}

impl Entries {
    pub fn with_whole_paths() -> Self {
        Self { folder: Some(Vec::new()), ..Self::default() }
    }

    /// If all the files are tars, each one's path and where it lies.
    pub fn inner_tars(&self) -> Option<Vec<(&[u8], Range<u64>)>> {
        let files = self.files.iter().map(|file| (&self.paths[file.path.clone()], file.entry));
        let tar = |(path, Entry { offset, size, .. })| {
            has_ending(path, &["tar"]).then_some((path, offset..offset + size))
        };
        files.filter(|(path, _)| !is_junk(path)).map(tar).collect()
    }

    fn whole_path<'p>(&self, path: &'p [u8]) -> Cow<'p, [u8]> {
        self.folder.as_ref().map_or(path.into(), |folder| [folder, path].concat().into())
    }

    pub fn add(&mut self, path: &[u8], mut entry: Entry) -> Result<(), String> {
        let path = &*self.whole_path(path);
        memory::reserve(&mut self.paths, path.len())?;
        memory::reserve(&mut self.files, 1)?;
        let known = self.names.names.len();
        let split = if self.folder.is_some() { Some((path, NO_ENDING.as_bytes())) } else { split_name(path) };
        match split {
            Some((_, name)) => entry.name = self.names.intern_lowercase(name),
            None => self.ignored.add(path),
        }
        if self.names.names.len() > known {
            // A new member's name is copied into the interner, the index and the shard.
            self.name_bytes += 256 + 8 * path.len();
            memory::check(self.name_bytes)?;
        }
        let (start, key_len) = (self.paths.len(), split.map_or(0, |(key, _)| key.len()));
        self.paths.extend_from_slice(path);
        self.files.push(File { path: start..self.paths.len(), key_len, entry });
        Ok(())
    }

    /// The latest file at `path`, which a hard link refers to.
    pub fn link_target(&mut self, path: &[u8]) -> Result<Option<Entry>, String> {
        let unmapped = &self.files[self.mapped..];
        let map_bytes = if self.files.len() > self.by_path.capacity() { 160 * self.files.len() } else { 0 };
        memory::check(map_bytes + unmapped.iter().map(|file| 32 + file.path.len()).sum::<usize>())?;
        self.by_path.extend(unmapped.iter().map(|file| (self.paths[file.path.clone()].to_vec(), file.entry)));
        self.mapped = self.files.len();
        Ok(self.by_path.get(&*self.whole_path(path)).copied())
    }

    /// Groups the files by key. The samples keep the order in which their keys first came.
    pub fn into_index(self, mut warnings: Vec<String>) -> Result<Index, String> {
        // This covers the sort, and the index while it is built and saved.
        memory::check(96 * self.files.len() + 3 * self.paths.len())?;
        let Self { paths, mut files, names: Interner { names, .. }, symlinks, .. } = self;
        let key = |file: &File| &paths[file.path.start..][..file.key_len];
        files.retain(|file| file.key_len > 0);
        if !files.is_sorted_by_key(key) {
            // Sort by where each key first came. A run of files with one key needs only one lookup.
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

        let mut index = IndexBuilder::new(names.clone(), self.ignored, warnings, self.note);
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
