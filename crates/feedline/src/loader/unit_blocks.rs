//! Chooses the shuffle of a table whose rows are stored in units, such as the pages of a Parquet file.

use feedline_core::{ErrorKind, Result, option};
use feedline_formats::Record;
use feedline_order::{Blocks, UnitBlocks};

use crate::dataset::Part;

/// The memory for the open blocks of all ranks together. It is fixed, since the order must not depend on a limit.
const OPEN_BYTES: u64 = 1 << 30;
const MOST_STRANDS: u64 = 256;
/// An epoch lists its blocks, so one that goes round the data very many times keeps to uniform ones.
const MOST_BLOCKS: u64 = 1 << 26;
const REWRITE: &str = "Write it again with smaller row groups, such as pyarrow's write_table(row_group_size=1000), or with `feedline pack`";

/// Whether `part` is stored in units, and can be shuffled by them.
pub(super) fn has_units(part: &Part) -> bool {
    let blocks = part.shards.list.iter().map(|shard| Some(shard.units.as_ref()?.block_starts.len() as u64));
    blocks
        .sum::<Option<u64>>()
        .is_some_and(|blocks| part.len() > 0 && blocks.saturating_mul(part.quota / part.len()) <= MOST_BLOCKS)
}

/// The memory that the block of an average sample takes when it is open.
fn block_memory(part: &Part) -> u64 {
    let weighed =
        part.shards.list.iter().filter_map(|shard| {
            Some(u128::from(shard.units.as_ref()?.block_memory) * u128::from(shard.samples))
        });
    (weighed.sum::<u128>() / u128::from(part.shards.len())).max(1) as u64
}

/// The least length of a block, and the number of strands, for a part that supplies some of an epoch of `total` samples.
pub(super) fn choose(part: &Part, total: u64, block_size: Option<u64>) -> Blocks {
    let len = block_size.unwrap_or(2);
    let memory = block_memory(part).max(len.saturating_mul(part.extent().sample_bytes()));
    let share = part.quota as f64 / total as f64;
    let strands = ((OPEN_BYTES / memory).min(MOST_STRANDS) as f64 * share).max(1.0) as u64;
    // A power of two divides the usual batches and numbers of ranks, so that ranks share no strand.
    Blocks { len, window: 1 << strands.ilog2() }
}

/// The blocks of `part`, with neighbours joined where they have fewer than `blocks.len` samples.
pub(super) fn unit_blocks(part: &Part, blocks: Blocks) -> UnitBlocks {
    let (mut bounds, mut first) = (vec![0], 0);
    for shard in &part.shards.list {
        for start in shard
            .units
            .iter()
            .flat_map(|units| &units.block_starts)
            .map(|start| part.selection.count_below(first + start))
        {
            bounds.extend(
                (start - bounds[bounds.len() - 1] >= blocks.len && start < part.len()).then_some(start),
            );
        }
        first += shard.samples;
    }
    bounds.push(part.len());
    UnitBlocks { bounds: bounds.into(), strands: blocks.window }
}

/// A warning if the units are so large that there are fewer strands than ranks, which then fetch the same ones.
pub(super) fn sharing_warning(part: &Part, blocks: Blocks, world_size: u64) -> Option<String> {
    let is_remote = part.shards.list[0].container.object().is_some_and(|file| !file.is_local());
    (is_remote && world_size >= 2 * blocks.window && block_memory(part) > OPEN_BYTES / MOST_STRANDS).then(|| {
        format!(
            "{}: its rows can be read only {} MiB at a time, so {} ranks each fetch the same ones. {REWRITE}",
            part.shards.list[0].location,
            block_memory(part) >> 20,
            world_size / blocks.window
        )
    })
}

/// Fails if a unit that the fields read would take more than `limit` bytes.
pub(super) fn check_unit_sizes(part: &Part, limit: u64) -> Result<()> {
    let mut record = Record::default();
    for (number, shard) in part.shards.list.iter().enumerate().filter(|(_, shard)| shard.samples > 0) {
        let Some(units) = &shard.units else { continue };
        shard.container.locate(0, &mut record);
        let sizes = part
            .selected(&record, number)
            .filter_map(|member| Some((*units.largest.get(member.name)?, member.name)));
        if let Some((bytes, name)) = sizes.max().filter(|(bytes, _)| *bytes > limit) {
            let (column, setting) = (&shard.names[name].text, option("memory_limit"));
            let problem = format!(
                "its column {column:?} has rows that are stored together in {bytes} bytes, more than the {setting} of {limit}. {REWRITE}; or raise the limit"
            );
            return Err(ErrorKind::Argument.at(&shard.location, problem));
        }
    }
    Ok(())
}
