//! The inverse DCT, with the arithmetic of libjpeg's accurate integer method and so its exact results.
//!
//! Each pass splits into even and odd frequencies. Taking them in pairs suits x86's multiply-and-add,
//! so a block is stored as four groups of eight such pairs, and the Huffman decoder writes it that way.

/// The frequencies that are multiplied together.
const PAIRS: [[usize; 2]; 4] = [[0, 4], [2, 6], [1, 3], [5, 7]];

/// Each pair's weights in the first four outputs, scaled by 2^13. The last four mirror them.
const WEIGHTS: [[[i16; 2]; 4]; 4] = [
    [[8192, 8192], [10703, 4433], [11363, 9633], [6437, 2260]],
    [[8192, -8192], [4433, -10704], [9633, -2259], [-11362, -6436]],
    [[8192, -8192], [-4433, 10704], [6437, -11362], [2261, 9633]],
    [[8192, 8192], [-10703, -4433], [2260, -6436], [9633, -11363]],
];

/// The bits dropped after the columns and after the rows.
const COLUMN_SHIFT: i32 = 11;
const ROW_SHIFT: i32 = 18;
const COLUMN_BIAS: i32 = 1 << (COLUMN_SHIFT - 1);
/// Rounds, and moves the result up to 0..255.
const ROW_BIAS: i32 = 257 << (ROW_SHIFT - 1);

/// A block's coefficients, in the first 64 entries. The rest absorb out-of-range writes, which saves a branch.
#[repr(align(32))]
pub(super) struct Block(pub [i16; 128]);

pub(super) type Quantiser = [i16; 64];

/// The index in a [`Block`] for each zigzag index. Indices past the last coefficient map to a spare entry.
pub(super) const ZIGZAG_TO_BLOCK: [u8; 256] = {
    let mut rank = [0; 8];
    let mut at = 0;
    while at < 8 {
        rank[PAIRS[at / 2][at % 2]] = at;
        at += 1;
    }
    let mut places = [64; 256];
    let (mut zigzag, mut diagonal) = (0, 0);
    while diagonal < 15 {
        let mut along = 0;
        while along <= diagonal {
            let row = if diagonal % 2 == 1 { along } else { diagonal - along };
            if row < 8 && diagonal - row < 8 {
                places[zigzag] = (rank[row] / 2 * 16 + rank[diagonal - row] * 2 + rank[row] % 2) as u8;
                zigzag += 1;
            }
            along += 1;
        }
        diagonal += 1;
    }
    places
};

/// Writes the block's 8x8 samples at the start of `out`, and clears the block.
#[inline(always)]
pub(super) fn inverse(block: &mut Block, quantiser: &Quantiser, out: &mut [u8], stride: usize) {
    #[cfg(target_arch = "x86_64")]
    if crate::simd::level() >= crate::simd::Level::Avx2 {
        // SAFETY: the processor supports the features of its level.
        return unsafe { avx2::inverse(block, quantiser, out, stride) };
    }
    portable(block, quantiser, out, stride);
}

/// The mean of a block's samples, from its first coefficient alone.
#[inline(always)]
pub(super) fn mean(dc: i16, quantiser: &Quantiser) -> u8 {
    (((i32::from(dc) * i32::from(quantiser[0]) + 4) >> 3) + 128).clamp(0, 255) as u8
}

/// Like [`inverse`], but averages the 8x8 samples down to `SIDE` by `SIDE`.
#[inline(always)]
pub(super) fn reduced<const SIDE: usize>(
    block: &mut Block,
    quantiser: &Quantiser,
    out: &mut [u8],
    stride: usize,
) {
    const EVEN: u64 = 0x00ff_00ff_00ff_00ff;
    let mut samples = [0; 64];
    inverse(block, quantiser, &mut samples, 8);
    for (y, rows) in samples.as_chunks().0.chunks_exact(8 / SIDE).enumerate() {
        // Four 16-bit sums packed in one word, each over two columns.
        let sums: u64 =
            rows.iter().map(|&row| u64::from_le_bytes(row)).map(|row| (row & EVEN) + (row >> 8 & EVEN)).sum();
        let means = match SIDE {
            4 => (sums + 0x0002_0002_0002_0002) >> 2,
            _ => (sums + (sums >> 16) + 0x0000_0008_0000_0008) >> 4,
        };
        out[y * stride..][..SIDE]
            .copy_from_slice(&std::array::from_fn::<_, SIDE, _>(|x| (means >> (x * 64 / SIDE)) as u8));
    }
}

/// The version without AVX2. It wraps and saturates just where that one does, so that even damaged files
/// decode alike.
fn portable(block: &mut Block, quantiser: &Quantiser, out: &mut [u8], stride: usize) {
    // Eight transforms side by side, which the compiler turns into vector instructions.
    fn pass(input: &[[i16; 8]; 8], bias: i32, shift: i32) -> [[i16; 8]; 8] {
        let mut output = [[0; 8]; 8];
        for (at, weights) in WEIGHTS.iter().enumerate() {
            for lane in 0..8 {
                let product = |at: usize| i32::from(input[at][lane]) * i32::from(weights[at / 2][at % 2]);
                let sum = |from: usize| (from..from + 4).fold(0i32, |sum, at| sum.wrapping_add(product(at)));
                let (even, odd) = (sum(0).wrapping_add(bias), sum(4));
                let narrow = |value: i32| (value >> shift).clamp(i16::MIN.into(), i16::MAX.into()) as i16;
                output[at][lane] = narrow(even.wrapping_add(odd));
                output[7 - at][lane] = narrow(even.wrapping_sub(odd));
            }
        }
        output
    }
    let columns = std::array::from_fn(|row| {
        std::array::from_fn(|column| {
            let at = row / 2 * 16 + column * 2 + row % 2;
            block.0[at].wrapping_mul(quantiser[at])
        })
    });
    block.0[..64].fill(0);
    let middle = pass(&columns, COLUMN_BIAS, COLUMN_SHIFT);
    let samples =
        pass(&std::array::from_fn(|column| std::array::from_fn(|y| middle[y][column])), ROW_BIAS, ROW_SHIFT);
    for y in 0..8 {
        out[y * stride..][..8].copy_from_slice(&samples.map(|column| column[y].clamp(0, 255) as u8));
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Block, COLUMN_BIAS, COLUMN_SHIFT, Quantiser, ROW_BIAS, ROW_SHIFT, WEIGHTS};

    /// One pass over eight lines. Returns outputs (0, 1), (2, 3), (4, 5) and (6, 7), each pair packed in one
    /// vector.
    #[target_feature(enable = "avx2")]
    #[inline]
    fn pass<const SHIFT: i32>(pairs: [__m256i; 4], bias: i32) -> [__m256i; 4] {
        let mut out = [_mm256_setzero_si256(); 8];
        for (at, weights) in WEIGHTS.iter().enumerate() {
            let product = |pair: usize| _mm256_madd_epi16(pairs[pair], cast([weights[pair]; 8]));
            let even = _mm256_add_epi32(_mm256_add_epi32(product(0), _mm256_set1_epi32(bias)), product(1));
            let odd = _mm256_add_epi32(product(2), product(3));
            out[at] = _mm256_srai_epi32::<SHIFT>(_mm256_add_epi32(even, odd));
            out[7 - at] = _mm256_srai_epi32::<SHIFT>(_mm256_sub_epi32(even, odd));
        }
        let pack = |at: usize| _mm256_packs_epi32(out[at], out[at + 1]);
        [pack(0), pack(2), pack(4), pack(6)]
    }

    #[target_feature(enable = "avx2")]
    #[inline]
    pub fn inverse(block: &mut Block, quantiser: &Quantiser, out: &mut [u8], stride: usize) {
        let group = |at: usize| {
            let load = |values: &[i16]| cast::<[i16; 16], __m256i>(values.as_chunks().0[at]);
            _mm256_mullo_epi16(load(&block.0), load(quantiser))
        };
        let rows = pass::<COLUMN_SHIFT>([group(0), group(1), group(2), group(3)], COLUMN_BIAS);
        block.0[..64].fill(0);

        // Transposes pairs of columns: each vector held two rows, and will hold all eight rows of one pair.
        let gather = |a: __m256i, b: __m256i| -> [__m256i; 2] {
            let (a, b) = (cast(a), cast(b));
            [cast(_mm256_shuffle_ps::<0x88>(a, b)), cast(_mm256_shuffle_ps::<0xdd>(a, b))]
        };
        let (upper, lower) = (gather(rows[0], rows[1]), gather(rows[2], rows[3]));
        let pairs = [
            _mm256_permute2x128_si256::<0x20>(upper[0], lower[0]),
            _mm256_permute2x128_si256::<0x20>(upper[1], lower[1]),
            _mm256_permute2x128_si256::<0x31>(upper[0], lower[0]),
            _mm256_permute2x128_si256::<0x31>(upper[1], lower[1]),
        ];
        let columns = pass::<ROW_SHIFT>(pairs, ROW_BIAS);

        let transpose = cast([[0u8, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]; 2]);
        let left = _mm256_shuffle_epi8(_mm256_packus_epi16(columns[0], columns[1]), transpose);
        let right = _mm256_shuffle_epi8(_mm256_packus_epi16(columns[2], columns[3]), transpose);
        let [y0, y1, y4, y5]: [[u8; 8]; 4] = cast(_mm256_unpacklo_epi32(left, right));
        let [y2, y3, y6, y7]: [[u8; 8]; 4] = cast(_mm256_unpackhi_epi32(left, right));
        for (y, row) in [y0, y1, y2, y3, y4, y5, y6, y7].iter().enumerate() {
            out[y * stride..][..8].copy_from_slice(row);
        }
    }
}

#[cfg(test)]
mod tests {
    use feedline_order::Rng;

    use super::*;

    #[test]
    fn every_instruction_set_gives_the_same_samples() {
        let mut rng = Rng::new(0);
        for round in 0..20_000 {
            let range = 1 << (round % 16 + 1);
            let values: [i16; 128] =
                std::array::from_fn(|_| (rng.below(range) as i64 - range as i64 / 2) as i16);
            let quantiser = std::array::from_fn(|_| 1 + rng.below(1 + round % 40) as i16);
            crate::simd::testing::same_at_every_level(|| {
                let mut samples = [0; 64];
                inverse(&mut Block(values), &quantiser, &mut samples, 8);
                samples
            });
        }
    }
}
