//! Writes and commits one checkpoint.

use std::sync::{Mutex, OnceLock};
use std::time::UNIX_EPOCH;

use feedline_core::{Cancel, ErrorKind, Result, each_in_parallel, lock};
use feedline_store::Location;
use serde_json::value::RawValue;

use super::files::{JSON_GROWTH, Run};
use super::history::{Effect, History};
use super::layout::{MANIFEST, PLAN, Plan, tensor_file_name};
use crate::checksums::Checksums;
use crate::envelope::hex;
use crate::manifest::{Manifest, Metrics, TensorFile, VERSION};
use crate::retention::Retention;
use crate::tensor::{NamedTensors, Tensor};
use crate::{memory, tensor_file};

/// The most tensor bytes in one file, unless a single tensor is larger. Several files can be read at once.
const FILE_BYTES: usize = 256 << 20;
/// With two, one file is synced or completed while the other is being written.
const FILES_AT_ONCE: usize = 2;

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

impl Run {
    /// Saves `snapshot` and prunes the run. Returns the new URL, the effect on the lineage, and any warnings.
    pub(crate) fn save(
        &self,
        snapshot: Snapshot,
        retention: &Retention,
        history: &History,
        cancel: &Cancel,
    ) -> Result<(String, Effect, Vec<String>)> {
        let Snapshot { step, metrics, state, tensors, is_compared } = snapshot;
        let earlier = self.scan(cancel)?;
        let folder = self.new_folder(step, &earlier);
        let checksums = is_compared.then(|| {
            let mut checksums = Checksums::new(state.get());
            tensors.iter().for_each(|(name, tensor)| checksums.add(name, tensor.bytes()));
            checksums
        });

        let groups = group_into_files(tensors);
        let plan = Plan { tensor_files: groups.len(), checksums };
        let plan = serde_json::to_vec(&plan).expect("a plan is plain data");
        self.write(folder.child(PLAN.as_bytes()), &plan, cancel)?;
        let files = self.write_tensor_files(&folder, groups, cancel)?;
        memory::check(state.get().len() as u64 * JSON_GROWTH, "the manifest")?;
        let manifest = Manifest {
            version: VERSION,
            step,
            time: UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()),
            metrics,
            best_by: retention.metric.clone().map(|metric| (metric, retention.mode)),
            files,
            state,
        };
        let url = folder.url();
        let name = url.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let mut effect = self.effect_of(&manifest, name, &earlier, history, cancel)?;
        if let Some(abandoned) = effect.to_record.take() {
            self.write_lineage(&folder, abandoned, cancel)?;
        }
        self.write(folder.child(MANIFEST.as_bytes()), &manifest.to_bytes(), cancel)?;

        // Nothing is pruned until a fresh listing shows the new checkpoint intact.
        let saves = self.scan(cancel)?;
        let new = saves.iter().find(|save| save.location == folder && save.intact().is_some()).ok_or_else(
            || {
                ErrorKind::Storage.at(
                    &folder,
                    "files of it vanished as it was written. Make sure that only one job saves there",
                )
            },
        )?;
        let problem = self.prune(&saves, new, retention, cancel).err();
        let warn = |error| format!("step {step} was saved, but older files could not be removed: {error}");
        let warnings = effect.warning.take().into_iter().chain(problem.map(warn)).collect();
        Ok((url, effect, warnings))
    }

    fn write_tensor_files(
        &self,
        folder: &Location,
        groups: Vec<NamedTensors>,
        cancel: &Cancel,
    ) -> Result<Vec<TensorFile>> {
        let job = |(number, group)| (tensor_file_name(number), Mutex::new(group), OnceLock::new());
        let jobs: Vec<_> = groups.into_iter().enumerate().map(job).collect();
        let cancel = cancel.child();
        each_in_parallel(&jobs, FILES_AT_ONCE, &cancel, |(name, group, written)| {
            let tensors = std::mem::take(&mut *lock(group));
            let (object, checksum) =
                tensor_file::write(&self.store, folder.child(name.as_bytes()), tensors, &cancel)?;
            written.get_or_init(|| TensorFile { name: name.clone(), size: object.size, xxh3: hex(checksum) });
            Ok(())
        })?;
        Ok(jobs.into_iter().filter_map(|(.., written)| written.into_inner()).collect())
    }
}

/// Divides `tensors`, in order, into groups of up to [`FILE_BYTES`].
fn group_into_files(tensors: NamedTensors) -> Vec<NamedTensors> {
    let (mut groups, mut free) = (Vec::<NamedTensors>::new(), 0);
    for (name, tensor) in tensors {
        let len = tensor.bytes().len();
        if len > free || groups.is_empty() {
            groups.push(Vec::new());
            free = FILE_BYTES;
        }
        free = free.saturating_sub(len);
        groups.last_mut().expect("there is at least one group").push((name, tensor));
    }
    groups
}
