//! The inverse DCT in plain Rust.

use std::array::from_fn;

use super::constants::{
    Block, COLUMN_BIAS, COLUMN_SHIFT, Quantiser, ROW_BIAS, ROW_SHIFT, Samples, WEIGHTS, ZIGZAG,
};

pub(super) fn transform(block: &Block, quantiser: &Quantiser) -> Samples {
    let values: [i16; 64] = from_fn(|at| block.0[at].wrapping_mul(quantiser[at]));
    let middle = pass(&ZIGZAG.map(|row| row.map(|at| values[at])), COLUMN_BIAS, COLUMN_SHIFT);
    let columns = pass(&from_fn(|column| from_fn(|y| middle[y][column])), ROW_BIAS, ROW_SHIFT);
    from_fn(|y| columns.map(|column| column[y].clamp(0, 255) as u8))
}

/// Eight transforms side by side, which the compiler turns into vector instructions.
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
