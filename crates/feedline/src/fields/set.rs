//! The fields of one dataset, ready for decoding.

use std::sync::Arc;

use feedline_core::{ErrorKind, Result};
use feedline_formats::{LABEL, Selector};

use super::catalogue::Field;
use super::codec::FieldCodec;

#[derive(Clone)]
pub(crate) struct FieldSet {
    /// The fields as they were given, for describing the dataset to another process.
    pub fields: Vec<Field>,
    pub codecs: Vec<Arc<dyn FieldCodec>>,
    pub selectors: Vec<Selector>,
    /// The indexes of the fields in the order of their decoding: dense ones last.
    pub order: Vec<usize>,
}

impl FieldSet {
    pub fn new(fields: Vec<Field>) -> Result<Self> {
        if fields.is_empty() {
            return Err(ErrorKind::Argument
                .error("fields is empty. Name at least one, or leave it out for raw samples"));
        }
        let set = Self::unchecked(fields)?;
        set.codecs.iter().try_for_each(|codec| codec.check(&set.codecs))?;
        Ok(set)
    }

    /// For fields that were checked before they were stored, perhaps by a release with fewer checks.
    pub fn unchecked(fields: Vec<Field>) -> Result<Self> {
        let codecs: Vec<_> =
            fields.iter().enumerate().map(|(at, field)| field.codec(at, &fields)).collect::<Result<_>>()?;
        let selectors = fields
            .iter()
            .zip(&codecs)
            .map(|(field, codec)| field.selector(&**codec))
            .collect::<Result<_>>()?;
        let mut order: Vec<_> = (0..codecs.len()).collect();
        order.sort_by_key(|&at| codecs[at].is_dense());
        Ok(Self { fields, codecs, selectors, order })
    }

    pub fn len(&self) -> usize {
        self.codecs.len()
    }

    /// Whether these fields and `other` can fill the same columns.
    pub fn fits(&self, other: &Self) -> bool {
        let types = |set: &Self| set.codecs.iter().map(|codec| codec.column_type()).collect::<Vec<_>>();
        types(self) == types(other)
    }

    /// The member that holds the class: that of the first integer field, or else `cls`.
    pub fn label_member(&self) -> &str {
        let first = self.codecs.iter().position(|codec| codec.is_label());
        first.and_then(|at| self.selectors[at].member()).unwrap_or(LABEL)
    }
}
