//! Divides a command's work among the ranks of a job.

use feedline_core::Result;

/// This process's place in a job. Values that are not given come from torchrun's, Slurm's or MindSpore's variables.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub rank: Option<u64>,
    pub world_size: Option<u64>,
}

impl Share {
    /// This rank's share of `items`, which are dealt to the ranks in turn.
    pub(super) fn of<T>(self, items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
        let ranks = crate::ranks::of_command(self.rank, self.world_size)?;
        Ok(items.into_iter().skip(ranks.rank as usize).step_by(ranks.world_size as usize).collect())
    }
}
