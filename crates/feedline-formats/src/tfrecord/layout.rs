//! Finds a feature in its record.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::example::each_entry;
use super::frame::checked_data;
use crate::rowwise::{Cell, Column, Layout};
use crate::table::Offsets;

/// A feature that some record of the file has.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Feature {
    pub(super) name: String,
    pub(super) is_sequence: bool,
    pub(super) is_integer: bool,
    /// Whether any record has several byte strings for it. A field then gets a list from every record.
    pub(super) has_several: bool,
}

pub(crate) struct TfRecord {
    features: Vec<Feature>,
    offsets: Offsets,
}

impl Layout for TfRecord {
    type Head = Vec<Feature>;

    fn new(features: Vec<Feature>, body: Vec<u8>) -> Result<Self, String> {
        Ok(Self { features, offsets: Offsets::new(body)? })
    }

    fn columns(&self) -> Vec<Column> {
        let column = |Feature { name, is_sequence, is_integer, .. }: &Feature| {
            let is_taken =
                *is_sequence && self.features.iter().any(|other| !other.is_sequence && other.name == *name);
            let heading = if is_taken { format!("feature_lists/{name}") } else { name.clone() };
            Column { heading, is_integer: *is_integer, is_image: false }
        };
        self.features.iter().map(column).collect()
    }

    fn rows(&self) -> u64 {
        self.offsets.rows()
    }

    fn bytes(&self) -> u64 {
        self.rows().checked_sub(1).map_or(0, |last| self.offsets.range(last).end)
    }

    fn ranges(&self, row: u64) -> impl Fn(usize) -> (Range<u64>, usize) {
        let range = self.offsets.range(row);
        move |_| (range.clone(), self.features.len())
    }

    fn cell<'a>(&self, column: usize, stored: &'a [u8]) -> Result<Cell<'a>, String> {
        let (Feature { name, is_sequence, has_several, .. }, mut found) = (&self.features[column], None);
        each_entry(checked_data(stored).ok_or("its data does not match its CRC")?, |entry| {
            found = if (entry.name, entry.is_sequence) == (name.as_bytes(), *is_sequence) {
                Some(entry)
            } else {
                found
            };
            Ok(())
        })?;
        Ok(match found.map(|entry| entry.cell()).transpose()? {
            Some(Cell::List(items)) if items.len() < 2 && !is_sequence && !has_several => {
                Cell::Optional(items.into_iter().next().map(Box::new))
            }
            cell => cell.unwrap_or(Cell::Null),
        })
    }
}
