//! The state machine that reads a scan: which table of steps to use at each point of a unit, and what comes next.
//!
//! A state is `STATES_PER_BLOCK * block + position`, for a block of the unit and the position that the last step
//! reached in it. Positions past the block's end lead on to the next block, so reading needs no branch for that.
//! Further on still lie the same positions again, with the prefix of a long code read.

use super::steps::{self, AFTER_PREFIX, Class, END_OF_BLOCK, LEADING, Moves, PREFIX_BITS, Step};
use crate::jpeg::header::Header;
use crate::jpeg::huffman::{Canonical, Invalid};

/// The most blocks in a unit: four of luma and two of chroma.
const MAX_BLOCKS: usize = 6;
pub(super) const STATES_PER_BLOCK: usize = AFTER_PREFIX + 64;
const STATES: usize = MAX_BLOCKS * STATES_PER_BLOCK;

/// A table among [`Tables::steps`], given by the index of its first entry.
///
/// That index also says how wide the table is: modulo 64, it is the shift that turns a window of bits into an index.
#[derive(Clone, Copy)]
struct Place(usize);

impl Place {
    /// The first place from `free` on for a table that is indexed by `width` bits.
    const fn after(free: usize, width: usize) -> Self {
        Self(free.next_multiple_of(64) + 64 - width)
    }

    const fn end(self) -> usize {
        self.0 + (1 << (64 - self.0 % 64))
    }
}

/// A table with no answers, for the states that only invalid data reaches.
const INVALID: Place = Place::after(0, 1);
/// The bits that index a component's tables: for DC; for several AC symbols; for one near the block's end, where several
/// could overshoot it; and for one after its prefix. They share the first-level cache, and are built anew for most pictures.
const WIDTHS: [usize; 4] = [8, 11, 8, 10];
const PLACES: [[Place; 4]; 3] = {
    let (mut places, mut free, mut at) = ([[INVALID; 4]; 3], INVALID.end(), 0);
    while at < 12 {
        places[at / 4][at % 4] = Place::after(free, WIDTHS[at % 4]);
        (free, at) = (places[at / 4][at % 4].end(), at + 1);
    }
    places
};
const STEPS: usize = PLACES[2][3].end();

/// Everything that is looked up while a scan is read. The parts are rebuilt only when a file brings different ones.
pub(super) struct Tables {
    pub steps: [Step; STEPS],
    /// The moves of each step. Skipping needs no more, and these take less cache.
    pub skips: [Moves; STEPS],
    /// For each state, the [`Place`] of its table.
    pub places: [u32; STATES],
    /// For each state, the one that the next step's advance is added to.
    pub bases: [u32; STATES],
    /// For each state, how many bytes to move a pointer to the current block's end: to the next, or not at all.
    pub ends_moved: [usize; STATES],
    /// For each state, how many bytes to move a pointer so that it, plus the next state, is that state's coefficient.
    pub coefficients_moved: [isize; STATES],
    /// For each block of a unit, its component and the first component that has the same Huffman tables.
    pub unit: Vec<(usize, usize)>,
    /// Each component's DC and AC codes.
    codes: [[Canonical; 2]; 3],
}

impl Default for Tables {
    fn default() -> Self {
        Self {
            steps: [Step::default(); STEPS],
            skips: [Moves::default(); STEPS],
            places: [INVALID.0 as u32; STATES],
            bases: [0; STATES],
            ends_moved: [0; STATES],
            coefficients_moved: [0; STATES],
            unit: Vec::new(),
            codes: Default::default(),
        }
    }
}

impl Tables {
    /// [`Header::is_baseline`] must hold.
    pub fn load(&mut self, header: &Header) -> Result<(), Invalid> {
        let components = header.components();
        let sources = |at: usize| [components[at].dc_table, components[at].ac_table];
        let owner = |at: usize| (0..at).find(|&earlier| sources(earlier) == sources(at)).unwrap_or(at);
        for at in (0..components.len()).filter(|&at| owner(at) == at) {
            self.load_steps(at, sources(at))?;
        }
        let unit = components.iter().enumerate().flat_map(|(at, component)| {
            std::iter::repeat_n((at, owner(at)), component.sampling[0] * component.sampling[1])
        });
        if !unit.clone().eq(self.unit.iter().copied()) {
            self.unit = unit.collect();
            self.load_states();
        }
        Ok(())
    }

    fn load_steps(&mut self, component: usize, [dc_source, ac_source]: [&[u8]; 2]) -> Result<(), Invalid> {
        let [dc, ac] = &mut self.codes[component];
        let [for_dc, multiple, single, long] = PLACES[component].map(|place| place.0..place.end());
        let mut fill = |place: std::ops::Range<usize>, fill: &dyn Fn(&mut [Step])| {
            fill(&mut self.steps[place.clone()]);
            for (skip, step) in self.skips[place.clone()].iter_mut().zip(&self.steps[place]) {
                *skip = step.moves;
            }
        };
        if dc_source[16..].iter().any(|&size| size > 15) {
            return Err(Invalid);
        }
        if dc.load(dc_source)? {
            fill(for_dc, &|table| steps::fill_dc(table, dc));
        }
        if ac.load(ac_source)? {
            fill(multiple, &|table| steps::fill_ac(table, ac, LEADING));
            fill(single, &|table| steps::fill_ac(table, ac, 0));
            fill(long, &|table| steps::fill_after_prefix(table, ac));
        }
        Ok(())
    }

    fn load_states(&mut self) {
        for state in 0..self.unit.len() * STATES_PER_BLOCK {
            let (block, position) = (state / STATES_PER_BLOCK, state % STATES_PER_BLOCK);
            let has_ended = position == 64 || (END_OF_BLOCK..AFTER_PREFIX).contains(&position);
            let (next, position) =
                if has_ended { ((block + 1) % self.unit.len(), 0) } else { (block, position) };
            let [dc, multiple, single, long] = PLACES[self.unit[next].1];
            let place = match position {
                0 => dc,
                _ if position + LEADING < 64 => multiple,
                1..64 => single,
                AFTER_PREFIX.. => long,
                _ => INVALID,
            };
            self.places[state] = place.0 as u32;
            self.bases[state] = (next * STATES_PER_BLOCK + position % AFTER_PREFIX) as u32;
            self.ends_moved[state] = size_of::<usize>() * usize::from(has_ended);
            let moved =
                64 * isize::from(has_ended) - (next as isize - block as isize) * STATES_PER_BLOCK as isize;
            self.coefficients_moved[state] = size_of::<i16>() as isize * moved;
        }
    }

    /// The step in `state` where its table has no answer. It has no bits if the data is not valid.
    #[cold]
    pub fn search(&self, state: usize, window: u64) -> Step {
        let base = self.bases[state] as usize;
        let [dc, ac] = &self.codes[self.unit[base / STATES_PER_BLOCK].1];
        let skipped = if state % STATES_PER_BLOCK >= AFTER_PREFIX { PREFIX_BITS } else { 0 };
        match base % STATES_PER_BLOCK {
            0 => Step::search(dc, Class::Dc, window, 0),
            1..64 => Step::search(ac, Class::Ac, window, skipped),
            _ => Step::default(),
        }
    }

    /// The DC difference that `window` starts with, in a block whose tables are those of component `owner`.
    #[inline(always)]
    pub fn difference(&self, owner: usize, window: u64) -> i16 {
        let place = PLACES[owner][0].0;
        match self.steps[place + window.wrapping_shr(place as u32) as usize] {
            step if step.moves.bits == 0 => {
                Step::search(&self.codes[owner][0], Class::Dc, window, 0).value(window)
            }
            step => step.value(window),
        }
    }
}
