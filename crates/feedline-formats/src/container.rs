//! The trait through which the engine reads every kind of source.

use std::any::Any;

use feedline_core::{Cancel, DecodeError, Error, ErrorKind, Json};
use feedline_store::Object;

use crate::content::Content;
use crate::record::{Member, Record};
use crate::sequence::Sequence;

/// An opened file, folder or table of samples.
///
/// A container does no I/O. It names the byte range of each member, and the engine fetches that range, from a disk, a
/// bucket or the cache, and hands the bytes back to be turned into the member's content. Every method may be called
/// on several threads at once, and must give the same answer in every process.
pub trait Container: Any + Send + Sync {
    /// The number of samples.
    fn samples(&self) -> u64;

    /// Overwrites `record` with the key and the members of `sample`. It runs for every sample, so it should be quick.
    fn locate(&self, sample: u64, record: &mut Record);

    /// [`Self::locate`], as the engine calls it. A container that is not [loaded](Self::is_loaded) loads itself first.
    #[doc(hidden)]
    fn try_locate(&self, sample: u64, record: &mut Record, _cancel: &Cancel) -> Result<(), Error> {
        self.locate(sample, record);
        Ok(())
    }

    /// False while the container's index has yet to be fetched.
    #[doc(hidden)]
    fn is_loaded(&self) -> bool {
        true
    }

    #[doc(hidden)]
    fn load(&self, _cancel: &Cancel) -> Result<(), Error> {
        Ok(())
    }

    /// Calls `visit` with each sample's record in order. A container may have a quicker way than [`Self::locate`].
    #[doc(hidden)]
    fn locate_all(&self, visit: &mut dyn FnMut(&Record)) {
        let mut record = Record::default();
        for sample in 0..self.samples() {
            self.locate(sample, &mut record);
            visit(&record);
        }
    }

    /// The file that the members' ranges refer to, if there is a single one.
    fn object(&self) -> Option<&Object> {
        None
    }

    /// The file that a member's range lies in, given its `address`, and the address of that file's first byte.
    ///
    /// A container of several large files lays them far apart.
    #[doc(hidden)]
    fn volume(&self, _address: u64) -> Option<(&Object, u64)> {
        self.object().map(|object| (object, 0))
    }

    /// The file that holds `member` and nothing else, in a container with no [`Self::object`].
    fn file(&self, _record: &Record, _member: &Member) -> Option<Object> {
        None
    }

    /// The path of that file as the user knows it, which messages show in place of the key and the member's name.
    #[doc(hidden)]
    fn path<'a>(&self, _record: &'a Record, _member: &Member) -> Option<&'a [u8]> {
        None
    }

    /// Turns the `stored` bytes of a member's range into its content. They are empty if the member has no range.
    ///
    /// This is the place to check a checksum, or to decompress into `scratch`, up to `limit` bytes.
    fn content<'a>(
        &'a self,
        _member: &Member,
        stored: &'a [u8],
        _scratch: &'a mut Vec<u8>,
        _limit: u64,
    ) -> Result<Content<'a>, DecodeError> {
        Ok(Content::Bytes(stored))
    }

    /// Decompresses the unit of a member that was made by [`Member::in_unit`], up to `limit` bytes.
    ///
    /// The engine keeps the result, and serves the unit's other members from it.
    fn unpack(&self, _member: &Member, _stored: &[u8], _limit: u64) -> Result<Box<dyn Unit>, DecodeError> {
        Err(ErrorKind::Internal.error("a container with units must implement Container::unpack").into())
    }

    /// If [`Self::content`] only checks so many first bytes and gives the rest as they are, a part of a member can be read alone.
    #[doc(hidden)]
    fn plain_after(&self) -> Option<u64> {
        None
    }

    /// Whether the samples are rows, whose members have types. A raw sample then holds each one's [`Self::value`].
    #[doc(hidden)]
    fn is_table(&self) -> bool {
        false
    }

    /// A table's cell as its own library would give it, from the `stored` bytes of its range.
    #[doc(hidden)]
    fn value(&self, _member: &Member, _stored: &[u8]) -> Result<Json, DecodeError> {
        Ok(Json::Null)
    }

    /// The content of a short member, if the container has a copy. With it, labels are counted without any reads.
    #[doc(hidden)]
    fn peek<'a>(&self, _member: &'a Member) -> Option<&'a [u8]> {
        None
    }

    /// A stored checksum of the member's content. It shows whether the samples are sorted by a label.
    #[doc(hidden)]
    fn checksum(&self, _member: &Member) -> Option<u64> {
        None
    }

    /// The number of tokens in `member`, if the container knows that without a read.
    #[doc(hidden)]
    fn tokens_in(&self, _member: &Member) -> Option<u64> {
        None
    }

    /// Whether a member answers only to its own name. Otherwise a field for `jpg` also reads a sample's one PNG.
    fn has_exact_names(&self) -> bool {
        false
    }

    /// Whether all content is in memory, so that nothing is ever fetched.
    fn is_in_memory(&self) -> bool {
        false
    }

    /// The caller's own code, if that supplies the members. The engine calls it on the thread that asks for batches.
    #[doc(hidden)]
    fn callback(&self) -> Option<&dyn Sequence> {
        None
    }
}

/// A decompressed run of members from several samples, such as a page of a table's column.
pub trait Unit: Send + Sync {
    /// The memory that the unit takes, by which the engine decides how many to keep.
    fn bytes(&self) -> u64;

    /// The content of one of the unit's members.
    fn content<'a>(&'a self, member: &Member, scratch: &'a mut Vec<u8>) -> Result<Content<'a>, DecodeError>;

    /// [`Container::value`] for one of the unit's members.
    #[doc(hidden)]
    fn value(&self, _member: &Member) -> Result<Json, DecodeError> {
        Ok(Json::Null)
    }
}
