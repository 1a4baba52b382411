//! What a source has left of an epoch, as a list of its strands' remaining rounds.

use std::ops::Range;

#[derive(Debug)]
pub(crate) struct Strand {
    /// Among the strands of all lanes.
    pub number: u64,
    /// Its range of the line.
    pub places: Range<u64>,
}

impl Strand {
    /// The one `at` that position when `run` is cut into `strands`, which are numbered from `first`.
    pub fn among(run: &Range<u64>, at: u64, strands: u64, first: u64) -> Self {
        let len = run.end - run.start;
        let edge = |at: u64| run.start + at * (len / strands) + at.min(len % strands);
        Self { number: first.wrapping_add(at), places: edge(at)..edge(at + 1) }
    }
}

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
