//! A dataset as plain data, for handing to another process.

use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_store::{CredentialsProvider, Store};
use serde::{Deserialize, Serialize};

use super::make::Held;
use super::selection::Selection;
use super::{Dataset, Part};
use crate::field::Field;
use crate::shards::{OpenOptions, Shards};
use crate::source::Source;

#[derive(Serialize, Deserialize)]
#[serde(tag = "version", content = "parts")]
enum Recipe {
    #[serde(rename = "1")]
    V1(Vec<PartRecipe>),
}

#[derive(Serialize, Deserialize)]
struct PartRecipe {
    /// None for samples that the caller holds.
    sources: Vec<Source>,
    digest: u64,
    options: OpenOptions,
    fields: Vec<Field>,
    selection: Selection,
    quota: u64,
}

impl Dataset {
    /// It holds any keys that were given as options, but none from the environment.
    #[doc(hidden)]
    pub fn to_recipe(&self) -> Result<String> {
        let recipe = |part: &Part| PartRecipe {
            sources: part.shards.sources.clone(),
            digest: part.shards.digest,
            options: part.shards.options.clone(),
            fields: part.fields.clone(),
            selection: Selection::clone(&part.selection),
            quota: part.quota,
        };
        serde_json::to_string(&Recipe::V1(self.parts.iter().map(recipe).collect()))
            .map_err(|error| ErrorKind::Argument.error(format!("the dataset cannot be pickled: {error}")))
    }

    /// `rest` has what a recipe cannot hold, for each dataset of a mix.
    #[doc(hidden)]
    pub fn from_recipe(
        recipe: &str,
        rest: Vec<(Option<Held>, Option<CredentialsProvider>)>,
        cancel: &Cancel,
    ) -> Result<Self> {
        let Recipe::V1(parts) = serde_json::from_str(recipe).map_err(|error| {
            ErrorKind::State.error(format!(
                "the pickled dataset is damaged or from a newer feedline ({error}). Open it anew"
            ))
        })?;
        let open = |(
            PartRecipe { mut sources, digest, mut options, fields, selection, quota },
            (held, provider),
        )| {
            options.storage.credentials_provider = provider;
            (options.cancel, options.progress) = (cancel.clone(), true);
            let shards = match held {
                Some(held) => Held::shards(held, &options)?,
                None => {
                    let store = Store::new(&options.storage);
                    Source::refresh(&mut sources, &store, cancel)?;
                    Shards::of_sources(store, sources, &options, &fields)?
                }
            };
            if shards.digest != digest {
                let problem =
                    "it or a later source has changed since the dataset was pickled. Open the dataset anew";
                return Err(ErrorKind::Storage.at(&shards.list[0].location, problem));
            }
            Ok(Part { shards: Arc::new(shards), fields, selection: Arc::new(selection), quota })
        };
        Ok(Self { parts: parts.into_iter().zip(rest).map(open).collect::<Result<_>>()? })
    }
}
