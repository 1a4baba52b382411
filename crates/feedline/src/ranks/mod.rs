//! Finds this process's rank, the world size, and its share of the machine's cores.

mod cores;
mod launchers;
mod report;
mod resolve;

pub use cores::share_of_cores;
pub(crate) use launchers::may_be_reported_later;
pub use report::RankReport;
pub(crate) use resolve::{Ranks, of_command, resolve, with_launchers};
pub use resolve::{find_rank, rank_warning};
