//! Finds a MindRecord row's map and blob, and the cells in them.

use std::borrow::Cow;
use std::ops::Range;

use rmpv::ValueRef;
use rmpv::decode::read_value_ref_with_max_depth;
use serde::{Deserialize, Serialize};

use super::header::{Field, Kind};
use super::packed::unpack;
use crate::content::Number;
use crate::rowwise::{Cell, Column, Layout};
use crate::table::Offsets;

/// The u64 that precedes each map and each blob.
pub(super) const LENGTH_BYTES: u64 = 8;
/// A map holds only numbers and strings.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(super) fields: Vec<Field>,
    pub(super) packs_integers: bool,
    pub(super) groups: Vec<Group>,
    /// The index's body holds the offsets of the maps, in this many bytes, and then those of the blobs.
    pub(super) map_offsets_len: usize,
    /// The first name among the files that were written together, and their number.
    pub(super) written_with: (String, usize),
}

/// The rows of one blob page. Their maps are neighbours too.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Group {
    pub first_row: u64,
    /// What is added to the offset of a map and of a blob, with wrapping, to give its place in the file.
    pub shifts: [u64; 2],
}

pub(crate) struct MindRecord {
    pub(super) head: Head,
    /// Where the maps and the blobs would lie if there were nothing between the groups.
    offsets: [Offsets; 2],
    blob_fields: usize,
}

impl Layout for MindRecord {
    type Head = Head;

    fn new(head: Head, mut body: Vec<u8>) -> Result<Self, String> {
        let blobs = Offsets::new(body.split_off(head.map_offsets_len))?;
        let blob_fields = head.fields.iter().filter(|field| field.in_blob.is_some()).count();
        Ok(Self { head, offsets: [Offsets::new(body)?, blobs], blob_fields })
    }

    fn columns(&self) -> Vec<Column> {
        let column = |field: &Field| Column {
            heading: field.name.clone(),
            is_integer: field.kind.is_integer(),
            is_image: false,
        };
        self.head.fields.iter().map(column).collect()
    }

    fn rows(&self) -> u64 {
        self.offsets[0].rows()
    }

    fn bytes(&self) -> u64 {
        self.rows().checked_sub(1).map_or(0, |last| self.offsets.iter().map(|all| all.range(last).end).sum())
    }

    fn ranges(&self, row: u64) -> impl Fn(usize) -> (Range<u64>, usize) {
        let Head { groups, fields, .. } = &self.head;
        let group = &groups[groups.partition_point(|group| group.first_row <= row) - 1];
        let [map, blob] = [0, 1].map(|part| {
            let (Range { start, end }, shift) = (self.offsets[part].range(row), group.shifts[part]);
            start.wrapping_add(shift) + LENGTH_BYTES..end.wrapping_add(shift)
        });
        move |column| match fields[column].in_blob {
            Some(_) => (blob.clone(), self.blob_fields),
            None => (map.clone(), fields.len() - self.blob_fields),
        }
    }

    fn cell<'a>(&self, column: usize, stored: &'a [u8]) -> Result<Cell<'a>, String> {
        let field = &self.head.fields[column];
        let bytes = match field.in_blob {
            None => return map_cell(field, stored),
            Some(_) if self.blob_fields == 1 => stored,
            Some(position) => blob_value(stored, position).ok_or("its blob ends early")?,
        };
        let Some(dtype) = field.kind.dtype() else {
            return Ok(if field.kind == Kind::String { Cell::Text(bytes) } else { Cell::Bytes(bytes) });
        };
        let bytes = match self.head.packs_integers && field.kind.is_integer() {
            true => Cow::Owned(unpack(bytes, dtype)?),
            false => Cow::Borrowed(bytes),
        };
        let known = field.shape.iter().filter_map(|&axis| usize::try_from(axis).ok());
        let free = bytes.len() / known.fold(dtype.size(), usize::saturating_mul).max(1);
        let axes: Vec<_> = field.shape.iter().map(|&axis| axis.try_into().unwrap_or(free)).collect();
        Cell::array(bytes, dtype, &axes)
    }
}

/// One of the values of a blob that has several, each of which follows its length as a big-endian u64.
fn blob_value(mut rest: &[u8], position: usize) -> Option<&[u8]> {
    (0..=position).try_fold(rest, |_, _| {
        let (len, after) = rest.split_first_chunk()?;
        rest = after;
        rest.split_off(..u64::from_be_bytes(*len) as usize)
    })
}

fn map_cell<'a>(field: &Field, mut stored: &'a [u8]) -> Result<Cell<'a>, String> {
    feedline_core::memory::check(stored.len().saturating_mul(size_of::<ValueRef>()))?;
    let (Ok(ValueRef::Map(pairs)), []) = (read_value_ref_with_max_depth(&mut stored, MAX_DEPTH), stored)
    else {
        return Err("it is no MessagePack map".into());
    };
    let is_name =
        |key: &ValueRef| matches!(key, ValueRef::String(key) if key.as_bytes() == field.name.as_bytes());
    let (_, value) = pairs.into_iter().find(|(key, _)| is_name(key)).ok_or("it lacks this column")?;
    let number = match (value, field.kind.dtype()) {
        (ValueRef::Nil, _) => return Ok(Cell::Null),
        (ValueRef::String(text), None) => {
            return Ok(Cell::Text(text.into_str().ok_or("its string is not UTF-8")?.as_bytes()));
        }
        // MindSpore's reader takes digits for a number too.
        (ValueRef::String(text), Some(_)) => text.as_str().and_then(Number::parse),
        (ValueRef::Integer(number), _) => number.as_i64().map(|number| Number::Int(number.into())),
        (ValueRef::F32(number), _) => Some(Number::Float(number.into())),
        (ValueRef::F64(number), _) => Some(Number::Float(number)),
        _ => None,
    };
    let (number, dtype) = number.zip(field.kind.dtype()).ok_or("its value is not of the schema's type")?;
    Cell::number(number, dtype)
}
