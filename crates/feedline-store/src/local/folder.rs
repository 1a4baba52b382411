//! Looks up many files below one local folder.

use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, openat, statat};

use super::file::version_at;
use crate::location::Location;

const FLAGS: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// A lookup from here spares the system its walk down to this folder.
pub(crate) struct OpenFolder(OwnedFd);

impl OpenFolder {
    pub fn new(folder: &Location) -> Option<Self> {
        folder.is_local().then(|| rustix::fs::open(folder.path(), FLAGS, Mode::empty()).ok().map(Self))?
    }

    /// The size and version of each of `paths`, which must not be empty, if it is a regular file.
    pub fn stat_all(&self, paths: &[String]) -> impl Iterator<Item = Option<(u64, String)>> {
        // Neighbours in a list mostly share their folder.
        let shared = paths[0].rfind('/').map(|slash| &paths[0][..=slash]);
        let shared =
            shared.filter(|shared| paths.len() > 4 && paths.iter().all(|path| path.starts_with(shared)));
        let inner = shared
            .and_then(|shared| Some((openat(&self.0, shared, FLAGS, Mode::empty()).ok()?, shared.len())));
        paths.iter().map(move |path| {
            let (folder, skip) = inner.as_ref().map_or((&self.0, 0), |(folder, skip)| (folder, *skip));
            let stat = statat(
                folder,
                path[skip..].trim_start_matches(|first| skip > 0 && first == '/'),
                AtFlags::empty(),
            )
            .ok()?;
            let is_file = FileType::from_raw_mode(stat.st_mode).is_file();
            is_file.then(|| (stat.st_size as u64, version_at(stat.st_mtime, stat.st_mtime_nsec as i64)))
        })
    }
}
