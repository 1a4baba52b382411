//! Builds look-up tables whose entries each decode a few Huffman symbols, values included.

use crate::jpeg::huffman::{Canonical, Codeword};

/// How many coefficients may come before a step's last symbol.
pub(super) const LEADING: usize = 4;
/// The advance of the end-of-block symbol. It is further than any run of zeros can overshoot a block.
pub(super) const END_OF_BLOCK: usize = 96;
/// Nearly every AC code that is too long for a table's index starts with this many ones. They are a step of their own.
pub(super) const PREFIX_BITS: u32 = 7;
/// The advance of that step. It is further than the end of a block leads.
pub(super) const AFTER_PREFIX: usize = END_OF_BLOCK + 64;
/// The most bits that a step in a table takes.
pub(super) const MAX_BITS: u32 = 19;

/// How far a step goes.
#[derive(Clone, Copy, Default)]
pub(super) struct Moves {
    /// The number of bits, the last symbol's magnitude included. Zero where the table has no answer.
    pub bits: u8,
    /// How far the symbols move along the block. The last one's value belongs at the end of that move.
    pub advance: u8,
}

/// What the upcoming bits mean: some small coefficients, and then one symbol of any size.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub(super) struct Step {
    /// The coefficients before the last symbol, and then zeros.
    leading: [i8; LEADING],
    pub moves: Moves,
    /// Added to the step's bits, this gives the last value. It cancels the known bits and applies the sign.
    bias: i16,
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

/// What is left of `word` after its first `skipped` bits.
fn rest_of(word: Codeword, skipped: u32) -> Codeword {
    let length = word.length - skipped;
    Codeword { code: word.code & ((1 << length) - 1), length, symbol: word.symbol }
}

impl Step {
    fn new(bits: u32, advance: usize, bias: i16, leading: [i8; LEADING]) -> Self {
        Self { leading, moves: Moves { bits: bits as u8, advance: advance as u8 }, bias }
    }

    /// The last symbol's value, given the upcoming bits.
    #[inline(always)]
    pub fn value(&self, window: u64) -> i16 {
        (window.wrapping_shr(u32::from(self.moves.bits).wrapping_neg()) as i16).wrapping_add(self.bias)
    }

    #[inline(always)]
    pub fn widened_leading(&self) -> [i16; LEADING] {
        // The compiler would widen them one by one.
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE2, and a step has the eight bytes that are read.
        return unsafe {
            use std::arch::x86_64::*;
            let bytes = _mm_loadl_epi64(std::ptr::from_ref(self).cast());
            bytemuck::cast(_mm_cvtsi128_si64(_mm_srai_epi16::<8>(_mm_unpacklo_epi8(bytes, bytes))))
        };
        #[cfg(not(target_arch = "x86_64"))]
        self.leading.map(i16::from)
    }

    /// The step for one symbol, found without a table. It has no bits if the upcoming ones are no code.
    ///
    /// `skipped` ones of the code came before `window`.
    #[cold]
    pub fn search(code: &Canonical, class: Class, window: u64, skipped: u32) -> Self {
        code.search(!(!window >> skipped)).map_or(Self::default(), |word| {
            let Codeword { code, length, symbol } = rest_of(word, skipped);
            let (advance, size) = advance_and_size(class, symbol);
            Self::new(length + size, advance, bias(code, size, (window << length) >> 63 == 0), [0; LEADING])
        })
    }
}

/// Fills `table`, whose length is a power of two, with steps of one DC symbol each.
pub(super) fn fill_dc(table: &mut [Step], code: &Canonical) {
    table.fill(Step::default());
    fill(table, code.codewords(), Class::Dc, Step::default(), 0, 0);
}

/// Fills `table` with steps of as many AC symbols as its index reveals, with up to `leading` coefficients before the last.
pub(super) fn fill_ac(table: &mut [Step], code: &Canonical, leading: usize) {
    table.fill(Step::default());
    fill(table, code.codewords(), Class::Ac, Step::default(), 0, leading);
    if code.search(!(u64::MAX >> PREFIX_BITS)).is_some_and(|word| word.length > PREFIX_BITS) {
        let prefix =
            Step::new(PREFIX_BITS, AFTER_PREFIX, bias((1 << PREFIX_BITS) - 1, 0, false), [0; LEADING]);
        let start = table.len() - (table.len() >> PREFIX_BITS);
        table[start..].iter_mut().filter(|step| step.moves.bits == 0).for_each(|step| *step = prefix);
    }
}

/// Fills `table` with steps of one AC symbol each, for the codes that go on after the prefix.
pub(super) fn fill_after_prefix(table: &mut [Step], code: &Canonical) {
    table.fill(Step::default());
    for word in code.codewords().iter().filter(|word| word.length > PREFIX_BITS) {
        if word.code >> (word.length - PREFIX_BITS) == (1 << PREFIX_BITS) - 1 {
            fill(table, &[rest_of(*word, PREFIX_BITS)], Class::Ac, Step::default(), 0, 0);
        }
    }
}

/// Extends `before`, whose bits are `known` and whose entries are `span`, by each symbol that fits.
///
/// Recurses for the symbols that can join the first `leading` coefficients.
fn fill(span: &mut [Step], codewords: &[Codeword], class: Class, before: Step, known: u32, leading: usize) {
    let width = span.len().ilog2();
    for &Codeword { code, length, symbol } in codewords.iter().take_while(|word| word.length <= width) {
        let (advance, size) = advance_and_size(class, symbol);
        let advance = usize::from(before.moves.advance) + advance;
        let bits = u32::from(before.moves.bits) + length + size;
        // The index must hold the magnitude's first bit too, which gives the sign.
        if bits > MAX_BITS || (size > 0 && length == width) {
            continue;
        }
        let (known, spare) = (known << length | code, width - length);
        let span = &mut span[(code as usize) << spare..][..1 << spare];
        let (negative, positive) = span.split_at_mut(span.len() / 2);
        negative.fill(Step::new(bits, advance, bias(known, size, true), before.leading));
        positive.fill(Step::new(bits, advance, bias(known, size, false), before.leading));

        if advance <= leading && size < 8 && size + codewords[0].length <= spare {
            for (magnitude, span) in (0..).zip(span.chunks_exact_mut(1 << (spare - size))) {
                let (mut step, known) = (span[0], known << size | magnitude);
                step.leading[advance - 1] = (known as i16).wrapping_add(step.bias) as i8;
                fill(span, codewords, class, step, known, leading);
            }
        }
    }
}
