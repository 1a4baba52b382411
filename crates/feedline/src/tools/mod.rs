//! What the command line does with whole datasets: listing, copying, indexing, packing, checking and showing them.

mod files;
mod index;
mod inspect;
mod pack;
mod preview;
mod sweep;
mod verify;

use feedline_core::{Cancel, Error};
use feedline_store::{Draft, Location, Store};

use crate::dataset::Dataset;

pub use files::{Copied, CopyOptions, copy, ls};
pub use index::index;
pub use inspect::{Inspection, MemberFacts, inspect};
pub use pack::{PackOptions, Packed, pack};
pub use preview::{Preview, PreviewOptions, Tile};
pub use verify::{Fault, Verdict, verify};

/// This process's part in a job. What is not given comes from torchrun's, Slurm's or MindSpore's variables.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub rank: Option<u64>,
    pub world_size: Option<u64>,
}

impl Share {
    /// Every so many of `items`.
    fn of<T>(self, items: impl IntoIterator<Item = T>) -> feedline_core::Result<Vec<T>> {
        let ranks = crate::ranks::of_command(self.rank, self.world_size)?;
        Ok(items.into_iter().skip(ranks.rank as usize).step_by(ranks.world_size as usize).collect())
    }
}

/// Writes `content` to `url`, which is reached as `data` is.
pub fn save(url: &str, content: &[u8], data: &Dataset, cancel: &Cancel) -> feedline_core::Result<()> {
    let mut draft = Draft::new(Location::parse(url)?)?;
    std::io::Write::write_all(&mut draft.file(), content)
        .map_err(|error| Error::io(draft.target(), &error))?;
    Store::new(&data.parts[0].shards.options.storage).publish(&mut draft, cancel).map(drop)
}
