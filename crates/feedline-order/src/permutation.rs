//! A keyed bijection on `0..len` that needs no table.

use crate::hash::scramble;

const ROUNDS: u64 = 8;
/// A Feistel network over fewer bits than this is measurably far from uniform.
const MIN_BITS: u32 = 4;

/// A Feistel network over the next power of two, applied again until the result is in range.
///
/// The halves are combined by addition, since exclusive or reaches only the even permutations.
#[derive(Clone, Copy, Debug)]
pub struct Permutation {
    len: u64,
    key: u64,
    low_bits: u32,
    masks: [u64; 2],
}

impl Permutation {
    pub fn new(len: u64, key: u64) -> Self {
        let bits = (u64::BITS - len.saturating_sub(1).leading_zeros()).max(MIN_BITS);
        let low_bits = bits / 2;
        Self { len, key, low_bits, masks: [(1 << low_bits) - 1, (1 << (bits - low_bits)) - 1] }
    }

    /// The value at `index`, which must be below the length.
    pub fn get(&self, index: u64) -> u64 {
        self.walk(index, 0..ROUNDS, u64::wrapping_add)
    }

    /// The inverse of [`Self::get`].
    pub fn index_of(&self, value: u64) -> u64 {
        self.walk(value, (0..ROUNDS).rev(), u64::wrapping_sub)
    }

    /// Replaces each of `values` by its [`Self::index_of`]. Doing a round for many at once keeps the processor busy.
    pub fn invert(&self, values: &mut [u64]) {
        for values in values.chunks_mut(256) {
            let mut halves = [[0; 256]; 2];
            for (at, value) in values.iter().enumerate() {
                (halves[0][at], halves[1][at]) = (value & self.masks[0], value >> self.low_bits);
            }
            for round in (0..ROUNDS).rev() {
                let [low, high] = &mut halves;
                let (changed, other) = if round & 1 == 0 { (low, high) } else { (high, low) };
                let mask = self.masks[(round & 1) as usize];
                for (half, other) in changed.iter_mut().zip(other) {
                    *half = half.wrapping_sub(scramble(self.key ^ (*other << 8 | round))) & mask;
                }
            }
            for (at, value) in values.iter_mut().enumerate() {
                let index = halves[1][at] << self.low_bits | halves[0][at];
                *value = if index < self.len { index } else { self.index_of(*value) };
            }
        }
    }

    fn walk(
        &self,
        mut x: u64,
        rounds: impl Iterator<Item = u64> + Clone,
        combine: impl Fn(u64, u64) -> u64,
    ) -> u64 {
        assert!(x < self.len, "{x} is outside a permutation of {}", self.len);
        if self.len == 1 {
            return 0;
        }
        loop {
            let mut halves = [x & self.masks[0], x >> self.low_bits];
            for round in rounds.clone() {
                let side = (round & 1) as usize;
                let noise = scramble(self.key ^ (halves[1 - side] << 8 | round));
                halves[side] = combine(halves[side], noise) & self.masks[side];
            }
            x = halves[1] << self.low_bits | halves[0];
            if x < self.len {
                return x;
            }
        }
    }
}
