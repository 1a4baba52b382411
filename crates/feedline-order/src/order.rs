//! One epoch's order, which maps a step and a slot to a sample in constant time and memory.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use feedline_core::SharedSlice;

use crate::blocks::Blocks;
use crate::hash::{Purpose, Rng, hash};
use crate::interleave::{Interleave, taken};
use crate::line::Line;
use crate::permutation::Permutation;
use crate::piece::Piece;
use crate::strand::Strand;
use crate::unit_line::{UnitBlocks, UnitLine, bounds_among, bounds_by};

/// What happens to the samples that do not fill a last global batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LastBatch {
    /// The ranks share the samples evenly, in shorter batches. A rank that would get none gets one padding sample.
    #[default]
    Short,
    /// The incomplete batch is dropped.
    Drop,
    /// Padding fills the batch.
    Pad,
}

impl LastBatch {
    /// The number of steps in an epoch, which is the same on every rank.
    pub fn steps(self, samples: u64, global_batch: u64) -> u64 {
        match self {
            Self::Drop => samples / global_batch,
            Self::Short | Self::Pad => samples.div_ceil(global_batch),
        }
    }
}

/// A dataset, or one of the datasets in a mix.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub len: u64,
    /// The number of samples that the source supplies to each epoch.
    pub quota: u64,
    pub blocks: Blocks,
}

/// A sample, and the seed of its augmentation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Draw {
    pub source: usize,
    pub sample: u64,
    pub seed: u64,
}

/// One row of a rank's batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub slot: u64,
    /// `None` marks a padding row, which [`Order::substitute`] fills.
    pub content: Option<(Draw, Piece)>,
}

/// The two block shuffles of one source.
#[derive(Clone, Debug)]
pub(crate) struct Shuffled {
    /// The order of this epoch's items.
    line: Line,
    /// An order of all samples that is the same in every epoch. A mix takes each quota from where the last ended.
    ring: Line,
}

/// The same for a source that is shuffled by its units.
#[derive(Clone, Debug)]
pub(crate) struct ByUnit {
    line: UnitLine,
    pub(crate) ring: UnitLine,
    strands: u64,
}

/// The order of one epoch, for all ranks.
#[derive(Clone, Debug)]
pub struct Order {
    pub(crate) sources: Vec<Source>,
    pub(crate) interleave: Interleave,
    /// One entry for each source. Empty when shuffling is off.
    pub(crate) shuffled: Vec<Shuffled>,
    /// For each source that is resampled, the sample of each item.
    pub(crate) resampled: Vec<Option<SharedSlice<u64>>>,
    pub(crate) by_unit: Vec<Option<ByUnit>>,
    /// For each source, whether its samples are packed anew each time round.
    varies: Vec<bool>,
    /// The order that this one takes over from, and for each source the place in its stream of item 0.
    pub(crate) earlier: Option<(Arc<dyn Streams>, Vec<u128>)>,
    global_batch: u64,
    last_batch: LastBatch,
    pub(crate) seed: u64,
    epoch: u64,
}

/// For each source, an endless sequence of samples that an order can take its items from.
pub trait Streams: Debug + Send + Sync {
    fn sample(&self, source: usize, place: u128) -> u64;

    /// The number of samples from `place` on that share its unit.
    fn unit_run(&self, source: usize, place: u128) -> u64;

    /// The seed of the order that they come from.
    fn seed(&self) -> u64;
}

impl Order {
    /// The quotas' sum, the global batch, each block length and each window must be at least 1.
    pub fn new(
        sources: Vec<Source>,
        global_batch: u64,
        last_batch: LastBatch,
        shuffle: bool,
        seed: u64,
        epoch: u64,
    ) -> Self {
        let lines = (0..).zip(&sources).filter(|_| shuffle).map(|(at, source)| Shuffled {
            line: Line::new(
                source.quota.max(1),
                source.blocks.len,
                hash(&[Purpose::Line as u64, seed, epoch, at]),
            ),
            ring: Line::new(source.len.max(1), source.blocks.len, hash(&[Purpose::Quota as u64, seed, at])),
        });
        let shuffled = lines.collect();
        let interleave = Interleave::new(sources.iter().map(|source| source.quota).collect());
        Self {
            sources,
            interleave,
            shuffled,
            resampled: Vec::new(),
            by_unit: Vec::new(),
            varies: Vec::new(),
            earlier: None,
            global_batch,
            last_batch,
            seed,
            epoch,
        }
    }

    /// Gives each source that is resampled its samples for this epoch, which are as many as its quota.
    pub fn with_samples(self, resampled: Vec<Option<SharedSlice<u64>>>) -> Self {
        Self { resampled, ..self }
    }

    /// Takes each source's items from its stream in `earlier`, from its place among `starts` on.
    pub fn after(self, earlier: Arc<dyn Streams>, starts: Vec<u128>) -> Self {
        // Items are numbered anew, and must not get the augmentation that their numbers had.
        let seed = hash(&[Purpose::Change as u64, earlier.seed()]);
        Self { earlier: Some((earlier, starts)), seed, ..self }
    }

    /// Shuffles each source that has `blocks` by those. It must be called after [`Self::with_samples`] and [`Self::after`].
    pub fn with_units(self, blocks: Vec<Option<UnitBlocks>>) -> Self {
        let shuffle = |(source, blocks): (usize, Option<UnitBlocks>)| {
            let (UnitBlocks { bounds, strands }, Source { len, quota, .. }) = (blocks?, self.sources[source]);
            let ring = UnitLine::new(&bounds, hash(&[Purpose::Quota as u64, self.seed, source as u64]));
            let bounds = match (&self.earlier, self.resampled.get(source)) {
                (Some((earlier, starts)), _) => {
                    bounds_by(quota, |item| earlier.unit_run(source, starts[source] + u128::from(item)))
                }
                (_, Some(Some(samples))) => bounds_among(samples, &bounds),
                _ if quota == len => bounds.to_vec(),
                _ => bounds_by(quota, |item| ring.run_at(self.ring_place(source, item.into()))),
            };
            Some(ByUnit {
                line: UnitLine::new(&bounds, self.key(Purpose::Line, source, 0, 0)),
                ring,
                strands,
            })
        };
        Self {
            by_unit: blocks.into_iter().enumerate().take(self.shuffled.len()).map(shuffle).collect(),
            ..self
        }
    }

    /// Marks the sources that are packed anew each time round, if the order is shuffled.
    ///
    /// Their samples are then `sample + round * len`, with a round from 1 up that is drawn for each pass through them.
    pub fn with_rounds(self, varies: Vec<bool>) -> Self {
        Self { varies: if self.shuffled.is_empty() { Vec::new() } else { varies }, ..self }
    }

    pub fn steps(&self) -> u64 {
        self.last_batch.steps(self.interleave.total(), self.global_batch)
    }

    pub(crate) fn sources(&self) -> usize {
        self.sources.len()
    }

    pub(crate) fn global_batch(&self) -> u64 {
        self.global_batch
    }

    /// The batch of the rank that owns `slots`.
    pub fn batch(&self, step: u64, slots: Range<u64>) -> Vec<Row> {
        let content = |slot| match self.shuffled.is_empty() {
            true => self.unshuffled_row(step, slot, &slots),
            false => self.shuffled_row(step, slot),
        };
        let mut rows: Vec<_> = slots.clone().map(|slot| Row { slot, content: content(slot) }).collect();
        if self.last_batch == LastBatch::Short {
            rows.retain(|row| row.content.is_some());
            if rows.is_empty() {
                rows.push(Row { slot: slots.start, content: None });
            }
        }
        rows
    }

    /// The sample that pads a slot or replaces a bad sample. If the substitute is bad too, try the next `attempt`.
    pub fn substitute(&self, step: u64, slot: u64, attempt: u64) -> Draw {
        let mut rng = Rng::new(hash(&[Purpose::Substitute as u64, self.seed, self.epoch, step, slot]));
        let total = self.interleave.total();
        // Successive attempts never repeat an item until all have been tried.
        let (source, item) = self.interleave.owner(Permutation::new(total, rng.bits()).get(attempt % total));
        Draw { seed: rng.bits(), ..self.draw(source, item) }
    }

    /// [`Self::substitute`], under the name that the frozen tests of state version 1 call.
    #[doc(hidden)]
    pub fn filler(&self, step: u64, slot: u64, attempt: u64) -> Draw {
        self.substitute(step, slot, attempt)
    }

    /// The seed of the random choices that hold for all rows of `step`, on every rank.
    pub fn step_seed(&self, step: u64) -> u64 {
        self.key(Purpose::Step, 0, step, 0)
    }

    /// The sample at `index` of the unshuffled epoch.
    pub fn nth(&self, index: u64) -> Draw {
        let (source, item) = self.interleave.owner(index);
        self.draw(source, item)
    }

    /// The sample that is a source's `item` in this epoch.
    pub fn sample(&self, source: usize, item: u64) -> u64 {
        let Source { len, quota, .. } = self.sources[source];
        let sample = match (&self.earlier, self.resampled.get(source)) {
            (Some((earlier, starts)), _) => return earlier.sample(source, starts[source] + u128::from(item)),
            (_, Some(Some(samples))) => samples[item as usize],
            _ if quota == len => item,
            _ => self.ring_sample(source, item.into()),
        };
        self.in_round(source, item.into(), sample)
    }

    /// The `sample` of `item`, with its round if the source is packed anew each time round.
    pub(crate) fn in_round(&self, source: usize, item: u128, sample: u64) -> u64 {
        if self.varies.get(source) != Some(&true) {
            return sample;
        }
        let Source { len, quota, .. } = self.sources[source];
        let passes = ((u128::from(self.epoch) * u128::from(quota) + item) / u128::from(len)) as u64;
        let first = hash(&[Purpose::Packing as u64, self.seed, source as u64]);
        sample + len * (1 + first.wrapping_add(passes) % (u64::MAX / len - 1))
    }

    pub(crate) fn ring_sample(&self, source: usize, item: u128) -> u64 {
        let place = self.ring_place(source, item);
        match self.by_unit.get(source) {
            Some(Some(by_unit)) => by_unit.ring.item_at(place),
            _ => self.shuffled.get(source).map_or(place, |shuffled| shuffled.ring.item_at(place)),
        }
    }

    pub(crate) fn ring_place(&self, source: usize, item: u128) -> u64 {
        let Source { len, quota, .. } = self.sources[source];
        ((u128::from(self.epoch) * u128::from(quota) + item) % u128::from(len)) as u64
    }

    fn key(&self, purpose: Purpose, source: usize, a: u64, b: u64) -> u64 {
        hash(&[purpose as u64, self.seed, self.epoch, source as u64, a, b])
    }

    fn draw(&self, source: usize, item: u64) -> Draw {
        Draw { source, sample: self.sample(source, item), seed: self.key(Purpose::Augment, source, item, 0) }
    }

    /// A slot's sample without shuffling. `slots` are all those of its rank.
    fn unshuffled_row(&self, step: u64, slot: u64, slots: &Range<u64>) -> Option<(Draw, Piece)> {
        let first = step * self.global_batch;
        let present = (self.interleave.total() - first).min(self.global_batch);
        let place = |slot: u64| match self.last_batch {
            LastBatch::Pad => first + slot.min(present),
            LastBatch::Short | LastBatch::Drop => first + taken(slot, present, self.global_batch),
        };
        if place(slot) == place(slot + 1) {
            return None;
        }
        let (source, item) = self.interleave.owner(place(slot));
        // A single rank reads the source straight through. With more ranks, a piece ends at the rank's last row.
        let own_items = match slots.end - slots.start == self.global_batch {
            true => 0..self.sources[source].quota,
            false => self.items_between(source, place(slots.start)..place(slots.end)),
        };
        let block = self.sources[source].blocks.len;
        let start = item - (item - own_items.start) % block;
        let items = start..start.saturating_add(block).min(own_items.end);
        Some((self.draw(source, item), Piece::new(items, item - start, None)))
    }

    /// The items of `source` that fall within `places` of the interleaved epoch.
    pub(crate) fn items_between(&self, source: usize, places: Range<u64>) -> Range<u64> {
        self.interleave.count(source, places.start)..self.interleave.count(source, places.end)
    }

    /// The places of the interleaved epoch that the lane in `slot` reads.
    pub(crate) fn lane(&self, slot: u64) -> Range<u64> {
        let edge = |slot| taken(slot, self.interleave.total(), self.global_batch);
        edge(slot)..edge(slot + 1)
    }

    /// The number of teams that read `source`, and the strands of each. But for units, each lane is a team.
    pub(crate) fn teams(&self, source: usize) -> (u64, u64) {
        match self.by_unit.get(source) {
            Some(Some(ByUnit { strands, .. })) => {
                let teams = self.global_batch.min(*strands);
                (teams, strands / teams)
            }
            _ => (self.global_batch, self.sources[source].blocks.window),
        }
    }

    pub(crate) fn slots_of(&self, team: u64, teams: u64) -> Range<u64> {
        taken(team, self.global_batch, teams)..taken(team + 1, self.global_batch, teams)
    }

    /// A slot's sample with shuffling, or `None` once its lane is used up.
    fn shuffled_row(&self, step: u64, slot: u64) -> Option<(Draw, Piece)> {
        let lane = self.lane(slot);
        if step >= lane.end - lane.start {
            return None;
        }
        let (source, run, turn) = self.source_turn(step, slot, lane);
        let (teams, window) = self.teams(source);
        let team = if teams == self.global_batch { slot } else { slot * teams / self.global_batch };
        let (run, turn) = match self.slots_of(team, teams) {
            slots if slots.end - slots.start == 1 => (run, turn),
            slots => self.team_turn(source, slots, slot, run.start, turn),
        };
        let (strand, round) = self.strand_turn(source, team, &run, turn, window);
        let piece = self.piece(source, &strand, round);
        Some((self.draw(source, piece.item()), piece))
    }

    /// The piece that `strand` is in after so many `rounds`.
    #[inline]
    pub(crate) fn piece(&self, source: usize, strand: &Strand, rounds: u64) -> Piece {
        let Some(shuffled) = self.shuffled.get(source) else {
            return Piece::new(strand.places.clone(), rounds, None);
        };
        let (by_unit, Strand { number, places: strand }) =
            (self.by_unit.get(source).and_then(Option::as_ref), strand);
        let is_backwards = by_unit.is_some() && number % 2 == 1;
        let place = if is_backwards { strand.end - 1 - rounds } else { strand.start + rounds };

        let (block, first) =
            by_unit.map_or_else(|| shuffled.line.block_at(place), |by_unit| by_unit.line.block_at(place));
        let places = block.start.max(strand.start)..block.end.min(strand.end);
        let items = first + (places.start - block.start)..first + (places.end - block.start);
        let key = self.key(Purpose::Piece, source, items.start, 0);
        let mut piece = Piece::new(
            items,
            if is_backwards { places.end - 1 - place } else { place - places.start },
            Some(key),
        );
        piece.strand = by_unit.map(|_| *number);
        piece
    }

    /// The point of the interleaving at which a lane of `len` starts. Without it, a whole batch could come from one source.
    pub(crate) fn phase(&self, slot: u64, len: u64) -> u64 {
        Rng::new(self.key(Purpose::Phase, 0, slot, 0)).below(len)
    }

    /// The range of the line that the team of `slots` reads, and the number of samples that it has taken before this
    /// `turn` of the lane in `slot`, whose own range starts at `start`.
    pub(crate) fn team_turn(
        &self,
        source: usize,
        slots: Range<u64>,
        slot: u64,
        start: u64,
        turn: u64,
    ) -> (Range<u64>, u64) {
        let edge = |slot| taken(slot, self.interleave.total(), self.global_batch);
        let run = self.items_between(source, edge(slots.start)..edge(slots.end));
        let (size, member) = (slots.end - slots.start, slot - slots.start);
        // Every lane of the team has at least so many turns. The few that some have beyond those come last.
        let shared = ((run.end - run.start) / size).saturating_sub(4 * (self.sources.len() as u64 - 1));
        let before = match turn.checked_sub(shared) {
            None => turn * size + member,
            Some(extra) => shared * size + (start - run.start - member * shared) + extra,
        };
        (run, before)
    }

    /// The source that a lane reads at `step`, the range of that source's line that belongs to the lane,
    /// and the number of samples that the lane has already taken from that range.
    fn source_turn(&self, step: u64, slot: u64, lane: Range<u64>) -> (usize, Range<u64>, u64) {
        if self.sources.len() == 1 {
            return (0, lane, step);
        }
        let len = lane.end - lane.start;
        let phase = self.phase(slot, len);
        let (source, before) = self.interleave.owner(lane.start + (step + phase) % len);
        let entry = self.interleave.count(source, lane.start + phase);
        let run = self.items_between(source, lane);
        let run_len = run.end - run.start;
        (source, run, (before + run_len - entry) % run_len)
    }

    /// The strand of a team's `run` that supplies sample number `turn`, and the rounds that it has had before.
    pub(crate) fn strand_turn(
        &self,
        source: usize,
        team: u64,
        run: &Range<u64>,
        turn: u64,
        window: u64,
    ) -> (Strand, u64) {
        let len = run.end - run.start;
        let strands = window.min(len);
        let round = turn / strands;
        let unfinished = strands.min(len - round * strands);
        let at =
            Permutation::new(unfinished, self.key(Purpose::Round, source, team, round)).get(turn % strands);
        (Strand::among(run, at, strands, team.wrapping_mul(window)), round)
    }
}
