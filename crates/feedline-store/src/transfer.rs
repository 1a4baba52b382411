//! Copies one file between any two stores, and tells whether an existing copy is up to date.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use feedline_core::{Cancel, Result};
use md5::{Digest, Md5};
use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::location::{Location, Object};
use crate::reader::{CHUNK, FileReader};
use crate::remote::{DEFAULT_PART, Provenance};
use crate::runtime::block_on;
use crate::store::Store;
use crate::writer::FileWriter;

/// The extended attribute in which a downloaded file records its source's identity, followed by its own version.
const SOURCE_ATTRIBUTE: &str = "user.feedline.source";

/// A file, and the store that reaches it.
#[derive(Clone, Copy)]
pub struct StoredFile<'a> {
    pub store: &'a Arc<Store>,
    pub object: &'a Object,
}

impl StoredFile<'_> {
    fn reader(self) -> Result<FileReader> {
        FileReader::new(self.store.clone(), self.object.clone())
    }

    /// Compares this file byte by byte with `other`, which has the same size.
    fn has_same_bytes(self, other: StoredFile, cancel: &Cancel) -> Result<bool> {
        let mut reader = other.reader()?;
        let mut bytes = vec![0; other.object.size.min(CHUNK) as usize];
        self.reader()?.for_each_chunk(cancel, |start, chunk| {
            reader.read_at(start, &mut bytes, cancel).map(|len| chunk == &bytes[..len])
        })
    }

    /// Whether S3 would give this file `e_tag`. Returns `None` if the tag is no MD5, or comes from another part size.
    fn has_e_tag(self, e_tag: &str, cancel: &Cancel) -> Result<Option<bool>> {
        let (digest, parts) =
            e_tag.split_once('-').map_or((e_tag, None), |(digest, parts)| (digest, Some(parts)));
        if digest.len() != 32
            || parts.is_some_and(|parts| parts.parse() != Ok(self.object.size.div_ceil(DEFAULT_PART)))
        {
            return Ok(None);
        }
        let (mut whole, mut part) = (Md5::new(), Md5::new());
        self.reader()?.for_each_chunk(cancel, |start, bytes| {
            let end = start + bytes.len() as u64;
            (if parts.is_some() { &mut part } else { &mut whole }).update(bytes);
            if parts.is_some() && (end.is_multiple_of(DEFAULT_PART) || end == self.object.size) {
                whole.update(part.finalize_reset());
            }
            Ok(true)
        })?;
        let ours: String = whole.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Some(ours.eq_ignore_ascii_case(digest)))
    }

    /// A hash that identifies this version of this file. Copies record it as their source.
    fn identity(self) -> Result<String> {
        let Object { location, size, version, .. } = self.object;
        // A tool that rewrites a file can restore its mtime, but not its ctime.
        let changed = match location {
            Location::Local(path) => path.metadata().ok().map(|file| (file.ctime(), file.ctime_nsec())),
            _ => None,
        };
        let name = format!("{} {size} {version} {changed:?}", self.store.full_name(location)?);
        Ok(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(name.as_bytes())))
    }

    fn provenance(self, cancel: &Cancel) -> Result<Provenance> {
        let Self { store, object } = self;
        if object.location.is_web() || object.location.is_on_hub() {
            return Ok(Provenance::default());
        } else if !object.is_local() {
            let (bucket, key) = store.bucket(&object.location)?;
            return block_on(cancel, bucket.provenance(key));
        }
        let mut value = [0; 128];
        let len = getxattr(object.location.path(), SOURCE_ATTRIBUTE, &mut value[..]).unwrap_or(0);
        // If the file has been written to since, its version stays in the text, which then matches no source.
        let source = String::from_utf8_lossy(&value[..len]).replace(&format!(" {}", object.version), "");
        Ok(Provenance { source: (len > 0).then_some(source), ..Provenance::default() })
    }

    /// Whether `copy` already has this file's content.
    ///
    /// The bytes or the ETags decide where they can be compared. Otherwise the copy's record of its source does. A copy
    /// that another tool made has no such record, and passes if it is newer.
    pub fn is_same_as(self, copy: StoredFile, cancel: &Cancel) -> Result<bool> {
        let (original, copied) = (self.object, copy.object);
        if original.size != copied.size || original.size == 0 {
            return Ok(original.size == copied.size);
        }
        let e_tags_match = match (original.is_local(), copied.is_local()) {
            (true, true) => return self.has_same_bytes(copy, cancel),
            (true, false) => self.has_e_tag(&copied.version, cancel)?,
            (false, true) => copy.has_e_tag(&original.version, cancel)?,
            (false, false) => {
                let parts = part_count_suffix(&original.version);
                let are_comparable = parts.is_some() && parts == part_count_suffix(&copied.version);
                are_comparable.then(|| original.version == copied.version)
            }
        };
        if e_tags_match == Some(true) {
            return Ok(true);
        }
        let (own, other) = (self.provenance(cancel)?, copy.provenance(cancel)?);
        let is_encrypted = own.has_opaque_e_tag || other.has_opaque_e_tag;
        if e_tags_match == Some(false) && !is_encrypted {
            return Ok(false);
        }
        // A server-side copy inherits its source's metadata and checksum.
        let is_inherited = |own: &Option<String>, other: &Option<String>| {
            !original.is_local() && own.is_some() && own == other
        };
        let is_newer = original.modified.is_some() && copied.modified > original.modified;
        Ok((!original.version.is_empty() && other.source == Some(self.identity()?))
            || is_inherited(&own.source, &other.source)
            || is_inherited(&own.checksum, &other.checksum)
            || (other.source.is_none() && !is_encrypted && is_newer))
    }

    /// Copies this file to `target` in `store`, whole or not at all. `progress` is called with each count of bytes.
    ///
    /// `content_type` applies to an upload. A server-side copy keeps its source's.
    pub fn copy_to(
        self,
        store: &Arc<Store>,
        target: &Location,
        content_type: Option<String>,
        progress: &dyn Fn(u64),
        cancel: &Cancel,
    ) -> Result<()> {
        let object = self.object;
        let mut writer = FileWriter::new(store, target.clone())?.with_content_type(content_type);
        if Arc::ptr_eq(self.store, store) && !object.is_local() && !target.is_local() {
            let (from, _) = store.bucket(&object.location)?;
            let (bucket, key) = store.bucket(target)?;
            if block_on(cancel, bucket.copy_on_server(key, &from, object))? {
                progress(object.size);
                return Ok(());
            }
        }
        let source = self.identity()?;
        writer.expect_size(object.size);
        if let Some(metadata) = writer.metadata() {
            metadata.source = Some(source.clone());
        }
        self.reader()?.for_each_chunk(cancel, |_, bytes| {
            progress(bytes.len() as u64);
            writer.write(bytes, cancel).map(|()| true)
        })?;
        let copy = writer.commit(cancel)?;
        if copy.is_local() && !object.is_local() {
            // Not every file system has extended attributes.
            let value = format!("{source} {}", copy.version);
            let _ = setxattr(target.path(), SOURCE_ATTRIBUTE, value.as_bytes(), XattrFlags::empty());
        }
        Ok(())
    }
}

/// The text after the MD5 in an ETag: `-N` for an upload in N parts, and else nothing. `None` for other ETags.
fn part_count_suffix(e_tag: &str) -> Option<&str> {
    e_tag.get(32..).filter(|rest| rest.is_empty() || rest.starts_with('-'))
}
