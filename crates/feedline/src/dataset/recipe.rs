//! A dataset as plain data, for handing to another process.

use std::sync::Arc;

use feedline_store::{ErrorKind, Location, Result, StorageOptions};
use serde::{Deserialize, Serialize};

use super::selection::Selection;
use super::{Dataset, Part};
use crate::shards::Shards;
use crate::{Field, OpenOptions};

#[derive(Serialize, Deserialize)]
#[serde(tag = "version", content = "parts")]
enum Recipe {
    #[serde(rename = "1")]
    V1(Vec<PartRecipe>),
}

#[derive(Serialize, Deserialize)]
struct PartRecipe {
    /// Patterns are not expanded again, so a file that has appeared since changes nothing.
    shards: Vec<Location>,
    digest: u64,
    storage: StorageOptions,
    fields: Vec<Field>,
    selection: Selection,
    quota: u64,
}

impl Dataset {
    /// It holds any keys that were given as options, but none from the environment.
    #[doc(hidden)]
    pub fn to_recipe(&self) -> Result<String> {
        let recipe = |part: &Part| PartRecipe {
            shards: part.shards.list.iter().map(|shard| shard.location.clone()).collect(),
            digest: part.shards.digest,
            storage: part.shards.options.clone(),
            fields: part.fields.clone(),
            selection: Selection::clone(&part.selection),
            quota: part.quota,
        };
        serde_json::to_string(&Recipe::V1(self.parts.iter().map(recipe).collect()))
            .map_err(|error| ErrorKind::Argument.error(format!("the dataset cannot be pickled: {error}")))
    }

    #[doc(hidden)]
    pub fn from_recipe(recipe: &str, options: &OpenOptions) -> Result<Self> {
        let Recipe::V1(parts) = serde_json::from_str(recipe).map_err(|error| {
            ErrorKind::State.error(format!(
                "the pickled dataset is damaged or from a newer feedline ({error}). Open it anew"
            ))
        })?;
        let open = |PartRecipe { shards, digest, storage, fields, selection, quota }| {
            let shards = Shards::reopen(&shards, &OpenOptions { storage, ..options.clone() })?;
            if shards.digest != digest {
                let problem =
                    "it or a later shard has changed since the dataset was pickled. Open the dataset anew";
                return Err(ErrorKind::Storage.at(&shards.list[0].location, problem));
            }
            Ok(Part { shards: Arc::new(shards), fields, selection: Arc::new(selection), quota })
        };
        Ok(Self { parts: parts.into_iter().map(open).collect::<Result<_>>()? })
    }
}
