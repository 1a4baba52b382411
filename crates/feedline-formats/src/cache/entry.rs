//! A file in the cache folder, with a head in JSON and a body of bytes. One that is damaged counts as absent.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use feedline_core::{Cancel, Result, memory};
use feedline_store::cache_folder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_128};

use super::budget::Budget;
use super::lock::FileLock;

/// Raise it when any kind of entry changes its layout, or would now be made differently from the same source.
const VERSION: u64 = 1;
const MAGIC: u64 = u64::from_le_bytes(*b"FEEDLENT");

#[derive(Clone, Debug)]
pub struct Entry {
    path: PathBuf,
}

/// The body of an entry, which has not been read yet.
pub struct Body {
    pub(super) file: File,
    pub(super) len: u64,
    pub(super) hash: u64,
}

impl Entry {
    /// The entry of this `kind` for `name`, of which only a hash is stored. A new kind needs a word in `contents.rs`.
    pub fn new(kind: &str, name: &impl Serialize) -> Self {
        let name = xxh3_128(&serde_json::to_vec(name).expect("a name is plain data"));
        Self { path: cache_folder().join(format!("{kind}-v{VERSION}/{name:032x}")) }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Waits until no other process is making this entry, and keeps them from it while the result lives.
    pub fn lock(&self, cancel: &Cancel) -> Result<Option<FileLock>> {
        FileLock::acquire(&self.path, true, cancel)
    }

    pub fn open<H: DeserializeOwned>(&self) -> Option<(H, Body)> {
        let (mut file, mut words) = (File::open(&self.path).ok()?, [0u64; 6]);
        file.read_exact(bytemuck::cast_slice_mut(&mut words)).ok()?;
        let [MAGIC, VERSION, head_len, head_hash, len, hash] = words else { return None };
        let stored = file.metadata().ok()?.len() - size_of_val(&words) as u64;
        (head_len.checked_add(len) == Some(stored)).then_some(())?;
        let head = read_checked(&mut file, head_len, head_hash)?;
        Budget::touch(&file);
        Some((serde_json::from_slice(&head).ok()?, Body { file, len, hash }))
    }

    /// Replaces the entry, all at once. It is not synced: if a crash tears it, it fails its checksum.
    pub fn save(&self, head: &impl Serialize, body: &[&[u8]]) -> io::Result<()> {
        let (mut head, folder) = (serde_json::to_vec(head)?, self.path.parent().unwrap_or(&self.path));
        // This aligns the body, for when it is mapped.
        head.resize(head.len().next_multiple_of(8), b' ');
        let len = body.iter().map(|part| part.len() as u64).sum();
        let words = [MAGIC, VERSION, head.len() as u64, xxh3_64(&head), len, Body::hash_of(body)];
        fs::create_dir_all(folder)?;
        Budget::new().map_err(io::Error::other)?.reserve(head.len() as u64 + len);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        [bytemuck::cast_slice(&words), &head[..]]
            .iter()
            .chain(body)
            .try_for_each(|part| file.write_all(part))?;
        file.persist(&self.path).map(drop).map_err(|error| error.error)
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Body {
    pub fn read(mut self) -> Option<Vec<u8>> {
        read_checked(&mut self.file, self.len, self.hash)
    }

    /// Whether the body is `parts`, end to end.
    pub(crate) fn is(&self, parts: &[&[u8]]) -> bool {
        self.hash == Self::hash_of(parts)
    }

    fn hash_of(parts: &[&[u8]]) -> u64 {
        let mut hasher = Xxh3::new();
        parts.iter().for_each(|part| hasher.update(part));
        hasher.digest()
    }
}

fn read_checked(file: &mut File, len: u64, hash: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    memory::reserve(&mut bytes, len as usize).ok()?;
    file.take(len).read_to_end(&mut bytes).ok()?;
    (xxh3_64(&bytes) == hash).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::Entry;

    #[test]
    fn an_entry_of_version_1_opens() {
        let entry =
            Entry { path: concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/frozen/entry-v1").into() };
        let (head, body) = entry.open::<Vec<String>>().unwrap();
        assert_eq!((head, body.read().unwrap()), (vec!["head".to_owned()], b"body".to_vec()));
    }
}
