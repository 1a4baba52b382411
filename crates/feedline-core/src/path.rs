//! Takes apart paths with `/` between their parts. Paths are bytes, since names in archives need not be UTF-8.

/// The names between the slashes.
pub fn parts(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

pub fn file_name(path: &[u8]) -> &[u8] {
    parts(path).next_back().unwrap_or_default()
}

/// The path without its file name. The last slash stays.
pub fn folder_of(path: &[u8]) -> &[u8] {
    &path[..path.len() - file_name(path).len()]
}

/// The deepest folder that holds both `a` and `b`.
pub fn common_folder<'a>(a: &'a [u8], b: &[u8]) -> &'a [u8] {
    folder_of(&a[..a.iter().zip(b).take_while(|(x, y)| x == y).count()])
}

/// Splits `path` at the last dot of its file name. The ending is empty if there is no dot.
pub fn split_ending(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'.' || byte == b'/') {
        Some(dot) if path[dot] == b'.' => (&path[..dot], &path[dot + 1..]),
        _ => (path, &[]),
    }
}

/// Whether `path` ends in a dot and one of `endings`, in any case.
pub fn has_ending(path: &[u8], endings: &[&str]) -> bool {
    endings.iter().any(|ending| {
        let start = path.len().checked_sub(ending.len() + 1);
        start.is_some_and(|dot| path[dot] == b'.' && path[dot + 1..].eq_ignore_ascii_case(ending.as_bytes()))
    })
}

/// The first folder in a relative `path`, if it has any.
pub fn top_folder(path: &[u8]) -> Option<&[u8]> {
    path.iter().position(|&byte| byte == b'/').map(|slash| &path[..slash])
}
