//! A dataset as plain data, for handing to another process.

use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_formats::packing::PackMode;
use feedline_formats::{OpenOptions, Reuse, Selector, ShardSet, Source};
use feedline_order::Resampling;
use feedline_store::{CredentialsProvider, Store};
use serde::{Deserialize, Serialize};

use crate::dataset::{Dataset, InMemory, Join, JoinOptions, Packed, Part, Selection};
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
    /// What the fields read that the sources were opened for.
    selectors: Option<Vec<Selector>>,
    weights: Option<Resampling>,
    #[serde(default)]
    joins: Vec<JoinOptions>,
    /// The documents that are packed, the length of a row, and how.
    #[serde(default)]
    packed: Option<(Selection, u32, PackMode)>,
}

/// What the description of one of a dataset's parts cannot hold.
pub struct Live {
    pub in_memory: Option<InMemory>,
    pub provider: Option<CredentialsProvider>,
    /// The table of each of its joins.
    pub tables: Vec<Dataset>,
}

impl Dataset {
    /// Describes the dataset as JSON. That includes any credentials given as options, but none from the environment.
    #[doc(hidden)]
    pub fn to_description(&self) -> Result<String> {
        self.parts.iter().for_each(|part| part.opened.save_tables());
        let description = |part: &Part| PartDescription {
            selectors: Some(part.opened.selectors.clone()),
            weights: part.resampled.as_ref().map(|resampled| resampled.weights.clone()),
            joins: part.joins.iter().map(|join| join.options.clone()).collect(),
            packed: part
                .packed
                .as_deref()
                .map(|Packed { documents, length, mode, .. }| (Selection::clone(documents), *length, *mode)),
            sources: part.shards.sources.clone(),
            digest: part.opened.digest,
            options: part.shards.options.clone(),
            fields: part.fields.fields.clone(),
            selection: Selection::clone(&part.selection),
            quota: part.quota,
        };
        serde_json::to_string(&Description::V1(self.parts.iter().map(description).collect()))
            .map_err(|error| ErrorKind::Argument.error(format!("the dataset cannot be pickled: {error}")))
    }

    /// Opens a described dataset again. `live` has an item for each part.
    #[doc(hidden)]
    pub fn from_description(description: &str, live: Vec<Live>, cancel: &Cancel) -> Result<Self> {
        let Description::V1(parts) = serde_json::from_str(description).map_err(|error| {
            ErrorKind::State.error(format!(
                "the pickled dataset is damaged or from a newer feedline ({error}). Open it anew"
            ))
        })?;
        Ok(Self {
            parts: parts
                .into_iter()
                .zip(live)
                .map(|(part, live)| part.open(live, cancel))
                .collect::<Result<_>>()?,
        })
    }
}

impl PartDescription {
    fn open(mut self, Live { in_memory, provider, tables }: Live, cancel: &Cancel) -> Result<Part> {
        let (fields, options) = (FieldSet::unchecked(self.fields)?, &mut self.options);
        (options.storage.credentials_provider, options.cancel, options.progress) =
            (provider, cancel.clone(), true);
        let (store, selectors) =
            (|| Store::new(&options.storage), self.selectors.as_ref().unwrap_or(&fields.selectors));
        Source::refresh(&mut self.sources, &store(), cancel)?;
        let open = |reuse| ShardSet::from_sources(store(), self.sources.clone(), options, selectors, reuse);
        let shards = match in_memory {
            Some(in_memory) => in_memory.shards(options)?,
            None => match open(Reuse::IfIntact)? {
                // The saved table may be that of a later dataset.
                shards if shards.digest != self.digest => open(Reuse::Never)?,
                shards => shards,
            },
        };
        if shards.digest != self.digest {
            let problem =
                "it or a later source has changed since the dataset was pickled. Open the dataset anew";
            return Err(ErrorKind::Storage.at(&shards.list[0].location, problem));
        }
        let mut part = Part::whole(Arc::new(shards), fields).labelled(cancel)?;
        if let Some((documents, length, mode)) = self.packed {
            part = part.with_selection(documents).packed_as(length, mode, cancel)?;
        }
        part = part.with_selection(self.selection);
        for (options, table) in self.joins.into_iter().zip(tables) {
            part = part.joined(Join { table: table.parts[0].clone(), options }, cancel)?;
        }
        self.weights.map(|weights| part.resampled(weights)).unwrap_or(part).with_quota(self.quota)
    }
}
