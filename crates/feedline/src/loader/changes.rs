//! Adapts a saved state to a loader with another global batch or other mix weights.

use feedline_core::{ErrorKind, Result, lock};
use feedline_order::{Leg, Position, State};

use super::assignment::Assignment;
use super::shared::Shared;

/// Each leg adds to the work of finding a sample.
const MOST_LEGS: usize = 1000;
const LARGEST_GLOBAL_BATCH: u64 = 1 << 24;

impl Shared {
    /// Whether `legs` could have been saved at `epoch` by a loader of this data.
    pub fn are_valid(&self, legs: &[Leg], by_unit: &[bool], epoch: u64) -> bool {
        let (parts, quotas) = (&self.data.parts, self.data.quotas());
        let is_valid = |leg: &Leg| {
            let total: u128 = leg.quotas.iter().map(|&quota| u128::from(quota)).sum();
            let fits = |at: usize| {
                (leg.quotas[at] == 0 || parts[at].len() > 0)
                    && leg.window[at] > 0
                    && (by_unit.get(at) != Some(&true) || leg.window[at] <= 1 << 16)
            };
            (leg.batches.len(), leg.quotas.len(), leg.window.len())
                == (self.grouping.buckets.len(), parts.len(), parts.len())
                && leg.batches.iter().all(|batch| (1..=LARGEST_GLOBAL_BATCH).contains(batch))
                && (1..1 << 62).contains(&total)
                && (0..parts.len()).all(fits)
                && (leg.quotas == quotas || self.has_free_mix())
                && leg.epoch <= epoch
        };
        legs.len() <= MOST_LEGS && legs.is_sorted_by_key(|leg| leg.epoch) && legs.iter().all(is_valid)
    }

    /// Buckets and resampling divide up one epoch's quotas, and so have no stream that other quotas could continue.
    fn has_free_mix(&self) -> bool {
        self.grouping.origins.is_none() && self.data.parts.iter().all(|part| part.resampled.is_none())
    }

    /// A state of this loader that goes on with the samples which `saved` has yet to give.
    pub fn adapted(&self, saved: State) -> Result<State> {
        let reports = lock(&self.progress).reports.clone();
        let mut assignment =
            Assignment::new(&self.data, &self.grouping, &self.options, &self.layouts, &reports)??;
        let (ours, refuse) = (self.state_at(&assignment, Position::default()), |problem: &str| {
            Err(ErrorKind::State.error(format!("the state cannot be adapted to this loader: {problem}")))
        });
        let is_same_mix = saved.dataset == ours.dataset;
        if is_same_mix && saved.global_batch_size == ours.global_batch_size {
            return Ok(saved);
        }
        let quotas = match (is_same_mix, &saved.quotas[..]) {
            (true, _) => self.data.quotas(),
            _ if !self.has_free_mix() => {
                return refuse(
                    "its data or its mix differs, and with buckets or resampling only the global batch can change",
                );
            }
            (_, []) if self.data.parts.len() > 1 => {
                return refuse(
                    "it is for other data, or is too old to record its mix. Load it with the weights that it was saved with, and save it again",
                );
            }
            (_, []) => vec![saved.samples],
            (_, quotas) => quotas.to_vec(),
        };
        let dataset = if is_same_mix { ours.dataset.clone() } else { self.data.identity_with(&quotas) };
        let then = State {
            dataset,
            samples: saved.samples,
            global_batch_size: saved.global_batch_size.max(1),
            ..ours.clone()
        };
        if let Some(objection) = saved.objection(&then) {
            return refuse(&objection);
        }
        let batches = match &saved.bucket_batches[..] {
            [] => vec![saved.global_batch_size; self.grouping.buckets.len()],
            batches => batches.to_vec(),
        };
        let leg = Leg { batches, quotas, window: saved.window.clone(), epoch: saved.epoch, step: saved.step };
        let mut legs = [&saved.legs[..], &[leg]].concat();
        if !self.are_valid(&legs, &saved.by_unit, saved.epoch) {
            return refuse(&format!(
                "it is damaged, or has been changed {MOST_LEGS} times. Load an earlier state"
            ));
        }
        let leg = legs.last_mut().expect("one has just been added");
        let Position { epoch, step } =
            Position { epoch: saved.epoch, step: saved.step }.wrapped(self.steps_of(leg));
        (leg.epoch, leg.step) = (epoch, step);
        // As many blocks as before stay open across the job.
        let lanes = self.grouping.by_part(&leg.batches).zip(self.grouping.by_part(&assignment.batches));
        let window = |(at, (before, now)): (usize, (u64, u64))| match saved.window[at] {
            window if !saved.shuffle || saved.block_size[at] == 1 || saved.by_unit.get(at) == Some(&true) => {
                window
            }
            window => window.saturating_mul(before).div_ceil(now),
        };
        let window = lanes.enumerate().map(window).collect();
        let mut state =
            State { block_size: saved.block_size, window, by_unit: saved.by_unit, legs, epoch, ..ours };
        state.version = feedline_order::CHANGED_STATE_VERSION;
        self.adopt_blocks(&state, &mut assignment)?;
        state.step = self.schedule(&assignment, &state.legs, epoch).first_step();
        Ok(state)
    }
}
