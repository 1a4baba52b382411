//! The thread that walks the order ahead of the decoders, and starts the fetches that they will need.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use feedline_core::metrics::Track;
use feedline_core::{Result, lock};
use feedline_order::{Blocks, Draw, Piece, Row};
use feedline_store::Object;

use super::job::Job;
use super::queue::Step;
use super::residency::Residency;
use crate::assembly::Assembly;
use crate::batch::Origin;
use crate::dataset::Part;
use crate::fetch::{Fetched, Fetcher};
use crate::shard::{Body, Shard};
use crate::supply::Request;

/// Local samples that take no more than this are read a stretch at a time, since a call for each would cost
/// more than decoding it. That holds a stretch in memory for each row, so it is not done for larger batches.
const TINY_SAMPLE: u64 = 4 << 10;
const MOST_GATHERING_ROWS: u64 = 1024;
/// The stretches of a shorter block are too few samples to pay for their buffers.
const LEAST_GATHERED_BLOCK: u64 = 64;

pub(super) fn run(job: &Job) -> Result<()> {
    let mut planner = Planner::new(job);
    for number in job.start.step..job.order.steps() {
        let (began, rows) = (Instant::now(), job.order.batch(number, job.slots.clone()));
        if (number - job.start.step) % job.turns.of != job.turns.first {
            rows.into_iter()
                .filter_map(|row| row.content)
                .for_each(|(draw, piece)| planner.release(draw.source, &piece));
            continue;
        }
        planner.fetch_scattered(&rows)?;
        let plan = |Row { slot, content }| match content {
            Some((draw, piece)) => {
                let fetched = planner.fetch(draw, &piece)?;
                planner.release(draw.source, &piece);
                Ok((Origin { slot, draw, attempt: None }, fetched))
            }
            None => Ok((Origin { slot, draw: job.order.filler(number, slot, 0), attempt: Some(0) }, None)),
        };
        let rows = rows.into_iter().map(plan).collect::<Result<Vec<_>>>()?;
        let assembly = Assembly::new(job.data.fields().len(), rows.len(), job.warm.pool.clone());
        let (ended, counters) = (Instant::now(), &job.warm.counters);
        counters.add(|stats| stats.plan_seconds += (ended - began).as_secs_f64());
        counters.trace.record(Track::Planner, "plan", [began, ended], ("step", number));
        job.queue.push(Step::new(number, rows, assembly))?;
    }
    Ok(())
}

struct Planner<'a> {
    job: &'a Job,
    fetcher: Fetcher,
    /// By source and first item. A piece's bytes are freed once it has left here and its rows are handed out.
    open: HashMap<(usize, u64), Arc<Fetched>>,
    /// For each source that is fully shuffled and small enough to keep, the samples fetched at a time.
    stretches: Vec<Option<u64>>,
    in_memory: Vec<bool>,
    gathered: Vec<bool>,
    /// For each other source that is fully shuffled, the samples of the current step, which are fetched together.
    scattered: Vec<Option<Arc<Fetched>>>,
    /// For each source that is read in small ranges.
    residencies: Vec<Option<Residency>>,
    nothing: Arc<Fetched>,
}

impl<'a> Planner<'a> {
    fn new(job: &'a Job) -> Self {
        let fetcher = Fetcher::new(job.warm.holder.clone(), job.warm.counters.clone(), job.cancel.clone());
        let extents = job.data.parts.iter().map(|part| part.extent()).zip(&job.blocks);
        let stretches = extents.map(|(extent, blocks)| {
            (job.shuffle && blocks.len == 1 && extent.is_small()).then(|| extent.samples_per_request())
        });
        let stretches: Vec<_> = stretches.collect();
        let in_memory: Vec<_> =
            job.data.parts.iter().map(|part| part.shards.list.iter().all(Shard::is_in_memory)).collect();
        let is_gathered = |(part, blocks): (&Part, &Blocks)| {
            let (extent, is_local) =
                (part.extent(), |shard: &Shard| shard.data().is_some_and(Object::is_local));
            (blocks.len >= LEAST_GATHERED_BLOCK || !job.shuffle)
                && extent.bytes <= TINY_SAMPLE * extent.samples
                && 2 * part.len() >= part.shards.len()
                && job.slots.end - job.slots.start <= MOST_GATHERING_ROWS
                && part.shards.list.iter().all(is_local)
        };
        let gathered = job.data.parts.iter().zip(&job.blocks).map(is_gathered).collect();
        let is_scattered =
            |at: usize| job.shuffle && job.blocks[at].len == 1 && stretches[at].is_none() && !in_memory[at];
        let scattered = (0..job.blocks.len()).map(|at| is_scattered(at).then(Arc::default)).collect();
        let residencies = job.data.parts.iter().zip(&job.blocks);
        let residencies = residencies.map(|(part, blocks)| Residency::of(part, blocks)).collect();
        let nothing = Arc::default();
        Self {
            job,
            fetcher,
            gathered,
            open: HashMap::new(),
            stretches,
            in_memory,
            scattered,
            residencies,
            nothing,
        }
    }

    /// Whether to fetch the sample or the piece that `draw` begins.
    fn needs_fetch(&mut self, draw: Draw) -> Result<bool> {
        let residency = self.residencies[draw.source].as_mut();
        residency.map_or(Ok(true), |residency| {
            residency.needs_fetch(&self.job.data.parts[draw.source], draw.sample)
        })
    }

    fn fetch_scattered(&mut self, rows: &[Row]) -> Result<()> {
        for source in 0..self.scattered.len() {
            if self.scattered[source].is_some() {
                let draws = rows.iter().filter_map(|row| Some(row.content.as_ref()?.0));
                let mut samples = Vec::new();
                for draw in draws.filter(|draw| draw.source == source) {
                    if self.needs_fetch(draw)? {
                        samples.push(draw.sample);
                    }
                }
                self.scattered[source] = Some(self.start(source, samples.into_iter())?);
            }
        }
        Ok(())
    }

    fn fetch(&mut self, draw: Draw, piece: &Piece) -> Result<Option<Arc<Fetched>>> {
        let part = &self.job.data.parts[draw.source];
        if let Body::Sequence(_) = part.shards.list[0].body {
            let reply = Request::send(part, draw.sample, Some(&|request| self.job.queue.ask(request)));
            return Ok(Some(Arc::new(Fetched::of_item(reply))));
        }
        if self.in_memory[draw.source] || self.scattered[draw.source].is_some() {
            return Ok(self.scattered[draw.source].clone());
        }
        if self.gathered[draw.source] {
            return self.gather(draw.source, piece).map(Some);
        }
        let stretch = self.stretches[draw.source];
        let key = (draw.source, stretch.map_or(piece.id(), |len| draw.sample - draw.sample % len));
        let fetched = match self.open.get(&key) {
            Some(fetched) => fetched.clone(),
            None => {
                self.job.cancel.check()?;
                let fetched = match stretch {
                    Some(len) => self.resident(key, len)?,
                    None if !self.needs_fetch(draw)? => self.nothing.clone(),
                    None => {
                        let samples = piece.remaining().map(|item| self.job.order.sample(draw.source, item));
                        self.start(draw.source, samples)?
                    }
                };
                self.open.insert(key, fetched.clone());
                fetched
            }
        };
        Ok(Some(fetched))
    }

    /// Lets go of what was fetched for `piece`, if this row is the last that needs it.
    fn release(&mut self, source: usize, piece: &Piece) {
        if self.open.is_empty() {
            return;
        }
        let spent = match self.gathered[source] {
            true => Some(piece.stretch()).filter(|(_, is_last)| *is_last).map(|(items, _)| items.start),
            false => (piece.is_spent() && self.stretches[source].is_none()).then(|| piece.id()),
        };
        spent.map(|first| self.open.remove(&(source, first)));
    }

    fn gather(&mut self, source: usize, piece: &Piece) -> Result<Arc<Fetched>> {
        let (items, _) = piece.stretch();
        let key = (source, items.start);
        let fetched = match self.open.get(&key) {
            Some(fetched) => fetched.clone(),
            None => {
                // Gaps are read through, so a few samples mark out the whole stretch.
                let marks = items.clone().step_by(16).chain([items.end - 1]);
                let fetched = self.start(source, marks.map(|item| self.job.order.sample(source, item)))?;
                self.open.entry(key).or_insert(fetched).clone()
            }
        };
        Ok(fetched)
    }

    /// A stretch of small data: as an earlier pass left it, or else fetched now and kept for later ones.
    fn resident(&self, key @ (source, first): (usize, u64), len: u64) -> Result<Arc<Fetched>> {
        let resident = &self.job.warm.resident;
        if let Some(kept) = lock(resident).get(&key).filter(|fetched| fetched.has_arrived()) {
            return Ok(kept.clone());
        }
        let fetched = self.start(source, first..(first + len).min(self.job.data.parts[source].len()))?;
        lock(resident).insert(key, fetched.clone());
        Ok(fetched)
    }

    fn start(&self, source: usize, samples: impl Iterator<Item = u64>) -> Result<Arc<Fetched>> {
        self.fetcher
            .start(&self.job.data.parts[source], samples, &self.job.files, self.gathered[source])
            .map(Arc::new)
    }
}
