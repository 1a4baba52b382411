//! The inverse DCT with NEON. A vector holds one frequency for all eight lines.

use std::arch::aarch64::*;
use std::array::from_fn;

use bytemuck::cast;

use super::constants::{Block, COLUMN_BIAS, COLUMN_SHIFT, ROW_BIAS, ROW_SHIFT, Samples, WEIGHTS, ZIGZAG};

type Lines = [int16x8_t; 8];

/// For each row, the bytes of the zigzag that hold its coefficients.
const PICKS: [[[u8; 2]; 8]; 8] = {
    let mut picks = [[[0; 2]; 8]; 8];
    let mut at = 0;
    while at < 64 {
        let byte = 2 * ZIGZAG[at / 8][at % 8] as u8;
        picks[at / 8][at % 8] = [byte, byte + 1];
        at += 1;
    }
    picks
};

/// Takes the coefficients out of zigzag order, into a vector for each row.
#[target_feature(enable = "neon")]
#[inline]
pub(super) fn unzigzag(values: &[i16; 64]) -> Lines {
    let [early, late]: [uint8x16x4_t; 2] = cast(*values);
    PICKS.map(|picks| {
        // A lookup reaches 64 bytes, and passes over the picks that lie beyond them.
        let picks = cast(picks);
        cast(vqtbx4q_u8(vqtbl4q_u8(early, picks), late, vsubq_u8(picks, vdupq_n_u8(64))))
    })
}

#[target_feature(enable = "neon")]
#[inline]
fn pass<const SHIFT: i32>(input: Lines, bias: i32) -> Lines {
    let mut output = input;
    for (at, weights) in WEIGHTS.iter().enumerate() {
        let sums = |start: i32, from: usize| {
            (from..from + 4).fold([vdupq_n_s32(start); 2], |[low, high], frequency| {
                let (values, weight) = (input[frequency], weights[frequency / 2][frequency % 2]);
                [vmlal_n_s16(low, vget_low_s16(values), weight), vmlal_high_n_s16(high, values, weight)]
            })
        };
        let (even, odd) = (sums(bias, 0), sums(0, 4));
        let narrow = |[low, high]: [int32x4_t; 2]| {
            vqmovn_high_s32(vqmovn_s32(vshrq_n_s32::<SHIFT>(low)), vshrq_n_s32::<SHIFT>(high))
        };
        output[at] = narrow(from_fn(|half| vaddq_s32(even[half], odd[half])));
        output[7 - at] = narrow(from_fn(|half| vsubq_s32(even[half], odd[half])));
    }
    output
}

/// Three perfect shuffles of 64 items swap their rows and columns.
#[target_feature(enable = "neon")]
#[inline]
fn transpose(lines: Lines) -> Lines {
    let shuffle = |lines: Lines| {
        from_fn(|at| {
            let (a, b) = (lines[at / 2], lines[at / 2 + 4]);
            if at % 2 == 0 { vzip1q_s16(a, b) } else { vzip2q_s16(a, b) }
        })
    };
    shuffle(shuffle(shuffle(lines)))
}

/// `quantiser` has been through [`unzigzag`].
#[target_feature(enable = "neon")]
#[inline]
pub(super) fn transform(block: &Block, quantiser: &Lines) -> Samples {
    let values = unzigzag(&block.0);
    let rows = pass::<COLUMN_SHIFT>(from_fn(|at| vmulq_s16(values[at], quantiser[at])), COLUMN_BIAS);
    let columns = pass::<ROW_SHIFT>(transpose(rows), ROW_BIAS);
    transpose(columns).map(|row| cast(vqmovun_s16(row)))
}
