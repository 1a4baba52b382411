//! Finds the cache folder, and makes temporary files in it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// The folder that `FEEDLINE_CACHE` names, or else `feedline` in the user's cache folder.
pub fn cache_folder() -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let folder = variable("FEEDLINE_CACHE")
        .unwrap_or_else(|| user_cache().unwrap_or_else(std::env::temp_dir).join("feedline"));
    std::path::absolute(&folder).unwrap_or(folder)
}

/// Creates an unnamed file in `folder`, or failing that in the temporary folder, which is often in memory.
///
/// The system removes the file however the process ends. The caller looks `folder` up, because the I/O threads must not
/// read the environment.
pub fn scratch_file_in(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).or_else(|_| tempfile::tempfile())
}
