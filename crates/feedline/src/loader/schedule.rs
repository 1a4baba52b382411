//! Builds an epoch's order, by way of any earlier legs of the job that had another global batch or mix.

use std::ops::Range;
use std::sync::Arc;

use feedline_core::lock;
use feedline_order::{Blocks, Leg, Order, Position, Schedule, Source, Stopped, apportion};

use super::assignment::{Assignment, count_steps};
use super::shared::Shared;
use super::unit_blocks::unit_blocks;
use crate::dataset::Part;

/// A leg, and each bucket's order as that leg left it.
type Left<'a> = (&'a Leg, Vec<Arc<Stopped>>);

/// What each source supplies to the rest of the epoch in which `left` ended, if an epoch now has `quotas`.
fn rest_of_epoch((leg, stopped): &Left, quotas: &[u64]) -> Vec<u64> {
    let left: Vec<_> = stopped.iter().flat_map(|order| order.left()).collect();
    if leg.quotas == quotas {
        return left;
    }
    let done = leg.quotas.iter().sum::<u64>() - left.iter().sum::<u64>();
    let weights: Vec<_> = quotas.iter().map(|&quota| quota as f64).collect();
    apportion(quotas.iter().sum::<u64>().saturating_sub(done), &weights)
}

impl Shared {
    /// Those of `legs` that bear on `epoch`. Another global batch is forgotten with its epoch, but another mix never is.
    pub fn legs_in<'a>(&self, legs: &'a [Leg], epoch: u64) -> &'a [Leg] {
        let (legs, quotas) = (&legs[..legs.partition_point(|leg| leg.epoch <= epoch)], self.data.quotas());
        if legs.iter().any(|leg| leg.epoch == epoch || leg.quotas != quotas) { legs } else { &[] }
    }

    /// The order of a pass from `start`. One that goes back to before a change of the batch or the mix undoes its record.
    pub fn schedule_from(&self, assignment: &Assignment, start: Position) -> Schedule {
        let mut schedule = self.schedule(assignment, &assignment.legs, start.epoch);
        let mut kept = assignment.legs.partition_point(|leg| leg.epoch <= start.epoch);
        if start.step < schedule.first_step() {
            kept = assignment.legs.partition_point(|leg| leg.epoch < start.epoch);
            schedule = self.schedule(assignment, &assignment.legs[..kept], start.epoch);
        }
        let progress = &mut *lock(&self.progress);
        progress.assignment.iter_mut().for_each(|assignment| assignment.legs.truncate(kept));
        progress.loaded.iter_mut().for_each(|state| state.legs.truncate(kept));
        schedule
    }

    pub fn schedule(&self, assignment: &Assignment, legs: &[Leg], epoch: u64) -> Schedule {
        let mut left = None;
        for leg in self.legs_in(legs, epoch) {
            let stopped = self.schedule_of(leg, assignment, left.as_ref()).stop(leg.step);
            left = Some((leg, stopped.into_iter().map(Arc::new).collect()));
        }
        let window = assignment.blocks.iter().map(|blocks| blocks.window).collect();
        let now =
            Leg { batches: assignment.batches.clone(), quotas: self.data.quotas(), window, epoch, step: 0 };
        self.schedule_of(&now, assignment, left.as_ref())
    }

    /// The steps in a whole epoch of `leg`.
    pub fn steps_of(&self, leg: &Leg) -> u64 {
        let quotas: Vec<_> =
            self.grouping.buckets.iter().map(|parts| leg.quotas[parts.clone()].iter().sum()).collect();
        count_steps(&quotas, &leg.batches, self.options.last_batch)
    }

    /// The order of the epoch in which `leg` ends, which follows on what the leg before it has `left`.
    fn schedule_of(&self, leg: &Leg, assignment: &Assignment, left: Option<&Left>) -> Schedule {
        let (parts, options, epoch) = (&self.data.parts, &self.options, leg.epoch);
        let (mut quotas, mut starts) = (leg.quotas.clone(), vec![0; parts.len()]);
        if let Some(left) = left {
            let rest = rest_of_epoch(left, &leg.quotas);
            match (epoch - left.0.epoch).checked_sub(1) {
                None => quotas = rest,
                Some(between) => {
                    let start = |(rest, &quota): (u64, &u64)| {
                        u128::from(rest) + u128::from(between) * u128::from(quota)
                    };
                    starts = rest.into_iter().zip(&quotas).map(start).collect();
                }
            }
        }
        let blocks = |at: usize| Blocks { window: leg.window[at], ..assignment.blocks[at] };
        let resampled = self.data.resampled(epoch);
        let order = |(bucket, own): (usize, &Range<usize>)| {
            let sources =
                own.clone().map(|at| Source { len: parts[at].len(), quota: quotas[at], blocks: blocks(at) });
            let units =
                own.clone().map(|at| assignment.by_unit[at].then(|| unit_blocks(&parts[at], blocks(at))));
            let seed = Schedule::bucket_seed(options.seed, bucket);
            let order = Order::new(
                sources.collect(),
                leg.batches[bucket],
                options.last_batch,
                options.shuffle,
                seed,
                epoch,
            );
            let order = match left {
                Some((_, stopped)) => order.after(stopped[bucket].clone(), starts[own.clone()].to_vec()),
                None => order.with_samples(resampled[own.clone()].to_vec()),
            };
            order
                .with_units(units.collect())
                .with_rounds(parts[own.clone()].iter().map(Part::varies).collect())
        };
        let orders = self.grouping.buckets.iter().enumerate().map(order).collect();
        Schedule::new(orders, options.shuffle, options.seed, epoch).ending_at(self.steps_of(leg))
    }
}
