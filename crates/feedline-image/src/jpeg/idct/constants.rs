//! The layout of a block and the transform's weights, which all versions share.
//!
//! Each pass splits into even and odd frequencies. They are taken in pairs, which suits a multiply-and-add instruction.

/// A block's quantised coefficients, in zigzag order.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Block(pub [i16; 64]);

impl Block {
    pub const ZERO: Self = Self([0; 64]);
}

/// A quantisation table, in zigzag order.
pub(crate) type Quantiser = [i16; 64];

/// A block's samples, row by row.
pub(super) type Samples = [[u8; 8]; 8];

/// The frequencies, in the order in which they are paired.
pub(super) const PAIRED: [usize; 8] = [0, 4, 2, 6, 1, 3, 5, 7];

/// Each pair's weights in the first four outputs, scaled by 2^13. The last four mirror them.
pub(super) const WEIGHTS: [[[i16; 2]; 4]; 4] = [
    [[8192, 8192], [10703, 4433], [11363, 9633], [6437, 2260]],
    [[8192, -8192], [4433, -10704], [9633, -2259], [-11362, -6436]],
    [[8192, -8192], [-4433, 10704], [6437, -11362], [2261, 9633]],
    [[8192, 8192], [-10703, -4433], [2260, -6436], [9633, -11363]],
];

/// The bits dropped after the columns and after the rows.
pub(super) const COLUMN_SHIFT: i32 = 11;
pub(super) const ROW_SHIFT: i32 = 18;
pub(super) const COLUMN_BIAS: i32 = 1 << (COLUMN_SHIFT - 1);
/// Rounds, and moves the result up to 0..255.
pub(super) const ROW_BIAS: i32 = 257 << (ROW_SHIFT - 1);

/// The zigzag index of the coefficient in each row and column, both counted in [`PAIRED`] order.
pub(super) const ZIGZAG: [[usize; 8]; 8] = {
    let mut indices = [[0; 8]; 8];
    let mut at = 0;
    while at < 64 {
        let (row, column) = (PAIRED[at / 8], PAIRED[at % 8]);
        // The zigzag runs down odd diagonals and up even ones, and its second half mirrors its first.
        let is_late = row + column > 7;
        let (row, column) = if is_late { (7 - row, 7 - column) } else { (row, column) };
        let diagonal = row + column;
        let index = diagonal * (diagonal + 1) / 2 + if diagonal % 2 == 1 { row } else { column };
        indices[at / 8][at % 8] = if is_late { 63 - index } else { index };
        at += 1;
    }
    indices
};
