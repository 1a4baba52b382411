//! Decides whether a save continues the lineage, rolls it back or amends a checkpoint.
//!
//! The evidence is what this process has loaded and saved before. `docs/checkpoints.md` gives the rules.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use feedline_core::{Cancel, PerProcess, Result};

use super::files::Run;
use super::layout::{FolderNames, MANIFEST, SaveFolder};
use super::lineage;
use crate::manifest::Manifest;

/// What this process has done through all its `Checkpoints`. Runs and checkpoints are identified by their URLs.
#[derive(Default)]
struct ProcessHistory {
    saved_or_loaded: BTreeSet<String>,
    /// For each run, the distinct checkpoints that were loaded since its last save, the latest last.
    loads: HashMap<String, Vec<String>>,
}

static PROCESS: PerProcess<Mutex<ProcessHistory>> = PerProcess::new();

/// What one `Checkpoints` has done.
#[derive(Clone, Default)]
pub struct History {
    has_saved: bool,
    last_loaded: Option<String>,
    /// The process's loads from this run, as they were when the latest save began.
    loads: Vec<String>,
}

/// The effect of a save on the lineage.
pub struct Effect {
    /// The checkpoints that are abandoned after the save, or `None` if it needs no lineage record.
    pub(super) to_record: Option<FolderNames>,
    /// Set if the save abandons checkpoints and the user may not have meant it to.
    pub(super) warning: Option<String>,
    /// The URL of the checkpoint that the save replaces, if it only changes that checkpoint's metrics.
    amends: Option<String>,
}

impl History {
    pub fn record_load(&mut self, run: &Run, url: &str) {
        let mut process = PROCESS.lock();
        process.saved_or_loaded.insert(url.into());
        let loads = process.loads.entry(run.url()).or_default();
        loads.retain(|loaded| loaded != url);
        loads.push(url.into());
        self.last_loaded = Some(url.into());
    }

    /// Returns a copy of the history for a save to use, which loads during the save do not change.
    pub fn begin_save(&mut self, run: &Run) -> Self {
        self.loads = PROCESS.lock().loads.get(&run.url()).cloned().unwrap_or_default();
        self.clone()
    }

    pub fn record_save(&mut self, run: &Run, url: &str, effect: &Effect) {
        let mut process = PROCESS.lock();
        process.saved_or_loaded.insert(url.into());
        let loads = process.loads.entry(run.url()).or_default();
        if let Some(old) = &effect.amends {
            // Training has not advanced, so the earlier loads still count, and refer to the amended checkpoint.
            for loaded in loads.iter_mut().chain(&mut self.last_loaded).filter(|loaded| *loaded == old) {
                *loaded = url.into();
            }
        } else {
            loads.retain(|loaded| !self.loads.contains(loaded));
            *self = Self { has_saved: true, ..Self::default() };
        }
    }

    /// The loaded checkpoints from which the state of `step` could have been trained, the likeliest last.
    fn possible_parents<'a>(&self, step: u64, committed: &[&'a SaveFolder]) -> Vec<&'a SaveFolder> {
        let find = |url: &String| committed.iter().copied().find(|save| save.location.url() == *url);
        let mut candidates: Vec<_> =
            self.loads.iter().filter_map(find).filter(|save| save.step <= step).collect();
        candidates.sort_by_key(|save| self.was_loaded_last(save));
        candidates
    }

    fn was_loaded_last(&self, save: &SaveFolder) -> bool {
        self.last_loaded == Some(save.location.url())
    }

    /// Whether a save at or past the lineage's `tip` continues from it, so that the `candidates` were only inspected.
    fn continues_from(&self, tip: &SaveFolder, candidates: &[&SaveFolder]) -> bool {
        let undoes_rollback = !self.has_saved
            && matches!(candidates, [only] if only.is_abandoned() && self.was_loaded_last(only));
        !undoes_rollback && PROCESS.lock().saved_or_loaded.contains(&tip.location.url())
    }
}

impl Run {
    /// The effect of committing `new` in the folder called `name`, given the existing `saves`.
    pub(super) fn effect_of(
        &self,
        new: &Manifest,
        name: &str,
        saves: &[SaveFolder],
        history: &History,
        cancel: &Cancel,
    ) -> Result<Effect> {
        let step = new.step;
        let committed: Vec<_> = saves.iter().filter(|save| save.is_committed()).collect();
        let tip = committed.iter().copied().rfind(|save| !save.is_abandoned());
        let candidates = history.possible_parents(step, &committed);
        let likeliest = candidates.last().copied();
        let mut is_ambiguous = candidates.len() != 1;

        // Amending a step differs from saving it anew only if the step is abandoned or below the lineage's tip.
        let replaced = likeliest
            .filter(|likeliest| likeliest.step == step)
            .or_else(|| committed.iter().copied().rfind(|save| save.step == step && !save.is_abandoned()));
        let replaced = replaced.filter(|old| old.is_abandoned() || tip.is_some_and(|tip| tip.step > step));
        if let Some((old, summary)) = replaced.and_then(|old| Some((old, old.intact()?))) {
            let is_same = self.has_same_state(old, new, cancel)?;
            let was_loaded = likeliest.is_some_and(|likeliest| likeliest.step == step);
            let has_new_value =
                new.metrics.iter().any(|(name, value)| summary.metrics.get(name) != Some(value));
            if is_same && (likeliest.is_none() || (was_loaded && has_new_value)) {
                let mut abandoned = lineage::abandoned(saves, u64::MAX);
                abandoned.extend(old.is_abandoned().then(|| name.into()));
                return Ok(Effect {
                    to_record: Some(abandoned),
                    warning: None,
                    amends: Some(old.location.url()),
                });
            }
            let adds_metric = new.metrics.keys().any(|name| !summary.metrics.contains_key(name));
            is_ambiguous |= adds_metric && (is_same || was_loaded);
        }

        let parent =
            tip.filter(|tip| tip.step <= step && history.continues_from(tip, &candidates)).or(likeliest);
        let abandoned = lineage::abandoned_by(step, parent, saves);
        let is_new =
            |save: &&&SaveFolder| save.step != step && !save.is_abandoned() && abandoned.contains(&save.name);
        let steps: Vec<_> = committed.iter().filter(is_new).map(|save| save.step).collect();
        let warning = (is_ambiguous && !steps.is_empty()).then(|| {
            let reason = match parent {
                Some(parent) => format!("a rollback to step {}, which was loaded last", parent.step),
                None => "a rollback, though no step before it was loaded".into(),
            };
            format!(
                "{}: saving step {step} was taken for {reason}. Steps {steps:?} are abandoned, so \"latest\" and \
                 \"best\" pass them over. To undo that, restart, load the one to go on from by its number, and save",
                self.root
            )
        });
        let needs_record = !abandoned.is_empty() || saves.iter().any(SaveFolder::is_abandoned);
        Ok(Effect { to_record: needs_record.then_some(abandoned), warning, amends: None })
    }

    /// Compares the tensors, or the plain values if there are no tensors.
    ///
    /// With tensors, the rest is ignored because it changes when a state passes through another framework.
    fn has_same_state(&self, old: &SaveFolder, new: &Manifest, cancel: &Cancel) -> Result<bool> {
        let old = self.read_manifest(&old.files[MANIFEST], cancel)?;
        Ok(old.files == new.files && (!new.files.is_empty() || old.state.get() == new.state.get()))
    }
}
