//! Numbers the classes of a table whose format gives it no label, such as one with the classes' names in a column.

use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Result, memory};
use feedline_formats::cache::share;
use feedline_formats::{JoinedRows, LABEL, Name, Selector, Shard, find_label_heading};

use super::classes::Classes;
use super::join_rows::{check_column, push_joined};
use super::scan::read_column;
use crate::dataset::Part;

impl Part {
    /// This newly opened part, with the member `cls` if it is a table and a field or an option asks for a label.
    pub(crate) fn labelled(self, cancel: &Cancel) -> Result<Self> {
        let (shards, options) = (&self.shards, &self.shards.options);
        let given = options.label.as_deref().filter(|_| !options.labels_by_shard());
        let reads_label = |selector: &Selector| selector.member() == Some(LABEL);
        let is_wanted =
            given.is_some() || options.classes.is_some() || shards.selectors.iter().any(reads_label);
        let is_done = |shard: &Shard| {
            let is_label = |name: &Name| name.text == LABEL && (name.hidden || given.is_none());
            !shard.container.is_table() || shard.names.iter().any(is_label)
        };
        if !is_wanted || shards.list.iter().any(is_done) {
            return Ok(self);
        }
        let first = &shards.list[0];
        let headings: Vec<_> =
            first.names.iter().filter(|name| !name.hidden).map(|name| name.text.clone()).collect();
        let Some(column) = given.or_else(|| find_label_heading(&headings).map(|at| &headings[at][..])) else {
            return Ok(self);
        };
        check_column(&headings, column, "label")
            .map_err(|problem| ErrorKind::Argument.at(&first.location, problem))?;

        let labels = read_column(&self, column, cancel)?;
        let bad = |problem: String| ErrorKind::Data.at(&first.location, problem);
        let classes = Classes::of(labels.iter(), options.classes.as_deref(), &self).map_err(bad)?;
        let (mut starts, mut cells) = (Vec::new(), Vec::new());
        memory::reserve(&mut starts, self.len() as usize).map_err(bad)?;
        for label in labels.iter() {
            starts.push(cells.len());
            classes.number(label).and_then(|number| push_joined(&mut cells, number)).map_err(bad)?;
        }
        let names = vec![Name { hidden: true, ..Name::new(LABEL.into()) }];
        // The fields have no part in a dataset's identity, so neither has a label that they ask for.
        let rows = JoinedRows {
            names,
            cells: share(cells),
            starts: share(starts),
            classes: classes.names,
            digest: None,
        };
        Ok(Self::whole(Arc::new(rows.join_to(shards)), self.fields))
    }
}
