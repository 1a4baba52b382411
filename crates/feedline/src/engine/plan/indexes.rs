//! Fetches the indexes of the shards that a pass is about to read, where those were opened from a manifest.

use std::collections::BTreeSet;

use feedline_core::Result;
use feedline_order::Row;

use crate::engine::job::Job;

/// Later steps are searched until so many missing indexes have been found, or so many rows looked at.
const INDEXES_AHEAD: usize = 64;
const ROWS_AHEAD: u64 = 1 << 14;

/// Fetches the indexes that `rows` of `step` lack. With them go those of later steps, so that not every step waits.
pub(super) fn prefetch(job: &Job, step: u64, rows: &[Row]) -> Result<()> {
    let parts = &job.data.parts;
    if !parts.iter().any(|part| part.shards.is_lazy) {
        return Ok(());
    }
    let mut missing = vec![BTreeSet::new(); parts.len()];
    let mut note = |rows: &[Row]| {
        for (draw, _) in rows.iter().filter_map(|row| row.content.as_ref()) {
            let part = &parts[draw.source];
            missing[draw.source].extend(part.shards.unloaded(part.stored(draw.sample)));
        }
        missing.iter().map(BTreeSet::len).sum::<usize>()
    };
    let mut found = note(rows);
    for later in (step + 1..job.order.steps()).take((ROWS_AHEAD / job.rows) as usize) {
        if !(1..INDEXES_AHEAD).contains(&found) {
            break;
        }
        found = note(&job.order.batch(later, job.rank, job.world_size));
    }
    let mut wanted = parts.iter().zip(missing).filter(|(_, shards)| !shards.is_empty());
    wanted.try_for_each(|(part, shards)| part.shards.prefetch_indexes(shards, &job.cancel))
}
