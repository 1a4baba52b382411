//! Works out a run's lineage: the checkpoints that lead up to the newest one.
//!
//! A rollback loads an earlier step and saves from there, which abandons the later checkpoints. The save records their
//! folders in `line.json`, whose layout `docs/formats.md` gives.

use feedline_core::Result;
use feedline_store::Location;
use serde::{Deserialize, Serialize};

use super::layout::{FolderNames, SaveFolder};
use crate::envelope;

const VERSION: u32 = 1;
const KEY: &str = "line";

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    abandoned: FolderNames,
}

/// The checkpoints that were abandoned as of the save with the serial number `until`.
///
/// The newest record names them. Later saves that wrote no record still show a rollback by their order: saving a step
/// after a higher one abandons the higher one.
pub(super) fn abandoned(saves: &[SaveFolder], until: u64) -> FolderNames {
    let mut newest_first: Vec<_> = saves.iter().filter(|save| save.serial <= until).collect();
    newest_first.sort_by_key(|save| std::cmp::Reverse((save.serial, save.step)));
    let recorded =
        newest_first.iter().find_map(|save| Some((save.serial, save.recorded_abandoned.as_ref()?)));
    let (mut names, mut lowest_step) = (FolderNames::new(), u64::MAX);
    for save in newest_first.iter().filter(|save| save.is_committed()) {
        if save.step > lowest_step || recorded.is_some_and(|(_, recorded)| recorded.contains(&save.name)) {
            names.insert(save.name.clone());
        } else if recorded.is_none_or(|(serial, _)| save.serial > serial) {
            lowest_step = save.step;
        }
    }
    names
}

/// The checkpoints that will be abandoned once `step` is saved with a state that continues from `parent`.
pub(super) fn abandoned_by(step: u64, parent: Option<&SaveFolder>, saves: &[SaveFolder]) -> FolderNames {
    let mut found: Vec<_> = saves.iter().filter(|save| save.is_committed()).collect();
    match parent {
        // Continuing from an abandoned save undoes a rollback, and restores the lineage as of that save.
        Some(parent) if parent.is_abandoned() => {
            let before = abandoned(saves, parent.serial);
            let is_later = |save: &SaveFolder| save.serial > parent.serial || save.step > parent.step;
            found.retain(|save| save.name != parent.name && (is_later(save) || before.contains(&save.name)));
        }
        parent => {
            let fork = parent.map_or(step, |parent| parent.step);
            found.retain(|save| save.is_abandoned() || save.step > fork);
        }
    }
    found.into_iter().map(|save| save.name.clone()).collect()
}

pub(super) fn parse_record(bytes: &[u8], place: &Location) -> Result<FolderNames> {
    envelope::parse(KEY, VERSION, bytes, place).map(|record: Record| record.abandoned)
}

pub(super) fn record_bytes(abandoned: FolderNames) -> Vec<u8> {
    envelope::to_bytes(KEY, &Record { version: VERSION, abandoned })
}
