//! Takes each step of an epoch from one of several orders, one for each bucket of samples.

use crate::hash::{Purpose, hash};
use crate::interleave::{Interleave, taken};
use crate::order::{Draw, Order, Row};
use crate::permutation::Permutation;
use crate::stopped::Stopped;

/// The buckets' steps are spread evenly over the epoch, and then shuffled within runs of this many.
const SHUFFLED_STEPS: u64 = 64;

/// The orders of all buckets, seen as one. Their sources are numbered through. Without buckets there is one order.
#[derive(Clone, Debug)]
pub struct Schedule {
    orders: Vec<Order>,
    /// The number of each order's first source.
    first_sources: Vec<usize>,
    turns: Interleave,
    /// The key that shuffles the turns, if they are shuffled.
    key: Option<u64>,
    /// The number of the first step. It is above 0 only for the rest of an epoch that began in another order.
    first_step: u64,
}

impl Schedule {
    /// The seed of the order of bucket `number`. The first keeps the loader's, as an order without buckets does.
    pub fn bucket_seed(seed: u64, number: usize) -> u64 {
        if number == 0 { seed } else { hash(&[Purpose::Bucket as u64, seed, number as u64]) }
    }

    pub fn new(orders: Vec<Order>, shuffle: bool, seed: u64, epoch: u64) -> Self {
        let first_sources = orders
            .iter()
            .scan(0, |next, order| Some(std::mem::replace(next, *next + order.sources())))
            .collect();
        let key = (shuffle && orders.len() > 1).then(|| hash(&[Purpose::Turn as u64, seed, epoch]));
        Self {
            turns: Interleave::new(orders.iter().map(Order::steps).collect()),
            first_sources,
            orders,
            key,
            first_step: 0,
        }
    }

    /// Numbers the steps so that they are the last of an epoch of `steps`.
    pub fn ending_at(self, steps: u64) -> Self {
        Self { first_step: steps.saturating_sub(self.turns.total()), ..self }
    }

    pub fn first_step(&self) -> u64 {
        self.first_step
    }

    pub fn steps(&self) -> u64 {
        self.first_step + self.turns.total()
    }

    /// Leaves each bucket's order where it is before `step`.
    pub fn stop(self, step: u64) -> Vec<Stopped> {
        let end = step.clamp(self.first_step, self.steps()) - self.first_step;
        let whole_runs = end - end % SHUFFLED_STEPS;
        let mut taken: Vec<_> =
            (0..self.orders.len()).map(|bucket| self.turns.count(bucket, whole_runs)).collect();
        (whole_runs..end).for_each(|step| taken[self.turn(self.first_step + step).0] += 1);
        self.orders.into_iter().zip(taken).map(|(order, steps)| order.stop(steps)).collect()
    }

    /// The bucket that supplies `step`, and the number of steps that it has supplied before.
    fn turn(&self, step: u64) -> (usize, u64) {
        let step = step - self.first_step;
        let Some(key) = self.key else { return self.turns.owner(step) };
        let first = step - step % SHUFFLED_STEPS;
        let shuffle = Permutation::new(SHUFFLED_STEPS.min(self.turns.total() - first), hash(&[key, first]));
        let owner = |step: u64| self.turns.owner(first + shuffle.get(step - first)).0;
        let bucket = owner(step);
        let in_this_run = (first..step).filter(|&earlier| owner(earlier) == bucket).count();
        (bucket, self.turns.count(bucket, first) + in_this_run as u64)
    }

    /// The batch of one of `world_size` ranks. If that does not divide the global batch, their rows differ by one.
    pub fn batch(&self, step: u64, rank: u64, world_size: u64) -> Vec<Row> {
        let (bucket, step) = self.turn(step);
        let edge = |rank: u64| taken(rank, self.orders[bucket].global_batch(), world_size);
        let mut rows = self.orders[bucket].batch(step, edge(rank)..edge(rank + 1));
        if rows.is_empty() {
            rows.push(Row { slot: edge(rank), content: None });
        }
        rows.iter_mut()
            .flat_map(|row| &mut row.content)
            .for_each(|(draw, _)| draw.source += self.first_sources[bucket]);
        rows
    }

    /// [`Order::substitute`], from the bucket of `step`.
    pub fn substitute(&self, step: u64, slot: u64, attempt: u64) -> Draw {
        let (bucket, step) = self.turn(step);
        let draw = self.orders[bucket].substitute(step, slot, attempt);
        Draw { source: draw.source + self.first_sources[bucket], ..draw }
    }

    /// As [`Order::step_seed`].
    pub fn step_seed(&self, step: u64) -> u64 {
        self.orders[0].step_seed(step)
    }

    /// As [`Order::sample`].
    pub fn sample(&self, source: usize, item: u64) -> u64 {
        let bucket = self.first_sources.partition_point(|&first| first <= source) - 1;
        self.orders[bucket].sample(source - self.first_sources[bucket], item)
    }
}
