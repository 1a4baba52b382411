//! The identity of a run of samples, which a saved state is checked against.

use feedline_core::leb128::{put, put_bytes};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// The size of a tar's headers, and the multiple that its members are padded to.
pub const TAR_BLOCK: u64 = 512;

/// The bytes that a member of `size` takes in a plain tar. Measuring every format so gives the same data the same order.
pub fn tar_bytes(size: u64) -> u64 {
    TAR_BLOCK + size.next_multiple_of(TAR_BLOCK)
}

/// A polynomial hash of a run of samples. The digests of two runs combine into that of both, so it does not depend
/// on where shards begin and end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub sum: u64,
    pub power: u64,
}

/// The digest of no samples.
impl Default for Digest {
    fn default() -> Self {
        Self { sum: 0, power: 1 }
    }
}

impl Digest {
    const PRIME: u64 = (1 << 61) - 1;

    pub fn hash(bytes: &[u8]) -> Self {
        Self { sum: xxh3_64(bytes) >> 4, power: 0x0d6e_8feb_8666_5fd9 }
    }

    /// The digest of one sample, from its key and its members' names and sizes.
    pub fn hash_sample<'a>(
        key: &[u8],
        members: impl Iterator<Item = (&'a str, u64)>,
        scratch: &mut Vec<u8>,
    ) -> Self {
        scratch.clear();
        put_bytes(scratch, key);
        for (name, size) in members {
            put_bytes(scratch, name.as_bytes());
            put(scratch, size);
        }
        Self::hash(scratch)
    }

    /// The digest of this run followed by `next`.
    pub fn then(self, next: Self) -> Self {
        // 2^61 is 1 modulo the prime, so the high bits fold onto the low ones with no division.
        let fold = |wide: u128| (wide & u128::from(Self::PRIME)) + (wide >> 61);
        let step = |a: u64, add: u64| {
            fold(fold(u128::from(a) * u128::from(next.power) + u128::from(add))) as u64 % Self::PRIME
        };
        Self { sum: step(self.sum, next.sum), power: step(self.power, 0) }
    }
}
