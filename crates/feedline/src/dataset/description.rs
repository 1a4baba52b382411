//! A dataset as plain data, for handing to another process.

use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_formats::{OpenOptions, ShardSet, Source};
use feedline_store::{CredentialsProvider, Store};
use serde::{Deserialize, Serialize};

use super::definition::Dataset;
use super::open::InMemory;
use super::part::Part;
use super::selection::Selection;
use crate::fields::catalogue::Field;
use crate::fields::set::FieldSet;

#[derive(Serialize, Deserialize)]
#[serde(tag = "version", content = "parts")]
enum Description {
    #[serde(rename = "1")]
    V1(Vec<PartDescription>),
}

#[derive(Serialize, Deserialize)]
struct PartDescription {
    /// Empty for samples in memory.
    sources: Vec<Source>,
    digest: u64,
    options: OpenOptions,
    fields: Vec<Field>,
    selection: Selection,
    quota: u64,
}

impl Dataset {
    /// Describes the dataset as JSON. That includes any credentials given as options, but none from the environment.
    #[doc(hidden)]
    pub fn to_description(&self) -> Result<String> {
        let description = |part: &Part| PartDescription {
            sources: part.shards.sources.clone(),
            digest: part.shards.digest,
            options: part.shards.options.clone(),
            fields: part.fields.fields.clone(),
            selection: Selection::clone(&part.selection),
            quota: part.quota,
        };
        serde_json::to_string(&Description::V1(self.parts.iter().map(description).collect()))
            .map_err(|error| ErrorKind::Argument.error(format!("the dataset cannot be pickled: {error}")))
    }

    /// Opens a described dataset again. `rest` has, for each part, what JSON cannot hold.
    #[doc(hidden)]
    pub fn from_description(
        description: &str,
        rest: Vec<(Option<InMemory>, Option<CredentialsProvider>)>,
        cancel: &Cancel,
    ) -> Result<Self> {
        let Description::V1(parts) = serde_json::from_str(description).map_err(|error| {
            ErrorKind::State.error(format!(
                "the pickled dataset is damaged or from a newer feedline ({error}). Open it anew"
            ))
        })?;
        let open = |(
            PartDescription { mut sources, digest, mut options, fields, selection, quota },
            (in_memory, provider),
        )| {
            options.storage.credentials_provider = provider;
            (options.cancel, options.progress) = (cancel.clone(), true);
            let fields = FieldSet::unchecked(fields)?;
            let shards = match in_memory {
                Some(in_memory) => InMemory::shards(in_memory, &options)?,
                None => {
                    let store = Store::new(&options.storage);
                    Source::refresh(&mut sources, &store, cancel)?;
                    ShardSet::from_sources(store, sources, &options, &fields.selectors)?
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
