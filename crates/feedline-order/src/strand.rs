//! A strand: one of the parts of a lane, which take turns.

use std::ops::Range;

#[derive(Debug)]
pub(crate) struct Strand {
    /// Among the strands of all lanes.
    pub number: u64,
    /// Its range of the line.
    pub places: Range<u64>,
}

impl Strand {
    /// The one `at` that position when `run` is cut into `strands`, which are numbered from `first`.
    pub fn among(run: &Range<u64>, at: u64, strands: u64, first: u64) -> Self {
        let len = run.end - run.start;
        let edge = |at: u64| run.start + at * (len / strands) + at.min(len % strands);
        Self { number: first.wrapping_add(at), places: edge(at)..edge(at + 1) }
    }
}
