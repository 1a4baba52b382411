//! Reads the start of an MDS shard, and finds a cell in its sample.
//!
//! A shard is a u32 count, count + 1 offsets as u32, its columns as JSON, and the samples. A sample is a u32 size for
//! each column that has no fixed one, and then the values.

use std::ops::Range;

use feedline_core::{ErrorKind, Result};
use feedline_store::Location;
use serde::{Deserialize, Serialize};

use super::encoding::Encoding;
use super::pixels::take_u32;
use crate::rowwise::{Cell, Column, Layout};
use crate::table::{Offsets, OffsetsBuilder};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Config {
    column_names: Vec<String>,
    column_encodings: Vec<String>,
    column_sizes: Vec<Option<usize>>,
}

pub(crate) struct Mds {
    config: Config,
    encodings: Vec<Encoding>,
    /// What the sizes at the start of a sample take.
    sizes_len: usize,
    offsets: Offsets,
}

/// The index of the shard at `location`, which has `size` bytes.
pub(crate) fn scan(
    location: &Location,
    size: u64,
    read: impl Fn(Range<u64>) -> Result<Vec<u8>>,
) -> Result<(Config, Vec<u8>)> {
    let bad = |problem: String| ErrorKind::Data.at(location, format!("{problem}. Copy it again"));
    let count = take_u32(&mut &read(0..size.min(4))?[..]).unwrap_or(0) as u64;
    let table = 4..4 * (count + 2);
    if table.end > size {
        return Err(bad(format!(
            "it is cut, or is no MDS shard: its {size} bytes cannot hold {count} samples"
        )));
    }
    let (stored, mut offsets) = (read(table.clone())?, OffsetsBuilder::default());
    let (mut config, mut last) = (None, table.end);
    for (sample, offset) in stored.as_chunks().0.iter().enumerate() {
        let offset = u64::from(u32::from_le_bytes(*offset));
        if offset < last {
            return Err(bad(format!(
                "the offset of its sample {sample}, at byte {}, is damaged",
                4 + 4 * sample
            )));
        }
        config.get_or_insert(table.end..offset);
        offsets.push(offset).map_err(bad)?;
        last = offset;
    }
    if last != size {
        return Err(bad(format!(
            "it is cut or damaged: it has {size} bytes, and its samples end at byte {last}"
        )));
    }
    let config = serde_json::from_slice(&read(config.unwrap_or_default())?)
        .map_err(|error| bad(format!("its list of columns, at byte {}, is damaged ({error})", table.end)))?;
    Ok((config, offsets.steps))
}

impl Layout for Mds {
    type Head = Config;

    fn new(config: Config, body: Vec<u8>) -> Result<Self, String> {
        let Config { column_names: names, column_encodings, column_sizes: sizes } = &config;
        if names.is_empty() || names.len() != column_encodings.len() || names.len() != sizes.len() {
            return Err("its list of columns is damaged. Copy it again".into());
        }
        let encodings = names.iter().zip(column_encodings).map(|(name, encoding)| {
            Encoding::parse(encoding).ok_or_else(|| {
                format!(
                    "its column {name:?} has the unknown encoding {encoding:?}. Write that column as bytes"
                )
            })
        });
        let (encodings, sizes_len) =
            (encodings.collect::<Result<_, _>>()?, 4 * sizes.iter().filter(|size| size.is_none()).count());
        Ok(Self { config, encodings, sizes_len, offsets: Offsets::new(body)? })
    }

    fn columns(&self) -> Vec<Column> {
        let column = |(name, encoding): (&String, &Encoding)| Column {
            heading: name.clone(),
            is_integer: encoding.is_integer(),
            is_image: encoding.is_image(),
        };
        self.config.column_names.iter().zip(&self.encodings).map(column).collect()
    }

    fn rows(&self) -> u64 {
        self.offsets.rows()
    }

    fn bytes(&self) -> u64 {
        self.rows()
            .checked_sub(1)
            .map_or(0, |last| self.offsets.range(last).end - self.offsets.range(0).start)
    }

    fn ranges(&self, row: u64) -> impl Fn(usize) -> (Range<u64>, usize) {
        let range = self.offsets.range(row);
        move |_| (range.clone(), self.encodings.len())
    }

    /// A sample has no checksum, so all its sizes are checked to add up, whichever column is wanted.
    fn cell<'a>(&self, column: usize, stored: &'a [u8]) -> Result<Cell<'a>, String> {
        let find = || {
            let ((mut sizes, mut rest), mut found) = (stored.split_at_checked(self.sizes_len)?, None);
            for (at, size) in self.config.column_sizes.iter().enumerate() {
                let value = rest.split_off(..size.or_else(|| take_u32(&mut sizes))?)?;
                found = found.or((at == column).then_some(value));
            }
            found.filter(|_| rest.is_empty())
        };
        self.encodings[column].cell(find().ok_or("the sizes of its values do not add up to its own")?)
    }
}
