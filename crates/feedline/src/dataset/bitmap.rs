//! A set of samples as a bit for each, which can be counted and searched where it lies.

use std::ops::Range;

use feedline_core::SharedSlice;
use feedline_formats::cache::{Entry, share};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// The set bits are counted in advance for each group of so many words.
const GROUP: usize = 32;

/// The words of bits; for each group the set bits before it; then the set bits in all, the number of words and their hash.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Vec<u64>")]
pub(super) struct Bitmap(SharedSlice<u64>);

impl From<Vec<u64>> for Bitmap {
    fn from(stored: Vec<u64>) -> Self {
        Self(share(stored))
    }
}

fn ones(words: &[u64]) -> u64 {
    words.iter().map(|word| u64::from(word.count_ones())).sum()
}

/// All that follows `words` in a bitmap.
fn trailer(words: &[u64]) -> Vec<u64> {
    let mut all = 0;
    let before = |group| {
        let before = all;
        all += ones(group);
        before
    };
    let mut trailer: Vec<_> = words.chunks(GROUP).map(before).collect();
    trailer.extend([all, words.len() as u64, xxh3_64(bytemuck::cast_slice(words))]);
    trailer
}

/// Clears the bits from `len` on in the last of `words`.
pub(super) fn cut_at(words: &mut [u64], len: u64) {
    words.iter_mut().skip((len / 64) as usize).for_each(|last| *last &= (1 << (len % 64)) - 1);
}

/// Sets the bits in `range`, which is not empty, and adds words if need be.
pub(super) fn set_range(words: &mut Vec<u64>, range: Range<u64>) {
    let (first, last) = ((range.start / 64) as usize, ((range.end - 1) / 64) as usize);
    words.resize(words.len().max(last + 1), 0);
    let (head, tail) = (u64::MAX << (range.start % 64), u64::MAX >> (63 - (range.end - 1) % 64));
    for (at, word) in (first..).zip(&mut words[first..=last]) {
        *word |= (if at == first { head } else { u64::MAX }) & (if at == last { tail } else { u64::MAX });
    }
}

/// Each run of set bits.
pub(super) fn runs_in(words: &[u64]) -> impl Iterator<Item = Range<u64>> + Clone {
    let (mut next, mut edges, mut carry) = (0, 0u64, 0);
    // An edge is a bit that differs from the one before it.
    let mut next_edge = move || {
        while edges == 0 {
            let word = words.get(next).copied().or((carry == 1).then_some(0))?;
            (edges, carry, next) = (word ^ (word << 1 | carry), word >> 63, next + 1);
        }
        let edge = 64 * (next as u64 - 1) + u64::from(edges.trailing_zeros());
        edges &= edges - 1;
        Some(edge)
    };
    std::iter::from_fn(move || Some(next_edge()?..next_edge()?))
}

impl Bitmap {
    pub fn new(mut words: Vec<u64>) -> Self {
        words.extend(trailer(&words));
        words.into()
    }

    /// The first `len` bits of `bytes`.
    pub fn from_bytes(bytes: &[u8], len: u64) -> Self {
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let mut words: Vec<_> = bytes.chunks(8).take(len.div_ceil(64) as usize).map(word).collect();
        cut_at(&mut words, len);
        Self::new(words)
    }

    /// Saves `words` as `entry`, for [`Self::find`].
    pub fn keep(entry: &Entry, words: &[u64]) -> Self {
        Self(entry.keep(&[words, &trailer(words)]))
    }

    pub fn find(entry: &Entry) -> Option<Self> {
        entry.find().map(Self)
    }

    /// The words, the counts of the groups, the set bits in all, and the hash.
    fn parts(&self) -> (&[u64], &[u64], u64, u64) {
        let (rest, &[all, words, hash]) = self.0.split_last_chunk().expect("a bitmap ends in its trailer");
        let (words, before) = rest.split_at(words as usize);
        (words, before, all, hash)
    }

    /// The number of set bits.
    pub fn len(&self) -> u64 {
        self.parts().2
    }

    pub fn hash(&self) -> u64 {
        self.parts().3
    }

    /// The set bit that has `index` others before it.
    pub fn get(&self, index: u64) -> u64 {
        let (words, before, ..) = self.parts();
        let group = before.partition_point(|&count| count <= index) - 1;
        let (mut at, mut left) = (group * GROUP, (index - before[group]) as u32);
        while let Some(rest) = left.checked_sub(words[at].count_ones()) {
            (at, left) = (at + 1, rest);
        }
        64 * at as u64 + u64::from((0..left).fold(words[at], |word, _| word & (word - 1)).trailing_zeros())
    }

    /// The number of set bits below `bit`.
    pub fn count_below(&self, bit: u64) -> u64 {
        let ((words, before, all, _), at) = (self.parts(), (bit / 64) as usize);
        words.get(at).map_or(all, |word| {
            before[at / GROUP]
                + ones(&words[at / GROUP * GROUP..at])
                + ones(&[word & ((1 << (bit % 64)) - 1)])
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> + Clone {
        runs_in(self.parts().0)
    }
}
