//! The state machine that reads a scan: which table of steps to use at each point of a unit, and what comes next.
//!
//! A state is `STATES_PER_BLOCK * block + position`, for a block of the unit and the position that the last step
//! reached in it. Positions past the block's end lead on to the next block, so reading needs no branch for that.

use super::steps::{self, Class, END_OF_BLOCK, LEADING, Step};
use crate::jpeg::header::Header;
use crate::jpeg::huffman::{Canonical, Invalid};

/// The most blocks in a unit: four of luma and two of chroma.
const MAX_BLOCKS: usize = 6;
pub(super) const STATES_PER_BLOCK: usize = END_OF_BLOCK + 64 + LEADING;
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
/// Each component's tables: for DC, for several AC symbols, and for one near the block's end, where several
/// could overshoot it. They have to share the first-level cache, and are built anew for most pictures.
const PLACES: [[Place; 3]; 3] = {
    let (mut places, mut free, mut at) = ([[INVALID; 3]; 3], INVALID.end(), 0);
    while at < 9 {
        places[at / 3][at % 3] = Place::after(free, [8, 11, 8][at % 3]);
        (free, at) = (places[at / 3][at % 3].end(), at + 1);
    }
    places
};
const STEPS: usize = PLACES[2][2].end();

/// Everything that is looked up while a scan is read. The parts are rebuilt only when a file brings different ones.
pub(super) struct Tables {
    pub steps: [Step; STEPS],
    /// The bits and the advance of each step. Skipping needs no more, and these take less cache.
    pub skips: [[u8; 2]; STEPS],
    /// For each state, the [`Place`] of its table.
    pub places: [u32; STATES],
    /// For each state, the one that the next step's advance is added to.
    pub bases: [u32; STATES],
    /// For each state, 1 if it ends a block.
    pub blocks_ended: [usize; STATES],
    /// For each state, how far to move a pointer so that it, plus the next state, is that state's coefficient.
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
            skips: [[0; 2]; STEPS],
            places: [INVALID.0 as u32; STATES],
            bases: [0; STATES],
            blocks_ended: [0; STATES],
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
        let [for_dc, multiple, single] = PLACES[component].map(|place| place.0..place.end());
        let mut fill = |place: std::ops::Range<usize>, fill: &dyn Fn(&mut [Step])| {
            fill(&mut self.steps[place.clone()]);
            for (skip, step) in self.skips[place.clone()].iter_mut().zip(&self.steps[place]) {
                *skip = [step.bits, step.advance];
            }
        };
        if dc_source[16..].iter().any(|&size| size > 15) {
            return Err(Invalid);
        }
        if dc.load(dc_source)? {
            fill(for_dc, &|table| steps::fill_single(table, dc, Class::Dc));
        }
        if ac.load(ac_source)? {
            fill(multiple, &|table| steps::fill_multiple(table, ac));
            fill(single, &|table| steps::fill_single(table, ac, Class::Ac));
        }
        Ok(())
    }

    fn load_states(&mut self) {
        for state in 0..self.unit.len() * STATES_PER_BLOCK {
            let (block, position) = (state / STATES_PER_BLOCK, state % STATES_PER_BLOCK);
            let has_ended = position == 64 || position >= END_OF_BLOCK;
            let (next, position) =
                if has_ended { ((block + 1) % self.unit.len(), 0) } else { (block, position) };
            let [dc, multiple, single] = PLACES[self.unit[next].1];
            let place = match position {
                0 => dc,
                _ if position + LEADING < 64 => multiple,
                ..64 => single,
                _ => INVALID,
            };
            self.places[state] = place.0 as u32;
            self.bases[state] = (next * STATES_PER_BLOCK + position) as u32;
            self.blocks_ended[state] = has_ended.into();
            self.coefficients_moved[state] =
                64 * isize::from(has_ended) - (next as isize - block as isize) * STATES_PER_BLOCK as isize;
        }
    }

    /// The step in `state` where its table has no answer. It has no bits if the data is not valid.
    #[cold]
    pub fn search(&self, state: usize, window: u64) -> Step {
        let base = self.bases[state] as usize;
        let [dc, ac] = &self.codes[self.unit[base / STATES_PER_BLOCK].1];
        match base % STATES_PER_BLOCK {
            0 => Step::search(dc, Class::Dc, window),
            ..64 => Step::search(ac, Class::Ac, window),
            _ => Step::default(),
        }
    }

    /// The DC difference that `window` starts with, in a block whose tables are those of component `owner`.
    #[inline(always)]
    pub fn difference(&self, owner: usize, window: u64) -> i16 {
        let place = PLACES[owner][0].0;
        match self.steps[place + window.wrapping_shr(place as u32) as usize] {
            Step { bits: 0, .. } => Step::search(&self.codes[owner][0], Class::Dc, window).value(window),
            step => step.value(window),
        }
    }
}
