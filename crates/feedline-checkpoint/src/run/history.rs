//! What a save means for the line, judged by what this process has loaded and saved before it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use feedline_core::{Cancel, Result, lock};
use feedline_store::PerProcess;

use super::line::{self, Names};
use super::{MANIFEST, Run, Save};
use crate::manifest::Manifest;

/// What this process has done through any `Checkpoints`. Runs and checkpoints are named by their URLs.
#[derive(Default)]
struct Process {
    saved_or_loaded: BTreeSet<String>,
    /// For each run, what was loaded since its last save, in order and each once.
    loads: HashMap<String, Vec<String>>,
}

fn process() -> &'static Mutex<Process> {
    static PROCESS: PerProcess<Mutex<Process>> = PerProcess::new();
    PROCESS.get_or(Mutex::default)
}

/// What one `Checkpoints` has done.
#[derive(Clone, Default)]
pub struct History {
    has_saved: bool,
    last_loaded: Option<String>,
    /// The process's loads from the run, as of the beginning of the latest save.
    loads: Vec<String>,
}

/// What a save does to the line.
pub struct Effect {
    /// The checkpoints that are abandoned afterwards, unless the save needs no record of them.
    pub(super) record: Option<Names>,
    /// It abandons checkpoints, and may not have been meant to.
    pub(super) warning: Option<String>,
    /// The URL of the checkpoint that it only gives other metrics.
    amends: Option<String>,
}

impl History {
    pub fn note_loaded(&mut self, run: &Run, url: &str) {
        let mut process = lock(process());
        process.saved_or_loaded.insert(url.into());
        let loads = process.loads.entry(run.url()).or_default();
        loads.retain(|loaded| loaded != url);
        loads.push(url.into());
        self.last_loaded = Some(url.into());
    }

    /// Gives the history for a save to go by, which loads in the meantime do not change.
    pub fn begin_save(&mut self, run: &Run) -> Self {
        self.loads = lock(process()).loads.get(&run.url()).cloned().unwrap_or_default();
        self.clone()
    }

    pub fn note_saved(&mut self, run: &Run, url: &str, effect: &Effect) {
        let mut process = lock(process());
        process.saved_or_loaded.insert(url.into());
        let loads = process.loads.entry(run.url()).or_default();
        if let Some(old) = &effect.amends {
            // The job has not moved on, so it may yet go on from what it loaded.
            for loaded in loads.iter_mut().chain(&mut self.last_loaded).filter(|loaded| *loaded == old) {
                *loaded = url.into();
            }
        } else {
            loads.retain(|loaded| !self.loads.contains(loaded));
            *self = Self { has_saved: true, ..Self::default() };
        }
    }

    /// The loaded checkpoints that the state of `step` could come from. The likeliest is the last.
    fn sources<'a>(&self, step: u64, committed: &[&'a Save]) -> Vec<&'a Save> {
        let find = |url: &String| committed.iter().copied().find(|save| save.folder.url() == *url);
        let mut sources: Vec<_> =
            self.loads.iter().filter_map(find).filter(|save| save.step <= step).collect();
        sources.sort_by_key(|save| self.was_last_to_load(save));
        sources
    }

    fn was_last_to_load(&self, save: &Save) -> bool {
        self.last_loaded == Some(save.folder.url())
    }

    /// Whether a save that reaches the `end` of the line goes on from there, so that `sources` were only looked at.
    fn goes_on_from(&self, end: &Save, sources: &[&Save]) -> bool {
        let takes_rollback_back = matches!(sources, [only] if only.is_abandoned() && self.was_last_to_load(only) && !self.has_saved);
        !takes_rollback_back && lock(process()).saved_or_loaded.contains(&end.folder.url())
    }
}

impl Run {
    /// What committing `new` in the folder called `name` will do, where `saves` are there already.
    pub(super) fn effect_of(
        &self,
        new: &Manifest,
        name: &str,
        saves: &[Save],
        history: &History,
        cancel: &Cancel,
    ) -> Result<Effect> {
        let step = new.step;
        let committed: Vec<_> = saves.iter().filter(|save| save.summary.is_some()).collect();
        let end = committed.iter().copied().rfind(|save| !save.is_abandoned());
        let sources = history.sources(step, &committed);
        let source = sources.last().copied();
        let mut is_doubtful = sources.len() != 1;

        // Only below the end of the line, or off it, does it matter whether a step is saved anew or amended.
        let replaced = source
            .filter(|source| source.step == step)
            .or_else(|| committed.iter().copied().rfind(|save| save.step == step && !save.is_abandoned()));
        let replaced = replaced.filter(|old| old.is_abandoned() || end.is_some_and(|end| end.step > step));
        if let Some((old, summary)) = replaced.and_then(|old| Some((old, old.whole()?))) {
            let is_same = self.has_same_state(old, new, cancel)?;
            let was_loaded = source.is_some_and(|source| source.step == step);
            let has_new_value =
                new.metrics.iter().any(|(name, value)| summary.metrics.get(name) != Some(value));
            if is_same && (source.is_none() || (was_loaded && has_new_value)) {
                let mut abandoned = line::abandoned(saves, u64::MAX);
                abandoned.extend(old.is_abandoned().then(|| name.into()));
                return Ok(Effect { record: Some(abandoned), warning: None, amends: Some(old.folder.url()) });
            }
            let adds_metric = new.metrics.keys().any(|name| !summary.metrics.contains_key(name));
            is_doubtful |= adds_metric && (is_same || was_loaded);
        }

        let parent = end.filter(|end| end.step <= step && history.goes_on_from(end, &sources)).or(source);
        let abandoned = line::abandoned_by(step, parent, saves);
        let is_left =
            |save: &&&Save| save.step != step && !save.is_abandoned() && abandoned.contains(&save.name);
        let left: Vec<_> = committed.iter().filter(is_left).map(|save| save.step).collect();
        let warning = (is_doubtful && !left.is_empty()).then(|| {
            let reason = match parent {
                Some(parent) => format!("a rollback to step {}, which was loaded last", parent.step),
                None => "a rollback, though no step before it was loaded".into(),
            };
            format!(
                "{}: saving step {step} was taken for {reason}. Steps {left:?} are abandoned, so \"latest\" and \
                 \"best\" pass them over. To undo that, restart, load the one to go on from by its number, and save",
                self.root
            )
        });
        let needs_record = !abandoned.is_empty() || saves.iter().any(Save::is_abandoned);
        Ok(Effect { record: needs_record.then_some(abandoned), warning, amends: None })
    }

    /// Tensors decide where there are any, since the rest changes when a state passes through another framework.
    fn has_same_state(&self, old: &Save, new: &Manifest, cancel: &Cancel) -> Result<bool> {
        let object = &old.files[MANIFEST];
        let old = Manifest::parse(&self.read(object, cancel)?, &object.location)?;
        Ok(old.files == new.files && (!new.files.is_empty() || old.state.get() == new.state.get()))
    }
}
