//! Finds entry points in a scan that has no restart markers, by skipping through several parts of it at once.
//!
//! All lanes but the first start at a guess. Huffman codes resynchronise, so such a lane soon falls into step with the
//! true units. Its findings count only from a unit's end that the reading from the start has reached too, since from
//! there on the two must agree. So a guess can cost time, but cannot change the result.

use super::lanes::{self, CAPACITY, LANES, Lane};
use super::tables::Tables;
use crate::jpeg::huffman::Invalid;

/// The fewest and the most bits that a round gives each lane. Below the first, too much goes on falling into step.
const MIN_PART: usize = 8 * 512;
const MAX_PART: usize = 8 * (64 << 10);
/// How far a lane reads into the next one's part, for that one to have fallen into step.
const OVERLAP: usize = 8 * 128;

/// A unit at which decoding can start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct EntryPoint {
    pub unit: usize,
    pub bit: usize,
    /// Each component's last DC coefficient, which the next is coded relative to.
    pub predictors: [i16; 3],
}

/// A scan's coded data.
#[derive(Clone, Copy)]
pub(super) struct Coded<'a> {
    pub tables: &'a Tables,
    /// The data, followed by [`lanes::SLACK`].
    pub data: &'a [u8],
    pub bits: usize,
    pub units: usize,
}

/// A lane, and what it has found in its part of the scan.
#[derive(Default)]
struct Part {
    lane: Lane<usize>,
    number: usize,
    /// The lane stops after passing this bit.
    goal: usize,
    /// Where each block ends, for whole units.
    ends: Vec<usize>,
}

impl AsMut<Lane<usize>> for Part {
    fn as_mut(&mut self) -> &mut Lane<usize> {
        &mut self.lane
    }
}

impl Part {
    /// Adds the whole units that the stopped lane has read within the data. Returns whether it can go on.
    fn collect(&mut self, coded: Coded) -> bool {
        let (ends, per_unit) = (self.lane.ends(), coded.tables.unit.len());
        let within = ends.partition_point(|&end| end <= coded.bits);
        self.ends.extend_from_slice(&ends[..within - within % per_unit]);
        within == CAPACITY
    }
}

/// The memory for surveys, which is reused from picture to picture.
#[derive(Default)]
pub(super) struct Surveyor {
    parts: [Part; LANES],
}

/// A walk through a scan, from one entry point to the next.
pub(super) struct Survey<'a> {
    surveyor: &'a mut Surveyor,
    coded: Coded<'a>,
    here: EntryPoint,
    /// The last unit that will be asked for.
    last: usize,
    /// How many of the latest round's blocks lie before `here`.
    passed: usize,
}

impl Survey<'_> {
    /// The entry point at `unit`, which must not be before the one that was last asked for.
    pub fn advance_to(&mut self, unit: usize) -> Result<EntryPoint, Invalid> {
        let (coded, mut here) = (self.coded, self.here);
        let blocks = coded.tables.unit.as_slice();
        while here.unit < unit {
            if self.passed == self.surveyor.ends().len() {
                // Units differ in length, so this is an estimate, and another round may follow.
                let share = (self.last - here.unit) as f64 / (coded.units - here.unit) as f64;
                self.surveyor.round(
                    coded,
                    here.bit,
                    ((coded.bits - here.bit) as f64 * share * 1.03) as usize,
                );
                self.passed = 0;
            }
            let ends = &self.surveyor.ends()[self.passed..];
            let ends = &ends[..ends.len().min((unit - here.unit) * blocks.len())];
            if ends.is_empty() {
                return Err(Invalid);
            }
            for ends in ends.chunks_exact(blocks.len()) {
                for (&end, &(component, owner)) in ends.iter().zip(blocks) {
                    let bytes = coded.data[here.bit / 8..][..8].try_into().unwrap_or_default();
                    let difference =
                        coded.tables.difference(owner, u64::from_be_bytes(bytes) << (here.bit % 8));
                    here.predictors[component] = here.predictors[component].wrapping_add(difference);
                    here.bit = end;
                }
                here.unit += 1;
            }
            self.passed += ends.len();
        }
        self.here = here;
        Ok(here)
    }
}

impl Surveyor {
    /// Starts a survey `from` a known point, which will go as far as the unit `last`.
    pub fn start<'a>(&'a mut self, coded: Coded<'a>, from: EntryPoint, last: usize) -> Survey<'a> {
        self.parts[0].ends.clear();
        Survey { surveyor: self, coded, here: from, last, passed: 0 }
    }

    /// Where each block of the latest round ends, for whole and valid units.
    fn ends(&self) -> &[usize] {
        &self.parts[0].ends
    }

    /// Reads about `bits` bits from the unit at `start`.
    fn round(&mut self, coded: Coded, start: usize, bits: usize) {
        let bits = bits.min(coded.bits - start).min(LANES * MAX_PART);
        let count = (bits / MIN_PART).clamp(1, LANES);
        let parts = &mut self.parts[..count];
        for (number, part) in parts.iter_mut().enumerate() {
            part.lane.start(start + bits * number / count, CAPACITY);
            (part.number, part.goal) =
                (number, (start + bits * (number + 1) / count + OVERLAP).min(coded.bits));
            part.ends.clear();
        }
        read_parts(coded, parts);
        parts.sort_unstable_by_key(|part| part.number);
        let (truth, guesses) = parts.split_first_mut().expect("there is at least one part");
        for guess in guesses {
            if !join(coded, truth, &guess.ends) {
                break;
            }
        }
    }
}

/// Reads until every part has passed its goal. This reorders the parts.
fn read_parts(coded: Coded, parts: &mut [Part]) {
    let mut active = parts.len();
    while active > 0 {
        let stopped = lanes::read(coded.tables, coded.data, &mut parts[..active]);
        let part = &mut parts[stopped];
        let (can_go_on, bit) = (part.collect(coded), part.lane.bit);
        if can_go_on && bit < part.goal {
            part.lane.start(bit, CAPACITY);
        } else if part.lane.has_failed && part.number > 0 && bit + 8 < part.goal {
            // The guess was wrong. If the data is at fault instead, the true reading will find that out.
            part.ends.clear();
            part.lane.start(bit + 1, CAPACITY);
        } else {
            active -= 1;
            parts.swap(stopped, active);
        }
    }
}

/// Reads on with `truth` until it meets the units of `guess`, and takes those over, or until it has passed them all.
///
/// Returns false if it comes to the end of the valid data first.
fn join(coded: Coded, truth: &mut Part, guess: &[usize]) -> bool {
    let per_unit = coded.tables.unit.len();
    let mut can_go_on = true;
    while let Some(&reached) = truth.ends.last().filter(|_| can_go_on) {
        match guess.binary_search(&reached) {
            Ok(at) if (at + 1) % per_unit == 0 => {
                truth.ends.extend_from_slice(&guess[at + 1..]);
                return true;
            }
            Err(at) if at == guess.len() => return true,
            _ => {
                truth.lane.start(reached, CAPACITY);
                lanes::read(coded.tables, coded.data, std::slice::from_mut(truth));
                can_go_on = truth.collect(coded);
            }
        }
    }
    false
}
