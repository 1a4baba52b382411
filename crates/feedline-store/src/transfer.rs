//! Copying one file between any two stores, and telling whether that is needed.

use std::sync::Arc;

use md5::{Digest, Md5};

use crate::remote::USUAL_PART;
use crate::{Cancel, FileReader, FileWriter, Location, Object, Result, Store, block_on};

const STEP: u64 = 1 << 20;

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

    /// Whether `copy` has this content already. Where that cannot be told without a download, being newer must do.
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
            _ if ours.size != theirs.size || ours.size == 0 => Some(ours.size == theirs.size),
            (true, true) => {
                let (mut other, mut bytes) = (
                    FileReader::new(copy.0.clone(), theirs.clone())?,
                    vec![0; theirs.size.min(STEP) as usize],
                );
                Some(self.scan(cancel, |start, own| {
                    other.read_at(start, &mut bytes, cancel).map(|len| own == &bytes[..len])
                })?)
            }
            (true, false) => self.has_e_tag(&theirs.version, cancel)?,
            (false, true) => copy.has_e_tag(&ours.version, cancel)?,
            (false, false) => (parts(ours).is_some() && parts(ours) == parts(theirs))
                .then(|| ours.version == theirs.version),
        };
        Ok(known.unwrap_or(ours.modified.is_some() && theirs.modified > ours.modified))
    }

    /// Copies it to `target`, whole or not at all. `progress` hears of the bytes.
    pub fn copy_to(
        self,
        store: &Arc<Store>,
        target: &Location,
        progress: &dyn Fn(u64),
        cancel: &Cancel,
    ) -> Result<()> {
        let (Self(own_store, object), mut writer) = (self, FileWriter::new(store, target.clone())?);
        if Arc::ptr_eq(own_store, store) && !object.is_local() && !target.is_local() {
            let ((from, _), (bucket, key)) = (store.bucket(&object.location)?, store.bucket(target)?);
            if block_on(cancel, bucket.copy_within(key, &from, object))? {
                progress(object.size);
                return Ok(());
            }
        }
        self.scan(cancel, |_, bytes| {
            progress(bytes.len() as u64);
            writer.write(bytes, cancel).map(|()| true)
        })?;
        writer.commit(cancel).map(drop)
    }
}
