//! The line: a source's blocks, laid end to end in shuffled order.

use std::ops::Range;

use crate::permutation::Permutation;

/// Maps a place, which is an offset from the start of the line, to the item there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Line {
    block_len: u64,
    blocks: Permutation,
    /// The shuffled position of the source's last block, which is the only one that may be short.
    short_at: u64,
    short_len: u64,
}

impl Line {
    /// `len` and `block_len` must be at least 1.
    pub fn new(len: u64, block_len: u64, key: u64) -> Self {
        let block_len = block_len.min(len);
        let last = (len - 1) / block_len;
        let blocks = Permutation::new(last + 1, key);
        Self { block_len, blocks, short_at: blocks.index_of(last), short_len: len - last * block_len }
    }

    /// The places taken by the block that covers `place`, and that block's first item.
    pub fn block_at(&self, place: u64) -> (Range<u64>, u64) {
        let short_end = self.short_at * self.block_len + self.short_len;
        let shift = if place >= short_end { self.block_len - self.short_len } else { 0 };
        let at = (place + shift) / self.block_len;
        let start = at * self.block_len - shift;
        let len = if at == self.short_at { self.short_len } else { self.block_len };
        (start..start + len, self.blocks.get(at) * self.block_len)
    }

    pub fn item_at(&self, place: u64) -> u64 {
        let (places, first) = self.block_at(place);
        first + (place - places.start)
    }
}
