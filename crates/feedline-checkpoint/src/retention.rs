//! Which checkpoints are kept.

use std::collections::BTreeSet;

use feedline_core::{ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::manifest::Summary;

/// Which end of a metric is the good one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Max,
    Min,
}

/// A checkpoint stays if any rule keeps it. With no rule, all do.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Retention {
    pub keep_last: Option<u64>,
    pub keep_best: Option<u64>,
    /// Keeps the steps that are multiples of this.
    pub keep_every: Option<u64>,
    pub metric: Option<String>,
    pub mode: Mode,
}

/// Those that have a value for `metric`, the best first. Of two alike, the earlier step is the better.
pub(super) fn ranked<'a>(all: impl IntoIterator<Item = &'a Summary>, metric: &str, mode: Mode) -> Vec<u64> {
    let sign = if mode == Mode::Max { -1.0 } else { 1.0 };
    let mut scored: Vec<_> = all
        .into_iter()
        .filter_map(|one| Some((sign * (*one.metrics.get(metric)?)? + 0.0, one.step)))
        .collect();
    scored.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    scored.into_iter().map(|(_, step)| step).collect()
}

impl Retention {
    pub(super) fn check(&self) -> Result<()> {
        match self.keep_best.is_some() && self.metric.is_none() {
            true => Err(ErrorKind::Argument
                .error("keep_best needs to know what is best. Give metric=, such as \"accuracy\"")),
            false => Ok(()),
        }
    }

    /// `all` are the current line: whole, in order and one for each step.
    /// The highest step and the one just `saved` always stay.
    pub(super) fn kept(&self, all: &[&Summary], saved: u64) -> BTreeSet<u64> {
        let steps = || all.iter().map(|one| one.step);
        if (self.keep_last, self.keep_best, self.keep_every) == (None, None, None) {
            return steps().collect();
        }
        let last = steps().rev().take(self.keep_last.unwrap_or(1).max(1) as usize);
        let best = self.metric.iter().flat_map(|metric| ranked(all.iter().copied(), metric, self.mode));
        let periodic = steps().filter(|step| self.keep_every.is_some_and(|every| step.is_multiple_of(every)));
        last.chain(best.take(self.keep_best.unwrap_or(0) as usize)).chain(periodic).chain([saved]).collect()
    }
}
