//! Which of the stored samples a dataset holds.

use std::ops::Range;

use feedline_order::hash;
use serde::{Deserialize, Serialize};

/// The selected samples as runs of neighbours, so that a whole dataset or a split by shard takes next to no memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Selection {
    /// For each run, the index of its first sample in the selection, and then among the stored samples.
    runs: Vec<[u64; 2]>,
    len: u64,
}

impl Selection {
    /// All of `len` samples but those that are `left_out`, which are in order.
    pub fn without(len: u64, left_out: &[u64]) -> Self {
        let (mut all, mut first) = (Self::default(), 0);
        for &end in left_out.iter().chain([&len]) {
            if end > first {
                all.runs.push([all.len, first]);
                all.len += end - first;
            }
            first = end + 1;
        }
        all
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it has each of `len` stored samples once.
    pub fn is_all_of(&self, len: u64) -> bool {
        self.len == len && self.runs == [[0, 0]]
    }

    pub fn push(&mut self, stored: u64) {
        if self.runs.last().is_none_or(|[index, first]| first + (self.len - index) != stored) {
            self.runs.push([self.len, stored]);
        }
        self.len += 1;
    }

    /// The stored sample at `index`. The last run goes on without end, which serves the rounds of packed rows.
    pub fn get(&self, index: u64) -> u64 {
        let [start, first] = self.runs[self.runs.partition_point(|run| run[0] <= index) - 1];
        first + (index - start)
    }

    /// The number of selected samples that are stored before `stored`.
    pub fn count_below(&self, stored: u64) -> u64 {
        let after = self.runs.partition_point(|run| run[1] < stored);
        let end = self.runs.get(after).map_or(self.len, |run| run[0]);
        self.runs[..after].last().map_or(0, |[start, first]| end.min(start + (stored - first)))
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.runs().flatten()
    }

    /// The stored samples of each run.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> + Clone {
        let ends = self.runs.iter().skip(1).map(|run| run[0]).chain([self.len]);
        self.runs.iter().zip(ends).map(|(&[start, first], end)| first..first + (end - start))
    }

    pub fn digest(&self) -> u64 {
        hash(&[hash(self.runs.as_flattened()), self.len])
    }
}

impl FromIterator<u64> for Selection {
    fn from_iter<I: IntoIterator<Item = u64>>(samples: I) -> Self {
        let mut selection = Self::default();
        samples.into_iter().for_each(|stored| selection.push(stored));
        selection
    }
}
