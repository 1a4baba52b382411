//! Huffman tables, and decoding one block with them.

use super::bits::Bits;
use super::idct::{Block, PLACE};

/// Codes up to this long are found by a table look-up.
const LOOKUP: u32 = 11;
/// An advance that passes the last coefficient from anywhere, and that no run of zeros can make.
const END: usize = 128;
const LAST: usize = 63;

/// The coded data breaks the rules.
pub(super) struct Invalid;

/// One table of codes.
pub(super) struct Code {
    /// Length in the high byte and symbol in the low, by the coming bits. Zero for longer codes.
    short: [u16; 1 << LOOKUP],
    /// For each length, the first 16-bit word that starts with a longer code.
    limits: [u32; 17],
    /// For each length, what turns a code into an index in `symbols`.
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
fn meaning(symbol: u8) -> (usize, u32) {
    let (zeros, size) = (usize::from(symbol >> 4), u32::from(symbol & 15));
    (if size == 0 && zeros != 15 { END } else { zeros + 1 }, size)
}

/// What the coming bits hold: one whole AC coefficient and the code of the next, or just one code.
///
/// Each look-up has to wait for the one before, so taking two symbols at once is most of the speed.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
struct Pair {
    /// Bits in all, the last symbol's magnitude included. Zero for a code too long to look up.
    bits: u8,
    /// The advance in all.
    advance: u8,
    /// The first coefficient's run of zeros, and in the low half the last one's size.
    zeros_and_size: u8,
    /// With a lone code this is a zero, put where a zero or the coefficient itself belongs.
    first: i8,
}

const LONG: Pair = Pair { bits: 0, advance: END as u8, zeros_and_size: 0, first: 0 };

/// A table that is rebuilt only when a file brings a different one.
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
        // Each turn fills the span of entries that share their symbols.
        let mut at = 0;
        while at < self.pairs.len() {
            let (pair, settled) = self.pair_at(at);
            let span = 1 << (LOOKUP - settled);
            self.pairs[at..at + span].fill(pair);
            at += span;
        }
    }

    /// The entry for these coming bits, and how many of them decide it.
    fn pair_at(&self, coming: usize) -> (Pair, u32) {
        let look = |coming: usize| {
            let entry = self.code.short[coming % (1 << LOOKUP)];
            (u32::from(entry >> 8), meaning(entry as u8))
        };
        let (length, (advance, size)) = look(coming);
        if length == 0 {
            return (LONG, LOOKUP);
        }
        let used = length + size;
        let lone = Pair { bits: used as u8, advance: advance as u8, zeros_and_size: size as u8, first: 0 };
        if advance == END || used >= LOOKUP || size > 7 {
            return (lone, length);
        }
        let (next_length, (next_advance, next_size)) = look(coming << used);
        if next_length == 0 || used + next_length > LOOKUP {
            return (lone, LOOKUP);
        }
        let (raw, mask) = ((coming >> (LOOKUP - used)) as i32 & ((1 << size) - 1), (1 << size) - 1);
        let pair = Pair {
            bits: (used + next_length + next_size) as u8,
            advance: (advance + next_advance) as u8,
            zeros_and_size: ((advance - 1) << 4) as u8 | next_size as u8,
            first: if raw <= mask >> 1 { raw - mask } else { raw } as i8,
        };
        (pair, used + next_length)
    }
}

/// Reads one block and adds its DC difference to `level`.
///
/// With `KEEP` its coefficients go into `block`, which must be all zeros. Without, they are only passed over.
#[inline(always)]
pub(super) fn read_block<const KEEP: bool>(
    bits: &mut Bits,
    dc: &Table,
    ac: &Table,
    level: &mut i16,
    block: &mut Block,
) -> Result<(), Invalid> {
    bits.refill();
    let (length, size) = dc.code.read(bits.word)?;
    let size = u32::from(size & 15);
    *level = level.wrapping_add(bits.magnitude(length + size, size));
    bits.consume(length + size);

    let mut put = |at: usize, value: i16| {
        if KEEP {
            block.0[usize::from(PLACE[at & 255]) & 127] = value;
        }
    };
    put(0, *level);
    // The coefficient most recently read.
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
            let (advance, size) = meaning(symbol);
            at += advance;
            put(at, bits.magnitude(length + size, size));
            bits.consume(length + size);
        }
        if at >= LAST {
            return if (LAST + 1..END).contains(&at) { Err(Invalid) } else { Ok(()) };
        }
    }
}
