//! Decides which checkpoints are kept.

use std::collections::BTreeSet;

use feedline_core::{ErrorKind, Result, option};
use serde::Deserialize;

use crate::manifest::{Mode, Summary};

/// The rules for keeping checkpoints. A checkpoint stays if any rule keeps it, and with no rules all stay.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Retention {
    pub keep_last: Option<u64>,
    pub keep_best: Option<u64>,
    /// Keeps the steps that are multiples of this.
    pub keep_every: Option<u64>,
    pub metric: Option<String>,
    pub mode: Mode,
}

/// The steps that have a value for `metric`, best first. A tie goes to the earlier step.
pub(super) fn ranked<'a>(all: impl IntoIterator<Item = &'a Summary>, metric: &str, mode: Mode) -> Vec<u64> {
    let sign = if mode == Mode::Max { -1.0 } else { 1.0 };
    // Adding zero turns -0.0 into 0.0, which `total_cmp` would otherwise tell apart.
    let mut scored: Vec<_> = all
        .into_iter()
        .filter_map(|summary| Some((sign * (*summary.metrics.get(metric)?)? + 0.0, summary.step)))
        .collect();
    scored.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    scored.into_iter().map(|(_, step)| step).collect()
}

impl Retention {
    pub(super) fn check(&self) -> Result<()> {
        if self.keep_best.is_some() && self.metric.is_none() {
            let metric = option("metric");
            let problem =
                format!("keep_best needs to know what is best. Give {metric}, such as \"accuracy\"");
            return Err(ErrorKind::Argument.error(problem));
        }
        Ok(())
    }

    /// Chooses among `all`, which are the lineage's intact checkpoints in order, one for each step.
    ///
    /// The highest step and the one that was just `saved` always stay.
    pub(super) fn steps_to_keep(&self, all: &[&Summary], saved: u64) -> BTreeSet<u64> {
        let steps = || all.iter().map(|summary| summary.step);
        if (self.keep_last, self.keep_best, self.keep_every) == (None, None, None) {
            return steps().collect();
        }
        let last = steps().rev().take(self.keep_last.unwrap_or(1).max(1) as usize);
        let best = self.metric.iter().flat_map(|metric| ranked(all.iter().copied(), metric, self.mode));
        let periodic = steps().filter(|step| self.keep_every.is_some_and(|every| step.is_multiple_of(every)));
        last.chain(best.take(self.keep_best.unwrap_or(0) as usize)).chain(periodic).chain([saved]).collect()
    }
}
