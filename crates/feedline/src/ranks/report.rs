//! What a launcher or a framework says about the rank.

/// The rank and the world size according to one launcher or framework.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankReport {
    /// Names the launcher or the framework in messages.
    pub source: String,
    pub rank: Option<u64>,
    pub world_size: Option<u64>,
}

impl RankReport {
    pub(super) fn contradicts(&self, other: &Self) -> bool {
        let differ = |ours: Option<u64>, theirs: Option<u64>| ours.zip(theirs).is_some_and(|(a, b)| a != b);
        differ(self.rank, other.rank) || differ(self.world_size, other.world_size)
    }

    pub(super) fn text(&self) -> String {
        match (self.rank, self.world_size) {
            (Some(rank), Some(world_size)) => format!("{} says rank {rank} of {world_size}", self.source),
            (Some(rank), None) => format!("{} says rank {rank}, but no world size", self.source),
            (None, world_size) => {
                format!("{} says a world size of {}, but no rank", self.source, world_size.unwrap_or(1))
            }
        }
    }
}
