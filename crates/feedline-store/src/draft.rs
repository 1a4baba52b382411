//! A file that is written in full before anybody sees it.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use feedline_core::{Cancel, Error, ErrorKind, Result};
use tempfile::TempPath;

use crate::local;
use crate::location::{Location, Object};
use crate::store::Store;
use crate::writer::FileWriter;

const SUFFIX: &str = ".partial";

/// Tells one target's drafts from another's.
fn prefix(target: &Location) -> String {
    format!(".feedline-{:016x}-", xxhash_rust::xxh3::xxh3_64(target.url().as_bytes()))
}

/// A temporary file that becomes its target whole, or is removed when dropped.
pub struct Draft {
    file: File,
    /// Where the system allows it, a draft has no name until it is published, so that a kill leaves nothing.
    name: Option<TempPath>,
    target: Location,
    /// The path that a local target stands for once links are followed.
    real: Option<PathBuf>,
    pid: u32,
}

impl Drop for Draft {
    /// The file stays if this is a forked child's copy: the parent is still writing it.
    fn drop(&mut self) {
        if let Some(name) = self.name.as_mut().filter(|_| self.pid != std::process::id()) {
            name.disable_cleanup(true);
        }
    }
}

pub(crate) fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

/// Some network file systems cannot sync a folder, and have made its entries durable anyway.
fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// A synced file is still lost in a crash if the folders above it are not.
fn make_folders(folder: &Path) -> io::Result<()> {
    let new = folder.ancestors().take_while(|folder| !folder.exists()).count();
    std::fs::create_dir_all(folder).map(|()| folder.ancestors().skip(1).take(new).for_each(sync_folder))
}

#[cfg(target_os = "linux")]
fn nameless(folder: &Path, mode: u32) -> Option<File> {
    use rustix::fs::{Mode, OFlags};
    let opened = rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from(mode));
    opened.ok().map(File::from).filter(|file| path_of(file).exists())
}

#[cfg(not(target_os = "linux"))]
fn nameless(_: &Path, _: u32) -> Option<File> {
    None
}

impl Draft {
    /// A local target's folder is made if need be. A remote one is drafted in the system's temporary folder.
    pub fn new(target: Location) -> Result<Self> {
        let real = if let Location::Local(path) = &target {
            Some(path.canonicalize().unwrap_or(path.clone()))
        } else {
            None
        };
        let old = real.as_ref().and_then(|path| path.metadata().ok());
        if target.name().is_empty() || old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(
                ErrorKind::Argument.at(&target, "it is a folder, a device or a pipe. Name a regular file")
            );
        }
        // The umask narrows a local file's mode, as it would for any new file.
        let (folder, mode) = match real.as_ref().and_then(|path| path.parent()) {
            Some(folder) => (folder.to_owned(), 0o666),
            None => (std::env::temp_dir(), 0o600),
        };
        let make = || {
            make_folders(&folder)?;
            let (file, name) = match nameless(&folder, mode) {
                Some(file) => (file, None),
                None => {
                    let (mut builder, prefix) = (tempfile::Builder::new(), prefix(&target));
                    builder.prefix(&prefix).suffix(SUFFIX).permissions(Permissions::from_mode(mode));
                    let (file, name) = builder.tempfile_in(&folder)?.into_parts();
                    (file, Some(name))
                }
            };
            // Some file systems keep no modes.
            let _ = old.map(|old| file.set_permissions(old.permissions()));
            Ok::<_, io::Error>((file, name))
        };
        let (file, name) = make().map_err(|error| Error::io(&target, &error))?;
        Ok(Self { file, name, target, real, pid: std::process::id() })
    }

    /// Removes the drafts of `targets` that killed processes left. Nobody else may be writing those targets.
    pub fn sweep(targets: &[Location]) {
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

    /// The draft as it stands, for reading it back.
    pub fn object(&self) -> Result<Object> {
        let path = self.name.as_ref().map_or_else(|| path_of(&self.file), |name| name.to_path_buf());
        local::describe(&Location::Local(path), self.file.metadata())
    }

    /// Makes the draft its target. After a failure it is still there, and this can be tried again.
    pub fn publish(&mut self, store: &Store, cancel: &Cancel) -> Result<Object> {
        if self.target.is_local() {
            return self.rename();
        }
        let (mut writer, size) = (FileWriter::new(store, self.target.clone())?, self.object()?.size);
        writer.expect_size(size);
        let mut bytes = vec![0; size.min(1 << 20) as usize];
        for start in (0..size).step_by(1 << 20) {
            let bytes = &mut bytes[..(size - start).min(1 << 20) as usize];
            self.file.read_exact_at(bytes, start).map_err(|error| Error::io(&self.target, &error))?;
            writer.write(bytes, cancel)?;
        }
        writer.commit(cancel)
    }

    /// [`Self::publish`] for a local target.
    pub(crate) fn rename(&mut self) -> Result<Object> {
        use rustix::fs::{AtFlags, CWD, linkat};
        let real = self.real.clone().unwrap_or_default();
        let (folder, prefix) = (real.parent().unwrap_or(Path::new("/")), prefix(&self.target));
        let mut rename = || {
            self.file.sync_all()?;
            // A nameless draft does not keep its folder from being deleted.
            make_folders(folder)?;
            let link =
                |name: &Path| Ok(linkat(CWD, path_of(&self.file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            let name = match &mut self.name {
                Some(name) => name,
                // A link cannot replace a file, so it gets a name of its own first.
                none => none.insert(
                    tempfile::Builder::new()
                        .prefix(&prefix)
                        .suffix(SUFFIX)
                        .make_in(folder, link)?
                        .into_temp_path(),
                ),
            };
            std::fs::rename(&*name, &real).map(|()| name.disable_cleanup(true))
        };
        rename().map_err(|error| Error::io(&self.target, &error))?;
        sync_folder(folder);
        local::describe(&self.target, self.file.metadata())
    }
}
