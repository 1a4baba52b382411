//! A JPEG's Huffman codes.

/// Codes up to this long are found by a table look-up.
const LOOKUP: u32 = 11;

/// The error for coded data or a table that is not valid JPEG.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Invalid;

/// A symbol and its code, which is the low `length` bits of `code`.
#[derive(Clone, Copy)]
pub(super) struct Codeword {
    pub code: u32,
    pub length: u32,
    pub symbol: u8,
}

/// A Huffman code, from which decoders build their look-up tables.
#[derive(Default)]
pub(super) struct Canonical {
    source: Vec<u8>,
    codewords: Vec<Codeword>,
    /// For each length from 1, the first 16-bit word that starts with a longer code.
    limits: [u32; 16],
    /// For each length from 1, the number to add to a code to get its index in `codewords`.
    offsets: [i32; 16],
}

impl Canonical {
    /// Loads `table`: 16 counts of codes by length, and then the symbols. Returns whether it differs from the last.
    pub fn load(&mut self, table: &[u8]) -> Result<bool, Invalid> {
        if self.source == table {
            return Ok(false);
        }
        self.source.clear();
        self.codewords.clear();
        let (counts, mut symbols) = table.split_at(16);
        let mut first = 0;
        for (length, &count) in (1..).zip(counts) {
            let end = first + u32::from(count);
            let symbols = symbols.split_off(..count.into()).filter(|_| end <= 1 << length).ok_or(Invalid)?;
            self.offsets[length as usize - 1] = self.codewords.len() as i32 - first as i32;
            self.limits[length as usize - 1] = end << (16 - length);
            self.codewords.extend((first..).zip(symbols).map(|(code, &symbol)| Codeword {
                code,
                length,
                symbol,
            }));
            first = end << 1;
        }
        self.source.extend_from_slice(table);
        Ok(true)
    }

    /// The codewords, shortest first.
    pub fn codewords(&self) -> &[Codeword] {
        &self.codewords
    }

    /// The codeword at the top of `window`, if there is one.
    #[inline]
    pub fn search(&self, window: u64) -> Option<Codeword> {
        let top = (window >> 48) as u32;
        let shorter = self.limits.iter().filter(|&&limit| limit <= top).count();
        let index = self.offsets.get(shorter)? + (top >> (15 - shorter)) as i32;
        Some(self.codewords[index as usize])
    }
}

/// A Huffman code, arranged for decoding one symbol at a time.
pub(super) struct Code {
    /// Indexed by the upcoming bits: the code's length in the high byte and its symbol in the low. Zero for
    /// longer codes.
    short: [u16; 1 << LOOKUP],
    canonical: Canonical,
}

impl Default for Code {
    fn default() -> Self {
        Self { short: [0; 1 << LOOKUP], canonical: Canonical::default() }
    }
}

impl Code {
    pub fn fill(&mut self, table: &[u8]) -> Result<(), Invalid> {
        if self.canonical.load(table)? {
            self.short.fill(0);
            for word in self.canonical.codewords().iter().take_while(|word| word.length <= LOOKUP) {
                let spare = LOOKUP - word.length;
                self.short[(word.code as usize) << spare..][..1 << spare]
                    .fill((word.length << 8) as u16 | u16::from(word.symbol));
            }
        }
        Ok(())
    }

    /// The length and the symbol of the code at the top of `word`.
    #[inline(always)]
    pub fn read(&self, word: u64) -> Result<(u32, u8), Invalid> {
        match self.short[(word >> (64 - LOOKUP)) as usize] {
            0 => self.canonical.search(word).map(|word| (word.length, word.symbol)).ok_or(Invalid),
            entry => Ok((u32::from(entry >> 8), entry as u8)),
        }
    }
}
