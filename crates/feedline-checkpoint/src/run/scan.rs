//! Finds the saves in a run's folder and the state of each, even while another job is saving there.

use std::collections::BTreeMap;
use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Result, map_in_parallel};
use feedline_store::Location;

use super::files::Run;
use super::layout::{LINEAGE, MANIFEST, SaveFolder, parse_folder_name};
use super::lineage;
use crate::manifest::{Manifest, Summary};

/// How often to scan again because a job that is still saving has changed the folder.
pub(super) const MAX_RESCANS: u32 = 20;

impl Run {
    /// Lists the committed checkpoints by step. No tensor is read, so damage inside one goes unnoticed.
    pub fn list(&self, cancel: &Cancel) -> Result<Vec<Summary>> {
        let saves = self.scan_until_stable(cancel)?;
        let mut all: Vec<_> = saves.into_iter().filter_map(|save| save.summary).rev().collect();
        // A step has two folders if one is damaged, or after a kill until the next save. The better one is reported.
        all.sort_by_key(|summary| (summary.step, summary.abandoned, summary.problem.is_some()));
        all.dedup_by_key(|summary| summary.step);
        Ok(all)
    }

    /// Returns every save with its files and summary, sorted by step and then by serial number.
    pub(super) fn scan(&self, cancel: &Cancel) -> Result<Vec<SaveFolder>> {
        let mut saves = map_in_parallel(&self.folders(cancel)?, cancel, |save| {
            let mut save = save.clone();
            self.list_files(&mut save, cancel)?;
            save.summary = self.summarise(&save, cancel)?;
            self.read_lineage_of(&mut save, cancel).map(|()| save)
        })?;
        saves.sort_by(|a, b| (a.step, a.serial, &a.name).cmp(&(b.step, b.serial, &b.name)));
        let abandoned = lineage::abandoned(&saves, u64::MAX);
        for save in saves.iter_mut().filter(|save| abandoned.contains(&save.name)) {
            save.summary.iter_mut().for_each(|summary| summary.abandoned = true);
        }
        Ok(saves)
    }

    /// Repeats [`Self::scan`] while another job's save could have misled it.
    ///
    /// If that job commits one checkpoint and prunes the previous one during a scan, the scan sees neither, and would
    /// take an abandoned one for the latest. Such a scan's newest folder has no manifest, and the next scan differs.
    pub(super) fn scan_until_stable(&self, cancel: &Cancel) -> Result<Vec<SaveFolder>> {
        let mut saves = self.scan(cancel)?;
        let outline = |saves: &[SaveFolder]| -> Vec<_> {
            saves.iter().map(|save| (save.name.clone(), save.is_committed())).collect()
        };
        for _ in 0..MAX_RESCANS {
            if saves.iter().max_by_key(|save| save.serial).is_none_or(|newest| newest.is_committed()) {
                break;
            }
            let before = std::mem::replace(&mut saves, self.scan(cancel)?);
            if outline(&before) == outline(&saves) {
                break;
            }
        }
        Ok(saves)
    }

    /// Returns every save in no particular order, with only what its folder's name tells.
    pub(super) fn folders(&self, cancel: &Cancel) -> Result<Vec<SaveFolder>> {
        let folders = match (self.store.list(&self.root, cancel), &self.root) {
            // A missing bucket is an error, but a missing local folder will be made by the first save.
            (Err(error), Location::Local(path)) if error.kind() == ErrorKind::NotFound => {
                return match path.components().as_path().ancestors().find(|path| path.exists()) {
                    Some(file) if !file.is_dir() => Err(ErrorKind::Argument
                        .at(file.display(), "it is a file. Name a folder for the checkpoints")),
                    _ => Ok(Vec::new()),
                };
            }
            (listing, _) => listing?.folders,
        };
        let save = |name: &Vec<u8>| {
            let (step, serial) = parse_folder_name(name)?;
            let location = self.root.child(name);
            let name = String::from_utf8_lossy(name).trim_end_matches('/').into();
            let files = BTreeMap::new();
            Some(SaveFolder { step, serial, name, location, files, summary: None, recorded_abandoned: None })
        };
        Ok(folders.iter().filter_map(save).collect())
    }

    /// Fills in `save.files`.
    pub(super) fn list_files(&self, save: &mut SaveFolder, cancel: &Cancel) -> Result<()> {
        let listed = match self.store.list(&save.location, cancel) {
            // Another job has just pruned this save.
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listing => listing?.files,
        };
        let files = listed.iter().filter_map(|file| {
            Some((String::from_utf8(file.path.clone()).ok()?, file.object(&save.location).ok()?))
        });
        save.files = files.collect();
        Ok(())
    }

    /// Fills in `save.recorded_abandoned`. A save's lineage record comes into force with its manifest.
    fn read_lineage_of(&self, save: &mut SaveFolder, cancel: &Cancel) -> Result<()> {
        let is_in_force = save.is_committed() || save.is_record_only();
        let Some(object) = save.files.get(LINEAGE).filter(|_| is_in_force) else { return Ok(()) };
        let key = (object.location.clone(), object.version.clone());
        let cached = self.parsed.lock().lineage_records.get(&key).cloned();
        let read = || lineage::parse_record(&self.read(object, cancel)?, &object.location).map(Arc::new);
        match (cached.map_or_else(read, Ok), &mut save.summary) {
            (Ok(names), _) => {
                save.recorded_abandoned =
                    Some(self.parsed.lock().lineage_records.entry(key).or_insert(names).clone());
            }
            // Another job has just pruned this save.
            (Err(error), summary) if error.kind() == ErrorKind::NotFound => *summary = None,
            (Err(error), Some(summary)) if error.kind() == ErrorKind::Data => {
                summary.problem.get_or_insert(error.to_string());
            }
            (Err(error), None) if error.kind() == ErrorKind::Data => {
                let remedy = "Remove it, and then delete the steps that were abandoned";
                return Err(error.reworded(format!("{error}. {remedy}")));
            }
            (Err(error), _) => return Err(error),
        }
        Ok(())
    }

    /// Reads the save's manifest, if it has one, and checks it against the files that are there.
    fn summarise(&self, save: &SaveFolder, cancel: &Cancel) -> Result<Option<Summary>> {
        let Some(object) = save.files.get(MANIFEST) else { return Ok(None) };
        let blank = Summary { step: save.step, url: save.location.url(), ..Summary::default() };
        let describe = |Manifest { time, metrics, best_by, files, .. }| {
            let bytes = files.iter().fold(object.size, |sum: u64, file| sum.saturating_add(file.size));
            (Summary { time, metrics, best_by, bytes, ..blank.clone() }, files)
        };

        let key = (object.location.clone(), object.version.clone());
        let cached = self.parsed.lock().manifests.get(&key).cloned();
        let (summary, files) =
            match cached.map_or_else(|| self.read_manifest(object, cancel).map(describe), Ok) {
                Ok(described) => self.parsed.lock().manifests.entry(key).or_insert(described).clone(),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(error) if error.kind() == ErrorKind::Data => {
                    return Ok(Some(Summary { problem: Some(error.to_string()), ..blank }));
                }
                Err(error) => return Err(error),
            };
        let lost =
            files.iter().find(|file| save.files.get(&file.name).is_none_or(|found| found.size != file.size));
        let problem = lost.map(|file| {
            let place = save.location.child(file.name.as_bytes());
            format!("{place}: it is missing, or has not the size that the manifest lists")
        });
        Ok(Some(Summary { problem, ..summary }))
    }
}
