//! The names and contents of one save's folder. `docs/formats.md` gives the layout.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use feedline_store::{Location, Object};
use serde::{Deserialize, Serialize};

use crate::checksums::Checksums;
use crate::manifest::Summary;

pub(super) const PLAN: &str = "plan.json";
pub(super) const MANIFEST: &str = "manifest.json";
pub(super) const LINEAGE: &str = "line.json";

pub(super) const PIECES: &str = "pieces.json";

pub(super) type FolderNames = BTreeSet<String>;

/// The folder of one save, as a scan found it. The save may be committed, in progress or killed.
#[derive(Clone)]
pub(super) struct SaveFolder {
    pub step: u64,
    /// Higher than the serial number of every save that began earlier.
    pub serial: u64,
    pub name: String,
    pub location: Location,
    pub files: BTreeMap<String, Object>,
    /// `None` until the save is committed.
    pub summary: Option<Summary>,
    /// The folders that its lineage record names as abandoned, if it has a record that is in force.
    pub recorded_abandoned: Option<Arc<FolderNames>>,
}

/// The first file of a save. It names the files to clean up after a kill, since listings omit unfinished uploads.
#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub tensor_files: usize,
    /// The number of ranks that write parts of it, if it is sharded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksums: Option<Checksums>,
}

impl SaveFolder {
    pub fn is_committed(&self) -> bool {
        self.summary.is_some()
    }

    pub fn is_abandoned(&self) -> bool {
        self.summary.as_ref().is_some_and(|summary| summary.abandoned)
    }

    /// The summary, if the save is committed and no damage to it is known.
    pub fn intact(&self) -> Option<&Summary> {
        self.summary.as_ref().filter(|summary| summary.problem.is_none())
    }

    /// Whether a deletion wrote this folder, to hold nothing but a lineage record.
    pub fn is_record_only(&self) -> bool {
        self.files.contains_key(LINEAGE) && !self.files.contains_key(PLAN) && !self.is_committed()
    }
}

pub(super) fn folder_name(step: u64, serial: u64, random: u32) -> String {
    format!("step-{step:08}-{serial}-{random:08x}")
}

/// Returns the step and serial number in a save folder's `name`, which ends in a slash. Other names give `None`.
pub(super) fn parse_folder_name(name: &[u8]) -> Option<(u64, u64)> {
    let name = str::from_utf8(name).ok()?.strip_suffix('/')?;
    let mut parts = name.strip_prefix("step-")?.split('-');
    let (step, serial) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    (folder_name(step, serial, u32::from_str_radix(parts.next()?, 16).ok()?) == name)
        .then_some((step, serial))
}

pub(super) fn tensor_file_name(number: usize) -> String {
    format!("tensors-{number:03}.safetensors")
}

/// The name of a file of tensors in a sharded checkpoint, from its rank and its number.
pub(super) fn rank_file_name((rank, number): (u64, usize)) -> String {
    format!("rank-{rank:05}-{number:03}.safetensors")
}

pub(super) fn part_name(rank: u64) -> String {
    format!("rank-{rank:05}.json")
}

/// Whether a save writes a file called `name` between its plan and its manifest.
pub(super) fn is_content_name(name: &str) -> bool {
    let mut numbers = name.split(['-', '.']).skip(1).map_while(|digits| digits.parse::<u32>().ok());
    match (numbers.next(), numbers.next()) {
        (Some(rank), Some(number)) => rank_file_name((rank.into(), number as usize)) == name,
        (Some(number), None) => tensor_file_name(number as usize) == name || part_name(number.into()) == name,
        _ => [LINEAGE, PIECES].contains(&name),
    }
}

/// The distinct steps of the committed ones among `saves`, which are sorted by step.
pub(super) fn committed_steps(saves: &[SaveFolder]) -> Vec<u64> {
    let mut steps: Vec<_> = saves.iter().filter(|save| save.is_committed()).map(|save| save.step).collect();
    steps.dedup();
    steps
}
