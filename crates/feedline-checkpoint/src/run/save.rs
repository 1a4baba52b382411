//! Writes and commits one checkpoint.

use std::time::UNIX_EPOCH;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_store::Location;
use serde_json::value::RawValue;

use super::files::{JSON_GROWTH, Run};
use super::history::{Effect, History};
use super::layout::{MANIFEST, PLAN, Plan, SaveFolder, tensor_file_name};
use super::write_tensors::group_into_files;
use crate::checksums::Checksums;
use crate::manifest::{Manifest, Metrics, TensorFile, VERSION};
use crate::memory;
use crate::retention::Retention;
use crate::tensor::Tensor;

/// A copy of a training state, ready to be saved.
pub struct Snapshot {
    pub step: u64,
    pub metrics: Metrics,
    /// The state's structure and plain values, as any JSON. Loading returns it unchanged.
    pub state: Box<RawValue>,
    /// The state's tensors, under distinct names.
    pub tensors: Vec<(String, Tensor)>,
    /// Whether to store checksums, for other ranks to compare with their own states.
    pub is_compared: bool,
}

/// A new checkpoint's URL, its effect on the lineage, and any warnings.
pub(crate) type Saved = (String, Effect, Vec<String>);

pub(super) fn new_manifest(
    step: u64,
    metrics: Metrics,
    state: Box<RawValue>,
    files: Vec<TensorFile>,
    retention: &Retention,
) -> Manifest {
    let time = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
    let best_by = retention.metric.clone().map(|metric| (metric, retention.mode));
    Manifest { version: VERSION, step, time, metrics, best_by, files, state }
}

impl Run {
    /// Saves `snapshot` and prunes the run.
    pub(crate) fn save(
        &self,
        snapshot: Snapshot,
        retention: &Retention,
        history: &History,
        cancel: &Cancel,
    ) -> Result<Saved> {
        let Snapshot { step, metrics, state, tensors, is_compared } = snapshot;
        let earlier = self.scan(cancel)?;
        let folder = self.new_folder(step, &earlier);
        let checksums = is_compared.then(|| {
            let mut checksums = Checksums::new(state.get());
            tensors.iter().for_each(|(name, tensor)| checksums.add(name, tensor.bytes()));
            checksums
        });
        let groups = group_into_files(tensors);
        self.write_plan(&folder, &Plan { tensor_files: groups.len(), ranks: None, checksums }, cancel)?;
        let written =
            self.write_tensors(groups, |number| folder.child(tensor_file_name(number).as_bytes()), cancel)?;
        let files = (0..)
            .zip(written)
            .map(|(number, file)| TensorFile::new(tensor_file_name(number), file.size, file.checksum));
        let manifest = new_manifest(step, metrics, state, files.collect(), retention);
        self.commit(&folder, &manifest, &earlier, (retention, history), cancel)
    }

    pub(super) fn write_plan(&self, folder: &Location, plan: &Plan, cancel: &Cancel) -> Result<()> {
        self.write(
            folder.child(PLAN.as_bytes()),
            &serde_json::to_vec(plan).expect("a plan is plain data"),
            cancel,
        )
    }

    /// Writes `manifest` into `folder`, whose files are all there, and prunes the run, which had the `earlier` saves.
    pub(super) fn commit(
        &self,
        folder: &Location,
        manifest: &Manifest,
        earlier: &[SaveFolder],
        (retention, history): (&Retention, &History),
        cancel: &Cancel,
    ) -> Result<Saved> {
        memory::check(manifest.state.get().len() as u64 * JSON_GROWTH, "the manifest")?;
        let (url, step) = (folder.url(), manifest.step);
        let name = url.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let mut effect = self.effect_of(manifest, name, earlier, history, cancel)?;
        self.check_claim(cancel)?;
        if let Some(abandoned) = effect.to_record.take() {
            self.write_lineage(folder, abandoned, cancel)?;
        }
        self.write(folder.child(MANIFEST.as_bytes()), &manifest.to_bytes(), cancel)?;

        // Nothing is pruned until a fresh listing shows the new checkpoint intact.
        let saves = self.scan(cancel)?;
        let new = saves.iter().find(|save| save.location == *folder && save.intact().is_some());
        let new = new.ok_or_else(|| {
            ErrorKind::Storage
                .at(folder, "files of it vanished as it was written. Make sure that only one job saves there")
        })?;
        let problem = self.prune(&saves, new, retention, cancel).err();
        let warn = |error| format!("step {step} was saved, but older files could not be removed: {error}");
        let warnings = effect.warning.take().into_iter().chain(problem.map(warn)).collect();
        Ok((url, effect, warnings))
    }
}
