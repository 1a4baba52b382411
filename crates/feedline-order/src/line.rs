//! Blocks of neighbouring items, laid end to end in a keyed order.

use std::ops::Range;

use crate::Permutation;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Line {
    block: u64,
    blocks: Permutation,
    /// Where the last block, the only one that may be short, landed.
    short_at: u64,
    short_len: u64,
}

impl Line {
    /// `len` and `block` are at least 1.
    pub fn new(len: u64, block: u64, key: u64) -> Self {
        let block = block.min(len);
        let last = (len - 1) / block;
        let blocks = Permutation::new(last + 1, key);
        Self { block, blocks, short_at: blocks.index_of(last), short_len: len - last * block }
    }

    /// The places taken by the block that covers `place`, and that block's first item.
    pub fn block_at(&self, place: u64) -> (Range<u64>, u64) {
        let short_end = self.short_at * self.block + self.short_len;
        let shift = if place >= short_end { self.block - self.short_len } else { 0 };
        let at = (place + shift) / self.block;
        let start = at * self.block - shift;
        let len = if at == self.short_at { self.short_len } else { self.block };
        (start..start + len, self.blocks.get(at) * self.block)
    }

    pub fn item_at(&self, place: u64) -> u64 {
        let (places, first) = self.block_at(place);
        first + (place - places.start)
    }
}
