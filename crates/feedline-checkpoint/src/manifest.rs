//! The manifest, which describes a checkpoint and is written last to commit it. `docs/formats.md` gives the layout.

use std::collections::BTreeMap;

use feedline_core::Result;
use feedline_store::Location;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::envelope;

pub(super) const VERSION: u32 = 1;
/// The version of a checkpoint that several ranks wrote.
pub(super) const SHARDED_VERSION: u32 = 2;
const KEY: &str = "checkpoint";

/// A checkpoint's metrics by name. A value that is not finite is `None`, since JSON cannot hold it.
pub type Metrics = BTreeMap<String, Option<f64>>;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub version: u32,
    pub step: u64,
    /// Seconds since 1970.
    pub time: u64,
    pub metrics: Metrics,
    /// The metric and mode by which the saving job ranked its checkpoints.
    pub best_by: Option<(String, Mode)>,
    pub files: Vec<TensorFile>,
    /// The structure and plain values of the state, which refer to the tensors by name. Only the caller interprets it.
    pub state: Box<RawValue>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct TensorFile {
    pub name: String,
    pub size: u64,
    pub xxh3: String,
}

/// What is known of a checkpoint without reading its tensors.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub step: u64,
    pub url: String,
    pub time: u64,
    pub metrics: Metrics,
    pub bytes: u64,
    /// The reason that the checkpoint cannot be loaded, if it is damaged.
    pub problem: Option<String>,
    /// Whether the run was rolled back to an earlier step and went on without this checkpoint.
    pub abandoned: bool,
    #[serde(skip)]
    pub(super) best_by: Option<(String, Mode)>,
}

impl TensorFile {
    pub fn new(name: String, size: u64, checksum: u128) -> Self {
        Self { name, size, xxh3: envelope::hex(checksum) }
    }
}

impl Manifest {
    pub fn to_bytes(&self) -> Vec<u8> {
        envelope::to_bytes(KEY, self)
    }

    pub fn parse(bytes: &[u8], place: &Location) -> Result<Self> {
        envelope::parse(KEY, SHARDED_VERSION, bytes, place)
    }
}

/// Whether a metric's highest or lowest value is the best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Max,
    Min,
}
