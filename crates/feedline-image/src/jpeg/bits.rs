//! Unstuffs a scan's entropy-coded data, and reads it bit by bit.

use std::ops::Range;

/// Zero bytes appended to the data, so that a reader can load whole words near the end.
const SLACK: usize = 16;

/// The coded data with its byte stuffing and restart markers taken out, so that reading needs no checks.
#[derive(Default)]
pub(super) struct Scan {
    data: Vec<u8>,
    /// Where each restart interval ends in `data`.
    ends: Vec<usize>,
    /// Whether a marker ended the scan, which shows that the file is not truncated inside it.
    pub closed: bool,
    /// Whether a restart marker was out of sequence.
    pub has_misplaced_restart: bool,
}

impl Scan {
    pub fn load(&mut self, bytes: &[u8]) {
        self.data.clear();
        self.ends.clear();
        (self.closed, self.has_misplaced_restart) = (false, false);
        let mut from = 0;
        for at in memchr::memchr_iter(0xff, bytes) {
            let code = bytes.get(at + 1).copied();
            self.data.extend_from_slice(&bytes[from..at + usize::from(code == Some(0))]);
            from = at + 2;
            match code {
                Some(0) => {}
                Some(0xff) | None => from = at + 1,
                Some(code @ 0xd0..=0xd7) => {
                    self.has_misplaced_restart |= usize::from(code & 7) != self.ends.len() % 8;
                    self.ends.push(self.data.len());
                }
                Some(_) => {
                    self.closed = true;
                    break;
                }
            }
        }
        if !self.closed {
            self.data.extend_from_slice(&bytes[from..]);
        }
        self.ends.push(self.data.len());
        self.data.extend_from_slice(&[0; SLACK]);
    }

    /// Appends `slack` zeros, for a reader that looks for the end only now and then.
    pub fn pad(&mut self, slack: usize) {
        self.data.resize(self.data.len() + slack, 0);
    }

    pub fn padded(&self) -> &[u8] {
        &self.data
    }

    /// The bytes of a restart interval.
    pub fn interval(&self, number: usize) -> Option<Range<usize>> {
        let end = *self.ends.get(number)?;
        Some(number.checked_sub(1).map_or(0, |before| self.ends[before])..end)
    }

    /// Where the coded data ends.
    pub fn end(&self) -> usize {
        self.ends[self.ends.len() - 1]
    }

    pub fn bits_from(&self, at: usize) -> Bits<'_> {
        Bits { data: &self.data, next: at, word: 0, count: 0 }
    }
}

/// A bit reader. Past the end of the data it reads zeros, and [`Bits::is_within`] tells whether any were used.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    data: &'a [u8],
    next: usize,
    /// The upcoming bits, starting at the most significant bit.
    pub word: u64,
    count: u32,
}

impl Bits<'_> {
    /// Makes at least 56 bits available.
    #[inline(always)]
    pub fn refill(&mut self) {
        if let Some(bytes) = self.data.get(self.next..self.next + 8).and_then(<[u8]>::first_chunk) {
            self.word |= u64::from_be_bytes(*bytes) >> self.count;
        }
        self.next += ((63 - self.count) >> 3) as usize;
        self.count |= 56;
    }

    #[inline(always)]
    pub fn consume(&mut self, bits: u32) {
        self.word = self.word.wrapping_shl(bits);
        self.count -= bits;
    }

    /// The signed number in the last `size` of the next `bits` bits.
    #[inline(always)]
    pub fn magnitude(&self, bits: u32, size: u32) -> i16 {
        let mask = (1i32 << size) - 1;
        let raw = self.word.rotate_left(bits) as i32 & mask;
        (raw - (((raw + raw - mask) >> 31) & mask)) as i16
    }

    /// Whether all the bits consumed so far lie before byte `end`.
    pub fn is_within(&self, end: usize) -> bool {
        self.next * 8 - self.count as usize <= end * 8
    }
}
