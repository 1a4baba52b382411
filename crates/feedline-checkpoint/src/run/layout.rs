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

pub(super) fn is_tensor_file_name(name: &str) -> bool {
    let number = name.strip_prefix("tensors-").and_then(|rest| rest.split('.').next()?.parse().ok());
    number.is_some_and(|number| tensor_file_name(number) == name)
}

/// The distinct steps of the committed ones among `saves`, which are sorted by step.
pub(super) fn committed_steps(saves: &[SaveFolder]) -> Vec<u64> {
    let mut steps: Vec<_> = saves.iter().filter(|save| save.is_committed()).map(|save| save.step).collect();
    steps.dedup();
    steps
}
