//! WebDataset's naming rule, and the files that are never samples.

const JUNK_FOLDERS: [&[u8]; 3] = [b"__MACOSX", b".ipynb_checkpoints", b".git"];
const JUNK_FILES: [&[u8]; 5] = [b"thumbs.db", b"desktop.ini", b"readme.md", b"readme.txt", b"readme.rst"];

/// `path` without the `./` that `tar cf x.tar .` puts before it.
pub(super) fn trim_path(mut path: &[u8]) -> &[u8] {
    while let Some(rest) = path.strip_prefix(b"./") {
        path = rest;
    }
    path
}

/// The key, which runs to the first dot of the file's name, and the lower-cased rest.
/// `None` is a file that belongs to no sample.
pub(crate) fn split_name(path: &[u8]) -> Option<(&[u8], String)> {
    let parts = || path.split(|&byte| byte == b'/');
    let (first, file) = (parts().next()?, parts().next_back()?);
    let dot = file.iter().position(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    let junk = (first.len() > 4 && first.starts_with(b"__") && first.ends_with(b"__"))
        || parts().any(|part| JUNK_FOLDERS.contains(&part))
        || JUNK_FILES.iter().any(|junk| file.eq_ignore_ascii_case(junk));
    let (key, name) = path.split_at(path.len() - file.len() + dot);
    (!junk).then(|| (key, String::from_utf8_lossy(&name[1..]).to_lowercase()))
}
