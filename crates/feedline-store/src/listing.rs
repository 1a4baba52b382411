//! Lists folders, on disk and in buckets alike.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use feedline_core::{Cancel, Error, ErrorKind, Limit, Result, map_in_parallel};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::local;
use crate::location::{Location, Object};
use crate::memory::{CHECK_BYTES, check_file_count, check_listing_memory, extend_listing};
use crate::runtime::block_on;
use crate::store::Store;

const CONCURRENT_LISTINGS: usize = 32;

/// An [`Object`] without its location, which a long listing cannot afford to repeat.
#[derive(Clone, Debug)]
pub struct FileInfo {
    pub size: u64,
    pub version: String,
    pub modified: Option<u64>,
}

impl From<Object> for FileInfo {
    fn from(Object { size, version, modified, .. }: Object) -> Self {
        Self { size, version, modified }
    }
}

/// A file in a directory listing.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The path relative to the listed folder.
    pub path: Vec<u8>,
    /// The error for a broken link or a pipe is kept here, because it matters only if the file is used.
    pub info: Result<FileInfo, Box<Error>>,
}

impl Entry {
    /// The object that this entry of `folder`'s listing describes.
    pub fn object(&self, folder: &Location) -> Result<Object> {
        let FileInfo { size, version, modified } = self.info.clone().map_err(|error| *error)?;
        Ok(Object { location: folder.child(&self.path), size, version, modified })
    }
}

/// The contents of one folder, in no particular order.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub files: Vec<Entry>,
    /// The names of the subfolders, each with a trailing slash.
    pub folders: Vec<Vec<u8>>,
}

/// A local folder that a walk has yet to read.
#[derive(Default)]
pub(crate) struct Unread {
    pub path: Vec<u8>,
    /// The device and inode of each folder above it, by which a loop of links is detected.
    ancestors: Vec<(u64, u64)>,
}

impl Store {
    /// Lists the direct contents of `folder`. In a bucket, a folder that does not exist is empty.
    pub fn list(&self, folder: &Location, cancel: &Cancel) -> Result<Listing> {
        match folder {
            Location::Local(_) => {
                let top = Unread::default();
                let (files, folders) = read_folder(folder, &top, Limit::FILES.get()?)?;
                let folders = folders.into_iter().map(|folder| folder.path).collect();
                Ok(Listing { files: stat_all(folder, &files, cancel)?, folders })
            }
            _ => block_on(cancel, self.list_bucket(folder, "", false)),
        }
    }

    /// Lists every file in the given subfolders of `root`, at any depth, following links.
    ///
    /// `on_found` is called with the number of new files as the walk goes on.
    pub fn walk(
        &self,
        root: &Location,
        folders: Vec<Vec<u8>>,
        on_found: &(dyn Fn(u64) + Sync),
        cancel: &Cancel,
    ) -> Result<Vec<Entry>> {
        let (limit, mut files) = (Limit::FILES.get()?, Vec::new());

        let Location::Local(top) = root else {
            let listings = stream::iter(&folders).map(|folder| async move {
                self.list_bucket(root, &String::from_utf8_lossy(folder), true).await
            });
            let gather = listings.buffer_unordered(CONCURRENT_LISTINGS).try_for_each(|listing| {
                on_found(listing.files.len() as u64);
                let extended = extend_listing(&mut files, listing.files, root);
                std::future::ready(extended.and_then(|()| check_file_count(files.len(), limit, root)))
            });
            block_on(cancel, gather)?;
            return Ok(files);
        };
        let top = top.metadata().map_err(|error| Error::io(root, &error))?;
        let mut level: Vec<_> = folders
            .into_iter()
            .map(|path| Unread { path, ancestors: vec![(top.dev(), top.ino())] })
            .collect();
        let mut seen = 0;
        while !level.is_empty() {
            let mut next = Vec::new();
            for batch in level.chunks(64) {
                let read = map_in_parallel(batch, cancel, |folder| read_folder(root, folder, limit))?;
                let (paths, folders): (Vec<_>, Vec<_>) = read.into_iter().unzip();
                let paths: Vec<_> = paths.into_iter().flatten().collect();
                extend_listing(&mut next, folders.into_iter().flatten().collect(), root)?;
                seen += batch.len() + paths.len();
                check_file_count(seen + next.len(), limit, root)?;
                extend_listing(&mut files, stat_all(root, &paths, cancel)?, root)?;
                on_found(paths.len() as u64);
            }
            level = next;
        }
        Ok(files)
    }

    /// Lists the subfolder `within` of a remote `root`, with paths relative to `root`.
    async fn list_bucket(&self, root: &Location, within: &str, deep: bool) -> Result<Listing> {
        let (bucket, key) = self.bucket(root)?;
        let top = if key.is_empty() || key.ends_with('/') { key.to_owned() } else { format!("{key}/") };
        let prefix = format!("{top}{within}");
        let pages = bucket.list(&prefix, deep, usize::MAX).await?;
        let entry = |object: Object| {
            let (key, name) = (object.location.path(), object.location.name());
            // A key that ends in a slash is a folder's marker.
            let is_file = key.starts_with(prefix.as_bytes()) && !name.is_empty();
            let path = is_file.then(|| key[top.len()..].to_vec())?;
            Some(Entry { path, info: Ok(object.into()) })
        };
        let folders = pages.folders.iter().filter_map(|folder| Some(folder.strip_prefix(&top)?.into()));
        let files = pages.objects.into_iter().filter_map(entry).collect();
        Ok(Listing { files, folders: folders.collect() })
    }
}

/// Reads one local folder. Returns the paths of its files relative to `root`, and its subfolders.
pub(crate) fn read_folder(
    root: &Location,
    folder: &Unread,
    limit: u64,
) -> Result<(Vec<Vec<u8>>, Vec<Unread>)> {
    let place = if folder.path.is_empty() { root.clone() } else { root.join(&folder.path) };
    let path = Path::new(OsStr::from_bytes(place.path()));
    let failed = |error| Error::io(&place, &error);
    let identity = path.metadata().map(|metadata| (metadata.dev(), metadata.ino())).map_err(failed)?;
    if folder.ancestors.contains(&identity) {
        return Err(ErrorKind::Data
            .at(&place, "it links back to a folder that holds it, which makes a loop. Remove the link"));
    }
    let (mut files, mut folders, mut unchecked_bytes) = (Vec::new(), Vec::new(), 0);
    for entry in path.read_dir().map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let mut path = [&folder.path, entry.file_name().as_bytes()].concat();
        let kind = entry.file_type().map_err(failed)?;
        unchecked_bytes += path.len() + 128;
        if unchecked_bytes >= CHECK_BYTES {
            // Either vector may double before the next check.
            check_listing_memory(2 * (size_of_val(&files[..]) + size_of_val(&folders[..])), root)?;
            unchecked_bytes = 0;
        }
        if kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()) {
            path.push(b'/');
            folders.push(Unread { path, ancestors: [&folder.ancestors[..], &[identity]].concat() });
        } else {
            files.push(path);
        }
        check_file_count(files.len().max(folders.len()), limit, root)?;
    }
    Ok((files, folders))
}

/// Looks up the size and version of each of `paths`, in parallel.
fn stat_all(root: &Location, paths: &[Vec<u8>], cancel: &Cancel) -> Result<Vec<Entry>> {
    // Each entry has its path and its version, and is moved once more into a vector that doubles.
    let bytes = paths.iter().map(|path| path.len() + 96 + 3 * size_of::<Entry>()).sum();
    if bytes >= CHECK_BYTES {
        check_listing_memory(bytes, root)?;
    }
    map_in_parallel(paths, cancel, |path| {
        let place = root.join(path);
        let file = Path::new(OsStr::from_bytes(place.path()));
        let info = match file.metadata() {
            Err(error) if file.is_symlink() => {
                let problem =
                    format!("it is a link that is broken or makes a loop ({error}). Mend or remove it");
                Err(ErrorKind::Data.at(&place, problem))
            }
            metadata => local::to_object(&place, metadata).map(FileInfo::from),
        };
        Ok(Entry { path: path.clone(), info: info.map_err(Box::new) })
    })
}
