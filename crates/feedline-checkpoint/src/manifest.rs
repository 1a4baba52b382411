//! The file that makes a checkpoint whole. `docs/formats.md` gives the layout.

use std::collections::BTreeMap;

use feedline_core::Result;
use feedline_store::Location;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::retention::Mode;
use crate::sealed;

pub(super) const VERSION: u32 = 1;
const KEY: &str = "checkpoint";

/// A value that is not finite has none, since JSON could not hold it.
pub type Metrics = BTreeMap<String, Option<f64>>;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub version: u32,
    pub step: u64,
    /// Seconds since 1970.
    pub time: u64,
    pub metrics: Metrics,
    /// What the writer took "best" to mean.
    pub best_by: Option<(String, Mode)>,
    pub files: Vec<TensorFile>,
    /// The caller's own description of where the tensors go.
    pub state: Box<RawValue>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct TensorFile {
    pub name: String,
    pub size: u64,
    pub xxh3: String,
}

/// A checkpoint, as far as can be told without reading its tensors.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub step: u64,
    pub url: String,
    pub time: u64,
    pub metrics: Metrics,
    pub bytes: u64,
    /// Why it cannot be loaded.
    pub problem: Option<String>,
    /// The run was rolled back to an earlier step, and went on without it.
    pub abandoned: bool,
    #[serde(skip)]
    pub(super) best_by: Option<(String, Mode)>,
}

impl Manifest {
    pub fn to_bytes(&self) -> Vec<u8> {
        sealed::seal(KEY, self)
    }

    pub fn parse(bytes: &[u8], place: &Location) -> Result<Self> {
        sealed::open(KEY, VERSION, bytes, place)
    }
}
