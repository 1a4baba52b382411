//! Shards with more members, which come from the rows of another table.

use std::sync::Arc;

use feedline_core::leb128::{take, take_bytes};
use feedline_core::{Cancel, DecodeError, Json, Result, SharedSlice};
use feedline_store::Object;

use crate::container::{Container, Unit};
use crate::content::Content;
use crate::digest::Digest;
use crate::names::LABEL;
use crate::record::{Member, Record};
use crate::shard::{Name, Shard};
use crate::shard_set::ShardSet;

/// The members to add. Each takes the place of any other of its name.
pub struct JoinedRows {
    pub names: Vec<Name>,
    /// For each cell of a row, a LEB128 zero if it is null, and else a one and its content with its length.
    pub cells: SharedSlice<u8>,
    /// For each stored sample, where its row starts in `cells`. It is `usize::MAX` for a sample with no row.
    pub starts: SharedSlice<usize>,
    /// The names of the classes, if a member is the label.
    pub classes: Vec<String>,
    /// What the members add to the identity of the shards.
    pub digest: Option<u64>,
}

struct Joined {
    base: Arc<ShardSet>,
    shard: usize,
    /// The shard's first sample among all.
    first: u64,
    rows: Arc<JoinedRows>,
    /// For each of the shard's own member names, whether the table has it too.
    is_replaced: Vec<bool>,
}

impl JoinedRows {
    pub fn join_to(self, base: &Arc<ShardSet>) -> ShardSet {
        let (rows, mut first) = (Arc::new(self), 0);
        let has = |text: &str| rows.names.iter().any(|name| name.text == text);
        let join = |(shard, own): (usize, &Shard)| {
            let is_replaced = own.names.iter().map(|name| has(&name.text)).collect();
            let container = Joined { base: base.clone(), shard, first, rows: rows.clone(), is_replaced };
            first += own.samples;
            Shard {
                names: own.names.iter().chain(&rows.names).cloned().collect(),
                warnings: own.warnings.clone(),
                ignored: own.ignored.clone(),
                saved_table: own.saved_table.clone(),
                units: own.units.clone(),
                skeleton: own.skeleton.clone(),
                exact_endings: own.exact_endings,
                is_whole_folder: own.is_whole_folder,
                ..Shard::unmeasured(&own.location, own.kind, container)
            }
        };
        let digest = rows
            .digest
            .map_or(base.digest, |own| Digest::hash(bytemuck::cast_slice(&[base.digest, own])).sum);
        let classes = if has(LABEL) { &rows.classes[..] } else { base.class_names() };
        base.with_shards(base.list.iter().enumerate().map(join).collect(), digest, classes)
    }
}

impl Joined {
    fn own(&self) -> &dyn Container {
        &*self.base.list[self.shard].container
    }
}

impl Container for Joined {
    fn samples(&self) -> u64 {
        self.own().samples()
    }

    fn locate(&self, sample: u64, record: &mut Record) {
        self.try_locate(sample, record, &Cancel::default()).expect("the caller has loaded the index");
    }

    fn is_loaded(&self) -> bool {
        self.own().is_loaded()
    }

    fn load(&self, cancel: &Cancel) -> Result<()> {
        self.own().load(cancel)
    }

    fn try_locate(&self, sample: u64, record: &mut Record, cancel: &Cancel) -> Result<()> {
        self.base.locate(self.first + sample, record, cancel)?;
        record.members.retain(|member| !self.is_replaced[member.name]);
        let Some(mut row) = self.rows.cells.get(self.rows.starts[(self.first + sample) as usize]..) else {
            return Ok(());
        };
        for name in (self.is_replaced.len()..).take(self.rows.names.len()) {
            if let Some(content) =
                take(&mut row).filter(|&is_there| is_there == 1).and_then(|_| take_bytes(&mut row))
            {
                let member = record.inline(name, content);
                record.members.push(member);
            }
        }
        Ok(())
    }

    fn object(&self) -> Option<&Object> {
        self.own().object()
    }

    fn volume(&self, address: u64) -> Option<(&Object, u64)> {
        self.own().volume(address)
    }

    fn file(&self, record: &Record, member: &Member) -> Option<Object> {
        self.own().file(record, member)
    }

    fn path<'a>(&self, record: &'a Record, member: &Member) -> Option<&'a [u8]> {
        self.own().path(record, member)
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        stored: &'a [u8],
        scratch: &'a mut Vec<u8>,
        limit: u64,
    ) -> Result<Content<'a>, DecodeError> {
        self.own().content(member, stored, scratch, limit)
    }

    fn unpack(&self, member: &Member, stored: &[u8], limit: u64) -> Result<Box<dyn Unit>, DecodeError> {
        self.own().unpack(member, stored, limit)
    }

    fn value(&self, member: &Member, stored: &[u8]) -> Result<Json, DecodeError> {
        self.own().value(member, stored)
    }

    fn peek<'a>(&self, member: &'a Member) -> Option<&'a [u8]> {
        self.own().peek(member)
    }

    fn checksum(&self, member: &Member) -> Option<u64> {
        self.own().checksum(member)
    }

    fn is_table(&self) -> bool {
        self.own().is_table()
    }

    fn has_exact_names(&self) -> bool {
        self.own().has_exact_names()
    }

    fn is_in_memory(&self) -> bool {
        self.own().is_in_memory()
    }
}
