//! Saves and restores a loader's position.

use feedline_core::{ErrorKind, Result, lock, spelt};
use feedline_order::{
    BUCKET_STATE_VERSION, Blocks, CHANGED_STATE_VERSION, Position, STATE_VERSION, State, UNIT_STATE_VERSION,
};

use super::assignment::{Assignment, count_steps};
use super::options::LARGEST_BATCH;
use super::shared::Shared;
use super::unit_blocks::has_units;

impl Shared {
    /// The current position as JSON or, with a `step`, that step of the current epoch.
    pub fn save_state(&self, step: Option<u64>) -> Result<String> {
        let assignment = self.assignment()?;
        let (cursor, steps) = (&lock(&self.progress).cursor, assignment.steps);
        let position = match step {
            None => cursor.position(),
            Some(step) if step <= steps => cursor.position_at(step, steps),
            Some(step) => {
                let problem = format!(
                    "step is {step}, but an epoch has {steps} steps. Count from the start of the epoch"
                );
                return Err(ErrorKind::Argument.error(problem));
            }
        };
        Ok(serde_json::to_string(&self.state_at(&assignment, position)).expect("a state is plain data"))
    }

    /// Unless it `is_strict`, the state may have another global batch or other mix weights.
    pub fn load_state(&self, json: &str, is_strict: bool) -> Result<()> {
        let (saved, mut assignment) = (parse(json)?, self.assignment()?);
        let saved = if is_strict { saved } else { self.adapted(saved)? };
        self.adopt_blocks(&saved, &mut assignment)?;
        let mut progress = lock(&self.progress);
        progress.cursor.seek(Position { epoch: saved.epoch, step: saved.step }.wrapped(assignment.steps));
        (progress.assignment, progress.loaded) = (Ok(assignment), Some(saved));
        Ok(())
    }

    /// Gives `assignment` the blocks of `saved`, which keeps its order. Fails if that is the state of another loader.
    pub fn adopt_blocks(&self, saved: &State, assignment: &mut Assignment) -> Result<()> {
        let ours = self.state_at(assignment, Position::default());
        if let Some(mut objection) = saved.objection(&ours) {
            if saved.global_batch_size != ours.global_batch_size
                || (saved.quotas != ours.quotas && !saved.quotas.is_empty())
            {
                objection += ". To go on with another global batch or other mix weights, ";
                objection += spelt("use `Loader::adapt_state`", "load it with strict=False");
            }
            return Err(ErrorKind::State.error(format!("the state does not fit this loader: {objection}")));
        } else if !self.are_valid(&saved.legs, &saved.by_unit, saved.epoch) {
            return Err(ErrorKind::State.error("the state's legs are damaged. Load an earlier state"));
        }
        let by_unit = (0..self.data.parts.len()).map(|at| saved.by_unit.get(at) == Some(&true));
        let may_be = |(at, by_unit): (usize, bool)| {
            !by_unit || (saved.shuffle && saved.window[at] <= 1 << 16 && has_units(&self.data.parts[at]))
        };
        let lists_units = saved.version == CHANGED_STATE_VERSION && !saved.by_unit.is_empty();
        let entries = if saved.version == UNIT_STATE_VERSION || saved.buckets.is_some() || lists_units {
            self.data.parts.len()
        } else {
            0
        };
        if saved.by_unit.len() != entries || !by_unit.clone().enumerate().all(may_be) {
            return Err(ErrorKind::State.error("the state's by_unit is damaged. Load an earlier state"));
        }
        if !saved.bucket_batches.is_empty() {
            assignment.batches = saved.bucket_batches.iter().map(|&batch| batch.min(LARGEST_BATCH)).collect();
            assignment.steps =
                count_steps(&self.grouping.quotas(&self.data), &assignment.batches, self.options.last_batch);
        }
        if saved.buckets.is_some() && saved.step > assignment.steps {
            let problem =
                format!("the state is at step {}, but an epoch has {} steps", saved.step, assignment.steps);
            return Err(
                ErrorKind::State.error(format!("{problem}. Use the last_batch that it was saved with"))
            );
        }
        (assignment.by_unit, assignment.legs) = (by_unit.collect(), saved.legs.clone());
        assignment.blocks = saved
            .block_size
            .iter()
            .zip(&saved.window)
            .map(|(&len, &window)| Blocks { len, window })
            .collect();
        Ok(())
    }

    pub fn state_at(&self, assignment: &Assignment, Position { epoch, step }: Position) -> State {
        let budget = self
            .grouping
            .budget
            .as_ref()
            .map(|(budget, _)| (budget * assignment.ranks.world_size as f64).round() as u64);
        let buckets = self.grouping.digest(&self.data);
        let by_unit =
            Some(assignment.by_unit.clone()).filter(|by_unit| by_unit.contains(&true) || buckets.is_some());
        let legs = self.legs_in(&assignment.legs, epoch).to_vec();
        State {
            version: match (&buckets, &by_unit) {
                _ if !legs.is_empty() => CHANGED_STATE_VERSION,
                (Some(_), _) => BUCKET_STATE_VERSION,
                (_, Some(_)) => UNIT_STATE_VERSION,
                _ => STATE_VERSION,
            },
            quotas: if self.data.parts.len() > 1 && buckets.is_none() {
                self.data.quotas()
            } else {
                Vec::new()
            },
            legs,
            buckets,
            bucket_batches: budget.map(|_| assignment.batches.clone()).unwrap_or_default(),
            by_unit: by_unit.unwrap_or_default(),
            dataset: self.identity.clone(),
            samples: self.data.len(),
            seed: self.options.seed,
            shuffle: self.options.shuffle,
            global_batch_size: budget.unwrap_or(assignment.global_batch),
            block_size: assignment.blocks.iter().map(|blocks| blocks.len).collect(),
            window: assignment.blocks.iter().map(|blocks| blocks.window).collect(),
            epoch,
            step,
        }
    }
}

fn parse(json: &str) -> Result<State> {
    let unreadable = |error| {
        let method = spelt("`Loader::state`", "state_dict()");
        ErrorKind::State.error(format!("this is not a loader's state ({error}). Pass what {method} returned"))
    };
    let value: serde_json::Value = serde_json::from_str(json).map_err(unreadable)?;
    if let Some(version) =
        value["version"].as_u64().filter(|version| !(STATE_VERSION..=CHANGED_STATE_VERSION).contains(version))
    {
        return Err(ErrorKind::State.error(format!(
            "the state has version {version}, but this feedline reads up to version {CHANGED_STATE_VERSION}. Upgrade feedline"
        )));
    }
    serde_json::from_value(value).map_err(unreadable)
}
