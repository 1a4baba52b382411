//! Tells whether a local folder tree has gained, lost or renamed a file, without listing it.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use feedline_core::{Cancel, Error, Limit, Result, map_in_parallel};
use serde::{Deserialize, Serialize};

use crate::listing::{Unread, read_folder};
use crate::location::Location;

/// Longer than a tick of the clock that a file system stamps its folders with.
const TICK: Duration = Duration::from_millis(12);

/// The path of each folder in a tree, its inode, and the time of its last change.
#[derive(Serialize, Deserialize)]
pub struct FolderStamps(Vec<(Vec<u8>, [i64; 3])>);

fn stamp(root: &Location, path: &[u8]) -> Result<[i64; 3]> {
    let Location::Local(folder) = &root.child(path) else { unreachable!("the tree is local") };
    let metadata = folder.metadata().map_err(|error| Error::io(folder.display(), &error))?;
    Ok([metadata.ino() as i64, metadata.ctime(), metadata.ctime_nsec()])
}

impl FolderStamps {
    /// Any change that a listing made after this call does not see will alter a stamp.
    pub fn take(root: &Location, cancel: &Cancel) -> Result<Self> {
        let (mut level, mut stamps, limit) = (vec![Unread::default()], Vec::new(), Limit::FILES.get()?);
        while !level.is_empty() {
            let read =
                |folder: &Unread| Ok((stamp(root, &folder.path)?, read_folder(root, folder, limit)?.1));
            let (found, below): (Vec<_>, Vec<_>) = map_in_parallel(&level, cancel, read)?.into_iter().unzip();
            stamps.extend(level.into_iter().map(|folder| folder.path).zip(found));
            level = below.into_iter().flatten().collect();
        }
        std::thread::sleep(TICK);
        Ok(Self(stamps))
    }

    pub fn are_current(&self, root: &Location, cancel: &Cancel) -> bool {
        let same = map_in_parallel(&self.0, cancel, |(path, then)| Ok(stamp(root, path)? == *then));
        same.is_ok_and(|same| same.into_iter().all(|is_same| is_same))
    }
}
