//! What a file's name says: WebDataset's naming rule, images, and the files that are never samples.

use feedline_core::path::{file_name, folder_of, has_ending, parts};
use feedline_core::printable;

const JUNK_FOLDERS: [&[u8]; 3] = [b"__MACOSX", b".ipynb_checkpoints", b".git"];
const JUNK_FILES: [&[u8]; 6] =
    [b"thumbs.db", b"desktop.ini", b"readme", b"readme.md", b"readme.txt", b"readme.rst"];
const IMAGE_ENDINGS: [&str; 14] =
    ["jpg", "jpeg", "png", "jpe", "jfif", "webp", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pbm", "pnm"];
/// The member that holds a sample's class.
pub const LABEL: &str = "cls";
/// The member that a file with no ending is.
pub const BARE: &str = "file";
/// Names of ignored files that are kept to show.
const EXAMPLES: usize = 5;

/// `path` without the `./` that `tar cf x.tar .` puts before it.
pub fn trim_path(mut path: &[u8]) -> &[u8] {
    while let Some(rest) = path.strip_prefix(b"./") {
        path = rest;
    }
    path
}

pub fn is_image_file(path: &[u8]) -> bool {
    has_ending(path, &IMAGE_ENDINGS)
}

/// For a member's name, such as `jpg` or `seg.png`.
pub fn is_image_member(name: &str) -> bool {
    IMAGE_ENDINGS.contains(&name) || is_image_file(name.as_bytes())
}

pub fn lower(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_lowercase()
}

/// The member that a file with this ending is, outside a tar.
pub fn member_name(ending: &[u8]) -> String {
    if ending.is_empty() { BARE.into() } else { lower(ending) }
}

/// The key, which runs to the first dot of the file's name, and the rest. `None` is a file of no sample.
pub fn split_name(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let (folder, file) = path.split_at(folder_of(path).len());
    let dot = file.iter().position(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    let first = parts(path).next()?;
    let junk = (first.len() > 4 && first.starts_with(b"__") && first.ends_with(b"__"))
        || parts(folder).any(|part| JUNK_FOLDERS.contains(&part))
        || JUNK_FILES.iter().any(|junk| file.eq_ignore_ascii_case(junk));
    (!junk).then(|| (&path[..folder.len() + dot], &file[dot + 1..]))
}

/// Whether a file in a folder or a zip is something that tools leave about.
pub fn is_junk(path: &[u8]) -> bool {
    let tools =
        |part: &[u8]| part.starts_with(b".") || [&b"__MACOSX"[..], b"__pycache__", b"@eaDir"].contains(&part);
    parts(path).any(tools) || JUNK_FILES.iter().any(|junk| file_name(path).eq_ignore_ascii_case(junk))
}

/// The files that belong to no sample.
#[derive(Clone, Debug, Default)]
pub struct Ignored {
    pub count: u64,
    /// The first few.
    pub names: Vec<String>,
}

impl Ignored {
    pub fn add(&mut self, path: &[u8]) {
        self.count += 1;
        if self.names.len() < EXAMPLES {
            self.names.push(printable(path));
        }
    }
}

/// Numbers names as they first come.
#[derive(Default)]
pub struct Numbering {
    pub names: Vec<String>,
    numbers: std::collections::HashMap<String, usize>,
}

impl Numbering {
    pub fn has(&self, name: &str) -> bool {
        self.numbers.contains_key(name)
    }

    pub fn of(&mut self, name: &str) -> usize {
        let few = self.names.iter().take(4).position(|known| known == name);
        few.or_else(|| self.numbers.get(name).copied()).unwrap_or_else(|| {
            self.numbers.insert(name.to_owned(), self.names.len());
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }

    /// Members' names are lower-cased.
    pub fn of_member(&mut self, name: &[u8]) -> usize {
        let few = self.names.iter().take(4).position(|known| known.as_bytes().eq_ignore_ascii_case(name));
        few.unwrap_or_else(|| self.of(&lower(name)))
    }
}
