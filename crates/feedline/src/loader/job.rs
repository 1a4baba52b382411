//! What the threads of one pass share.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use feedline_core::{Cancel, ErrorKind, Pool, Result, lock, memory};
use feedline_order::{Blocks, Order, Position};
use feedline_store::OpenFiles;

use super::Place;
use super::clock::{Activity, Clock};
use super::options::OnError;
use super::pass::Turns;
use super::queue::{EARLY_ROWS, Queue};
use super::shuffle::{Layout, late_warning};
use super::sortedness::Watch;
use super::{Loader, Warm};
use crate::batch::Batch;
use crate::dataset::Dataset;
use crate::reader::Limits;
use crate::sample::Decoder;
use crate::shard::Body;

/// What each decode thread adds to the bytes that are asked for ahead, to cover the store's latency.
const AHEAD_PER_THREAD: u64 = 8 << 20;
const LEAST_AHEAD: u64 = 32 << 20;
/// With one or two threads, a second batch of this size would be most of the loader's memory.
const FEW_THREADS_AHEAD: usize = 32 << 20;
/// Bounds the bookkeeping when samples are tiny.
const MOST_ROWS_AHEAD: u64 = 8192;
/// About what a row takes while its batch is planned and assembled, apart from its values.
const ROW_BYTES: usize = 384;

pub(super) struct Job {
    pub data: Dataset,
    pub order: Order,
    pub blocks: Vec<Blocks>,
    pub shuffle: bool,
    pub start: Position,
    pub turns: Turns,
    pub slots: Range<u64>,
    pub threads: usize,
    pub on_error: OnError,
    pub max_skipped: u64,
    pub queue: Queue,
    pub warm: Arc<Warm>,
    /// Memory for the rows that are put aside.
    pub early: Arc<Pool>,
    pub clock: Mutex<Clock>,
    pub files: OpenFiles,
    pub cancel: Cancel,
    /// Read when the pass starts: on a decode thread, reading the environment could race with Python changing it.
    limits: Limits,
    /// What the first batch is to tell the user.
    warnings: Vec<String>,
    /// For the sources that may yet turn out to be sorted.
    watches: Mutex<Vec<Watch>>,
}

impl Job {
    /// Notes what the consumer's thread does from now on.
    pub fn turn_to(&self, activity: Activity) {
        lock(&self.clock).switch(activity, &self.warm.counters);
    }

    /// Adds to `batch` what the user should hear about the shuffle.
    pub fn add_warnings(&self, batch: &mut Batch) {
        if batch.step == self.start.step {
            batch.warnings.extend_from_slice(&self.warnings);
        }
        lock(&self.watches).retain_mut(|watch| {
            let has_ended = watch.add(batch) || batch.step + 1 == self.order.steps();
            if has_ended {
                let (part, blocks) = (&self.data.parts[watch.source], self.blocks[watch.source]);
                batch.warnings.extend(late_warning(watch, part, blocks));
            }
            !has_ended
        });
    }

    pub fn decoder<'a>(&'a self, cancel: &'a Cancel) -> Decoder<'a> {
        let mut decoder = Decoder::with_limits(&self.files, cancel, self.limits);
        decoder.images = self.warm.images.as_ref();
        decoder
    }

    pub fn new(loader: &Loader, place: Place, start: Position, turns: Turns) -> Result<Self> {
        let (data, options) = (loader.0.data.clone(), &loader.0.options);
        let threads = loader.0.threads.div_ceil(turns.of as usize);
        let rows = place.global_batch / place.ranks.world_size;
        let sources = data.sources(&place.blocks);
        let layouts = data.parts.iter().zip(&loader.0.layouts).zip(&place.blocks);
        let warnings = layouts.filter_map(|((part, layout), &blocks)| {
            layout.warning(part, layout.blocks(part, data.len(), place.global_batch, options), blocks)
        });
        let warnings = warnings.collect();
        let is_watched =
            |&at: &usize| matches!(loader.0.layouts[at], Layout::Unlabelled) && place.blocks[at].len > 1;
        let watches = Mutex::new((0..data.parts.len()).filter(is_watched).map(Watch::new).collect());

        // A sequence's items are got by the consumer, and have no known size.
        let supplied = data.parts.iter().any(|part| matches!(part.shards.list[0].body, Body::Sequence(_)));
        let bytes_ahead = if supplied { 0 } else { (threads as u64 * AHEAD_PER_THREAD).max(LEAST_AHEAD) };
        let rows_ahead = (bytes_ahead / data.sample_bytes()).min(MOST_ROWS_AHEAD);
        let prefetch = loader.prefetch(rows);
        let bookkeeping = (rows * (prefetch as u64 + 1)).min(data.len() + rows) as usize * ROW_BYTES;
        memory::check(bookkeeping).map_err(|_| {
            ErrorKind::Argument.error(format!(
                "there is no memory for {prefetch} batches of {rows} rows. Lower batch_size or prefetch"
            ))
        })?;
        let decoded_bytes =
            if options.prefetch.is_none() && threads <= 2 { FEW_THREADS_AHEAD } else { usize::MAX };
        Ok(Self {
            order: Order::new(
                sources,
                place.global_batch,
                options.last_batch,
                options.shuffle,
                options.seed,
                start.epoch,
            ),
            blocks: place.blocks,
            shuffle: options.shuffle,
            start,
            turns,
            slots: place.ranks.rank * rows..(place.ranks.rank + 1) * rows,
            threads,
            on_error: options.on_error,
            max_skipped: options.max_skipped.unwrap_or((data.len() / place.ranks.world_size / 100).max(10)),
            queue: Queue::new(prefetch, decoded_bytes, prefetch + rows_ahead.div_ceil(rows) as usize),
            warm: loader.warm().clone(),
            early: Pool::new(EARLY_ROWS),
            clock: Mutex::new(Clock::start(start.step)),
            files: OpenFiles::deferring(),
            cancel: Cancel::default(),
            limits: Limits::read()?,
            warnings,
            watches,
            data,
        })
    }
}
