//! Keeps a large array in the cache folder and maps it, so that the ranks on a machine hold one copy between them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::marker::PhantomData;
use std::ops::Deref;

use bytemuck::Pod;
use feedline_core::SharedSlice;
use memmap2::{Mmap, MmapOptions};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::entry::{Body, Entry};

/// A smaller array is not worth a file.
const SMALLEST: usize = 4 << 20;

struct Mapped<T>(Mmap, PhantomData<T>);

impl<T: Pod> Deref for Mapped<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Whether `file` is safe to map. On a network or FUSE file system, a mapped file that another machine replaces
/// or deletes kills the process.
pub(crate) fn is_on_local_disk(file: &File) -> bool {
    // Linux's numbers for ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlayfs.
    const LOCAL: [u32; 7] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];
    cfg!(target_os = "linux")
        && rustix::fs::fstatfs(file).is_ok_and(|system| LOCAL.contains(&(system.f_type as u32)))
}

/// Hashes the rest of `file`. Doing so through a mapping would make all of it resident.
fn hash_of_rest(file: &File) -> io::Result<u64> {
    let (mut reader, mut hasher) = (BufReader::with_capacity(1 << 18, file), Xxh3::new());
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hasher.update(bytes);
        let len = bytes.len();
        reader.consume(len);
    }
    Ok(hasher.digest())
}

impl Body {
    /// Checks the body and maps it or, where that is not safe, reads it.
    pub fn map<T: Pod + Send + Sync>(mut self) -> Option<SharedSlice<T>> {
        let start = self.file.stream_position().ok()?;
        (start.is_multiple_of(8) && self.len.is_multiple_of(size_of::<T>() as u64)).then_some(())?;
        if self.len == 0 || !is_on_local_disk(&self.file) {
            let bytes = self.read()?;
            let values = bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned);
            return Some(SharedSlice::new(values.collect::<Vec<T>>()));
        }
        (hash_of_rest(&self.file).ok()? == self.hash).then_some(())?;
        // SAFETY: the file's content must not change while it is mapped. Feedline only ever deletes an entry or renames
        // another over it, and on a local file system a mapping outlives both.
        let map = unsafe { MmapOptions::new().offset(start).map(&self.file) }.ok()?;
        Some(SharedSlice::new(Mapped(map, PhantomData)))
    }
}

impl Entry {
    /// The array that [`Self::keep`] has put here.
    pub fn find<T: Pod + Send + Sync>(&self) -> Option<SharedSlice<T>> {
        self.open::<()>()?.1.map()
    }

    /// Saves `parts` end to end, and maps them. If the cache cannot be written, they are copied instead.
    pub fn keep<T: Pod + Send + Sync>(&self, parts: &[&[T]]) -> SharedSlice<T> {
        let bytes: Vec<_> = parts.iter().map(|part| bytemuck::cast_slice(part)).collect();
        self.save(&(), &bytes)
            .ok()
            .and_then(|()| self.find())
            .unwrap_or_else(|| SharedSlice::new(parts.concat()))
    }
}

/// `values`, from the one copy on this machine if they are many.
pub fn share<T: Pod + Send + Sync>(values: Vec<T>) -> SharedSlice<T> {
    if size_of_val(&values[..]) < SMALLEST {
        return SharedSlice::new(values);
    }
    let entry = Entry::new("mapped", &xxh3_128(bytemuck::cast_slice(&values)));
    let _lock = entry.lock(&Default::default());
    entry.find().unwrap_or_else(|| entry.keep(&[&values]))
}
