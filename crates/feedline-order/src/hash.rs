//! Derives the keys of the shuffles, and generates seeded random numbers.

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// What a key is for. It is hashed in first, so that different purposes never share a key.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Line = 1,
    Piece = 2,
    Round = 3,
    Phase = 4,
    Quota = 5,
    Augment = 6,
    Substitute = 7,
    Split = 8,
    Step = 9,
    Bucket = 10,
    Turn = 11,
    Packing = 12,
    Change = 13,
}

/// SplitMix64's finaliser: a bijection in which every input bit reaches every output bit.
#[inline]
pub(crate) fn scramble(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Hashes a tuple. Unlike `seed + epoch`, it gives neighbouring tuples unrelated results.
pub fn hash(words: &[u64]) -> u64 {
    words.iter().fold(0, |state, &word| hash_next(state, word))
}

/// The hash of a tuple with one more `word`, given that of the tuple so far.
#[inline]
pub fn hash_next(state: u64, word: u64) -> u64 {
    scramble(state.wrapping_add(GOLDEN) ^ word)
}

/// A small seeded generator (SplitMix64).
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN);
        scramble(self.0)
    }

    /// Uniform in `0..bound`.
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.bits()) * u128::from(bound)) >> 64) as u64
    }

    /// An index of `weights`, in proportion to them. At least one must be above 0.
    pub fn weighted(&mut self, weights: &[f64]) -> usize {
        let mut left = self.between(0.0, weights.iter().sum());
        let is_reached = |&weight: &f64| {
            left -= weight;
            left < 0.0
        };
        weights.iter().position(is_reached).or(weights.iter().rposition(|&weight| weight > 0.0)).unwrap_or(0)
    }

    /// Uniform in `low..high`.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.bits() >> 11) as f64 / (1u64 << 53) as f64)
    }
}
