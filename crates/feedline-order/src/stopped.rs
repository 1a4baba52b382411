//! Leaves an order in mid-epoch, so that one with another global batch or other quotas can go on from there.

use crate::order::{Order, Streams};
use crate::rest::Rest;
use crate::strand::Strand;

/// An order that was left at some step. Each source goes on as a *stream*: first what that epoch had left, and then
/// what would have come after it.
#[derive(Debug)]
pub struct Stopped {
    order: Order,
    rests: Vec<Rest>,
    /// If not, the streams follow the rings from the start, so that no sample repeats before all have come.
    has_begun: bool,
}

impl Stopped {
    /// The number of samples that each source had left of its quota.
    pub fn left(&self) -> impl Iterator<Item = u64> {
        self.rests.iter().map(Rest::len)
    }

    /// The item at `place` of a source's stream, counted on from this epoch's first, unless that place is in its rest.
    fn item_after_rest(&self, source: usize, place: u128) -> Option<u128> {
        if !self.has_begun && !matches!(self.order.resampled.get(source), Some(Some(_))) {
            return Some(place);
        }
        Some(
            place.checked_sub(self.rests[source].len().into())?
                + u128::from(self.order.sources[source].quota),
        )
    }
}

impl Streams for Stopped {
    fn seed(&self) -> u64 {
        self.order.seed
    }

    fn sample(&self, source: usize, place: u128) -> u64 {
        let order = &self.order;
        match (self.item_after_rest(source, place), &order.earlier) {
            (None, _) => {
                let (strand, round, _) = self.rests[source].get(place as u64);
                order.sample(source, order.piece(source, strand, round).item())
            }
            (Some(item), Some((earlier, starts))) => earlier.sample(source, starts[source] + item),
            (Some(item), None) => order.in_round(source, item, order.ring_sample(source, item)),
        }
    }

    fn unit_run(&self, source: usize, place: u128) -> u64 {
        let order = &self.order;
        match (self.item_after_rest(source, place), &order.earlier, order.by_unit.get(source)) {
            (None, ..) => {
                let (strand, round, rounds_left) = self.rests[source].get(place as u64);
                order.piece(source, strand, round).left().min(rounds_left)
            }
            (Some(item), Some((earlier, starts)), _) => earlier.unit_run(source, starts[source] + item),
            (Some(item), None, Some(Some(by_unit))) => by_unit.ring.run_at(order.ring_place(source, item)),
            _ => 1,
        }
    }
}

impl Order {
    /// Leaves this order after so many `steps`.
    pub fn stop(self, steps: u64) -> Stopped {
        Stopped {
            rests: (0..self.sources.len()).map(|source| self.rest(source, steps)).collect(),
            has_begun: steps > 0,
            order: self,
        }
    }

    /// What `source` has left after so many `steps`.
    fn rest(&self, source: usize, steps: u64) -> Rest {
        let (mut rest, quota) = (Rest::default(), self.sources[source].quota);
        if self.shuffled.is_empty() || quota == 0 {
            let done = self
                .interleave
                .count(source, steps.saturating_mul(self.global_batch()).min(self.interleave.total()));
            rest.push(Strand { number: 0, places: 0..quota }, done..quota);
            return rest;
        }
        let (teams, window) = self.teams(source);
        for (team, slots) in (0..teams).map(|team| (team, self.slots_of(team, teams))) {
            let run = self.items_between(source, self.lane(slots.start).start..self.lane(slots.end - 1).end);
            let (len, mut lanes) = (run.end - run.start, Vec::new());
            for slot in slots.clone() {
                let (own, slots) = (self.items_between(source, self.lane(slot)), &slots);
                let of_team = move |turn| {
                    if slots.end - slots.start == 1 {
                        turn
                    } else {
                        self.team_turn(source, slots.clone(), slot, own.start, turn).1
                    }
                };
                lanes.push((of_team, self.turns_taken(source, slot, steps), own.end - own.start));
            }
            // Every strand has whole rounds left from here on. Before that, only single turns are left.
            let reached =
                lanes.iter().filter_map(|(of_team, taken, _)| Some(of_team(taken.checked_sub(1)?) + 1)).max();
            let strands = window.min(len).max(1);
            let rounds = reached.unwrap_or(0).div_ceil(strands);
            for (of_team, taken, all) in &lanes {
                for turn in (*taken..*all).map(of_team).take_while(|&turn| turn < rounds * strands) {
                    let (strand, round) = self.strand_turn(source, team, &run, turn, window);
                    rest.push(strand, round..round + 1);
                }
            }
            for strand in (0..strands).map(|at| Strand::among(&run, at, strands, team.wrapping_mul(window))) {
                let len = strand.places.end - strand.places.start;
                rest.push(strand, rounds..len);
            }
        }
        rest
    }

    /// The number of samples that the lane in `slot` takes from `source` in its first `steps`.
    fn turns_taken(&self, source: usize, slot: u64, steps: u64) -> u64 {
        let lane = self.lane(slot);
        let (len, count) = (lane.end - lane.start, |place| self.interleave.count(source, lane.start + place));
        let phase = self.phase(slot, len);
        let end = phase + steps.min(len);
        count(end.min(len)) - count(phase) + count(end.saturating_sub(len)) - count(0)
    }
}
