//! Version 2 of the order, for a source whose rows are stored in units, such as pages, that are read whole.
//!
//! It differs from version 1 in three ways, so that each unit is fetched about once whatever the number of ranks:
//!
//! - Blocks begin where units do, and so differ in length.
//! - The number of strands is set by the memory that an open block takes. If there are fewer strands than slots,
//!   neighbouring slots form a *team*, which reads one strand.
//! - Every other strand runs backwards. Two strands that meet within a block are then there at the same time.

use std::ops::Range;
use std::sync::Arc;

use crate::permutation::Permutation;

/// A source's blocks.
#[derive(Clone, Debug)]
pub struct UnitBlocks {
    /// The first sample of each block, and then the number of samples. They rise strictly.
    pub bounds: Arc<[u64]>,
    /// The number of strands that are open across all ranks.
    pub strands: u64,
}

/// Blocks of any lengths, laid end to end in shuffled order.
#[derive(Clone, Debug)]
pub(crate) struct UnitLine {
    /// The place of each block in the line, and then the line's length.
    places: Vec<u64>,
    /// The first item of the block at each of those places.
    firsts: Vec<u64>,
}

impl UnitLine {
    pub fn new(bounds: &[u64], key: u64) -> Self {
        let count = bounds.len() as u64 - 1;
        let (order, mut line) = (Permutation::new(count, key), Self { places: vec![0], firsts: Vec::new() });
        for block in (0..count).map(|at| order.get(at) as usize) {
            line.places.push(line.places[line.firsts.len()] + bounds[block + 1] - bounds[block]);
            line.firsts.push(bounds[block]);
        }
        line
    }

    /// The places taken by the block that covers `place`, and that block's first item.
    pub fn block_at(&self, place: u64) -> (Range<u64>, u64) {
        let at = self.places.partition_point(|&start| start <= place) - 1;
        (self.places[at]..self.places[at + 1], self.firsts[at])
    }

    pub fn item_at(&self, place: u64) -> u64 {
        let (places, first) = self.block_at(place);
        first + (place - places.start)
    }

    /// The number of places from `place` to the end of its block.
    pub fn run_at(&self, place: u64) -> u64 {
        self.block_at(place).0.end - place
    }
}

/// The bounds of the blocks among `count` items, given the length of the `run` from an item to the end of its block.
pub(crate) fn bounds_by(count: u64, run: impl Fn(u64) -> u64) -> Vec<u64> {
    std::iter::successors(Some(0), |&reached| (reached < count).then(|| count.min(reached + run(reached))))
        .collect()
}

/// The positions in `samples` at which the block changes, and their number.
pub(crate) fn bounds_among(samples: &[u64], bounds: &[u64]) -> Vec<u64> {
    let (mut found, mut block) = (Vec::new(), 0..0);
    for (at, sample) in (0..).zip(samples) {
        if !block.contains(sample) {
            let next = bounds.partition_point(|start| start <= sample);
            block = bounds[next - 1]..bounds[next];
            found.push(at);
        }
    }
    found.push(samples.len() as u64);
    found
}
