//! The conventions for the names of files, members and folders.

use std::collections::HashMap;

use feedline_core::path::{file_name, folder_of, has_ending, parts};
use feedline_core::printable;
use serde::{Deserialize, Serialize};

/// The member that holds a sample's class.
pub const LABEL: &str = "cls";
/// The member that holds the annotation of a picture's objects.
pub const OBJECTS: &str = "objects";
/// The format of a folder of sounds and their transcripts.
pub(crate) const SPEECH: &str = "speech";
/// No class has a number from this one up.
pub const MOST_CLASSES: usize = 1 << 20;
/// The member name of a file with no ending.
pub(crate) const NO_ENDING: &str = "file";
/// What is appended to a shard's name to name the index beside it.
pub const SIDECAR_SUFFIX: &str = ".flidx";

const IMAGE_ENDINGS: [&str; 16] = [
    "jpg", "jpeg", "png", "jpe", "jfif", "webp", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pbm", "pnm",
    "mpo", "avif",
];
/// Images that need a plugin of Pillow's. Among other images they are left out, so that those can be read without it.
pub(crate) const PLUGIN_IMAGE_ENDINGS: [&str; 3] = ["heic", "heif", "jxl"];
pub const SOUND_ENDINGS: [&str; 10] =
    ["flac", "wav", "mp3", "ogg", "opus", "m4a", "aac", "sph", "aiff", "wma"];
pub const VIDEO_ENDINGS: [&str; 6] = ["mp4", "mkv", "webm", "mov", "avi", "m4v"];
const SPLITS: [&str; 9] =
    ["train", "training", "val", "valid", "validation", "test", "testing", "dev", "eval"];
const JUNK_FILES: [&[u8]; 6] =
    [b"thumbs.db", b"desktop.ini", b"readme", b"readme.md", b"readme.txt", b"readme.rst"];

/// Removes the `./` that `tar cf x.tar .` puts before a path.
pub(crate) fn trim_path(mut path: &[u8]) -> &[u8] {
    while let Some(rest) = path.strip_prefix(b"./") {
        path = rest;
    }
    path
}

pub fn is_image_file(path: &[u8]) -> bool {
    has_ending(path, &IMAGE_ENDINGS)
}

/// Whether a member's name, such as `jpg` or `seg.png`, is that of an image.
pub(crate) fn is_image_member(name: &str) -> bool {
    IMAGE_ENDINGS.contains(&name) || is_image_file(name.as_bytes())
}

pub fn is_media(path: &[u8]) -> bool {
    has_ending(path, &SOUND_ENDINGS) || has_ending(path, &VIDEO_ENDINGS)
}

pub(crate) fn is_split_name(name: &[u8]) -> bool {
    SPLITS.iter().any(|split| name.eq_ignore_ascii_case(split.as_bytes()))
}

pub fn lower(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_lowercase()
}

/// The member name of a file with this ending, outside a tar.
pub(crate) fn member_name(ending: &[u8]) -> String {
    if ending.is_empty() { NO_ENDING.into() } else { lower(ending) }
}

/// Splits a path into its key and its member name by WebDataset's rule: at the first dot of the file's name.
///
/// Returns `None` if that name has no dot, or starts with one.
pub fn split_key(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let (folder, file) = path.split_at(folder_of(path).len());
    let dot = file.iter().position(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    Some((&path[..folder.len() + dot], &file[dot + 1..]))
}

/// [`split_key`], but also `None` for metadata and junk, which belong to no sample of a tar.
pub fn split_name(path: &[u8]) -> Option<(&[u8], &[u8])> {
    const JUNK_FOLDERS: [&[u8]; 3] = [b"__MACOSX", b".ipynb_checkpoints", b".git"];
    let (key, member) = split_key(path)?;
    let (first, (folder, file)) = (parts(path).next()?, path.split_at(folder_of(key).len()));
    let is_metadata = first.len() > 4 && first.starts_with(b"__") && first.ends_with(b"__");
    let is_junk = parts(folder).any(|part| JUNK_FOLDERS.contains(&part)) || is_junk_file(file);
    (!is_metadata && !is_junk).then_some((key, member))
}

/// Whether a path in a folder or a zip is hidden, or is something that tools leave behind.
pub fn is_junk(path: &[u8]) -> bool {
    const JUNK_FOLDERS: [&[u8]; 3] = [b"__MACOSX", b"__pycache__", b"@eaDir"];
    parts(path).any(|part| part.starts_with(b".") || JUNK_FOLDERS.contains(&part))
        || is_junk_file(file_name(path))
}

fn is_junk_file(name: &[u8]) -> bool {
    JUNK_FILES.iter().any(|junk| name.eq_ignore_ascii_case(junk))
}

/// Whether `path` is a document about a dataset, such as `LICENSE.txt`. `license_plate.mp4` and `notice_17.txt` are not.
pub(crate) fn is_paperwork(path: &[u8]) -> bool {
    const STARTS: [&str; 8] =
        ["licen", "copying", "notice", "citation", "changelog", "authors", "makefile", "readme"];
    let name = lower(file_name(path));
    STARTS.iter().any(|start| name.starts_with(start))
        && !name.contains(|letter: char| letter.is_ascii_digit())
        && (!name.contains('.') || has_ending(path, &["txt", "md", "rst", "html", "pdf", "cff", "bib"]))
}

/// The number of files that belong to no sample, and the first few of their names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ignored {
    pub count: u64,
    pub names: Vec<String>,
}

impl Ignored {
    const MAX_NAMES: usize = 5;

    pub fn add(&mut self, path: &[u8]) {
        self.count += 1;
        if self.names.len() < Self::MAX_NAMES {
            self.names.push(printable(path));
        }
    }
}

/// Numbers distinct names in the order in which they first come.
#[derive(Default)]
pub(crate) struct Interner {
    pub names: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl Interner {
    /// Most shards have no more member names than this, and comparing them is quicker than hashing.
    const COMPARED: usize = 4;

    pub fn contains(&self, name: &str) -> bool {
        self.numbers.contains_key(name)
    }

    pub fn intern(&mut self, name: &str) -> usize {
        let early = self.names.iter().take(Self::COMPARED).position(|known| known == name);
        early.or_else(|| self.numbers.get(name).copied()).unwrap_or_else(|| {
            self.numbers.insert(name.to_owned(), self.names.len());
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }

    pub fn intern_lowercase(&mut self, name: &[u8]) -> usize {
        let mut early = self.names.iter().take(Self::COMPARED);
        early
            .position(|known| known.as_bytes().eq_ignore_ascii_case(name))
            .unwrap_or_else(|| self.intern(&lower(name)))
    }
}
