//! Gives a dataset of documents as token files, and as packed rows.

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_formats::packing::{PackMode, Packing};
use serde::Deserialize;

use super::job::Tokenizing;
use crate::dataset::{Dataset, Part};
use crate::fields::catalogue::Field;
use crate::fields::packed::{PackedCodec, PackedColumn};
use crate::fields::set::FieldSet;
use crate::fields::tokens::TokensCodec;

const LONGEST_ROW: u32 = 1 << 24;

/// Which fields of a dataset hold its documents, and how they are tokenised.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TokenizeOptions {
    /// The index of the `Tokens` field with the ids.
    pub ids: usize,
    /// The index of one with a label for each token. Without it, the labels are the ids.
    pub labels: Option<usize>,
    /// Leave out bad samples, rather than fail.
    pub skip_bad: bool,
    /// By default this rank's share of the cores.
    pub threads: Option<u64>,
}

/// The arguments of [`Dataset::pack`].
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct PackingOptions {
    /// The tokens in a row.
    pub length: u32,
    pub mode: PackMode,
    /// The id to pad with.
    pub pad: i64,
}

impl PackingOptions {
    pub fn new(length: u32) -> Self {
        Self { length, mode: PackMode::Concat, pad: 0 }
    }
}

impl Dataset {
    /// The same documents as token files, with a field for their ids, one for any labels, and any `Valid`. Also gives the error of
    /// each sample that was left out just now.
    ///
    /// Unless they are such files already, they are tokenised into the cache folder, or found there.
    pub fn tokenized(&self, options: &TokenizeOptions, cancel: &Cancel) -> Result<(Self, Vec<String>)> {
        let mut job = Tokenizing::new(self.only_part()?, options.ids, options.labels)?;
        (job.threads, job.skips_bad_samples) = (options.threads, options.skip_bad);
        let Part { fields, shards, joins, .. } = job.part();
        let is_stored = |codec| TokensCodec::of(codec).is_some_and(TokensCodec::changes_nothing);
        let data = if shards.are_token_files() && joins.is_empty() && fields.codecs.iter().all(is_stored) {
            self.with_own_fields(|_| fields.fields.clone())?
        } else {
            job.cached(cancel)?
        };
        Ok((if self.marks_padding() { data.with_valid()? } else { data }, job.skipped))
    }

    fn marks_padding(&self) -> bool {
        self.parts[0].fields.fields.contains(&Field::Valid)
    }

    /// The same with [`Field::Valid`] after its fields.
    #[doc(hidden)]
    pub fn with_valid(&self) -> Result<Self> {
        self.with_own_fields(|_| [&self.parts[0].fields.fields[..], &[Field::Valid]].concat())
    }

    /// Packs the documents into rows of one length, whose fields are `input_ids`, `labels`, `position_ids`, and
    /// any [`Field::Valid`] that the dataset has. A shuffled loader packs them anew for each epoch.
    ///
    /// The first field must be `Tokens`, and any second field is their labels. They are [`Self::tokenized`] first.
    pub fn pack(&self, options: &PackingOptions, cancel: &Cancel) -> Result<Self> {
        let (&PackingOptions { length, mode, pad }, codecs) = (options, &self.only_part()?.fields.codecs);
        let eos = codecs.first().and_then(TokensCodec::of).and_then(TokensCodec::stored_eos).map(i64::from);
        if !(1..=LONGEST_ROW).contains(&length) {
            return Err(ErrorKind::Argument
                .at("pack", format!("length must be from 1 to {LONGEST_ROW}, not {length}")));
        } else if mode == PackMode::Fit && eos.is_some() {
            let problem = "to keep documents whole, their places must be in an index, and not only marked by eos. Use concat";
            return Err(ErrorKind::Argument.at("pack", problem));
        }
        let labels = codecs.get(1).and_then(TokensCodec::of).map(|_| 1);
        let (documents, _) =
            self.tokenized(&TokenizeOptions { labels, ..TokenizeOptions::default() }, cancel)?;
        let columns = [PackedColumn::InputIds, PackedColumn::Labels, PackedColumn::PositionIds];
        let fields =
            columns.map(|column| Field::Packed(PackedCodec { column, length: length as usize, pad, eos }));
        let fields =
            FieldSet::new(fields.into_iter().chain(self.marks_padding().then_some(Field::Valid)).collect())?;
        Ok(Self { parts: [Part { fields, ..documents.parts[0].packed_as(length, mode, cancel)? }].into() })
    }

    /// What packing does with the tokens, if this is all of one packed dataset.
    pub fn packing(&self) -> Option<Packing> {
        self.parts[0]
            .packed
            .as_ref()
            .filter(|_| self.is_plain() && self.parts[0].varies())
            .map(|packed| packed.packing)
    }
}
