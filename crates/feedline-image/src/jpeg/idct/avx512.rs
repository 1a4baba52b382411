//! The inverse DCT with AVX-512. A block fits in two vectors, so one permutation fetches any pair of frequencies.
//!
//! A vector holds its pair twice, for all eight lines, and each half works towards another output.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::constants::{
    Block, COLUMN_BIAS, COLUMN_SHIFT, Quantiser, ROW_BIAS, ROW_SHIFT, Samples, WEIGHTS, ZIGZAG,
};

/// Where [`pass`] leaves an output of a line, among the 64 words of its result.
const fn place(output: usize, line: usize) -> usize {
    let (vector, mirrored) = if output < 4 { (0, output) } else { (1, 7 - output) };
    vector * 32 + mirrored % 2 * 16 + line / 4 * 8 + mirrored / 2 * 4 + line % 4
}

/// For each pass and each pair, the words to fetch: from the zigzag, and then from the first pass's result.
const FETCHES: [[[u16; 32]; 4]; 2] = {
    let mut fetches = [[[0; 32]; 4]; 2];
    let mut at = 0;
    while at < 128 {
        let (pair, word) = (at / 32, at % 32);
        let (frequency, line) = (2 * pair + word % 2, word / 2 % 8);
        fetches[0][pair][word] = ZIGZAG[frequency][line] as u16;
        fetches[1][pair][word] = place(line, frequency) as u16;
        at += 1;
    }
    fetches
};

/// Where each sample lies once the second pass's result has been packed into bytes.
const SAMPLES: [u8; 64] = {
    let mut bytes = [0; 64];
    let mut at = 0;
    while at < 64 {
        let word = place(at % 8, at / 8);
        bytes[at] = (word % 32 / 8 * 16 + word / 32 * 8 + word % 8) as u8;
        at += 1;
    }
    bytes
};

#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
#[inline]
fn pass<const SHIFT: u32>([low, high]: [__m512i; 2], fetches: &[[u16; 32]; 4], bias: i32) -> [__m512i; 2] {
    let pair = |at: usize| _mm512_permutex2var_epi16(low, cast(fetches[at]), high);
    let pairs = [pair(0), pair(1), pair(2), pair(3)];
    // Outputs `at` and `at + 1`, and their mirror images.
    let outputs = |at: usize| {
        let weights = |pair: usize| cast([[WEIGHTS[at][pair]; 8], [WEIGHTS[at + 1][pair]; 8]]);
        let add = |sum, pair: usize| _mm512_dpwssd_epi32(sum, pairs[pair], weights(pair));
        let even = add(add(_mm512_set1_epi32(bias), 0), 1);
        let odd = add(_mm512_madd_epi16(pairs[2], weights(2)), 3);
        (
            _mm512_srai_epi32::<SHIFT>(_mm512_add_epi32(even, odd)),
            _mm512_srai_epi32::<SHIFT>(_mm512_sub_epi32(even, odd)),
        )
    };
    let (first, second) = (outputs(0), outputs(2));
    [_mm512_packs_epi32(first.0, second.0), _mm512_packs_epi32(first.1, second.1)]
}

#[target_feature(enable = "avx512f,avx512bw,avx512vbmi,avx512vnni")]
#[inline]
pub(super) fn transform(block: &Block, quantiser: &Quantiser) -> Samples {
    let [values, factors]: [[__m512i; 2]; 2] = [cast(block.0), cast(*quantiser)];
    let values = [_mm512_mullo_epi16(values[0], factors[0]), _mm512_mullo_epi16(values[1], factors[1])];
    let middle = pass::<{ COLUMN_SHIFT as u32 }>(values, &FETCHES[0], COLUMN_BIAS);
    let [left, right] = pass::<{ ROW_SHIFT as u32 }>(middle, &FETCHES[1], ROW_BIAS);
    cast(_mm512_permutexvar_epi8(cast(SAMPLES), _mm512_packus_epi16(left, right)))
}
