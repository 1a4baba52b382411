//! What the threads of one pass share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use feedline_core::metrics::Counters;
use feedline_core::{Cancel, Pool};
use feedline_order::{Blocks, Position, Schedule};

use super::collate::BatchTransform;
use super::preload::Preload;
use super::queue::Queue;
use crate::dataset::Dataset;
use crate::read::{Fetched, MemoryBudget, ReadContext, Spares, UnitCache};

pub(crate) struct Job {
    pub data: Dataset,
    pub order: Schedule,
    /// With buckets, the dataset of the mix that each part was cut from.
    pub origins: Option<Arc<[usize]>>,
    /// How each dataset of a mix is cut into blocks.
    pub blocks: Vec<Blocks>,
    /// For each dataset of a mix, whether it is shuffled by its units.
    pub by_unit: Vec<bool>,
    /// For each dataset of a mix, its contents if this pass reads them all in advance.
    pub preloads: Vec<Option<Preload>>,
    pub shuffle: bool,
    pub start: Position,
    pub stride: Stride,
    pub rank: u64,
    pub world_size: u64,
    /// The most rows in a batch of this rank.
    pub rows: u64,
    /// The number of decode threads.
    pub threads: usize,
    pub skips_bad_samples: bool,
    pub batch_transforms: Vec<Arc<dyn BatchTransform>>,
    pub queue: Queue,
    pub resources: Arc<Resources>,
    /// Memory for rows that are decoded before their batch is allowed a buffer.
    pub early_pool: Arc<Pool>,
    pub read: ReadContext,
    pub cancel: Cancel,
}

/// Picks the steps of a pass that one of several copies of a loader makes, as in PyTorch's `DataLoader` workers.
#[derive(Clone, Copy)]
pub struct Stride {
    /// The first step, counted from where the pass starts.
    pub offset: u64,
    /// The distance from one step to the next, which is the number of copies.
    pub step: u64,
}

impl Stride {
    pub const EVERY_STEP: Self = Self { offset: 0, step: 1 };
}

/// The memory and the counters that a loader keeps from one pass to the next.
pub(crate) struct Resources {
    /// Buffers for dense columns.
    pub pool: Arc<Pool>,
    pub budget: Arc<MemoryBudget>,
    pub units: Arc<UnitCache>,
    pub spares: Arc<Spares>,
    pub counters: Arc<Counters>,
    /// The bytes of small datasets, which are fetched only once, by dataset and first sample.
    pub resident: Mutex<HashMap<(usize, u64), Arc<Fetched>>>,
}
