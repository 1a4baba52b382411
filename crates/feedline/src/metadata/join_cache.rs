//! Keeps the result of a large join in the cache folder, where the ranks on a machine map it.

use std::hash::Hash;

use feedline_core::{Cancel, Result};
use feedline_formats::JoinedRows;
use feedline_formats::cache::{Entry, share};
use xxhash_rust::xxh3::Xxh3;

use crate::dataset::{Join, MANY_SAMPLES, Part};

/// A hash of all that the members of `part` depend on, unless some of that is in no file with a version.
fn version_of(part: &Part) -> Option<u128> {
    let mut hasher = Xxh3::new();
    for shard in &part.opened.list {
        // Any other shard's members may come from a label list, whose version is not kept.
        let is_whole = shard.container.is_table() || shard.container.has_exact_names();
        let object = shard.container.object().filter(|object| is_whole && !object.version.is_empty())?;
        (&shard.location, object.size, &object.version).hash(&mut hasher);
    }
    for Join { table, options } in &part.joins {
        (version_of(table)?, format!("{options:?}")).hash(&mut hasher);
    }
    let options = &part.opened.options;
    (part.shards.digest, part.selection.digest(), part.shards.class_names()).hash(&mut hasher);
    (&options.label, &options.encoding, &options.columns, part.shards.list[0].names.len()).hash(&mut hasher);
    Some(hasher.digest128())
}

/// The rows that `work` joins to `part`. If they are many, only the first process to ask does the work.
pub(super) fn once_per_machine(
    part: &Part,
    join: &Join,
    cancel: &Cancel,
    work: impl FnOnce() -> Result<JoinedRows>,
) -> Result<JoinedRows> {
    if part.shards.len() < MANY_SAMPLES {
        return work();
    }
    let Some(versions) = version_of(part).zip(version_of(&join.table)) else {
        return work().map(|rows| JoinedRows {
            cells: share(rows.cells.to_vec()),
            starts: share(rows.starts.to_vec()),
            ..rows
        });
    };
    let [cells, starts] =
        ["cells", "starts"].map(|name| Entry::new("join", &(name, versions, &join.options)));
    let _lock = cells.lock(cancel)?;
    let find = || {
        let ((names, classes, digest), body) = cells.open()?;
        Some(JoinedRows { names, classes, digest, cells: body.map()?, starts: starts.find()? })
    };
    if let Some(rows) = find() {
        return Ok(rows);
    }
    let rows = work()?;
    // Without the cache, this process keeps its own copy.
    let _ = cells.save(&(&rows.names, &rows.classes, rows.digest), &[&rows.cells]);
    let _ = starts.save(&(), &[bytemuck::cast_slice(&rows.starts)]);
    Ok(find().unwrap_or(rows))
}
