//! The container for one token file, whose samples are its documents.

use std::ops::Range;

use feedline_core::{DType, DecodeError, ErrorKind, Result};
use feedline_store::Object;

use super::documents::Documents;
use crate::container::Container;
use crate::content::{ArrayView, Content, Shape};
use crate::record::{Member, Record};
use crate::shard::Shard;

/// The members for a document's ids and for any labels. They are the first two names of every shard of tokens.
pub const TOKENS: &str = "tokens";
pub const LABELS: &str = "labels";
/// A file with this ending, beside a `.bin`, has an `i32` label for each token.
pub const LABELS_ENDING: &str = "labels";
/// The ranges of a file's tokens and of its labels start so many bits apart.
pub(crate) const VOLUME_BITS: u32 = 44;

pub(crate) struct TokenFile {
    pub object: Object,
    pub labels: Option<Object>,
    pub dtype: DType,
    /// The bytes before the first token.
    pub header_bytes: u64,
    pub documents: Documents,
}

impl TokenFile {
    /// The type of the member with the index `name`.
    fn dtype_of(&self, name: usize) -> DType {
        if name == 0 { self.dtype } else { DType::Int32 }
    }

    /// A member for `tokens`, and one for their labels if there are any. The file's volumes are numbered from `volume`.
    pub fn members(&self, tokens: Range<u64>, volume: u64) -> impl Iterator<Item = Member> {
        (0..1 + usize::from(self.labels.is_some())).map(move |name| {
            let (first, size) = ((volume + name as u64) << VOLUME_BITS, self.dtype_of(name).size() as u64);
            let [start, end] =
                [tokens.start, tokens.end].map(|token| first + [self.header_bytes, 0][name] + token * size);
            if start == end { Member::in_memory(name, 0) } else { Member::at(name, end - start, start..end) }
        })
    }

    pub fn array<'a>(&self, member: &Member, bytes: &'a [u8]) -> Result<Content<'a>, DecodeError> {
        let dtype = self.dtype_of(member.name);
        Ok(Content::Array(ArrayView { bytes, dtype, shape: Shape::new(&[bytes.len() / dtype.size()])? }))
    }
}

/// Stands for a `sample` whose place could not be read from an index, since [`Container::locate`] cannot fail.
pub(crate) fn unlocated(name: usize, sample: u64) -> Member {
    Member::in_memory(name, 1).with_detail([sample])
}

/// If `member` is [`unlocated`], fails with the error of `locate` for its sample.
pub(crate) fn check_located<T>(member: &Member, locate: impl FnOnce(u64) -> Result<T>) -> Result<()> {
    if member.range().is_some() || member.size == 0 {
        return Ok(());
    }
    locate(member.detail[0])
        .and(Err(ErrorKind::Storage.error("an index of tokens could not be read for a moment. Try again")))
}

impl Container for TokenFile {
    fn samples(&self) -> u64 {
        self.documents.count()
    }

    fn locate(&self, document: u64, record: &mut Record) {
        record.start_numbered(b"", document);
        match self.documents.tokens_of(document) {
            Ok(tokens) => record.members.extend(self.members(tokens, 0)),
            Err(_) => {
                record.members.extend(self.members(0..0, 0).map(|member| unlocated(member.name, document)))
            }
        }
    }

    fn object(&self) -> Option<&Object> {
        self.labels.is_none().then_some(&self.object)
    }

    fn volume(&self, address: u64) -> Option<(&Object, u64)> {
        let volume = address >> VOLUME_BITS;
        Some((
            self.labels.as_ref().filter(|_| volume % 2 == 1).unwrap_or(&self.object),
            volume << VOLUME_BITS,
        ))
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        stored: &'a [u8],
        _: &'a mut Vec<u8>,
        _: u64,
    ) -> Result<Content<'a>, DecodeError> {
        check_located(member, |document| self.documents.tokens_of(document))?;
        self.array(member, stored)
    }

    fn has_exact_names(&self) -> bool {
        true
    }

    fn tokens_in(&self, member: &Member) -> Option<u64> {
        Some(member.size / self.dtype_of(member.name).size() as u64)
    }
}

pub(crate) fn is_token_file(shard: &Shard) -> bool {
    shard.container_as::<TokenFile>().is_some()
}
