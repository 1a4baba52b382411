//! Removes checkpoints: those that no retention rule keeps, and those that the user names.

use std::collections::BTreeSet;

use feedline_core::{Cancel, Result, map_in_parallel};
use feedline_store::{Location, StagedFile};

use super::files::Run;
use super::layout::{
    FolderNames, LINEAGE, MANIFEST, PIECES, PLAN, Plan, SaveFolder, is_content_name, part_name,
    rank_file_name, tensor_file_name,
};
use super::write_tensors::FILES_AT_ONCE;
use crate::retention::Retention;

/// Bounds the number of files that a damaged plan can name.
const MAX_TENSOR_FILES: usize = 100_000;

/// The files that `save` may have begun, by its `plan`.
fn planned_files(plan: &Plan, save: &SaveFolder) -> Vec<String> {
    let mut names: Vec<_> = (0..plan.tensor_files.min(MAX_TENSOR_FILES)).map(tensor_file_name).collect();
    let ranks = 0..plan.ranks.unwrap_or(0).min(MAX_TENSOR_FILES as u64);
    for rank in ranks.filter(|&rank| !save.files.contains_key(&part_name(rank))) {
        let missing =
            (0..).map(|number| rank_file_name((rank, number))).filter(|name| !save.files.contains_key(name));
        names.extend(missing.take(FILES_AT_ONCE).chain([part_name(rank)]));
    }
    names.extend(plan.ranks.map(|_| PIECES.into()));
    names
}

impl Run {
    /// Removes the checkpoints that the commit of `new` replaces or pushes out, and the remains of killed saves.
    pub(super) fn prune(
        &self,
        saves: &[SaveFolder],
        new: &SaveFolder,
        retention: &Retention,
        cancel: &Cancel,
    ) -> Result<()> {
        // The newest intact save of each step, from the highest step down.
        let mut newest: Vec<_> = saves.iter().rev().filter(|save| save.intact().is_some()).collect();
        newest.dedup_by_key(|save| save.step);
        let lineage: Vec<_> = newest
            .iter()
            .rev()
            .filter_map(|save| save.intact())
            .filter(|summary| !summary.abandoned)
            .collect();
        let kept_steps = retention.steps_to_keep(&lineage, new.step);
        let is_kept = |save: &SaveFolder| {
            (save.is_abandoned() || kept_steps.contains(&save.step))
                && newest.iter().any(|other| other.name == save.name)
        };
        // A save that began later belongs to another process, and a damaged one is left for the user to examine.
        let may_remove = |save: &&SaveFolder| {
            save.serial < new.serial && (!save.is_committed() || save.intact().is_some())
        };
        saves
            .iter()
            .filter(may_remove)
            .filter(|save| !is_kept(save))
            .try_for_each(|save| self.remove(save, cancel))
    }

    /// Removes the checkpoint of `step`, whether it is in the lineage, abandoned or damaged.
    pub fn delete(&self, step: u64, cancel: &Cancel) -> Result<()> {
        let saves = self.scan(cancel)?;
        let (to_delete, others): (Vec<_>, Vec<_>) =
            saves.iter().filter(|save| save.is_committed()).partition(|save| save.step == step);
        if to_delete.is_empty() {
            return Err(self.no_such_step(step, &saves, "Name one of those"));
        }
        let abandoned: FolderNames =
            others.iter().filter(|save| save.is_abandoned()).map(|save| save.name.clone()).collect();
        let none_abandoned = abandoned.is_empty();
        // This checkpoint may be the only evidence that others were abandoned, so a separate record takes its place.
        let needs_record = !none_abandoned && to_delete.iter().any(|save| !save.is_abandoned());
        if needs_record {
            self.write_lineage(&self.new_folder(step, &saves), abandoned, cancel)?;
        }
        let outdated = saves.iter().filter(|save| save.is_record_only() && (needs_record || none_abandoned));
        to_delete.into_iter().chain(outdated).try_for_each(|save| self.remove(save, cancel))
    }

    /// Removes the manifest first and the plan last, so that after a kill the next save can finish the job.
    fn remove(&self, save: &SaveFolder, cancel: &Cancel) -> Result<()> {
        let file_in = |name: &str| save.location.child(name.as_bytes());
        let has_plan = save.files.contains_key(PLAN);
        if has_plan || save.is_committed() || save.is_record_only() {
            let planned =
                self.read_plan(save, cancel)?.map(|plan| planned_files(&plan, save)).unwrap_or_default();
            let listed = save.files.keys().filter(|name| is_content_name(name)).cloned();
            let names: BTreeSet<_> = planned.into_iter().chain(listed).collect();
            let files: Vec<_> = names.iter().map(|name| file_in(name)).collect();
            self.store.remove(&file_in(MANIFEST), cancel)?;
            self.store.remove_all(&files, cancel)?;
            if has_plan && !save.is_committed() {
                let files = [files, vec![file_in(MANIFEST)]].concat();
                map_in_parallel(&files, cancel, |file| self.store.abort_uploads(file, cancel))?;
            }
            self.store.remove(&file_in(PLAN), cancel)?;
        }
        if let Location::Local(folder) = &save.location {
            StagedFile::remove_leftovers(&[file_in(PLAN), file_in(LINEAGE)]);
            // This fails, and the folder stays, if the user has put a file into it.
            let _ = std::fs::remove_dir(folder);
        }
        Ok(())
    }
}
