//! Gives a dataset other fields.

use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_formats::{Reuse, Selector, ShardSet};
use feedline_store::Store;

use crate::dataset::{Dataset, Part};
use crate::fields::catalogue::Field;
use crate::fields::set::FieldSet;

impl Dataset {
    /// The same samples, with `fields` in place of this dataset's.
    ///
    /// Fields tell a format how to read its source, such as which column of a list is the label. So if they name
    /// members that the old ones did not, the sources are opened again.
    pub fn with_fields(&self, fields: Vec<Field>, cancel: &Cancel) -> Result<Self> {
        let fields = FieldSet::new(fields)?;
        let mut changed = self.map_parts(|part| {
            Ok(Part { fields: fields.clone(), ..part.opened_for(&fields, self.is_plain(), cancel)? })
        })?;
        changed.complete_fields(cancel)?;
        Ok(changed)
    }
}

impl Part {
    /// This part, with shards that were opened for `fields`. They may hold other samples only if this part `is_alone`.
    fn opened_for(&self, fields: &FieldSet, is_alone: bool, cancel: &Cancel) -> Result<Self> {
        self.refuse_packed("with_fields")?;
        let (old, own_names) = (&self.opened, self.opened.list[0].names.len());
        let is_joined = |selector: &&Selector| {
            self.shards.list[0].names[own_names..].iter().any(|name| selector.reads(&name.text))
        };
        let selectors: Vec<_> =
            fields.selectors.iter().filter(|selector| !is_joined(selector)).cloned().collect();
        if old.sources.is_empty()
            || selectors.iter().all(|new| *new == Selector::NOTHING || old.selectors.contains(new))
        {
            return Ok(self.clone());
        }
        let mut options = old.options.clone();
        options.cancel = cancel.clone();
        let shards = ShardSet::from_sources(
            Store::new(&options.storage),
            old.sources.clone(),
            &options,
            &selectors,
            Reuse::of(&options),
        )?;
        let new = Self::whole(Arc::new(shards), fields.clone()).labelled(cancel)?;
        if new.shards.digest == old.digest {
            let unjoined = Self { shards: new.shards, opened: new.opened, joins: Vec::new(), ..self.clone() };
            return self.joins.iter().try_fold(unjoined, |part, join| part.joined(join.clone(), cancel));
        }
        let is_whole = self.selection.digest() == Self::whole(old.clone(), fields.clone()).selection.digest();
        if is_alone && is_whole && self.joins.is_empty() && new.len() > 0 {
            return Ok(new);
        }
        let problem = "it has changed, or these fields make other samples of its files. Open it anew with them, and then select, split or join";
        Err(ErrorKind::Argument.at(&old.list[0].location, problem))
    }
}
