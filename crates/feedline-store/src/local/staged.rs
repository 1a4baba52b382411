//! Stages a file on the local disk, so that readers of its target see all of it or none.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use feedline_core::{Error, ErrorKind, Result};
use tempfile::TempPath;

use super::file::to_object;
use crate::location::{Location, Object};

const SUFFIX: &str = ".partial";

/// The start of the names of `target`'s staged files, by which leftovers are recognised.
fn prefix(target: &Location) -> String {
    format!(".feedline-{:016x}-", xxhash_rust::xxh3::xxh3_64(target.url().as_bytes()))
}

/// A temporary file that `Store::publish` turns into its target. Dropping it before that removes it.
pub struct StagedFile {
    file: File,
    /// `None` until the file is published, where the system allows unnamed files. A kill then leaves nothing behind.
    name: Option<TempPath>,
    target: Location,
    /// A local target's path with symbolic links resolved.
    real_path: Option<PathBuf>,
    pid: u32,
}

impl Drop for StagedFile {
    /// A forked child leaves the file in place, because the parent is still writing it.
    fn drop(&mut self) {
        if let Some(name) = self.name.as_mut().filter(|_| self.pid != std::process::id()) {
            name.disable_cleanup(true);
        }
    }
}

/// The path under `/proc` by which an open file can be opened again, even if it has no name.
pub(super) fn proc_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

/// Syncs `folder` if possible. Some network file systems refuse, and have made its entries durable anyway.
fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// Creates `folder` and syncs the parent of each new folder. A crash could otherwise lose even a synced file in it.
fn make_folders(folder: &Path) -> io::Result<()> {
    let new = folder.ancestors().take_while(|folder| !folder.exists()).count();
    std::fs::create_dir_all(folder).map(|()| folder.ancestors().skip(1).take(new).for_each(sync_folder))
}

#[cfg(target_os = "linux")]
fn open_unnamed(folder: &Path, mode: u32) -> Option<File> {
    use rustix::fs::{Mode, OFlags};
    let opened = rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from(mode));
    opened.ok().map(File::from).filter(|file| proc_path(file).exists())
}

#[cfg(not(target_os = "linux"))]
fn open_unnamed(_: &Path, _: u32) -> Option<File> {
    None
}

impl StagedFile {
    /// Creates an empty file in a local target's folder, which is made if need be, or else in the temporary folder.
    pub fn new(target: Location) -> Result<Self> {
        let real_path = match &target {
            Location::Local(path) => Some(path.canonicalize().unwrap_or(path.clone())),
            Location::Remote { .. } => None,
        };
        let old = real_path.as_ref().and_then(|path| path.metadata().ok());
        if target.name().is_empty() || old.as_ref().is_some_and(|old| !old.is_file()) {
            let problem = "it is a folder, a device or a pipe. Name a regular file";
            return Err(ErrorKind::Argument.at(&target, problem));
        }
        // The umask narrows a local file's mode, as it would for any new file.
        let (folder, mode) = match real_path.as_ref().and_then(|path| path.parent()) {
            Some(folder) => (folder.to_owned(), 0o666),
            None => (std::env::temp_dir(), 0o600),
        };
        let make = || {
            make_folders(&folder)?;
            let (file, name) = match open_unnamed(&folder, mode) {
                Some(file) => (file, None),
                None => {
                    let (mut builder, prefix) = (tempfile::Builder::new(), prefix(&target));
                    builder.prefix(&prefix).suffix(SUFFIX).permissions(Permissions::from_mode(mode));
                    let (file, name) = builder.tempfile_in(&folder)?.into_parts();
                    (file, Some(name))
                }
            };
            // The new file takes over the old one's permissions, on file systems that have any.
            let _ = old.map(|old| file.set_permissions(old.permissions()));
            Ok::<_, io::Error>((file, name))
        };
        let (file, name) = make().map_err(|error| Error::io(&target, &error))?;
        Ok(Self { file, name, target, real_path, pid: std::process::id() })
    }

    /// Removes the staged files of `targets` that killed processes left. No other process may be writing those targets.
    pub fn remove_leftovers(targets: &[Location]) {
        let folder = |target: &Location| match target.folder() {
            Location::Local(folder) => folder,
            _ => std::env::temp_dir(),
        };
        let prefixes: HashSet<_> = targets.iter().map(prefix).collect();
        let folders: HashSet<_> = targets.iter().map(folder).collect();
        for entry in folders.iter().flat_map(|folder| folder.read_dir()).flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let start = name.strip_suffix(SUFFIX).and_then(|name| name.get(..=name.rfind('-')?));
            if start.is_some_and(|start| prefixes.contains(start)) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn target(&self) -> &Location {
        &self.target
    }

    /// Describes the staged file as it is now, so that it can be read back.
    pub fn object(&self) -> Result<Object> {
        let path = self.name.as_ref().map_or_else(|| proc_path(&self.file), |name| name.to_path_buf());
        to_object(&Location::Local(path), self.file.metadata())
    }

    /// Syncs the file and renames it to its target, which must be local. After a failure this can be tried again.
    pub(crate) fn rename(&mut self) -> Result<Object> {
        use rustix::fs::{AtFlags, CWD, linkat};
        let real_path = self.real_path.clone().unwrap_or_default();
        let folder = real_path.parent().unwrap_or(Path::new("/"));
        let prefix = prefix(&self.target);
        let mut rename = || {
            self.file.sync_all()?;
            // The folder may have been deleted meanwhile, since an unnamed file leaves it empty.
            make_folders(folder)?;
            let link =
                |name: &Path| Ok(linkat(CWD, proc_path(&self.file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            let name = match &mut self.name {
                Some(name) => name,
                // `linkat` cannot replace an existing file, so the file gets a temporary name first.
                unnamed => {
                    let linked =
                        tempfile::Builder::new().prefix(&prefix).suffix(SUFFIX).make_in(folder, link)?;
                    unnamed.insert(linked.into_temp_path())
                }
            };
            std::fs::rename(&*name, &real_path).map(|()| name.disable_cleanup(true))
        };
        rename().map_err(|error| Error::io(&self.target, &error))?;
        sync_folder(folder);
        to_object(&self.target, self.file.metadata())
    }
}
