//! A sample whose members have been looked up, and its name in messages.

use std::fmt::Display;

use feedline_core::{Cancel, DecodeError, Error, ErrorKind, Result, printable};
use feedline_formats::{Member, Record, Selector, Shard, ShardSet};
use feedline_store::without_secrets;

use super::callback::Reply;
use super::fetched::Fetched;
use super::preloaded::Preloaded;

#[derive(Clone, Copy)]
pub(crate) struct Located<'s> {
    pub shards: &'s ShardSet,
    pub shard_number: usize,
    pub shard: &'s Shard,
    pub record: &'s Record,
    pub fetched: Option<&'s Fetched>,
    pub preloaded: Preloaded<'s>,
}

impl<'s> Located<'s> {
    /// Looks up sample `stored` of `shards` into `record`. For a sequence, it waits for the `item`, which has the members.
    #[inline]
    pub fn new(
        shards: &'s ShardSet,
        stored: u64,
        record: &'s mut Record,
        fetched: Option<&'s Fetched>,
        item: Option<&'s Reply>,
        mut preloaded: Preloaded<'s>,
        cancel: &Cancel,
    ) -> Result<Self> {
        let shard_number =
            preloaded.read_head(record).map_or_else(|| shards.locate(stored, record, cancel), Ok)?;
        let mut shard = &shards.list[shard_number];
        if let Some(item) = item {
            shard = item.wait().as_ref().map_err(Clone::clone)?;
            let key = std::mem::take(&mut record.key);
            shard.container.locate(0, record);
            record.key = key;
        }
        Ok(Self { shards, shard_number, shard, record, fetched, preloaded })
    }

    /// The members that `selector` picks, or a `MissingField` error.
    #[inline]
    pub fn select(&self, selector: &Selector) -> Result<&'s [Member]> {
        selector
            .select(self.record, self.shard)
            .map_err(|problem| ErrorKind::MissingField.at(self.place(), problem))
    }

    pub fn name_of(&self, member: &Member) -> &'s str {
        &self.shard.names[member.name].text
    }

    /// The members that make up the raw sample.
    pub fn members(&self) -> impl Iterator<Item = &'s Member> + use<'s> {
        let names = &self.shard.names;
        self.record.members.iter().filter(|member| !names[member.name].hidden)
    }

    /// `url: key`, to begin a message with.
    pub fn place(&self) -> String {
        format!("{}: {}", self.shard.location, printable(&self.record.key))
    }

    /// `url: key.member`, or `url: path` for a member that is a file of its own.
    pub fn place_of(&self, member: &Member) -> String {
        let Some(path) = self.shard.container.path(self.record, member) else {
            return format!("{}.{}", self.place(), printable(self.name_of(member)));
        };
        let shown =
            str::from_utf8(path).map_or_else(|_| printable(path), |path| printable(&*without_secrets(path)));
        format!("{}: {shown}", self.shard.location)
    }

    /// The error for a damaged `member`.
    pub fn bad(&self, member: &Member, problem: impl Display) -> Error {
        ErrorKind::Data.at(self.place_of(member), problem)
    }

    /// Gives `error` its place: `member` or, if there is none, the sample.
    pub fn placed(&self, member: Option<&Member>, error: DecodeError) -> Error {
        match (error, member) {
            (DecodeError::BadSample(problem), Some(member)) => self.bad(member, problem),
            (DecodeError::BadSample(problem), None) => ErrorKind::Data.at(self.place(), problem),
            (DecodeError::Other(error), _) => {
                if matches!(error.kind(), ErrorKind::Storage | ErrorKind::NotFound) {
                    self.shard.forget_saved_table();
                }
                error
            }
        }
    }
}
