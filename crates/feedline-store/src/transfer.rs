//! Copying one file between any two stores, and telling whether that is needed.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use feedline_core::{Cancel, Result};
use md5::{Digest, Md5};
use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::location::{Location, Object};
use crate::process::block_on;
use crate::reader::FileReader;
use crate::remote::{Provenance, USUAL_PART};
use crate::store::Store;
use crate::writer::FileWriter;

const STEP: u64 = 1 << 20;
/// The extended attribute of a downloaded file that names its source, and then its own version.
const SOURCE_ATTRIBUTE: &str = "user.feedline.source";

/// A file, and the store that reaches it.
#[derive(Clone, Copy)]
pub struct Reached<'a>(pub &'a Arc<Store>, pub &'a Object);

impl Reached<'_> {
    /// Shows `visit` the content a mebibyte at a time, with each one's offset, for as long as it says to.
    pub fn scan(self, cancel: &Cancel, mut visit: impl FnMut(u64, &[u8]) -> Result<bool>) -> Result<bool> {
        let Self(store, object) = self;
        let (mut reader, mut bytes) =
            (FileReader::new(store.clone(), object.clone())?, vec![0; object.size.min(STEP) as usize]);
        for start in (0..object.size).step_by(STEP as usize) {
            let len = reader.read_at(start, &mut bytes, cancel)?;
            if !visit(start, &bytes[..len])? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether S3 would give this file `e_tag`. `None` is a tag of another kind, or of parts of another size.
    fn has_e_tag(self, e_tag: &str, cancel: &Cancel) -> Result<Option<bool>> {
        let (digest, parts) =
            e_tag.split_once('-').map_or((e_tag, None), |(digest, parts)| (digest, Some(parts)));
        if digest.len() != 32
            || parts.is_some_and(|parts| parts.parse() != Ok(self.1.size.div_ceil(USUAL_PART)))
        {
            return Ok(None);
        }
        let (mut whole, mut part) = (Md5::new(), Md5::new());
        self.scan(cancel, |start, bytes| {
            let end = start + bytes.len() as u64;
            (if parts.is_some() { &mut part } else { &mut whole }).update(bytes);
            if parts.is_some() && (end.is_multiple_of(USUAL_PART) || end == self.1.size) {
                whole.update(part.finalize_reset());
            }
            Ok(true)
        })?;
        let ours: String = whole.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Some(ours.eq_ignore_ascii_case(digest)))
    }

    /// A name for this version of this file, which its copies record.
    fn identity(self) -> Result<String> {
        let Self(store, Object { location, size, version, .. }) = self;
        // A tool can keep a file's time of modification, but not its time of change.
        let changed = match location {
            Location::Local(path) => path.metadata().ok().map(|file| (file.ctime(), file.ctime_nsec())),
            _ => None,
        };
        let name = format!("{} {size} {version} {changed:?}", store.full_name(location)?);
        Ok(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(name.as_bytes())))
    }

    fn provenance(self, cancel: &Cancel) -> Result<Provenance> {
        let Self(store, object) = self;
        if object.location.is_web() {
            return Ok(Provenance::default());
        } else if !object.is_local() {
            let (bucket, key) = store.bucket(&object.location)?;
            return block_on(cancel, bucket.provenance(key));
        }
        let mut value = [0; 128];
        let len = getxattr(object.location.path(), SOURCE_ATTRIBUTE, &mut value[..]).unwrap_or(0);
        // Once the file has been written to, it matches no source.
        let source = String::from_utf8_lossy(&value[..len]).replace(&format!(" {}", object.version), "");
        Ok(Provenance { source: (len > 0).then_some(source), ..Provenance::default() })
    }

    /// Whether `copy` has this content already, by its bytes or ETags, or else by what it records of its source.
    ///
    /// For a copy that another tool made, whose ETag is of another kind, being newer must do.
    pub fn is_same_as(self, copy: Reached, cancel: &Cancel) -> Result<bool> {
        let (ours, theirs) = (self.1, copy.1);
        let parts = |object: &Object| {
            object
                .version
                .get(32..)
                .filter(|rest| rest.is_empty() || rest.starts_with('-'))
                .map(str::to_owned)
        };
        let known = match (ours.is_local(), theirs.is_local()) {
            _ if ours.size != theirs.size || ours.size == 0 => return Ok(ours.size == theirs.size),
            (true, true) => {
                let (mut other, mut bytes) = (
                    FileReader::new(copy.0.clone(), theirs.clone())?,
                    vec![0; theirs.size.min(STEP) as usize],
                );
                return self.scan(cancel, |start, own| {
                    other.read_at(start, &mut bytes, cancel).map(|len| own == &bytes[..len])
                });
            }
            (true, false) => self.has_e_tag(&theirs.version, cancel)?,
            (false, true) => copy.has_e_tag(&ours.version, cancel)?,
            (false, false) => (parts(ours).is_some() && parts(ours) == parts(theirs))
                .then(|| ours.version == theirs.version),
        };
        if known == Some(true) {
            return Ok(true);
        }
        let (own, other) = (self.provenance(cancel)?, copy.provenance(cancel)?);
        let is_encrypted = own.has_opaque_e_tag || other.has_opaque_e_tag;
        if known == Some(false) && !is_encrypted {
            return Ok(false);
        }
        // A copy that the store made has its source's metadata and checksum.
        let is_shared =
            |own: &Option<String>, other: &Option<String>| !ours.is_local() && own.is_some() && own == other;
        let is_newer = ours.modified.is_some() && theirs.modified > ours.modified;
        Ok((!ours.version.is_empty() && other.source == Some(self.identity()?))
            || is_shared(&own.source, &other.source)
            || is_shared(&own.checksum, &other.checksum)
            || (other.source.is_none() && !is_encrypted && is_newer))
    }

    /// Copies it to `target`, whole or not at all. `progress` hears of the bytes.
    ///
    /// `content_type` is for a copy that is uploaded. One that the store makes keeps its source's.
    pub fn copy_to(
        self,
        store: &Arc<Store>,
        target: &Location,
        content_type: Option<String>,
        progress: &dyn Fn(u64),
        cancel: &Cancel,
    ) -> Result<()> {
        let Self(own_store, object) = self;
        let mut writer = FileWriter::new(store, target.clone())?.with_content_type(content_type);
        if Arc::ptr_eq(own_store, store) && !object.is_local() && !target.is_local() {
            let ((from, _), (bucket, key)) = (store.bucket(&object.location)?, store.bucket(target)?);
            if block_on(cancel, bucket.copy_within(key, &from, object))? {
                progress(object.size);
                return Ok(());
            }
        }
        let source = self.identity()?;
        writer.expect_size(object.size);
        if let Some(metadata) = writer.metadata() {
            metadata.source = Some(source.clone());
        }
        self.scan(cancel, |_, bytes| {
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
