//! One rank's batches, epoch after epoch, and its place among them.

mod clock;
mod job;
mod options;
mod pass;
mod planner;
mod queue;
mod residency;
mod shuffle;
mod sortedness;
mod worker;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use feedline_core::metrics::{Counters, Stats};
use feedline_core::{ErrorKind, Pool, Result, lock};
use feedline_order::{Blocks, Cursor, Position, STATE_VERSION, State};
use feedline_store::PerProcess;

use crate::batch::Skipped;
use crate::dataset::Dataset;
use crate::fetch::Fetched;
use crate::images::ImageCache;
use crate::loader::shuffle::Layout;
use crate::ranks::{self, Claim, Ranks};
use crate::spill::Holder;

pub use self::options::{BatchSize, LoaderOptions, OnError};
pub use self::pass::{Pass, Poll, Turns};

/// Clones share their position.
#[derive(Clone)]
pub struct Loader(Arc<Inner>);

struct Inner {
    data: Dataset,
    identity: String,
    options: LoaderOptions,
    /// One for each source of a mix.
    layouts: Vec<Layout>,
    threads: usize,
    progress: Mutex<Progress>,
    warm: PerProcess<Arc<Warm>>,
}

struct Progress {
    claims: Vec<Claim>,
    /// An error while the rank is not known yet.
    place: Result<Place>,
    cursor: Cursor,
    /// The state that was loaded, whose blocks override ours.
    loaded: Option<State>,
    skipped: Vec<Skipped>,
    listed: HashSet<(usize, u64)>,
}

/// This rank's part in the job.
#[derive(Clone)]
struct Place {
    ranks: Ranks,
    global_batch: u64,
    steps: u64,
    blocks: Vec<Blocks>,
}

/// What one pass leaves for the next.
struct Warm {
    pool: Arc<Pool>,
    holder: Arc<Holder>,
    counters: Arc<Counters>,
    images: Option<ImageCache>,
    /// Small data, by source and stretch, which is fetched once and kept.
    resident: Mutex<HashMap<(usize, u64), Arc<Fetched>>>,
}

impl Loader {
    pub fn new(data: Dataset, options: LoaderOptions) -> Result<Self> {
        options.check()?;
        if data.is_empty() {
            return Err(ErrorKind::Argument
                .error("the dataset is empty. Give its split or selection at least one sample"));
        }
        options.image_cache.iter().try_for_each(|cache| cache.check(&data))?;
        let claims = ranks::with_launcher(options.rank, options.world_size, &options.claims)?;
        let layouts: Vec<_> = data.parts.iter().map(|part| Layout::of(part, &options)).collect();
        let place = place(&data, &options, &layouts, &claims)?;
        if !ranks::rank_is_coming() {
            place.as_ref().map_err(Clone::clone)?;
        }
        let (cursor, loaded, skipped, listed) = Default::default();
        let progress = Mutex::new(Progress { claims, place, cursor, loaded, skipped, listed });
        let (identity, threads) = (data.identity(), options.thread_count());
        Ok(Self(Arc::new(Inner {
            data,
            identity,
            options,
            layouts,
            threads,
            progress,
            warm: PerProcess::new(),
        })))
    }

    /// Takes in what a framework says, since a loader is often made before the job's processes meet.
    #[doc(hidden)]
    pub fn observe(&self, claim: Claim) -> Result<()> {
        let mut progress = lock(&self.0.progress);
        if progress.claims.iter().any(|known| known.source == claim.source) {
            return Ok(());
        }
        let claims = [&progress.claims[..], &[claim]].concat();
        let mut place = place(&self.0.data, &self.0.options, &self.0.layouts, &claims)?;
        if let (Ok(place), Some(saved)) = (&mut place, &progress.loaded) {
            self.adopt(saved, place)?;
        }
        (progress.claims, progress.place) = (claims, place);
        Ok(())
    }

    /// Batches in an epoch, the same on every rank.
    pub fn steps(&self) -> Result<u64> {
        Ok(self.place()?.steps)
    }

    /// This process's rank, and the world size.
    pub fn ranks(&self) -> Result<(u64, u64)> {
        self.place().map(|Place { ranks, .. }| (ranks.rank, ranks.world_size))
    }

    pub fn global_batch_size(&self) -> Result<u64> {
        Ok(self.place()?.global_batch)
    }

    /// The batches from the loader's position to the end of that epoch. Nothing happens until the first is asked for.
    ///
    /// The epoch advances when its last batch is handed out. After an abandoned pass, the next begins where that one did.
    pub fn pass(&self) -> Pass {
        self.pass_in_turns(Turns::ALL)
    }

    /// One of several copies' share of a pass. Unless that is all of it, the loader's position does not follow.
    #[doc(hidden)]
    pub fn pass_in_turns(&self, turns: Turns) -> Pass {
        Pass::new(self.clone(), turns)
    }

    /// The epoch that the next pass belongs to.
    pub fn epoch(&self) -> u64 {
        lock(&self.0.progress).cursor.start().epoch
    }

    /// Naming the current epoch keeps a loaded position.
    pub fn set_epoch(&self, epoch: u64) {
        lock(&self.0.progress).cursor.set_epoch(epoch);
    }

    /// The position as a small JSON object, the same on every rank.
    ///
    /// It counts the batches handed out in this epoch, unless `step` gives that count.
    pub fn state(&self, step: Option<u64>) -> Result<String> {
        let place = self.place()?;
        let cursor = &lock(&self.0.progress).cursor;
        let position = match step {
            None => cursor.position(),
            Some(step) if step <= place.steps => cursor.position_at(step, place.steps),
            Some(step) => {
                let problem = format!(
                    "step is {step}, but an epoch has {} steps. Count from the start of the epoch",
                    place.steps
                );
                return Err(ErrorKind::Argument.error(problem));
            }
        };
        Ok(serde_json::to_string(&self.state_at(&place, position)).expect("a state is plain data"))
    }

    /// Goes on from a saved [`Self::state`]. One for other data, seed or global batch size is refused.
    pub fn load_state(&self, json: &str) -> Result<()> {
        let unreadable = |error| {
            ErrorKind::State
                .error(format!("this is not a loader's state ({error}). Pass what state_dict() returned"))
        };
        let value: serde_json::Value = serde_json::from_str(json).map_err(unreadable)?;
        if let Some(version) = value["version"].as_u64().filter(|&version| version != STATE_VERSION) {
            let problem = format!(
                "the state has version {version}, but this feedline reads version {STATE_VERSION}. Upgrade feedline"
            );
            return Err(ErrorKind::State.error(problem));
        }
        let saved: State = serde_json::from_value(value).map_err(unreadable)?;
        let mut place = self.place()?;
        self.adopt(&saved, &mut place)?;
        let mut progress = lock(&self.0.progress);
        progress.cursor.seek(Position { epoch: saved.epoch, step: saved.step }.wrapped(place.steps));
        (progress.place, progress.loaded) = (Ok(place), Some(saved));
        Ok(())
    }

    /// The state that a new pass would begin from, if it differs from a new loader's in more than the epoch.
    #[doc(hidden)]
    pub fn loaded_state(&self) -> Option<String> {
        let progress = lock(&self.0.progress);
        let Position { epoch, step } = progress.cursor.start();
        serde_json::to_string(&State { epoch, step, ..progress.loaded.clone()? }).ok()
    }

    /// Each bad sample that this rank has skipped, once.
    pub fn skipped(&self) -> Vec<Skipped> {
        lock(&self.0.progress).skipped.clone()
    }

    pub fn stats(&self) -> Stats {
        self.warm().counters.stats(self.0.threads, self.0.threads < ranks::share_of_cores())
    }

    /// The timeline so far, as JSON that Perfetto opens, if the options asked for one.
    pub fn trace(&self) -> Option<String> {
        self.warm().counters.trace.to_json()
    }

    fn place(&self) -> Result<Place> {
        lock(&self.0.progress).place.clone()
    }

    /// Batches to decode ahead, for a rank's batch of `rows`.
    fn prefetch(&self, rows: u64) -> usize {
        let Inner { data, options, threads, .. } = &*self.0;
        let busy = (8 * *threads as u64).div_ceil(rows).max(2);
        let fitting = options.memory_limit() / data.sample_bytes().saturating_mul(rows);
        options.prefetch.unwrap_or(busy.min(fitting).max(1)) as usize
    }

    fn warm(&self) -> &Arc<Warm> {
        self.0.warm.get_or(|| {
            let (BatchSize::PerRank(rows) | BatchSize::Global(rows)) = self.0.options.batch_size;
            let stacks = self.0.data.fields().iter().filter(|field| field.is_shaped()).count();
            // A loop holds one batch while it asks for the next.
            let pool = Pool::new((self.prefetch(rows) + 2) * stacks);
            let holder = Holder::new(self.0.options.memory_limit());
            let images =
                self.0.options.image_cache.as_ref().map(|options| ImageCache::new(options, &self.0.data));
            let counters = Arc::new(Counters::new(self.0.options.trace));
            Arc::new(Warm { pool, holder, counters, images, resident: Mutex::default() })
        })
    }

    fn state_at(&self, place: &Place, Position { epoch, step }: Position) -> State {
        State {
            version: STATE_VERSION,
            dataset: self.0.identity.clone(),
            samples: self.0.data.len(),
            seed: self.0.options.seed,
            shuffle: self.0.options.shuffle,
            global_batch_size: place.global_batch,
            block_size: place.blocks.iter().map(|blocks| blocks.len).collect(),
            window: place.blocks.iter().map(|blocks| blocks.window).collect(),
            epoch,
            step,
        }
    }

    /// Gives `place` the blocks of `saved`, if that is a state of this loader.
    fn adopt(&self, saved: &State, place: &mut Place) -> Result<()> {
        if let Some(objection) = saved.objection(&self.state_at(place, Position::default())) {
            return Err(ErrorKind::State.error(format!("the state does not fit this loader: {objection}")));
        }
        place.blocks = saved
            .block_size
            .iter()
            .zip(&saved.window)
            .map(|(&len, &window)| Blocks { len, window })
            .collect();
        Ok(())
    }
}

/// The inner error is for a rank that is not known yet.
fn place(
    data: &Dataset,
    options: &LoaderOptions,
    layouts: &[Layout],
    claims: &[Claim],
) -> Result<Result<Place>> {
    let ranks = match ranks::settle(options.rank, options.world_size, claims)? {
        Ok(ranks) => ranks,
        Err(unknown) => return Ok(Err(unknown)),
    };
    let (samples, world_size) = (data.len(), ranks.world_size);
    let global_batch = match options.batch_size {
        BatchSize::PerRank(size) => size.saturating_mul(world_size),
        BatchSize::Global(size) if size.is_multiple_of(world_size) => size,
        BatchSize::Global(size) => {
            return Err(ErrorKind::Argument.error(format!(
                "global_batch_size={size} cannot be shared equally between {world_size} ranks. \
                 Use a multiple of {world_size}"
            )));
        }
    };
    let steps = options.last_batch.steps(samples, global_batch);
    if steps == 0 {
        return Err(ErrorKind::Argument.error(format!(
            "last_batch=\"drop\" leaves nothing: there are {samples} samples, and the global batch is {global_batch}. \
             Use a smaller batch, or \"short\" or \"pad\""
        )));
    }
    let blocks = data.parts.iter().zip(layouts);
    let blocks = blocks.map(|(part, layout)| layout.blocks(part, samples, global_batch, options));
    Ok(Ok(Place { ranks, global_batch, steps, blocks: blocks.collect() }))
}
