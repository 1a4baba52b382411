//! Reads a block from a refinement scan, which adds one bit to each coefficient of a band.
//!
//! A symbol gives a run of coefficients that are still zero, and the sign of the one after them, which
//! becomes 1 or -1. Each older coefficient that the run passes then has a correction bit. So the length of
//! a symbol depends on which coefficients are zero, and on nothing else about them.

use super::first::{SIXTEEN_ZEROS, peek_symbol, read_end_of_band};
use super::script::Band;
use crate::jpeg::bits::Bits;
use crate::jpeg::huffman::{Code, Invalid};
use crate::jpeg::idct::Block;

/// The most correction bits that fit in a refill, after a code and a sign.
const AT_ONCE: u32 = 56 - 16 - 1;
const EACH_BYTE: u64 = u64::MAX / 255;

/// For each byte, and each of its zero bits from the lowest: the number of ones below that bit.
static ONES_BELOW_ZEROS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut at = 0;
    while at < 256 * 8 {
        let (byte, bit) = (at / 8, at % 8);
        let ones = (byte & ((1 << bit) - 1) as usize).count_ones() as usize;
        if byte >> bit & 1 == 0 {
            table[byte][bit - ones] = ones as u8;
        }
        at += 1;
    }
    table
};

/// For each byte of a mask of older coefficients, and each of those: the correction bit that belongs to it.
static SELECTORS: [[i16; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut at = 0;
    while at < 256 * 8 {
        let from_here: usize = (at / 8) >> (at % 8);
        table[at / 8][at % 8] = (from_here as i16 & 1) << (from_here >> 1).count_ones();
        at += 1;
    }
    table
};

/// For each zero of a band, the number of older coefficients before it. With this, a run is crossed in one step.
pub(super) struct Ranks([u8; 128]);

impl Ranks {
    pub fn new() -> Self {
        Self([0; 128])
    }

    /// Ranks the zero bits of `mask`, and returns its number of ones.
    #[inline(always)]
    fn fill(&mut self, mask: u64) -> u32 {
        let mut ones = 0;
        for (at, byte) in mask.to_le_bytes().into_iter().enumerate() {
            let ranks = u64::from_ne_bytes(ONES_BELOW_ZEROS[usize::from(byte)]) + u64::from(ones) * EACH_BYTE;
            self.0[(8 * at - ones as usize) % 64..][..8].copy_from_slice(&ranks.to_ne_bytes());
            ones += byte.count_ones();
        }
        ones
    }
}

/// A block's correction bits so far, with the latest as the lowest.
struct Corrections(u64);

impl Corrections {
    /// Consumes `skip` bits, and then takes `count` correction bits. The reader must have been refilled.
    #[inline(always)]
    fn read(&mut self, bits: &mut Bits, mut skip: u32, mut count: u32) {
        let mut take = |bits: &mut Bits, skip: u32, count: u32| {
            self.0 = self.0 << count | bits.word.rotate_left(skip + count) & ((1 << count) - 1);
            bits.consume(skip + count);
        };
        if count > AT_ONCE {
            take(bits, skip, AT_ONCE);
            bits.refill();
            (skip, count) = (0, count - AT_ONCE);
        }
        take(bits, skip, count);
    }

    /// Moves each coefficient in `older` away from zero, if its bit is set.
    #[inline(always)]
    fn apply(mut self, older: u64, shift: u32, block: &mut Block) {
        // The latest bits belong to the highest coefficients.
        for (values, byte) in block.0.as_chunks_mut::<8>().0.iter_mut().zip(older.to_le_bytes()).rev() {
            for (value, selector) in values.iter_mut().zip(SELECTORS[usize::from(byte)]) {
                let (step, sign) = (if self.0 as i16 & selector == 0 { 0 } else { 1 << shift }, *value >> 15);
                *value = value.wrapping_add((step ^ sign) - sign);
            }
            self.0 >>= byte.count_ones();
        }
    }
}

/// Reads a block, marks its new coefficients in `nonzero`, and updates any `block`.
///
/// Returns the number of following blocks that have no new coefficient.
#[inline(always)]
pub(super) fn read_block(
    bits: &mut Bits,
    code: &Code,
    band: Band,
    ranks: &mut Ranks,
    nonzero: &mut u64,
    mut block: Option<&mut Block>,
) -> Result<u32, Invalid> {
    let older = *nonzero & band.mask();
    let count = ranks.fill(older >> band.first);
    let zeros = band.last + 1 - band.first - count;
    // The next zero's number, and how many older coefficients have had their bits.
    let (mut zero, mut passed, mut corrections) = (0, 0, Corrections(0));
    let following = loop {
        let (length, run, size) = peek_symbol(bits, code)?;
        if size == 0 && run != SIXTEEN_ZEROS {
            break read_end_of_band(bits, length, run);
        }
        zero += run;
        if zero >= zeros || size > 1 {
            // As in a first scan, sixteen zeros may reach past the band.
            bits.consume(length);
            break if size == 0 { 0 } else { return Err(Invalid) };
        }
        let rank = u32::from(ranks.0[zero as usize % 128]);
        let at = band.first + zero + rank;
        *nonzero |= u64::from(size) << at;
        if let Some(block) = &mut block {
            let sign = (bits.word << length >> 63) as i16;
            block.0[at as usize % 64] = (2 * sign - 1) * (size << band.shift) as i16;
        }
        corrections.read(bits, length + size, rank - passed);
        (zero, passed) = (zero + 1, rank);
        if at == band.last {
            break 0;
        }
    };
    bits.refill();
    corrections.read(bits, 0, count - passed);
    if let Some(block) = block {
        corrections.apply(older, band.shift, block);
    }
    Ok(following)
}

/// Reads a block that has no new coefficient, and so has only correction bits.
#[inline(always)]
pub(super) fn read_corrections(bits: &mut Bits, band: Band, nonzero: u64, block: Option<&mut Block>) {
    let (older, mut corrections) = (nonzero & band.mask(), Corrections(0));
    bits.refill();
    corrections.read(bits, 0, older.count_ones());
    if let Some(block) = block {
        corrections.apply(older, band.shift, block);
    }
}
