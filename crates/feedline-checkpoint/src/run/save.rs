//! Committing a checkpoint.

use std::sync::{Mutex, OnceLock};
use std::time::UNIX_EPOCH;

use feedline_core::{Cancel, ErrorKind, Result, each_in_parallel, lock};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::history::{Effect, History};
use super::{JSON_GROWTH, MANIFEST, PLAN, Run, Save, tensor_file_name};
use crate::checksums::Checksums;
use crate::manifest::{Manifest, Metrics, TensorFile, VERSION};
use crate::retention::Retention;
use crate::sealed::hex;
use crate::tensor::Tensor;
use crate::{memory, tensor_file};

/// A file takes tensors until it has this much, so that several can be read at once.
const FILE_BYTES: usize = 256 << 20;
/// One is synced or joined while the other is written.
const FILES_AT_ONCE: usize = 2;

pub struct Snapshot {
    pub step: u64,
    pub metrics: Metrics,
    /// Any JSON. It comes back as it is.
    pub state: Box<RawValue>,
    /// No two have the same name.
    pub tensors: Vec<(String, Tensor)>,
    /// Other ranks may be looking for its checksums.
    pub is_compared: bool,
}

/// Says which files a save may have begun, since an unfinished upload shows in no listing.
#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub tensor_files: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksums: Option<Checksums>,
}

impl Run {
    /// `None` if it is missing or damaged.
    pub(super) fn read_plan(&self, save: &Save, cancel: &Cancel) -> Result<Option<Plan>> {
        let bytes = save.files.get(PLAN).map(|plan| self.read(plan, cancel)).transpose()?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// Gives the checkpoint's URL, what it did to the line, and any warnings.
    pub(in super::super) fn save(
        &self,
        snapshot: Snapshot,
        retention: &Retention,
        history: &History,
        cancel: &Cancel,
    ) -> Result<(String, Effect, Vec<String>)> {
        let (Snapshot { step, metrics, state, tensors, is_compared }, earlier) =
            (snapshot, self.scan(cancel)?);
        let folder = self.new_folder(step, &earlier);
        let checksums = is_compared.then(|| {
            let mut checksums = Checksums::new(state.get());
            tensors.iter().for_each(|(name, tensor)| checksums.add(name, tensor.bytes()));
            checksums
        });

        let (mut groups, mut room) = (Vec::<Vec<_>>::new(), 0);
        for (name, tensor) in tensors {
            let len = tensor.bytes().len();
            if len > room || groups.is_empty() {
                groups.push(Vec::new());
                room = FILE_BYTES;
            }
            room = room.saturating_sub(len);
            groups.last_mut().expect("one has just been added").push((name, tensor));
        }
        let plan = serde_json::to_vec(&Plan { tensor_files: groups.len(), checksums })
            .expect("a plan is plain data");
        self.put(folder.child(PLAN.as_bytes()), &plan, cancel)?;
        let jobs: Vec<_> = groups
            .into_iter()
            .enumerate()
            .map(|(at, group)| (tensor_file_name(at), Mutex::new(group), OnceLock::new()))
            .collect();
        let uploads = cancel.child();
        each_in_parallel(&jobs, FILES_AT_ONCE, &uploads, |(name, group, done)| {
            let tensors = std::mem::take(&mut *lock(group));
            let (object, checksum) =
                tensor_file::write(&self.store, folder.child(name.as_bytes()), tensors, &uploads)?;
            done.get_or_init(|| TensorFile { name: name.clone(), size: object.size, xxh3: hex(checksum) });
            Ok(())
        })?;
        memory::check(state.get().len() as u64 * JSON_GROWTH, "the manifest")?;
        let manifest = Manifest {
            version: VERSION,
            step,
            time: UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()),
            metrics,
            best_by: retention.metric.clone().map(|metric| (metric, retention.mode)),
            files: jobs.into_iter().filter_map(|(.., done)| done.into_inner()).collect(),
            state,
        };
        let url = folder.url();
        let name = url.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let mut effect = self.effect_of(&manifest, name, &earlier, history, cancel)?;
        if let Some(abandoned) = effect.record.take() {
            self.write_line(&folder, abandoned, cancel)?;
        }
        self.put(folder.child(MANIFEST.as_bytes()), &manifest.to_bytes(), cancel)?;

        // Nothing goes until the store itself shows the new one whole.
        let saves = self.scan(cancel)?;
        let own =
            saves.iter().find(|save| save.folder == folder && save.whole().is_some()).ok_or_else(|| {
                ErrorKind::Storage.at(
                    &folder,
                    "files of it vanished as it was written. Make sure that only one job saves there",
                )
            })?;
        let problem = self.prune(&saves, own, retention, cancel).err();
        let warn = |error| format!("step {step} was saved, but older files could not be removed: {error}");
        let warnings = effect.warning.take().into_iter().chain(problem.map(warn)).collect();
        Ok((url, effect, warnings))
    }
}
