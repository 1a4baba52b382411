//! Where each row of a file lies, in two or three bytes a row.

use std::ops::Range;

use feedline_core::leb128::{put, take};
use feedline_core::memory;

/// A lookup decodes up to this many numbers.
const GROUP: u64 = 16;

/// Collects the places where the rows start, and last of all where the final one ends.
#[derive(Default)]
pub(crate) struct OffsetsBuilder {
    /// The distance of each offset from the one before, as LEB128 numbers. This is what the cache keeps.
    pub steps: Vec<u8>,
    last: u64,
}

impl OffsetsBuilder {
    pub fn push(&mut self, offset: u64) -> Result<(), String> {
        memory::reserve(&mut self.steps, 10)?;
        put(&mut self.steps, offset - std::mem::replace(&mut self.last, offset));
        Ok(())
    }
}

pub(crate) struct Offsets {
    steps: Vec<u8>,
    /// For each group of rows, the offset of its first, and where that row's length lies in `steps`.
    groups: Vec<(u64, usize)>,
    rows: u64,
}

impl Offsets {
    pub fn new(steps: Vec<u8>) -> Result<Self, String> {
        let (mut rest, mut groups, mut rows) = (&steps[..], Vec::new(), 0u64);
        let mut offset = take(&mut rest).unwrap_or(0);
        while let (at, Some(len)) = (steps.len() - rest.len(), take(&mut rest)) {
            if rows.is_multiple_of(GROUP) {
                memory::reserve(&mut groups, 1)?;
                groups.push((offset, at));
            }
            (offset, rows) = (offset + len, rows + 1);
        }
        Ok(Self { steps, groups, rows })
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    #[inline]
    pub fn range(&self, row: u64) -> Range<u64> {
        let (first, at) = self.groups[(row / GROUP) as usize];
        let mut rest = &self.steps[at..];
        (0..=row % GROUP)
            .fold(first..first, |before, _| before.end..before.end + take(&mut rest).unwrap_or(0))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.steps
    }
}
