//! Wraps JSON files in an envelope with a checksum and a version. `docs/formats.md` gives the layout.

use std::collections::HashMap;

use feedline_core::{ErrorKind, Result};
use feedline_store::Location;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_128;

pub(super) fn hex(checksum: u128) -> String {
    format!("{checksum:032x}")
}

/// Serialises `content` under `key`, beside its checksum.
///
/// Every version of the format keeps this envelope, so that damage is never mistaken for a later version.
pub(super) fn to_bytes(key: &str, content: &impl Serialize) -> Vec<u8> {
    let text = serde_json::to_string(content).expect("what is stored is plain data");
    format!(r#"{{"xxh3":"{}","{key}":{text}}}"#, hex(xxh3_128(text.as_bytes()))).into_bytes()
}

/// Verifies and parses the file at `place`. Its content must have a `version` from 1 up to the given one.
pub(super) fn parse<T: DeserializeOwned>(
    key: &str,
    version: u32,
    bytes: &[u8],
    place: &Location,
) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    let damaged = || ErrorKind::Data.at(place, "it is damaged: its checksum does not fit");
    let parts: HashMap<&str, &RawValue> = serde_json::from_slice(bytes).map_err(|_| damaged())?;
    let part = |name| parts.get(name).map(|part| part.get()).ok_or_else(damaged);
    let text = part(key)?;
    if part("xxh3")?.trim_matches('"') != hex(xxh3_128(text.as_bytes())) {
        return Err(damaged());
    }
    match serde_json::from_str::<Versioned>(text).map_err(|_| damaged())?.version {
        found if (1..=version).contains(&found) => serde_json::from_str(text).map_err(|_| damaged()),
        later => {
            Err(ErrorKind::State.at(place, format!("it has version {later} of the format. Upgrade feedline")))
        }
    }
}
