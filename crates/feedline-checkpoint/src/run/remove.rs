//! Removing checkpoints: those that no rule keeps, and those that the user names.

use std::collections::BTreeSet;

use feedline_core::{Cancel, Result};
use feedline_store::{Draft, Location};

use super::line::Names;
use super::{LINE, MANIFEST, PLAN, Run, Save, is_tensor_file_name, tensor_file_name};
use crate::retention::Retention;

/// Bounds what a damaged plan can ask for.
const MOST_FILES: usize = 100_000;

impl Run {
    /// Removes what `own`, which has just been committed, replaces or pushes out, and what killed saves left.
    pub(super) fn prune(
        &self,
        saves: &[Save],
        own: &Save,
        retention: &Retention,
        cancel: &Cancel,
    ) -> Result<()> {
        let mut current: Vec<_> = saves.iter().rev().filter(|save| save.whole().is_some()).collect();
        current.dedup_by_key(|save| save.step);
        let line: Vec<_> =
            current.iter().rev().filter_map(|save| save.whole()).filter(|one| !one.abandoned).collect();
        let kept = retention.kept(&line, own.step);
        let is_kept = |save: &Save| {
            (save.is_abandoned() || kept.contains(&save.step))
                && current.iter().any(|one| one.name == save.name)
        };
        // One that began later is another process's, and one that is damaged is left for its owner to look at.
        let is_ours =
            |save: &&Save| save.serial < own.serial && (save.summary.is_none() || save.whole().is_some());
        saves
            .iter()
            .filter(is_ours)
            .filter(|save| !is_kept(save))
            .try_for_each(|save| self.remove(save, cancel))
    }

    /// Removes the checkpoint of `step`, whether it is on the current line, abandoned or damaged.
    pub fn delete(&self, step: u64, cancel: &Cancel) -> Result<()> {
        let saves = self.scan(cancel)?;
        let (doomed, others): (Vec<_>, Vec<_>) =
            saves.iter().filter(|save| save.summary.is_some()).partition(|save| save.step == step);
        if doomed.is_empty() {
            return Err(self.no_such_step(step, &saves, "Name one of those"));
        }
        let abandoned: Names =
            others.iter().filter(|save| save.is_abandoned()).map(|save| save.name.clone()).collect();
        let is_none_left = abandoned.is_empty();
        // The checkpoint may be the last to show that the others were abandoned, and they must not come back.
        let needs_record = !is_none_left && doomed.iter().any(|save| !save.is_abandoned());
        if needs_record {
            self.write_line(&self.new_folder(step, &saves), abandoned, cancel)?;
        }
        let outdated = saves.iter().filter(|save| save.is_record_only() && (needs_record || is_none_left));
        doomed.into_iter().chain(outdated).try_for_each(|save| self.remove(save, cancel))
    }

    /// The manifest goes first and the plan last, so that a kill leaves what the next save knows to finish.
    fn remove(&self, save: &Save, cancel: &Cancel) -> Result<()> {
        let at = |name: &str| save.folder.child(name.as_bytes());
        let has_plan = save.files.contains_key(PLAN);
        if has_plan || save.summary.is_some() || save.is_record_only() {
            let planned = self.read_plan(save, cancel)?.map_or(0, |plan| plan.tensor_files.min(MOST_FILES));
            let listed = save.files.keys().filter(|name| *name == LINE || is_tensor_file_name(name)).cloned();
            let names: BTreeSet<_> = (0..planned).map(tensor_file_name).chain(listed).collect();
            let files: Vec<_> = names.iter().map(|name| at(name)).collect();
            self.store.remove(&at(MANIFEST), cancel)?;
            self.store.remove_all(&files, cancel)?;
            if has_plan && save.summary.is_none() {
                for file in files.into_iter().chain([at(MANIFEST)]) {
                    self.store.abort_uploads(&file, cancel)?;
                }
            }
            self.store.remove(&at(PLAN), cancel)?;
        }
        if let Location::Local(folder) = &save.folder {
            Draft::sweep(&[at(PLAN), at(LINE)]);
            // It stays if somebody has put a file of their own into it.
            let _ = std::fs::remove_dir(folder);
        }
        Ok(())
    }
}
