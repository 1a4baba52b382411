//! What a source has left of an epoch, as a list of its strands' remaining rounds.

use std::ops::Range;

use crate::strand::Strand;

#[derive(Debug, Default)]
pub(crate) struct Rest {
    /// Some rounds of a strand, after the number of samples in the entries before it.
    entries: Vec<(u64, Strand, Range<u64>)>,
    len: u64,
}

impl Rest {
    pub fn push(&mut self, strand: Strand, rounds: Range<u64>) {
        if !rounds.is_empty() {
            let before = self.len;
            self.len += rounds.end - rounds.start;
            self.entries.push((before, strand, rounds));
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// The strand and the round of sample number `index`, and the number of rounds in a row from there.
    pub fn get(&self, index: u64) -> (&Strand, u64, u64) {
        let (before, strand, rounds) =
            &self.entries[self.entries.partition_point(|entry| entry.0 <= index) - 1];
        let round = rounds.start + (index - before);
        (strand, round, rounds.end - round)
    }
}
