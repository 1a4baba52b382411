//! All-or-nothing writes.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::{Cancel, Error, Location, Object, Result, Store, local};

const SUFFIX: &str = ".partial";

/// Tells one target's drafts from another's.
fn prefix(target: &Location) -> String {
    format!(".feedline-{:016x}-", xxhash_rust::xxh3::xxh3_64(target.url().as_bytes()))
}

/// A temporary file that becomes its target whole, or is removed when dropped.
pub struct Draft {
    file: NamedTempFile,
    target: Location,
    pid: u32,
}

impl Drop for Draft {
    /// The file stays if this is a forked child's copy: the parent is still writing it.
    fn drop(&mut self) {
        if self.pid != std::process::id() {
            self.file.disable_cleanup(true);
        }
    }
}

impl Draft {
    /// A local target's folder is made if need be. A remote one is drafted in the system's temporary folder.
    pub fn new(target: Location) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        let prefix = prefix(&target);
        builder.prefix(&prefix).suffix(SUFFIX);
        let file = match &target {
            Location::Local(path) => {
                let folder = path.parent().unwrap_or(Path::new("/"));
                // The umask narrows this, as it would for any new file.
                builder.permissions(Permissions::from_mode(0o666));
                std::fs::create_dir_all(folder).and_then(|()| builder.tempfile_in(folder))
            }
            Location::S3 { .. } => builder.tempfile(),
        };
        let file = file.map_err(|error| Error::io(&target, &error))?;
        Ok(Self { file, target, pid: std::process::id() })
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
        self.file.as_file()
    }

    pub fn target(&self) -> &Location {
        &self.target
    }

    /// The draft as it stands, for reading it back.
    pub fn object(&self) -> Result<Object> {
        local::describe(&Location::Local(self.file.path().to_owned()), self.file().metadata())
    }

    /// Makes the draft its target. After a failure it is still there, and this can be tried again.
    pub fn publish(&mut self, store: &Store, cancel: &Cancel) -> Result<Object> {
        match &self.target {
            Location::Local(path) => {
                let renamed = self.file().sync_all().and_then(|()| std::fs::rename(self.file.path(), path));
                renamed.map_err(|error| Error::io(&self.target, &error))?;
                self.file.disable_cleanup(true);
                // Some network file systems cannot sync a folder, and have made the rename durable anyway.
                let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
                local::describe(&self.target, self.file().metadata())
            }
            Location::S3 { bucket, key } => {
                store.bucket(bucket, &self.target)?.upload(key, self.file(), self.object()?.size, cancel)
            }
        }
    }
}
