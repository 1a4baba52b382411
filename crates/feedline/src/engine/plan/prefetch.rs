//! Decides which samples of a dataset are fetched together, and how long their bytes are kept.

use std::collections::HashMap;
use std::sync::Arc;

use feedline_core::{Result, lock};
use feedline_formats::Shard;
use feedline_order::{Draw, Piece, Row};
use feedline_store::Object;

use super::residency::Residency;
use crate::dataset::Part;
use crate::engine::fetch::Fetcher;
use crate::engine::job::Job;
use crate::read::{Fetched, Request};

/// Local samples up to this size are read a stretch at a time, since a call for each would cost more than decoding it.
const TINY_SAMPLE: u64 = 4 << 10;
/// That holds a stretch in memory for each row, so it is not done for larger batches.
const MOST_ROWS_FOR_STRETCHES: u64 = 1024;
/// The stretches of a shorter block are too few samples to pay for their buffers.
const SHORTEST_BLOCK_FOR_STRETCHES: u64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Strategy {
    /// The consumer thread is asked for each sample.
    Callback,
    /// There is nothing to fetch: the data is in memory, or the decode threads preload it.
    InMemory,
    /// Small data that is fully shuffled is fetched in runs of this many samples, which are kept for all passes.
    Resident(u64),
    /// The samples of one step are fetched together. This is for other data that is fully shuffled.
    PerStep,
    /// Tiny local samples are read one stretch of a piece at a time.
    PerStretch,
    /// A piece is fetched when its first sample is drawn.
    PerPiece,
    /// The units of a piece are fetched when its strand comes to it, and kept until that moves on.
    PerStrand,
}

impl Strategy {
    fn choose(job: &Job, source: usize) -> Self {
        let (part, block_len) = (&job.data.parts[source], job.blocks[source].len);
        let (extent, shards) = (part.extent(), &part.shards.list);
        let is_local = |shard: &Shard| shard.container.object().is_some_and(Object::is_local);
        if part.shards.has_callback() {
            Self::Callback
        } else if job.preloads[source].is_some() || shards.iter().all(|shard| shard.container.is_in_memory())
        {
            Self::InMemory
        } else if job.by_unit[source] {
            Self::PerStrand
        } else if job.shuffle && block_len == 1 {
            if extent.is_small() { Self::Resident(extent.samples_per_request()) } else { Self::PerStep }
        } else if (block_len >= SHORTEST_BLOCK_FOR_STRETCHES || !job.shuffle)
            && !part.shards.are_all_in_units
            && extent.bytes <= TINY_SAMPLE * extent.samples
            && 2 * part.len() >= part.shards.len()
            && job.rows <= MOST_ROWS_FOR_STRETCHES
            && shards.iter().all(is_local)
        {
            Self::PerStretch
        } else {
            Self::PerPiece
        }
    }
}

/// Prefetches for one dataset of a mix.
pub(super) struct Prefetcher<'a> {
    job: &'a Job,
    source: usize,
    part: &'a Part,
    fetcher: Fetcher,
    strategy: Strategy,
    /// Fetches that later rows will need, by their first item. Their bytes are freed once no entry or row has them.
    open: HashMap<u64, Arc<Fetched>>,
    /// Under [`Strategy::PerStrand`], the current piece of each strand and its fetch.
    by_strand: Vec<Option<(u64, Arc<Fetched>)>>,
    /// The current step's fetch, under [`Strategy::PerStep`]. Otherwise it stays empty.
    of_step: Arc<Fetched>,
    residency: Option<Residency>,
}

impl<'a> Prefetcher<'a> {
    pub fn new(job: &'a Job, source: usize, fetcher: &Fetcher) -> Self {
        let (part, blocks) = (&job.data.parts[source], &job.blocks[source]);
        let (strategy, residency) = (
            Strategy::choose(job, source),
            Residency::of(part, blocks).filter(|_| !part.shards.are_all_in_units),
        );
        let mut fetcher = fetcher.clone();
        fetcher.passes_units = strategy == Strategy::PerStrand;
        Self {
            job,
            source,
            part,
            fetcher,
            strategy,
            open: HashMap::new(),
            by_strand: Vec::new(),
            of_step: Arc::default(),
            residency,
        }
    }

    /// Asks the kernel to read all of a preloaded dataset ahead, since the decode threads take its runs in any order.
    pub fn read_preload_ahead(&self) -> Result<()> {
        // Gaps are read through, so a few samples mark out a whole run.
        let mut runs = self.job.preloads[self.source].iter().flat_map(|preload| preload.runs(self.part));
        runs.try_for_each(|run| {
            self.job.cancel.check()?;
            self.start(run.clone().step_by(32).chain([run.end - 1])).map(drop)
        })
    }

    /// Must be called with a step's `rows` before [`Self::fetch`] is called for any of them.
    pub fn begin_step(&mut self, rows: &[Row]) -> Result<()> {
        if self.strategy == Strategy::PerStep {
            let mut samples = Vec::new();
            for draw in rows.iter().filter_map(|row| Some(row.content.as_ref()?.0)) {
                if draw.source == self.source && self.needs_fetch(draw.sample)? {
                    samples.push(draw.sample);
                }
            }
            self.of_step = self.start(samples.into_iter())?;
        }
        Ok(())
    }

    /// The fetch that holds the sample of `draw`, which comes from `piece`. It is started now if need be.
    pub fn fetch(&mut self, draw: Draw, piece: &Piece) -> Result<Option<Arc<Fetched>>> {
        let sample = draw.sample;
        let key = match self.strategy {
            Strategy::Callback => return Ok(Some(self.request(draw))),
            Strategy::InMemory => return Ok(None),
            Strategy::PerStep => return Ok(Some(self.of_step.clone())),
            Strategy::PerStrand => return self.of_strand(piece).map(Some),
            // A packed row lies in about the same place in every round.
            Strategy::Resident(len) => sample % self.part.len() / len * len,
            Strategy::PerStretch => piece.stretch().0.start,
            Strategy::PerPiece => piece.id(),
        };
        if let Some(fetched) = self.open.get(&key) {
            return Ok(Some(fetched.clone()));
        }
        self.job.cancel.check()?;
        let (order, source) = (&self.job.order, self.source);
        let sample_of = |item| order.sample(source, item);
        let fetched = match self.strategy {
            Strategy::Resident(len) => self.resident(key, len)?,
            Strategy::PerStretch => {
                // Gaps are read through, so a few samples mark out the whole stretch.
                let (items, _) = piece.stretch();
                self.start(items.clone().step_by(16).chain([items.end - 1]).map(sample_of))?
            }
            _ => match self.needs_fetch(sample)? {
                true => self.start(piece.remaining().map(sample_of))?,
                false => self.of_step.clone(),
            },
        };
        self.open.insert(key, fetched.clone());
        Ok(Some(fetched))
    }

    /// A rank that shares a strand with others may never draw a piece's last item, so the next piece ends it instead.
    fn of_strand(&mut self, piece: &Piece) -> Result<Arc<Fetched>> {
        let strand = piece.strand.unwrap_or(0) as usize;
        self.by_strand.resize(self.by_strand.len().max(strand + 1), None);
        if let Some((_, fetched)) = self.by_strand[strand].as_ref().filter(|(id, _)| *id == piece.id()) {
            return Ok(fetched.clone());
        }
        self.job.cancel.check()?;
        let fetched = self.start(piece.items().map(|item| self.job.order.sample(self.source, item)))?;
        Ok(self.by_strand[strand].insert((piece.id(), fetched)).1.clone())
    }

    /// Forgets the fetch of `piece`, if the row that was just drawn from it is the last to need it.
    pub fn release(&mut self, piece: &Piece) {
        let finished = match self.strategy {
            Strategy::PerStretch => {
                Some(piece.stretch()).filter(|(_, is_last)| *is_last).map(|(items, _)| items.start)
            }
            Strategy::PerPiece => piece.is_spent().then(|| piece.id()),
            _ => None,
        };
        finished.map(|key| self.open.remove(&key));
    }

    /// False if `sample` is local and seems to be in the page cache already.
    fn needs_fetch(&mut self, sample: u64) -> Result<bool> {
        self.residency
            .as_mut()
            .map_or(Ok(true), |residency| residency.needs_fetch(self.part, sample, &self.job.cancel))
    }

    fn request(&self, draw: Draw) -> Arc<Fetched> {
        let enqueue = |request| self.job.queue.push_request(request);
        let reply =
            Request::send(&self.part.shards, self.part.stored(draw.sample), Some(draw), Some(&enqueue));
        Arc::new(Fetched::of_item(reply))
    }

    /// The `len` samples from `first` on: as an earlier pass left them, or else fetched now and kept for later passes.
    fn resident(&self, first: u64, len: u64) -> Result<Arc<Fetched>> {
        let (resident, key) = (&self.job.resources.resident, (self.source, first));
        if let Some(kept) = lock(resident).get(&key).filter(|fetched| fetched.has_arrived()) {
            return Ok(kept.clone());
        }
        let fetched = self.start(first..(first + len).min(self.part.len()))?;
        lock(resident).insert(key, fetched.clone());
        Ok(fetched)
    }

    fn start(&self, samples: impl Iterator<Item = u64>) -> Result<Arc<Fetched>> {
        let buffers_local = self.strategy == Strategy::PerStretch;
        self.fetcher.start(self.part, samples, &self.job.read, buffers_local).map(Arc::new)
    }
}
