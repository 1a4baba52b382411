//! The inverse DCT with AVX2. A vector holds one pair of frequencies for all eight lines.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::constants::{Block, COLUMN_BIAS, COLUMN_SHIFT, ROW_BIAS, ROW_SHIFT, Samples, WEIGHTS, ZIGZAG};

/// For each pair of rows, the byte shuffles that pick its coefficients out of each eighth of the zigzag.
const PICKS: [[[[u8; 2]; 16]; 8]; 4] = {
    let mut picks = [[[[0x80; 2]; 16]; 8]; 4];
    let mut at = 0;
    while at < 64 {
        let (row, column) = (at / 8, at % 8);
        let (eighth, byte) = (ZIGZAG[row][column] / 8, (ZIGZAG[row][column] % 8 * 2) as u8);
        picks[row / 2][eighth][column * 2 + row % 2] = [byte, byte + 1];
        at += 1;
    }
    picks
};

/// Takes the coefficients out of zigzag order, into a vector for each pair of rows.
#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn unzigzag(values: &[i16; 64]) -> [__m256i; 4] {
    let mut pairs = [_mm256_setzero_si256(); 4];
    for (at, &eighth) in values.as_chunks::<8>().0.iter().enumerate() {
        let eighth = _mm256_broadcastsi128_si256(cast(eighth));
        for (pair, picks) in pairs.iter_mut().zip(PICKS) {
            *pair = _mm256_or_si256(*pair, _mm256_shuffle_epi8(eighth, cast(picks[at])));
        }
    }
    pairs
}

/// One pass over eight lines. Returns outputs (0, 1), (2, 3), (4, 5) and (6, 7), each two packed in one vector.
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

/// `quantiser` has been through [`unzigzag`].
#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn transform(block: &Block, quantiser: &[__m256i; 4]) -> Samples {
    let values = unzigzag(&block.0);
    let pair = |at: usize| _mm256_mullo_epi16(values[at], quantiser[at]);
    let rows = pass::<COLUMN_SHIFT>([pair(0), pair(1), pair(2), pair(3)], COLUMN_BIAS);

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
    [y0, y1, y2, y3, y4, y5, y6, y7]
}
