//! The hash of NumPy's `SeedSequence`, which costs ten microseconds for each sample when NumPy computes it.
//!
//! NumPy promises that it will never change.

/// A multiplicative hash whose factor moves on with each word.
struct Hasher {
    factor: u32,
    step: u32,
}

impl Hasher {
    fn hash(&mut self, word: u32) -> u32 {
        let before = self.factor;
        self.factor = before.wrapping_mul(self.step);
        fold((word ^ before).wrapping_mul(self.factor))
    }
}

fn fold(word: u32) -> u32 {
    word ^ (word >> 16)
}

/// What `SeedSequence([first, second, seed]).generate_state(4, uint64)` returns, and so what seeds a `PCG64`.
pub fn pcg64_seed(first: u32, second: u32, seed: u64) -> [u64; 4] {
    let mut hasher = Hasher { factor: 0x43b0_d7e5, step: 0x931e_8875 };
    let mut pool = [first, second, seed as u32, (seed >> 32) as u32].map(|word| hasher.hash(word));
    for from in 0..pool.len() {
        for to in (0..4).filter(|&to| to != from) {
            let other = hasher.hash(pool[from]).wrapping_mul(0x4973_f715);
            pool[to] = fold(pool[to].wrapping_mul(0xca01_f9dd).wrapping_sub(other));
        }
    }
    let mut hasher = Hasher { factor: 0x8b51_f9dd, step: 0x58f3_8ded };
    [0, 2, 0, 2].map(|at| u64::from(hasher.hash(pool[at])) | u64::from(hasher.hash(pool[at + 1])) << 32)
}
