//! Which of the stored samples a dataset holds.

use std::ops::Range;
use std::sync::OnceLock;

use feedline_core::Cancel;
use feedline_formats::cache::Entry;
use feedline_order::{hash, hash_next};
use serde::{Deserialize, Serialize};

use super::bitmap::{Bitmap, runs_in, set_range};

/// From so many samples on, what is worked out for each is kept in the cache folder and mapped.
pub(crate) const MANY_SAMPLES: u64 = 1 << 20;
/// Fewer runs than this are never turned into a bitmap.
const MANY_RUNS: usize = 1 << 16;

/// The selected samples as runs of neighbours, so that a whole dataset or a split by shard takes next to no memory.
///
/// Where the runs are many and short, it is a bitmap instead.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Selection {
    /// For each run, the index of its first sample in the selection, and then among the stored samples.
    runs: Vec<[u64; 2]>,
    len: u64,
    #[serde(default)]
    bitmap: Option<Bitmap>,
    #[serde(skip)]
    digest: OnceLock<u64>,
}

/// Gathers a selection in storage order.
#[derive(Clone, Default)]
pub(super) struct Builder {
    so_far: Selection,
    /// The bits that have taken the place of the runs, if any.
    words: Vec<u64>,
    end: u64,
    has_repeats: bool,
}

impl Builder {
    pub fn push(&mut self, stored: Range<u64>) {
        if stored.is_empty() {
            return;
        }
        if stored.start < self.end
            && !std::mem::replace(&mut self.has_repeats, true)
            && !self.words.is_empty()
        {
            self.so_far = Selection::default();
            runs_in(&std::mem::take(&mut self.words)).for_each(|run| self.so_far.append(run));
        }
        self.end = stored.end;
        if !self.words.is_empty() {
            return set_range(&mut self.words, stored);
        }
        self.so_far.append(stored);
        let runs = self.so_far.runs.len();
        if runs >= MANY_RUNS && 128 * runs as u64 > self.end && !self.has_repeats {
            std::mem::take(&mut self.so_far).runs().for_each(|run| set_range(&mut self.words, run));
        }
    }

    pub fn finish(self) -> Selection {
        if self.words.is_empty() { self.so_far } else { Selection::of_bitmap(Bitmap::new(self.words)) }
    }
}

impl Selection {
    /// All of `len` samples but those that are `left_out`, which are in order.
    pub fn without(len: u64, left_out: &[u64]) -> Self {
        let (mut all, mut first) = (Builder::default(), 0);
        for &end in left_out.iter().chain([&len]) {
            all.push(first..end);
            first = end + 1;
        }
        all.finish()
    }

    /// Each sample that any of `selections` has, once.
    pub fn union<'a>(selections: impl Iterator<Item = &'a Self>) -> Self {
        let (mut words, mut union) = (Vec::new(), Builder::default());
        selections.flat_map(Self::runs).for_each(|run| set_range(&mut words, run));
        runs_in(&words).for_each(|run| union.push(run));
        union.finish()
    }

    fn of_bitmap(bitmap: Bitmap) -> Self {
        Self { len: bitmap.len(), bitmap: Some(bitmap), ..Self::default() }
    }

    fn append(&mut self, stored: Range<u64>) {
        if self.runs.last().is_none_or(|[index, first]| first + (self.len - index) != stored.start) {
            self.runs.push([self.len, stored.start]);
        }
        self.len += stored.end - stored.start;
    }

    /// Only the samples at `indices`, which are in order and do not overlap.
    pub fn sliced(&self, indices: impl IntoIterator<Item = Range<u64>>) -> Self {
        let (mut kept, mut runs, mut run, mut first) = (Builder::default(), self.runs(), 0..0, 0);
        for Range { mut start, end } in indices {
            while start < end {
                while start >= first + (run.end - run.start) {
                    first += run.end - run.start;
                    run = runs.next().expect("the indices lie within the selection");
                }
                let stop = end.min(first + (run.end - run.start));
                kept.push(run.start + (start - first)..run.start + (stop - first));
                start = stop;
            }
        }
        kept.finish()
    }

    /// Only the samples whose indices are in `mask`.
    pub(super) fn masked(&self, mask: &Bitmap) -> Self {
        if self.runs == [[0, 0]] && mask.runs().nth(MANY_RUNS).is_some() {
            Self::of_bitmap(mask.clone())
        } else {
            self.sliced(mask.runs())
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it has each of `len` stored samples once.
    pub fn is_all_of(&self, len: u64) -> bool {
        self.len == len && self.runs == [[0, 0]]
    }

    /// Whether it has some stored sample twice.
    pub fn has_repeats(&self) -> bool {
        self.runs.windows(2).any(|two| two[1][1] < two[0][1] + (two[1][0] - two[0][0]))
    }

    /// The stored sample at `index`. The last run goes on without end, which serves the rounds of packed rows.
    pub fn get(&self, index: u64) -> u64 {
        if let Some(bitmap) = &self.bitmap {
            return bitmap.get(index);
        }
        let [start, first] = self.runs[self.runs.partition_point(|run| run[0] <= index) - 1];
        first + (index - start)
    }

    /// The number of selected samples that are stored before `stored`.
    pub fn count_below(&self, stored: u64) -> u64 {
        if let Some(bitmap) = &self.bitmap {
            return bitmap.count_below(stored);
        }
        let after = self.runs.partition_point(|run| run[1] < stored);
        let end = self.runs.get(after).map_or(self.len, |run| run[0]);
        self.runs[..after].last().map_or(0, |[start, first]| end.min(start + (stored - first)))
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> + Clone {
        self.runs().flatten()
    }

    /// The stored samples of each run.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> + Clone {
        let ends = self.runs.iter().skip(1).map(|run| run[0]).chain([self.len]);
        let listed = self.runs.iter().zip(ends).map(|(&[start, first], end)| first..first + (end - start));
        listed.chain(self.bitmap.iter().flat_map(Bitmap::runs))
    }

    /// A hash of the runs, however they are held. That of a large bitmap takes a second, and so is cached.
    pub fn digest(&self) -> u64 {
        let compute = || {
            let add = |(state, index): (u64, u64), run: Range<u64>| {
                (hash_next(hash_next(state, index), run.start), index + (run.end - run.start))
            };
            hash(&[self.runs().fold((0, 0), add).0, self.len])
        };
        *self.digest.get_or_init(|| {
            let Some(bitmap) = self.bitmap.as_ref().filter(|_| self.len >= MANY_SAMPLES) else {
                return compute();
            };
            let entry = Entry::new("mapped", &("digest", bitmap.hash(), self.len));
            let _lock = entry.lock(&Cancel::default());
            entry.find().unwrap_or_else(|| entry.keep(&[&[compute()]]))[0]
        })
    }
}

impl FromIterator<u64> for Selection {
    fn from_iter<I: IntoIterator<Item = u64>>(samples: I) -> Self {
        let mut selection = Builder::default();
        samples.into_iter().for_each(|stored| selection.push(stored..stored + 1));
        selection.finish()
    }
}

#[cfg(test)]
mod tests {
    use feedline_order::{Rng, hash};

    use super::Selection;

    #[test]
    fn a_bitmap_answers_as_the_runs_would() {
        let mut rng = Rng::new(1);
        let mut samples: Vec<u64> =
            (0..400_000).filter(|at| at / 1000 % 50 == 7 || rng.below(2) == 0).collect();
        for has_repeats in [false, true] {
            samples.extend(samples.last().copied().filter(|_| has_repeats));
            let selection: Selection = samples.iter().copied().collect();
            assert_eq!((selection.bitmap.is_none(), selection.has_repeats()), (has_repeats, has_repeats));
            assert!(selection.iter().eq(samples.iter().copied()));
            for (at, &stored) in (0..).zip(&samples[..samples.len() - 2]).step_by(7) {
                assert_eq!((selection.get(at), selection.count_below(stored)), (stored, at));
            }
            let starts = (0..samples.len()).filter(|&at| at == 0 || samples[at - 1] + 1 != samples[at]);
            let runs: Vec<_> = starts.flat_map(|at| [at as u64, samples[at]]).collect();
            assert_eq!(selection.digest(), hash(&[hash(&runs), samples.len() as u64]));
            assert!(
                selection
                    .sliced([3..900, 5000..5001])
                    .iter()
                    .eq(samples[3..900].iter().copied().chain([samples[5000]]))
            );
        }
    }
}
