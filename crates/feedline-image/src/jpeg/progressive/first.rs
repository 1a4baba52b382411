//! Reads a block from a first scan, which holds the high bits of its coefficients.

use super::script::Band;
use crate::jpeg::bits::Bits;
use crate::jpeg::huffman::{Code, Invalid};
use crate::jpeg::idct::Block;

/// The run in the symbol that stands for sixteen zeros. Any other run without a value ends the block.
pub(super) const SIXTEEN_ZEROS: u32 = 15;

/// The next symbol's length, the run of zeros that it stands for, and the size of the value after them.
#[inline(always)]
pub(super) fn peek_symbol(bits: &mut Bits, code: &Code) -> Result<(u32, u32, u32), Invalid> {
    bits.refill();
    let (length, symbol) = code.read(bits.word)?;
    Ok((length, (symbol >> 4).into(), (symbol & 15).into()))
}

/// Consumes an end-of-band symbol, and returns how many blocks after this one it ends too.
#[inline(always)]
pub(super) fn read_end_of_band(bits: &mut Bits, length: u32, run: u32) -> u32 {
    let mask = (1 << run) - 1;
    let blocks = mask + (bits.word.rotate_left(length + run) as u32 & mask);
    bits.consume(length + run);
    blocks
}

/// Reads the difference between a block's DC coefficient and the one before.
#[inline(always)]
pub(super) fn read_dc(bits: &mut Bits, code: &Code) -> Result<i16, Invalid> {
    let (length, 0, size) = peek_symbol(bits, code)? else {
        return Err(Invalid);
    };
    let difference = bits.magnitude(length + size, size);
    bits.consume(length + size);
    Ok(difference)
}

/// Reads a band of AC coefficients, marks those that are not zero in `nonzero`, and stores them in any `block`.
///
/// Returns the number of following blocks whose band is empty.
#[inline(always)]
pub(super) fn read_ac(
    bits: &mut Bits,
    code: &Code,
    band: Band,
    nonzero: &mut u64,
    mut block: Option<&mut Block>,
) -> Result<u32, Invalid> {
    let mut at = band.first;
    while at <= band.last {
        let (length, run, size) = peek_symbol(bits, code)?;
        at += run;
        if size != 0 {
            if at > band.last {
                return Err(Invalid);
            }
            *nonzero |= 1 << at;
            if let Some(block) = &mut block {
                block.0[at as usize % 64] = bits.magnitude(length + size, size) << band.shift;
            }
        } else if run != SIXTEEN_ZEROS {
            return Ok(read_end_of_band(bits, length, run));
        }
        bits.consume(length + size);
        at += 1;
    }
    Ok(0)
}
