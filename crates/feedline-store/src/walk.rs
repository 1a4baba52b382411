//! Listing folders, on disk and in buckets alike.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use feedline_core::{Cancel, Error, ErrorKind, Limit, Result, map_in_parallel};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::local;
use crate::location::{Location, Object};
use crate::process::block_on;
use crate::store::Store;

const CONCURRENT_LISTINGS: usize = 32;
/// A listing checks for memory each time that it has grown by this much.
const CHECK_BYTES: usize = 256 << 10;
/// What must stay free until the next check, for the names of 64 folders and the stacks of their threads.
const SLACK_BYTES: usize = 64 << 20;

/// One version of a file.
#[derive(Clone, Debug)]
pub struct Stamp {
    pub size: u64,
    pub version: String,
    pub modified: Option<u64>,
}

impl From<Object> for Stamp {
    fn from(Object { size, version, modified, .. }: Object) -> Self {
        Self { size, version, modified }
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// From the listed folder on.
    pub path: Vec<u8>,
    /// A broken link or a pipe is a fault only if somebody wants it.
    pub stamp: Result<Stamp, Box<Error>>,
}

impl Entry {
    pub fn object(&self, folder: &Location) -> Result<Object> {
        let Stamp { size, version, modified } = self.stamp.clone().map_err(|error| *error)?;
        Ok(Object { location: folder.child(&self.path), size, version, modified })
    }
}

/// In no particular order.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub files: Vec<Entry>,
    /// Each with its last slash.
    pub folders: Vec<Vec<u8>>,
}

/// A folder that is yet to be read, and the device and inode of each one above it.
struct Pending {
    path: Vec<u8>,
    above: Vec<(u64, u64)>,
}

impl Store {
    /// What is directly in `folder`. A bucket's folder that holds nothing gives an empty listing.
    pub fn list(&self, folder: &Location, cancel: &Cancel) -> Result<Listing> {
        match folder {
            Location::Local(_) => {
                let (files, folders) = read_folder(
                    folder,
                    &Pending { path: Vec::new(), above: Vec::new() },
                    Limit::FILES.get()?,
                )?;
                let folders = folders.into_iter().map(|folder| folder.path).collect();
                Ok(Listing { files: describe_all(folder, &files, cancel)?, folders })
            }
            _ => block_on(cancel, self.list_bucket(folder, "", false)),
        }
    }

    /// Every file in the given subfolders of `root`, at any depth. Links are followed. `found` hears the count grow.
    pub fn walk(
        &self,
        root: &Location,
        folders: Vec<Vec<u8>>,
        found: &(dyn Fn(u64) + Sync),
        cancel: &Cancel,
    ) -> Result<Vec<Entry>> {
        let (limit, mut files) = (Limit::FILES.get()?, Vec::new());
        let bounded = |count: usize| match count as u64 > limit {
            true => Err(too_many_files(root, limit)),
            false => Ok(()),
        };
        let Location::Local(top) = root else {
            let listings = stream::iter(&folders).map(|folder| async move {
                self.list_bucket(root, &String::from_utf8_lossy(folder), true).await
            });
            let gather = listings.buffer_unordered(CONCURRENT_LISTINGS).try_for_each(|listing| {
                found(listing.files.len() as u64);
                std::future::ready(
                    extend(&mut files, listing.files, root).and_then(|()| bounded(files.len())),
                )
            });
            block_on(cancel, gather)?;
            return Ok(files);
        };
        let top = top.metadata().map_err(|error| Error::io(root, &error))?;
        let mut level: Vec<_> =
            folders.into_iter().map(|path| Pending { path, above: vec![(top.dev(), top.ino())] }).collect();
        let mut seen = 0;
        while !level.is_empty() {
            let mut next = Vec::new();
            for some in level.chunks(64) {
                let read = map_in_parallel(some, cancel, |folder| read_folder(root, folder, limit))?;
                let (paths, folders): (Vec<_>, Vec<_>) = read.into_iter().unzip();
                let paths: Vec<_> = paths.into_iter().flatten().collect();
                extend(&mut next, folders.into_iter().flatten().collect(), root)?;
                seen += some.len() + paths.len();
                bounded(seen + next.len())?;
                extend(&mut files, describe_all(root, &paths, cancel)?, root)?;
                found(paths.len() as u64);
            }
            level = next;
        }
        Ok(files)
    }

    async fn list_bucket(&self, root: &Location, within: &str, deep: bool) -> Result<Listing> {
        let (bucket, key) = self.bucket(root)?;
        let top = if key.is_empty() || key.ends_with('/') { key.to_owned() } else { format!("{key}/") };
        let prefix = format!("{top}{within}");
        let pages = bucket.list(&prefix, deep, usize::MAX).await?;
        let entry = |object: Object| {
            // What ends in a slash is a folder's marker.
            object
                .location
                .path()
                .strip_prefix(prefix.as_bytes())
                .filter(|_| !object.location.name().is_empty())?;
            Some(Entry { path: object.location.path()[top.len()..].to_vec(), stamp: Ok(object.into()) })
        };
        Ok(Listing {
            files: pages.objects.into_iter().filter_map(entry).collect(),
            folders: pages
                .folders
                .iter()
                .filter_map(|folder| Some(folder.strip_prefix(&top)?.into()))
                .collect(),
        })
    }
}

pub(crate) fn too_many_files(folder: &Location, limit: u64) -> Error {
    ErrorKind::Data.at(folder, format!("the number of its files is {}", Limit::FILES.exceeded(limit)))
}

/// Adds `more` to the listing of `folder`. One that outgrows memory is an error, and does not abort the process.
pub(crate) fn extend<T>(listing: &mut Vec<T>, more: Vec<T>, folder: &Location) -> Result<()> {
    listing.try_reserve(more.len()).map_err(|_| out_of_memory(folder))?;
    listing.extend(more);
    if size_of_val(&listing[..]) < CHECK_BYTES { Ok(()) } else { check_memory(0, folder) }
}

fn out_of_memory(folder: &Location) -> Error {
    ErrorKind::Storage.at(folder, "its listing does not fit in memory. Name a smaller folder")
}

/// Goes before many small allocations, which cannot report failure. The trial allocation is never written to.
pub(crate) fn check_memory(bytes: usize, folder: &Location) -> Result<()> {
    let mut trial = Vec::<u8>::new();
    trial.try_reserve_exact(bytes + SLACK_BYTES).map_err(|_| out_of_memory(folder))?;
    std::hint::black_box(&trial);
    Ok(())
}

/// The paths of its files, and its subfolders.
fn read_folder(root: &Location, folder: &Pending, limit: u64) -> Result<(Vec<Vec<u8>>, Vec<Pending>)> {
    let place = if folder.path.is_empty() { root.clone() } else { root.join(&folder.path) };
    let (path, failed) =
        (std::path::Path::new(std::ffi::OsStr::from_bytes(place.path())), |error| Error::io(&place, &error));
    let identity = path.metadata().map(|metadata| (metadata.dev(), metadata.ino())).map_err(failed)?;
    if folder.above.contains(&identity) {
        return Err(ErrorKind::Data
            .at(&place, "it links back to a folder that holds it, which makes a loop. Remove the link"));
    }
    let (mut files, mut folders, mut unchecked) = (Vec::new(), Vec::new(), 0);
    for entry in path.read_dir().map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let (mut path, kind) =
            ([&folder.path, entry.file_name().as_bytes()].concat(), entry.file_type().map_err(failed)?);
        unchecked += path.len() + 128;
        if unchecked >= CHECK_BYTES {
            // Either vector may double before the next check.
            check_memory(2 * (size_of_val(&files[..]) + size_of_val(&folders[..])), root)?;
            unchecked = 0;
        }
        if kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()) {
            path.push(b'/');
            folders.push(Pending { path, above: [&folder.above[..], &[identity]].concat() });
        } else {
            files.push(path);
        }
        if files.len().max(folders.len()) as u64 > limit {
            return Err(too_many_files(root, limit));
        }
    }
    Ok((files, folders))
}

fn describe_all(root: &Location, paths: &[Vec<u8>], cancel: &Cancel) -> Result<Vec<Entry>> {
    // Each entry has its path and its version, and is moved once more into a vector that doubles.
    let bytes = paths.iter().map(|path| path.len() + 96 + 3 * size_of::<Entry>()).sum();
    if bytes >= CHECK_BYTES {
        check_memory(bytes, root)?;
    }
    map_in_parallel(paths, cancel, |path| {
        let place = root.join(path);
        let file = std::path::Path::new(std::ffi::OsStr::from_bytes(place.path()));
        let stamp = match file.metadata() {
            Err(error) if file.is_symlink() => {
                let problem =
                    format!("it is a link that is broken or makes a loop ({error}). Mend or remove it");
                Err(ErrorKind::Data.at(&place, problem))
            }
            metadata => local::describe(&place, metadata).map(Stamp::from),
        };
        Ok(Entry { path: path.clone(), stamp: stamp.map_err(Box::new) })
    })
}
