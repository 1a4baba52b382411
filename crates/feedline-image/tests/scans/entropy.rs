//! Codes blocks of coefficients, one coefficient at a time, as annex G of the JPEG standard describes.

use std::collections::BTreeSet;

use feedline_order::Rng;

use crate::script::Scan;

/// The classes of Huffman table.
const DC: usize = 0;
const AC: usize = 1;

enum Token {
    Symbol(usize, u8),
    Bit(bool),
    Restart,
}

/// Collects a scan's symbols, since its Huffman table can be made only once they are known.
#[derive(Default)]
pub struct Coder {
    tokens: Vec<Token>,
    used: BTreeSet<(usize, u8)>,
    predictors: [i16; 3],
    /// The blocks whose end has yet to be written, and their correction bits.
    ended: u16,
    corrections: Vec<Token>,
}

impl Coder {
    fn bits(&mut self, value: u16, count: u32) {
        self.tokens.extend((0..count).rev().map(|bit| Token::Bit(value >> bit & 1 == 1)));
    }

    fn value(&mut self, class: usize, run: u8, value: i16) {
        let size = 16 - value.unsigned_abs().leading_zeros();
        let symbol = run << 4 | size as u8;
        self.used.insert((class, symbol));
        self.tokens.push(Token::Symbol(class, symbol));
        self.bits((value - i16::from(value < 0)) as u16, size);
    }

    /// Writes the pending ends of blocks.
    pub fn flush(&mut self) {
        if let Some(size) = self.ended.checked_ilog2() {
            self.value(AC, size as u8, 0);
            self.bits(self.ended, size);
        }
        self.ended = 0;
        self.tokens.append(&mut self.corrections);
    }

    pub fn restart(&mut self) {
        self.flush();
        self.tokens.push(Token::Restart);
        self.predictors = [0; 3];
    }

    pub fn block(&mut self, scan: &Scan, component: usize, block: &[i16; 64]) {
        let dc = block[0] >> scan.shift;
        match (scan.first, scan.is_refinement) {
            (0, true) => self.bits(dc as u16, 1),
            (0, false) => {
                self.value(DC, 0, dc - self.predictors[component]);
                self.predictors[component] = dc;
            }
            _ => {}
        }
        let values: Vec<_> =
            (scan.first.max(1)..=scan.last).map(|at| block[at] / (1 << scan.shift)).collect();
        let is_new = |value: i16| if scan.is_refinement { value.abs() == 1 } else { value != 0 };
        let coded = values.iter().rposition(|&value| is_new(value)).map_or(0, |at| at + 1);
        let (mut run, mut passed) = (0, Vec::new());
        for (at, &value) in values.iter().enumerate() {
            if value != 0 && !is_new(value) {
                passed.push(Token::Bit(value & 1 == 1));
            } else if at < coded && (value != 0 || run == 15) {
                self.flush();
                self.value(AC, std::mem::take(&mut run), value);
                self.tokens.append(&mut passed);
            } else {
                run += 1;
            }
        }
        if coded < values.len() {
            self.ended += 1;
            self.corrections.append(&mut passed);
        }
        // A baseline scan ends each block by itself.
        if scan.first == 0 || self.ended == i16::MAX as u16 {
            self.flush();
        }
    }

    /// The coded data, and the DC and AC Huffman tables for it.
    pub fn finish(mut self, rng: &mut Rng) -> (Vec<u8>, [Vec<u8>; 2]) {
        self.flush();
        let [(dc_table, dc_codes), (ac_table, ac_codes)] = [DC, AC].map(|class| self.random_code(class, rng));
        let mut data = Vec::new();
        for (number, interval) in self.tokens.split(|token| matches!(token, Token::Restart)).enumerate() {
            data.extend(number.checked_sub(1).iter().flat_map(|number| [0xff, 0xd0 + (number % 8) as u8]));
            let words = interval.iter().map(|token| match *token {
                Token::Symbol(DC, symbol) => dc_codes[usize::from(symbol)],
                Token::Symbol(_, symbol) => ac_codes[usize::from(symbol)],
                Token::Bit(bit) => (bit.into(), 1),
                Token::Restart => unreachable!(),
            });
            let bits: Vec<_> = words
                .flat_map(|(code, length)| (0..length).rev().map(move |bit| (code >> bit) as u8 & 1))
                .collect();
            for bits in bits.chunks(8) {
                let byte = (0..8).fold(0, |byte, at| byte << 1 | bits.get(at).unwrap_or(&1));
                data.extend([byte, 0].iter().take(1 + usize::from(byte == 0xff)));
            }
        }
        (data, [dc_table, ac_table])
    }

    /// A table with codes of random lengths, up to the longest allowed, and each symbol's code and its length.
    fn random_code(&self, class: usize, rng: &mut Rng) -> (Vec<u8>, [(u32, u32); 256]) {
        let mut symbols: Vec<_> = (0..=255).filter(|&symbol| self.used.contains(&(class, symbol))).collect();
        symbols.sort_by_cached_key(|_| rng.bits());
        // `next` is the first free code, padded to 16 bits. Room must remain for the other symbols.
        let (mut table, mut codes, mut next, mut length) = (vec![0; 16], [(0, 0); 256], 0, 1);
        for &symbol in &symbols {
            while length < 16 && (next + (1 << (16 - length)) + 257 > 1 << 16 || rng.below(4) == 0) {
                length += 1;
            }
            codes[usize::from(symbol)] = (next >> (16 - length), length);
            next += 1 << (16 - length);
            table[length as usize - 1] += 1;
        }
        table.extend(symbols);
        (table, codes)
    }
}
