//! One page of a bucket's listing, or several merged.

use std::collections::HashSet;

use crate::location::Object;

#[derive(Default)]
pub(crate) struct Page {
    /// The files, and the folder markers, whose keys end in a slash.
    pub objects: Vec<Object>,
    /// The full prefixes of subfolders, or the names of buckets. Each ends in a slash.
    pub folders: Vec<String>,
    /// Where the next page starts, if there is one.
    pub next: Option<String>,
}

impl Page {
    /// Sorts and removes repeats. Directory buckets list in no order, and a later page can repeat a folder.
    pub(super) fn sort(&mut self) {
        self.objects.sort_by(|a, b| a.location.path().cmp(b.location.path()));
        self.objects.dedup_by(|a, b| a.location == b.location);
        self.folders.sort();
        self.folders.dedup();
    }

    /// Whether this sorted page has any entry inside `folder`.
    fn has_within(&self, folder: &[u8]) -> bool {
        let object =
            self.objects.get(self.objects.partition_point(|object| object.location.path() <= folder));
        let inner = self.folders.get(self.folders.partition_point(|inner| inner.as_bytes() <= folder));
        object.is_some_and(|object| object.location.path().starts_with(folder))
            || inner.is_some_and(|inner| inner.as_bytes().starts_with(folder))
    }

    /// The folders below `prefix` that this sorted page names without listing their contents.
    pub(super) fn unlisted_folders(&self, prefix: &str) -> Vec<String> {
        let markers = self.objects.iter().filter_map(|object| str::from_utf8(object.location.path()).ok());
        let all = markers.filter(|key| key.ends_with('/')).chain(self.folders.iter().map(String::as_str));
        let below = all.filter(|folder| folder.len() > prefix.len() && folder.starts_with(prefix));
        let unlisted: HashSet<_> = below.filter(|folder| !self.has_within(folder.as_bytes())).collect();
        unlisted.into_iter().map(Into::into).collect()
    }

    /// Turns into folder markers the empty files by which some stores and tools list directories. The page must be
    /// sorted.
    pub(super) fn mark_directories(&mut self) {
        let is_directory = |object: &Object| {
            let folder = [object.location.path(), b"/"].concat();
            self.has_within(&folder)
                || self.folders.binary_search_by(|other| other.as_bytes().cmp(&folder)).is_ok()
        };
        let empty = self.objects.iter().enumerate().filter(|(_, object)| object.size == 0);
        for at in empty.filter(|(_, object)| is_directory(object)).map(|(at, _)| at).collect::<Vec<_>>() {
            self.objects[at].location = self.objects[at].location.child(b"");
        }
    }
}
