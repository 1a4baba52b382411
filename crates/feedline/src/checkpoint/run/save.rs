//! Committing a checkpoint, and then removing what is no longer wanted.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, OnceLock};
use std::time::UNIX_EPOCH;

use feedline_store::{Cancel, Draft, ErrorKind, FileWriter, Location, Result, each_in_parallel};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::super::manifest::{Manifest, TensorFile, VERSION, hex};
use super::super::{Metrics, Retention, Tensor, tensor_file};
use super::{MANIFEST, PLAN, Run, Save, folder_name, tensor_file_name};
use crate::lock;

/// A file takes tensors until it has this much, so that several can be read at once.
const FILE_BYTES: usize = 256 << 20;
/// One is synced or joined while the other is written.
const FILES_AT_ONCE: usize = 2;
/// Bounds what a damaged plan can ask for.
const MOST_FILES: usize = 100_000;

pub struct Snapshot {
    pub step: u64,
    pub metrics: Metrics,
    /// Any JSON. It comes back as it is.
    pub state: Box<RawValue>,
    /// No two have the same name.
    pub tensors: Vec<(String, Tensor)>,
}

/// Says which files a save may have begun, since an unfinished upload shows in no listing.
#[derive(Serialize, Deserialize)]
struct Plan {
    tensor_files: usize,
}

impl Run {
    fn put(&self, target: Location, bytes: &[u8], cancel: &Cancel) -> Result<()> {
        let mut writer = FileWriter::new(&self.store, target)?;
        writer.write(bytes, cancel).and_then(|()| writer.commit(cancel)).map(drop)
    }

    /// Gives a warning if the checkpoint was committed, but what it replaces could not all be removed.
    pub fn save(&self, snapshot: Snapshot, retention: &Retention, cancel: &Cancel) -> Result<Option<String>> {
        let (Snapshot { step, metrics, state, tensors }, earlier) = (snapshot, self.scan(cancel)?);
        let serial = earlier.iter().map(|save| save.serial.saturating_add(1)).max().unwrap_or(0);
        let folder =
            self.root.child(folder_name(step, serial, RandomState::new().hash_one(step) as u32).as_bytes());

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
        let plan = serde_json::to_vec(&Plan { tensor_files: groups.len() }).expect("a plan is plain data");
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
        let manifest = Manifest {
            version: VERSION,
            step,
            time: UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()),
            metrics,
            best_by: retention.metric.clone().map(|metric| (metric, retention.mode)),
            files: jobs.into_iter().filter_map(|(.., done)| done.into_inner()).collect(),
            state,
        };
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
        let pruned = self.prune(&saves, own, retention, cancel);
        Ok(pruned
            .err()
            .map(|error| format!("step {step} was saved, but older files could not be removed: {error}")))
    }

    fn prune(&self, saves: &[Save], own: &Save, retention: &Retention, cancel: &Cancel) -> Result<()> {
        let mut current: Vec<_> = saves.iter().rev().filter(|save| save.whole().is_some()).collect();
        current.dedup_by_key(|save| save.step);
        let kept = retention
            .kept(&current.iter().rev().filter_map(|save| save.whole()).collect::<Vec<_>>(), own.step);
        let is_kept =
            |save: &Save| kept.contains(&save.step) && current.iter().any(|one| one.folder == save.folder);
        // One that began later is another process's, and one that is damaged is left for its owner to look at.
        let is_ours =
            |save: &&Save| save.serial < own.serial && (save.summary.is_none() || save.whole().is_some());
        saves
            .iter()
            .filter(is_ours)
            .filter(|save| !is_kept(save))
            .try_for_each(|save| self.remove(save, cancel))
    }

    /// The manifest goes first and the plan last, so that a kill leaves what the next save knows to finish.
    fn remove(&self, save: &Save, cancel: &Cancel) -> Result<()> {
        let at = |name: &str| save.folder.child(name.as_bytes());
        if let Some(plan) = save.files.get(PLAN) {
            let planned =
                serde_json::from_slice(&self.read(plan, cancel)?).map_or(0, |plan: Plan| plan.tensor_files);
            let files: Vec<_> =
                (0..planned.min(MOST_FILES)).map(|number| at(&tensor_file_name(number))).collect();
            self.store.remove(&at(MANIFEST), cancel)?;
            self.store.remove_all(&files, cancel)?;
            if save.summary.is_none() {
                for file in files.into_iter().chain([at(MANIFEST)]) {
                    self.store.abort_uploads(&file, cancel)?;
                }
            }
            self.store.remove(&at(PLAN), cancel)?;
        }
        if let Location::Local(folder) = &save.folder {
            Draft::sweep(&[at(PLAN)]);
            // It stays if somebody has put a file of their own into it.
            let _ = std::fs::remove_dir(folder);
        }
        Ok(())
    }
}
