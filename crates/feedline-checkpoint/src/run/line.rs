//! Rollbacks: which checkpoints lead up to the newest one, and which were abandoned on the way.

use std::collections::BTreeSet;

use feedline_core::{Cancel, Result};
use feedline_store::{Location, Object};
use serde::{Deserialize, Serialize};

use super::{LINE, PLAN, Run, Save};
use crate::sealed;

const VERSION: u32 = 1;
const KEY: &str = "line";

/// The names of saves' folders.
pub(super) type Names = BTreeSet<String>;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    abandoned: Names,
}

impl Save {
    /// A folder that a deletion wrote, which holds nothing but a record of the line.
    pub(super) fn is_record_only(&self) -> bool {
        self.files.contains_key(LINE) && !self.files.contains_key(PLAN) && self.summary.is_none()
    }
}

/// The checkpoints that were abandoned once the save with the serial number `until` had been committed.
///
/// The newest record names them. Later saves, which wrote no record, still show a rollback by their order: a step
/// that is saved after a higher one abandons it.
pub(super) fn abandoned(saves: &[Save], until: u64) -> Names {
    let mut newest_first: Vec<_> = saves.iter().filter(|save| save.serial <= until).collect();
    newest_first.sort_by_key(|save| std::cmp::Reverse((save.serial, save.step)));
    let recorded = newest_first.iter().find_map(|save| Some((save.serial, save.abandons.as_ref()?)));
    let (mut names, mut lowest) = (Names::new(), u64::MAX);
    for save in newest_first.iter().filter(|save| save.summary.is_some()) {
        if save.step > lowest || recorded.is_some_and(|(_, recorded)| recorded.contains(&save.name)) {
            names.insert(save.name.clone());
        } else if recorded.is_none_or(|(serial, _)| save.serial > serial) {
            lowest = save.step;
        }
    }
    names
}

/// The checkpoints that will be abandoned once `step` is saved, with a state that comes from `parent`.
pub(super) fn abandoned_by(step: u64, parent: Option<&Save>, saves: &[Save]) -> Names {
    let mut left: Vec<_> = saves.iter().filter(|save| save.summary.is_some()).collect();
    match parent {
        // A rollback is taken back: the line is again what it was when the parent was saved.
        Some(parent) if parent.is_abandoned() => {
            let before = abandoned(saves, parent.serial);
            let is_later = |save: &Save| save.serial > parent.serial || save.step > parent.step;
            left.retain(|save| save.name != parent.name && (is_later(save) || before.contains(&save.name)));
        }
        parent => {
            let fork = parent.map_or(step, |parent| parent.step);
            left.retain(|save| save.is_abandoned() || save.step > fork);
        }
    }
    left.into_iter().map(|save| save.name.clone()).collect()
}

impl Run {
    pub(super) fn read_line(&self, object: &Object, cancel: &Cancel) -> Result<Names> {
        let record: Record = sealed::open(KEY, VERSION, &self.read(object, cancel)?, &object.location)?;
        Ok(record.abandoned)
    }

    pub(super) fn write_line(&self, folder: &Location, abandoned: Names, cancel: &Cancel) -> Result<()> {
        let record = sealed::seal(KEY, &Record { version: VERSION, abandoned });
        self.put(folder.child(LINE.as_bytes()), &record, cancel)
    }
}
