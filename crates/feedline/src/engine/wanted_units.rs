//! Finds the units that hold some samples, without looking each sample up.

use std::ops::Range;

use feedline_core::{Cancel, Result};
use feedline_formats::Record;

use crate::dataset::Part;

/// A shard's number, and a unit's range in it.
type Place = (usize, Range<u64>);

/// The units that `part`'s fields read of `samples`, sorted. Also whether the fields may read any member in no unit.
pub(super) fn wanted_units(part: &Part, samples: &[u64], cancel: &Cancel) -> Result<(Vec<Place>, bool)> {
    let (mut record, mut found) = (Record::default(), Vec::new());
    let mut units_of = |sample: u64| -> Result<Vec<Place>> {
        let shard = part.locate(sample, &mut record, cancel)?;
        let members = part.selected(&record, shard).filter(|member| member.is_in_unit());
        Ok(members.filter_map(|member| Some((shard, member.range()?))).collect())
    };
    let are_all_tables = part.shards.are_all_in_units;
    if are_all_tables {
        let mut sorted = samples.to_vec();
        sorted.sort_unstable();
        // A unit holds a run of rows, so two rows in the same units stand for all between them.
        let mut runs = vec![&sorted[..]];
        while let Some(run) = runs.pop() {
            let (Some(&first), Some(&last)) = (run.first(), run.last()) else { continue };
            let ends = [units_of(first)?, units_of(last)?];
            if ends[0] != ends[1] && run.len() > 2 {
                runs.extend(<[_; 2]>::from(run.split_at(run.len() / 2)));
            }
            found.extend(ends.concat());
        }
    } else if !samples.is_empty() && !units_of(samples[0])?.is_empty() {
        samples.iter().try_for_each(|&sample| units_of(sample).map(|units| found.extend(units)))?;
    }
    found.sort_unstable_by_key(|(shard, range)| (*shard, range.start, range.end));
    found.dedup();
    Ok((found, !are_all_tables))
}
