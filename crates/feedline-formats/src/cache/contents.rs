//! Lists what a cache folder holds, and removes what has been unused the longest.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The space that even the smallest file takes.
pub(super) const DISK_BLOCK: u64 = 4096;
/// The folders of indexes and of entries, without their versions. Nothing else in the cache folder is ever removed.
const INDEX_FOLDERS: &str =
    "arrow column csv fit index join jsonl mapped mds mindrecord parquet split table text tfrecord";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Pieces of remote files, for datasets with a `cache`.
    Pages,
    /// Indexes, and all else that opening, splitting and joining work out.
    Indexes,
    /// Unpacked files, the indexes of remote token files, and tables that were given in memory.
    Copies,
    Tokens,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Pages, Self::Indexes, Self::Copies, Self::Tokens];
}

/// A file, or a folder that is of use only as a whole.
struct Item {
    kind: Kind,
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
}

pub struct Contents {
    folder: PathBuf,
    /// The least recently used comes first.
    items: Vec<Item>,
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The space that a file or a folder takes, and the time of its last change. Links are not followed.
fn measure(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.symlink_metadata().ok()?;
    let own = (metadata.len().next_multiple_of(DISK_BLOCK), metadata.modified().ok()?);
    let inner =
        metadata.is_dir().then(|| paths_in(path)).into_iter().flatten().filter_map(|path| measure(&path));
    Some(inner.fold(own, |(bytes, used), (more, time)| (bytes + more, used.max(time))))
}

impl Contents {
    /// Lists what `folder` holds of these `kinds`.
    pub fn of(folder: &Path, kinds: &[Kind]) -> Self {
        let mut items = Vec::new();
        for top in paths_in(folder) {
            let name = top.file_name().and_then(|name| name.to_str()?.rsplit_once("-v"));
            let kind = match name.filter(|(_, version)| version.parse::<u32>().is_ok()) {
                Some(("data", _)) if kinds.contains(&Kind::Pages) => Kind::Pages,
                Some(("held" | "token-index", _)) => Kind::Copies,
                Some(("tokens", _)) => Kind::Tokens,
                Some((name, _)) if INDEX_FOLDERS.split(' ').any(|known| known == name) => Kind::Indexes,
                _ => continue,
            };
            let paths: Vec<_> = match kind {
                Kind::Pages => paths_in(&top).flat_map(|folder| paths_in(&folder)).collect(),
                _ => paths_in(&top).collect(),
            };
            for path in paths {
                let kind = match path.extension().and_then(|ending| ending.to_str()) {
                    Some("lock") => continue,
                    Some("unpacked") => Kind::Copies,
                    _ => kind,
                };
                if let Some((bytes, used)) = kinds.contains(&kind).then(|| measure(&path)).flatten() {
                    items.push(Item { kind, path, bytes, used });
                }
            }
        }
        items.sort_by_key(|item| item.used);
        Self { folder: folder.into(), items }
    }

    /// The number of items of `kind`, and the space that they take.
    pub fn usage(&self, kind: Kind) -> (u64, u64) {
        let items = self.items.iter().filter(|item| item.kind == kind);
        items.fold((0, 0), |(count, bytes), item| (count + 1, bytes + item.bytes))
    }

    /// Removes what was last used before `since`, and more until at most `most` bytes are left. Returns the bytes freed.
    pub fn prune(&mut self, most: u64, since: SystemTime) -> u64 {
        let total: u64 = self.items.iter().map(|item| item.bytes).sum();
        let (mut freed, pages) = (0, self.usage(Kind::Pages));
        self.items.retain(|Item { path, bytes, used, .. }| {
            let is_removed = (total - freed > most || *used < since)
                && fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).is_ok();
            if is_removed {
                freed += bytes;
                let _ = fs::remove_file(path.with_extension("lock"));
            }
            !is_removed
        });
        if self.usage(Kind::Pages) != pages {
            // An empty ledger makes the page cache count its files again.
            let _ = fs::write(self.folder.join("data-v1/ledger"), "");
        }
        freed
    }
}
