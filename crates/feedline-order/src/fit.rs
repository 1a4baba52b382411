//! Fits whole documents into as few rows as it can, and then deals them anew without changing the number of rows.

use crate::hash::Rng;

/// The lengths that are tried in the search for two documents that fill a row exactly.
const PAIR_TRIES: usize = 32;
/// The most documents of each row that two rows exchange among.
const POOLED: usize = 16;
/// How often each row is paired with another.
const SWEEPS: usize = 2;

/// A set of small numbers.
struct Bits(Vec<u64>);

impl Bits {
    fn up_to(most: usize) -> Self {
        Self(vec![0; most / 64 + 1])
    }

    fn has(&self, number: usize) -> bool {
        self.0[number / 64] >> (number % 64) & 1 == 1
    }

    fn largest_up_to(&self, most: usize) -> Option<usize> {
        let (mut at, mut word) = (most / 64, self.0[most / 64] & u64::MAX >> (63 - most % 64));
        while word == 0 {
            at = at.checked_sub(1)?;
            word = self.0[at];
        }
        Some(64 * at + word.ilog2() as usize)
    }

    /// Each number, and each plus `step` where the set has room for that.
    fn with_added(&self, step: usize) -> Self {
        let earlier = |at: usize, back: usize| {
            u128::from(at.checked_sub(step / 64 + back).map_or(0, |from| self.0[from]))
        };
        let word = |at| self.0[at] | ((earlier(at, 0) << 64 | earlier(at, 1)) << (step % 64) >> 64) as u64;
        Self((0..self.0.len()).map(word).collect())
    }
}

/// Packs documents, none longer than a row, by their lengths alone. It can be used again.
pub struct Fitter {
    capacity: usize,
    /// How many documents of each length are left, and which lengths those are.
    counts: Vec<u32>,
    present: Bits,
}

impl Fitter {
    pub fn new(capacity: u32) -> Self {
        let capacity = capacity as usize;
        Self { capacity, counts: vec![0; capacity + 1], present: Bits::up_to(capacity) }
    }

    fn take(&mut self, length: usize) {
        self.counts[length] -= 1;
        self.present.0[length / 64] &= !(u64::from(self.counts[length] == 0) << (length % 64));
    }

    /// The longer of two documents that fill `room` exactly, if it is among the first few from `longest` down.
    fn exact_pair(&self, room: usize, longest: usize) -> Option<usize> {
        let mut one = longest;
        for _ in 0..PAIR_TRIES {
            if 2 * one < room {
                break;
            } else if self.counts[room - one] > u32::from(2 * one == room) {
                return Some(one);
            }
            one = self.present.largest_up_to(one - 1)?;
        }
        None
    }

    /// Starts each row with the longest document left, and goes on in the given order while room for two average ones remains.
    /// That keeps all lengths at hand to the end. Then come the longest that fit, and an exact pair if there is one.
    ///
    /// `place` gets each document's row and length. Returns the number of rows. No length may be 0.
    fn fill(&mut self, lengths: &[u32], mut place: impl FnMut(usize, usize)) -> usize {
        for &length in lengths {
            self.counts[length as usize] += 1;
            self.present.0[length as usize / 64] |= 1 << (length % 64);
        }
        let mut in_order = lengths.iter().map(|&length| length as usize).peekable();
        let (mut rows, mut longest, kept_free) =
            (0, self.capacity, 2 * in_order.clone().sum::<usize>() / lengths.len().max(1));
        while let Some(first) = self.present.largest_up_to(longest) {
            let (mut room, mut next) = (self.capacity, Some(first));
            while let Some(length) = next {
                self.take(length);
                place(rows, length);
                room -= length;
                while in_order.next_if(|&length| self.counts[length] == 0).is_some() {}
                next = in_order.next_if(|length| length + kept_free <= room).or_else(|| {
                    let fitting = self.present.largest_up_to(room.min(first))?;
                    (fitting < room).then(|| self.exact_pair(room, fitting)).flatten().or(Some(fitting))
                });
            }
            (rows, longest) = (rows + 1, first);
        }
        rows
    }

    /// The number of rows that [`Self::rows`] gives.
    pub fn count(&mut self, lengths: &[u32]) -> usize {
        self.fill(lengths, |_, _| {})
    }

    /// The documents of each row, as indices into `lengths`. A `key` deals them anew.
    pub fn rows(&mut self, lengths: &[u32], key: Option<u64>) -> Vec<Vec<usize>> {
        let mut placed = Vec::with_capacity(lengths.len());
        let count = self.fill(lengths, |row, length| placed.push((length, row)));
        let (mut rows, mut documents) = (vec![Vec::new(); count], (0..lengths.len()).collect::<Vec<_>>());
        let mut rng = key.map(Rng::new);
        rng.iter_mut().for_each(|rng| shuffle(&mut documents, rng));
        placed.sort_unstable();
        documents.sort_by_key(|&document| lengths[document]);
        placed.into_iter().zip(documents).for_each(|((_, row), document)| rows[row].push(document));
        let Some(rng) = &mut rng else {
            rows.iter_mut().for_each(|row| row.sort_unstable());
            rows.sort_unstable();
            return rows;
        };
        for _ in 0..SWEEPS {
            shuffle(&mut rows, rng);
            rows.as_chunks_mut().0.iter_mut().for_each(|pair| exchange(pair, lengths, self.capacity, rng));
        }
        rows.iter_mut().for_each(|row| shuffle(row, rng));
        rows
    }
}

fn shuffle<T>(items: &mut [T], rng: &mut Rng) {
    (1..items.len()).rev().for_each(|last| items.swap(last, rng.below(last as u64 + 1) as usize));
}

/// Pools some documents of two rows, and shares them out again at random among the ways in which both rows hold them.
fn exchange(rows: &mut [Vec<usize>; 2], lengths: &[u32], capacity: usize, rng: &mut Rng) {
    let sum =
        |documents: &[usize]| documents.iter().map(|&document| lengths[document] as usize).sum::<usize>();
    let mut pool = Vec::new();
    for row in rows.iter_mut() {
        shuffle(row, rng);
        pool.extend(row.drain(row.len().saturating_sub(POOLED)..));
    }
    shuffle(&mut pool, rng);
    let ([first_room, second_room], total) = ([0, 1].map(|row| capacity - sum(&rows[row])), sum(&pool));
    let (least, most) = (total.saturating_sub(second_room).max(1), first_room.min(total - 1));

    // The sums that the first so many documents of the pool can make.
    let mut sums = vec![Bits::up_to(most)];
    sums[0].0[0] = 1;
    pool.iter().for_each(|&document| sums.push(sums[sums.len() - 1].with_added(lengths[document] as usize)));
    let reachable = |from: usize| sums[pool.len()].largest_up_to(from).filter(|&found| found >= least);
    let drawn = least + rng.below((most - least + 1) as u64) as usize;
    let mut wanted = reachable(drawn).or(reachable(most)).expect("the rows held them before");
    for (at, &document) in pool.iter().enumerate().rev() {
        let rest = wanted.checked_sub(lengths[document] as usize).filter(|&rest| sums[at].has(rest));
        let taken = rest.filter(|_| !sums[at].has(wanted) || rng.below(2) == 0);
        rows[usize::from(taken.is_none())].push(document);
        wanted = taken.unwrap_or(wanted);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Fitter;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn every_document_is_in_one_row_that_holds_it(
            (capacity, lengths) in (1..400u32, 1..400u32).prop_flat_map(|(capacity, longest)| {
                (Just(capacity), prop::collection::vec(1..=longest.min(capacity), 0..200))
            }),
            key: Option<u64>,
        ) {
            let mut fitter = Fitter::new(capacity);
            let rows = fitter.rows(&lengths, key);
            prop_assert_eq!(rows.len(), fitter.count(&lengths));
            prop_assert!(rows.iter().all(|row| (1..=capacity).contains(&row.iter().map(|&at| lengths[at]).sum())));
            let mut all = rows.concat();
            all.sort_unstable();
            prop_assert!(all.into_iter().eq(0..lengths.len()));
        }
    }
}
