//! Builds look-up tables whose entries each decode a few Huffman symbols, values included.

use crate::jpeg::huffman::{Canonical, Codeword};

/// How many coefficients may come before a step's last symbol.
pub(super) const LEADING: usize = 4;
/// The advance of the end-of-block symbol. It is further than any run of zeros can overshoot a block.
pub(super) const END_OF_BLOCK: usize = 96;
/// The most bits that a step in a table takes.
pub(super) const MAX_BITS: u32 = 22;

/// What the upcoming bits mean: some small coefficients, and then one symbol of any size.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C, align(8))]
pub(super) struct Step {
    /// The number of bits, the last symbol's magnitude included. Zero where the table has no answer.
    pub bits: u8,
    /// How far the symbols move along the block. The last one's value belongs at the end of that move.
    pub advance: u8,
    /// Added to the step's bits, this gives the last value. It cancels the known bits and applies the sign.
    pub bias: i16,
    /// The coefficients before the last symbol, and then zeros.
    pub leading: [i8; LEADING],
}

/// Whether a table codes DC differences, or runs of zeros and AC coefficients.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Dc,
    Ac,
}

/// How far `symbol` moves along the block, and how many bits of magnitude follow it.
fn advance_and_size(class: Class, symbol: u8) -> (usize, u32) {
    let (zeros, size) = (usize::from(symbol >> 4), u32::from(symbol & 15));
    (if class == Class::Ac && size == 0 && zeros != 15 { END_OF_BLOCK } else { zeros + 1 }, size)
}

/// The bias for a magnitude of `size` bits that follows the bits `known`. A magnitude that starts with 0 is negative.
fn bias(known: u32, size: u32, is_negative: bool) -> i16 {
    (u32::from(is_negative) * ((1 << size) - 1) + (known << size)).wrapping_neg() as i16
}

impl Step {
    /// The last symbol's value, given the upcoming bits.
    #[inline(always)]
    pub fn value(self, window: u64) -> i16 {
        (window.wrapping_shr(u32::from(self.bits).wrapping_neg()) as i16).wrapping_add(self.bias)
    }

    /// The step for one symbol, found without a table. It has no bits if the upcoming ones are no code.
    #[cold]
    pub fn search(code: &Canonical, class: Class, window: u64) -> Self {
        code.search(window).map_or(Self::default(), |Codeword { code, length, symbol }| {
            let (advance, size) = advance_and_size(class, symbol);
            let bias = bias(code, size, (window << length) >> 63 == 0);
            Self { bits: (length + size) as u8, advance: advance as u8, bias, leading: [0; LEADING] }
        })
    }
}

/// Fills `table`, whose length is a power of two, with steps of one symbol each.
pub(super) fn fill_single(table: &mut [Step], code: &Canonical, class: Class) {
    table.fill(Step::default());
    fill(table, &code.codewords(), class, Step::default(), 0, 0);
}

/// Fills `table` with steps of as many AC symbols as its index reveals.
pub(super) fn fill_multiple(table: &mut [Step], code: &Canonical) {
    table.fill(Step::default());
    fill(table, &code.codewords(), Class::Ac, Step::default(), 0, LEADING);
}

/// Extends `before`, whose bits are `known` and whose entries are `span`, by each symbol that fits.
///
/// Recurses for the symbols that can join the first `leading` coefficients.
fn fill(span: &mut [Step], codewords: &[Codeword], class: Class, before: Step, known: u32, leading: usize) {
    let width = span.len().ilog2();
    for &Codeword { code, length, symbol } in codewords.iter().take_while(|word| word.length <= width) {
        let (advance, size) = advance_and_size(class, symbol);
        let (advance, bits) = (usize::from(before.advance) + advance, u32::from(before.bits) + length + size);
        // The index must hold the magnitude's first bit too, which gives the sign.
        if bits > MAX_BITS || (size > 0 && length == width) {
            continue;
        }
        let (known, spare) = (known << length | code, width - length);
        let span = &mut span[(code as usize) << spare..][..1 << spare];
        let step = |is_negative| Step {
            bits: bits as u8,
            advance: advance as u8,
            bias: bias(known, size, is_negative),
            leading: before.leading,
        };
        let (negative, positive) = span.split_at_mut(span.len() / 2);
        negative.fill(step(true));
        positive.fill(step(false));

        if advance <= leading && size < 8 && size + codewords[0].length <= spare {
            for (magnitude, span) in (0..).zip(span.chunks_exact_mut(1 << (spare - size))) {
                let (mut step, known) = (span[0], known << size | magnitude);
                step.leading[advance - 1] = (known as i16).wrapping_add(step.bias) as i8;
                fill(span, codewords, class, step, known, leading);
            }
        }
    }
}
