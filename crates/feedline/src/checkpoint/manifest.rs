//! The file that makes a checkpoint whole. `docs/formats.md` gives the layout.

use std::collections::BTreeMap;

use feedline_store::{ErrorKind, Location, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_128;

use super::Mode;

pub(super) const VERSION: u32 = 1;

/// A value that is not finite has none, since JSON could not hold it.
pub type Metrics = BTreeMap<String, Option<f64>>;

/// Every version keeps this wrapper, so that damage is never taken for a later version.
#[derive(Serialize, Deserialize)]
struct Sealed<'a> {
    xxh3: String,
    #[serde(borrow)]
    checkpoint: &'a RawValue,
}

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

#[derive(Clone, Serialize, Deserialize)]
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
    #[serde(skip)]
    pub(super) best_by: Option<(String, Mode)>,
}

pub(super) fn hex(checksum: u128) -> String {
    format!("{checksum:032x}")
}

impl Manifest {
    pub fn to_bytes(&self) -> Vec<u8> {
        let checkpoint = serde_json::value::to_raw_value(self).expect("a manifest is plain data");
        let sealed = Sealed { xxh3: hex(xxh3_128(checkpoint.get().as_bytes())), checkpoint: &checkpoint };
        serde_json::to_vec(&sealed).expect("a manifest is plain data")
    }

    pub fn parse(bytes: &[u8], place: &Location) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = || ErrorKind::Data.at(place, "it is damaged: its checksum does not fit");
        let sealed = serde_json::from_slice::<Sealed>(bytes).map_err(|_| damaged())?;
        let text = Some(sealed.checkpoint.get())
            .filter(|text| hex(xxh3_128(text.as_bytes())) == sealed.xxh3)
            .ok_or_else(damaged)?;
        match serde_json::from_str::<Versioned>(text).map_err(|_| damaged())?.version {
            VERSION => serde_json::from_str(text).map_err(|_| damaged()),
            later => {
                Err(ErrorKind::State
                    .at(place, format!("it has version {later} of the format. Upgrade feedline")))
            }
        }
    }
}
