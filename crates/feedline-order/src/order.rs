//! One epoch's order: (step, slot) to sample, in constant time and memory.
//!
//! A source's *items* are the `quota` samples that it supplies to the epoch, and for a plain dataset
//! simply its sample numbers. Blocks of items are permuted into a *line*. The line is cut into one
//! *lane* per slot of the global batch, and each lane into `window` *strands* that take turns. What a
//! strand holds of one block is a *piece*: one rank reads it, with one request, in a shuffled order.

use std::ops::Range;

use crate::hash::{Use, hash};
use crate::interleave::{Interleave, taken};
use crate::line::Line;
use crate::{Blocks, Permutation, Piece, Rng};

/// What happens to the samples that do not fill a last global batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LastBatch {
    /// They are shared evenly between the ranks. A rank that would get none gets one padding sample.
    #[default]
    Short,
    /// They are left out.
    Drop,
    /// Padding fills the batch.
    Pad,
}

impl LastBatch {
    /// Steps in an epoch, on every rank.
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
    /// Samples that it supplies to each epoch.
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
    /// `None` is padding: see [`Order::filler`].
    pub content: Option<(Draw, Piece)>,
}

#[derive(Clone, Debug)]
struct Shuffled {
    line: Line,
    /// The ring, the same in every epoch, from which a mix takes successive quotas.
    ring: Line,
}

#[derive(Clone, Debug)]
pub struct Order {
    sources: Vec<Source>,
    interleave: Interleave,
    /// One per source, or none at all for the dataset's own order.
    shuffled: Vec<Shuffled>,
    global_batch: u64,
    last_batch: LastBatch,
    seed: u64,
    epoch: u64,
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
                hash(&[Use::Line as u64, seed, epoch, at]),
            ),
            ring: Line::new(source.len.max(1), source.blocks.len, hash(&[Use::Quota as u64, seed, at])),
        });
        let shuffled = lines.collect();
        let interleave = Interleave::new(sources.iter().map(|source| source.quota).collect());
        Self { sources, interleave, shuffled, global_batch, last_batch, seed, epoch }
    }

    pub fn steps(&self) -> u64 {
        self.last_batch.steps(self.interleave.total(), self.global_batch)
    }

    /// The batch of the rank that owns `slots`.
    pub fn batch(&self, step: u64, slots: Range<u64>) -> Vec<Row> {
        let content = |slot| match self.shuffled.is_empty() {
            true => self.in_order(step, slot, &slots),
            false => self.in_lane(step, slot),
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

    /// The sample that pads a slot, or stands in for a bad one. If it is bad too, try the next `attempt`.
    pub fn filler(&self, step: u64, slot: u64, attempt: u64) -> Draw {
        let mut rng = Rng::new(hash(&[Use::Filler as u64, self.seed, self.epoch, step, slot]));
        let total = self.interleave.total();
        // Successive attempts never repeat an item until all have been tried.
        let (source, item) = self.interleave.owner(Permutation::new(total, rng.bits()).get(attempt % total));
        Draw { seed: rng.bits(), ..self.draw(source, item) }
    }

    /// What stands at `index` of the unshuffled epoch.
    pub fn nth(&self, index: u64) -> Draw {
        let (source, item) = self.interleave.owner(index);
        self.draw(source, item)
    }

    /// The sample that is a source's `item` in this epoch.
    pub fn sample(&self, source: usize, item: u64) -> u64 {
        let Source { len, quota, .. } = self.sources[source];
        if quota == len {
            return item;
        }
        let place =
            ((u128::from(self.epoch) * u128::from(quota) + u128::from(item)) % u128::from(len)) as u64;
        self.shuffled.get(source).map_or(place, |shuffled| shuffled.ring.item_at(place))
    }

    fn key(&self, purpose: Use, source: usize, a: u64, b: u64) -> u64 {
        hash(&[purpose as u64, self.seed, self.epoch, source as u64, a, b])
    }

    fn draw(&self, source: usize, item: u64) -> Draw {
        Draw { source, sample: self.sample(source, item), seed: self.key(Use::Augment, source, item, 0) }
    }

    fn in_order(&self, step: u64, slot: u64, slots: &Range<u64>) -> Option<(Draw, Piece)> {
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
        // A lone rank reads straight through; one of several skips the others' rows.
        let mine = match slots.end - slots.start == self.global_batch {
            true => 0..self.sources[source].quota,
            false => self.items_between(source, place(slots.start)..place(slots.end)),
        };
        let block = self.sources[source].blocks.len;
        let start = item - (item - mine.start) % block;
        let items = start..start.saturating_add(block).min(mine.end);
        Some((self.draw(source, item), Piece::new(items, item - start, None)))
    }

    fn items_between(&self, source: usize, places: Range<u64>) -> Range<u64> {
        self.interleave.count(source, places.start)..self.interleave.count(source, places.end)
    }

    fn in_lane(&self, step: u64, slot: u64) -> Option<(Draw, Piece)> {
        let edge = |slot| taken(slot, self.interleave.total(), self.global_batch);
        let lane = edge(slot)..edge(slot + 1);
        if step >= lane.end - lane.start {
            return None;
        }
        let (source, run, turn) = self.source_turn(step, slot, lane);
        let (strand, place) = self.strand_turn(source, slot, run, turn);

        let (block, first) = self.shuffled[source].line.block_at(place);
        let places = block.start.max(strand.start)..block.end.min(strand.end);
        let items = first + (places.start - block.start)..first + (places.end - block.start);
        let key = self.key(Use::Piece, source, items.start, 0);
        let piece = Piece::new(items, place - places.start, Some(key));
        Some((self.draw(source, piece.item()), piece))
    }

    /// Which source a lane draws on at `step`, the lane's run of that source's line, and how many draws
    /// it has made from the run.
    fn source_turn(&self, step: u64, slot: u64, lane: Range<u64>) -> (usize, Range<u64>, u64) {
        if self.sources.len() == 1 {
            return (0, lane, step);
        }
        // Each lane enters the pattern at its own point, or a whole batch could fall on one source.
        let len = lane.end - lane.start;
        let phase = Rng::new(self.key(Use::Phase, 0, slot, 0)).below(len);
        let (source, before) = self.interleave.owner(lane.start + (step + phase) % len);
        let entry = self.interleave.count(source, lane.start + phase);
        let run = self.items_between(source, lane);
        let run_len = run.end - run.start;
        (source, run, (before + run_len - entry) % run_len)
    }

    /// The strand of `run` that serves its `turn`th draw, and the place in the line that it has reached.
    fn strand_turn(&self, source: usize, slot: u64, run: Range<u64>, turn: u64) -> (Range<u64>, u64) {
        let len = run.end - run.start;
        let strands = self.sources[source].blocks.window.min(len);
        let round = turn / strands;
        let playing = strands.min(len - round * strands);
        let strand = Permutation::new(playing, self.key(Use::Round, source, slot, round)).get(turn % strands);
        let edge = |strand: u64| run.start + strand * (len / strands) + strand.min(len % strands);
        (edge(strand)..edge(strand + 1), edge(strand) + round)
    }
}
