//! Builds Huffman look-up tables, and decodes a block's coefficients with them.

use super::bits::Bits;
use super::idct::{Block, ZIGZAG_TO_BLOCK};

/// Codes up to this long are found by a table look-up.
const LOOKUP: u32 = 11;
/// The advance of the end-of-block symbol. It passes the last coefficient, and exceeds any run of zeros.
const END: usize = 128;
/// The zigzag index of a block's last coefficient.
const LAST: usize = 63;

/// The error for coded data or a table that is not valid JPEG.
pub(super) struct Invalid;

/// A Huffman code, arranged for decoding one symbol at a time.
pub(super) struct Code {
    /// Indexed by the upcoming bits: the code's length in the high byte and its symbol in the low. Zero for
    /// longer codes.
    short: [u16; 1 << LOOKUP],
    /// For each length, the first 16-bit word that starts with a longer code.
    limits: [u32; 17],
    /// For each length, the number to add to a code to get its index in `symbols`.
    offsets: [i32; 17],
    symbols: [u8; 256],
}

impl Code {
    /// `table` is 16 counts and then as many symbols as they add up to, 256 at most.
    fn fill(&mut self, table: &[u8]) -> Result<(), Invalid> {
        let (counts, symbols) = table.split_at(16);
        self.symbols[..symbols.len()].copy_from_slice(symbols);
        self.short.fill(0);
        let (mut code, mut index) = (0usize, 0usize);
        for (length, &count) in (1u32..).zip(counts) {
            let count = usize::from(count);
            if code + count > 1 << length {
                return Err(Invalid);
            }
            if let Some(spare) = LOOKUP.checked_sub(length) {
                for (span, &symbol) in
                    self.short[code << spare..].chunks_mut(1 << spare).zip(&symbols[index..][..count])
                {
                    span.fill((length << 8) as u16 | u16::from(symbol));
                }
            }
            self.offsets[length as usize] = index as i32 - code as i32;
            self.limits[length as usize] = ((code + count) << (16 - length)) as u32;
            (code, index) = ((code + count) << 1, index + count);
        }
        Ok(())
    }

    /// The length and the symbol of the code at the top of `word`.
    #[inline(always)]
    fn read(&self, word: u64) -> Result<(u32, u8), Invalid> {
        match self.short[(word >> (64 - LOOKUP)) as usize] {
            0 => self.read_long((word >> 48) as u32),
            entry => Ok((u32::from(entry >> 8), entry as u8)),
        }
    }

    #[cold]
    fn read_long(&self, top: u32) -> Result<(u32, u8), Invalid> {
        let length = (LOOKUP + 1..=16).find(|&length| top < self.limits[length as usize]).ok_or(Invalid)?;
        let index = (top >> (16 - length)) as i32 + self.offsets[length as usize];
        Ok((length, self.symbols[index as usize & 255]))
    }
}

/// How far an AC symbol moves along the block, and how many bits of magnitude follow it.
#[inline(always)]
fn advance_and_size(symbol: u8) -> (usize, u32) {
    let (zeros, size) = (usize::from(symbol >> 4), u32::from(symbol & 15));
    (if size == 0 && zeros != 15 { END } else { zeros + 1 }, size)
}

/// A look-up entry that decodes one whole AC coefficient and the code of the next, or else a single code.
///
/// Each look-up has to wait for the one before, so decoding two symbols at once accounts for most of the speed.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
struct Pair {
    /// The total number of bits, the last symbol's magnitude included. Zero for a code too long to look up.
    bits: u8,
    /// How far both symbols together move along the block.
    advance: u8,
    /// The first coefficient's run of zeros in the high four bits, and the last one's size in the low four.
    zeros_and_size: u8,
    /// The first coefficient. For a single code it is zero, which is either correct or overwritten at once.
    first: i8,
}

const LONG: Pair = Pair { bits: 0, advance: END as u8, zeros_and_size: 0, first: 0 };

/// A Huffman table with its look-ups, which are rebuilt only when a file brings a different one.
pub(super) struct Table {
    source: Vec<u8>,
    code: Code,
    pairs: [Pair; 1 << LOOKUP],
}

impl Default for Table {
    fn default() -> Self {
        let code = Code { short: [0; 1 << LOOKUP], limits: [0; 17], offsets: [0; 17], symbols: [0; 256] };
        Self { source: Vec::new(), code, pairs: [LONG; 1 << LOOKUP] }
    }
}

impl Table {
    pub fn load(&mut self, table: &[u8], ac: bool) -> Result<(), Invalid> {
        if self.source == table {
            return Ok(());
        }
        self.source.clear();
        self.code.fill(table)?;
        if ac {
            self.fill_pairs();
        } else if table[16..].iter().any(|&size| size > 15) {
            return Err(Invalid);
        }
        self.source.extend_from_slice(table);
        Ok(())
    }

    fn fill_pairs(&mut self) {
        // Each iteration fills the span of entries that share their symbols.
        let mut at = 0;
        while at < self.pairs.len() {
            let (pair, significant_bits) = self.pair_at(at);
            let span = 1 << (LOOKUP - significant_bits);
            self.pairs[at..at + span].fill(pair);
            at += span;
        }
    }

    /// The entry for the `upcoming` bits, and how many of those bits determine it.
    fn pair_at(&self, upcoming: usize) -> (Pair, u32) {
        let look = |upcoming: usize| {
            let entry = self.code.short[upcoming % (1 << LOOKUP)];
            (u32::from(entry >> 8), advance_and_size(entry as u8))
        };
        let (length, (advance, size)) = look(upcoming);
        if length == 0 {
            return (LONG, LOOKUP);
        }
        let used = length + size;
        let lone = Pair { bits: used as u8, advance: advance as u8, zeros_and_size: size as u8, first: 0 };
        if advance == END || used >= LOOKUP || size > 7 {
            return (lone, length);
        }
        let (next_length, (next_advance, next_size)) = look(upcoming << used);
        if next_length == 0 || used + next_length > LOOKUP {
            return (lone, LOOKUP);
        }
        let (raw, mask) = ((upcoming >> (LOOKUP - used)) as i32 & ((1 << size) - 1), (1 << size) - 1);
        let pair = Pair {
            bits: (used + next_length + next_size) as u8,
            advance: (advance + next_advance) as u8,
            zeros_and_size: ((advance - 1) << 4) as u8 | next_size as u8,
            first: if raw <= mask >> 1 { raw - mask } else { raw } as i8,
        };
        (pair, used + next_length)
    }
}

/// Reads one block and adds its DC difference to `predictor`.
///
/// If `KEEP` is set, the coefficients are written to `block`, which must be all zeros. Otherwise they are skipped.
#[inline(always)]
pub(super) fn read_block<const KEEP: bool>(
    bits: &mut Bits,
    dc: &Table,
    ac: &Table,
    predictor: &mut i16,
    block: &mut Block,
) -> Result<(), Invalid> {
    bits.refill();
    let (length, size) = dc.code.read(bits.word)?;
    let size = u32::from(size & 15);
    *predictor = predictor.wrapping_add(bits.magnitude(length + size, size));
    bits.consume(length + size);

    let mut put = |at: usize, value: i16| {
        if KEEP {
            block.0[usize::from(ZIGZAG_TO_BLOCK[at & 255]) & 127] = value;
        }
    };
    put(0, *predictor);
    // The zigzag index of the coefficient that was read last.
    let mut at = 0;
    loop {
        // A pair takes 26 bits at most, so one refill serves two.
        let pair = 'pairs: loop {
            bits.refill();
            for _ in 0..2 {
                let pair = ac.pairs[(bits.word >> (64 - LOOKUP)) as usize];
                let next = at + usize::from(pair.advance);
                put(at + 1 + usize::from(pair.zeros_and_size >> 4), pair.first.into());
                put(next, bits.magnitude(pair.bits.into(), u32::from(pair.zeros_and_size & 15)));
                if next >= LAST {
                    break 'pairs pair;
                }
                bits.consume(pair.bits.into());
                at = next;
            }
        };
        if pair.bits != 0 && at + 1 + usize::from(pair.zeros_and_size >> 4) < LAST {
            bits.consume(pair.bits.into());
            at += usize::from(pair.advance);
        } else {
            // The code is long, or the pair's first symbol ends the block and its second is the next block's.
            bits.refill();
            let (length, symbol) = ac.code.read(bits.word)?;
            let (advance, size) = advance_and_size(symbol);
            at += advance;
            put(at, bits.magnitude(length + size, size));
            bits.consume(length + size);
        }
        if at >= LAST {
            return if (LAST + 1..END).contains(&at) { Err(Invalid) } else { Ok(()) };
        }
    }
}
