//! Takes one lane's steps through a scan, with as few instructions as will do.

use std::ptr::null_mut;

use super::steps::{LEADING, MAX_BITS, Moves, Step};
use super::tables::{STATES_PER_BLOCK, Tables};
use crate::jpeg::idct::Block;

/// A step writes zeros up to this many records ahead.
pub(super) const SPARE: usize = STATES_PER_BLOCK.div_ceil(64);
/// How many steps a window is enough for.
const STEPS: usize = 57 / MAX_BITS as usize;

/// A position in the coded data and in a lane's records.
///
/// It is *ready* if it began at a unit with state 0 and has been moved only by its own methods, with the same tables;
/// if `out` lies before `end`, which ends a unit and has [`SPARE`] records after it; and if the data goes on for
/// eight bytes after the most that those records can take.
#[derive(Clone, Copy)]
pub(super) struct Cursor<R> {
    pub bit: usize,
    pub state: u32,
    pub out: *mut R,
    pub end: *mut R,
}

/// What a lane records of each block.
pub(super) trait Record: Copy {
    const EMPTY: Self;

    /// # Safety
    /// `index` must lie in a table.
    unsafe fn moves(tables: &Tables, index: usize) -> Moves;

    /// Records `step`, which led from the state `base` to the cursor's, and moves `out` on if it ended a block.
    ///
    /// # Safety
    /// The cursor must have been ready before the step.
    unsafe fn write(cursor: &mut Cursor<Self>, tables: &Tables, base: u32, step: &Step, value: i16);
}

/// Records a block's coefficients, with the DC coefficient as a difference.
impl Record for Block {
    const EMPTY: Self = Self::ZERO;

    #[inline(always)]
    unsafe fn moves(tables: &Tables, index: usize) -> Moves {
        // SAFETY: the caller's promise.
        unsafe { tables.steps.get_unchecked(index).moves }
    }

    #[inline(always)]
    unsafe fn write(cursor: &mut Cursor<Self>, tables: &Tables, base: u32, step: &Step, value: i16) {
        let (out, state) = (cursor.out.cast::<i16>(), cursor.state as usize);
        // SAFETY: `out` plus a state of the current block is that position of the block's record, and positions stay
        // within the spare records. Beyond the block, valid data writes only zeros, over zeros.
        unsafe {
            out.wrapping_add(base as usize).cast::<[i16; LEADING]>().write(step.widened_leading());
            out.wrapping_add(state).wrapping_sub(1).write(value);
            cursor.out = cursor.out.wrapping_byte_offset(*tables.coefficients_moved.get_unchecked(state));
        }
    }
}

/// Records only the bit at which a block ends.
impl Record for usize {
    const EMPTY: Self = 0;

    #[inline(always)]
    unsafe fn moves(tables: &Tables, index: usize) -> Moves {
        // SAFETY: the caller's promise.
        unsafe { *tables.skips.get_unchecked(index) }
    }

    #[inline(always)]
    unsafe fn write(cursor: &mut Cursor<Self>, tables: &Tables, _: u32, _: &Step, _: i16) {
        // SAFETY: `out` is the current block's record, and the tables cover every state.
        unsafe {
            cursor.out.write(cursor.bit);
            cursor.out = cursor.out.byte_add(*tables.ends_moved.get_unchecked(cursor.state as usize));
        }
    }
}

impl<R: Record> Cursor<R> {
    pub const IDLE: Self = Self { bit: 0, state: 0, out: null_mut(), end: null_mut() };

    /// Takes the steps that one load of the data is enough for, with each cursor in turn.
    ///
    /// Returns false as soon as a cursor is at its end or its table has no answer. Call [`Self::recover`] then.
    ///
    /// # Safety
    /// The cursors must be ready.
    #[inline(always)]
    pub unsafe fn read_windows<const N: usize>(stored: &mut [Self; N], tables: &Tables, data: &[u8]) -> bool {
        // Local copies stay in registers.
        let (mut cursors, mut windows) = (*stored, [0; N]);
        // SAFETY: the caller's promise. No step follows one that returned false.
        let can_go_on = unsafe {
            for (window, cursor) in windows.iter_mut().zip(&cursors) {
                *window = cursor.window(data);
            }
            'steps: {
                for at in 0..STEPS * N {
                    if !cursors[at % N].step(tables, &mut windows[at % N]) {
                        break 'steps false;
                    }
                }
                true
            }
        };
        for (stored, cursor) in stored.iter_mut().zip(cursors) {
            (stored.bit, stored.state, stored.out) = (cursor.bit, cursor.state, cursor.out);
        }
        can_go_on
    }

    /// Takes the next step the slow way, if its table has no answer. Returns whether the cursor is still ready.
    ///
    /// # Safety
    /// The cursor must be ready, or at its end.
    #[cold]
    pub unsafe fn recover(&mut self, tables: &Tables, data: &[u8]) -> bool {
        // SAFETY: a cursor that is not at its end is ready.
        self.out < self.end
            && unsafe {
                let window = self.window(data);
                R::moves(tables, self.index(tables, window)).bits != 0 || {
                    let step = tables.search(self.state as usize, window);
                    self.take(tables, &step, step.moves, window)
                }
            }
    }

    /// At least 57 upcoming bits, starting at the most significant.
    #[inline(always)]
    unsafe fn window(&self, data: &[u8]) -> u64 {
        debug_assert!(self.bit / 8 + 8 <= data.len());
        // SAFETY: the data goes on, since the cursor is ready.
        u64::from_be_bytes(unsafe { data.as_ptr().add(self.bit / 8).cast::<[u8; 8]>().read() })
            << (self.bit % 8)
    }

    /// The index of the next step. A place's shift leaves it within its table.
    #[inline(always)]
    unsafe fn index(&self, tables: &Tables, window: u64) -> usize {
        // SAFETY: every state is a base plus an advance, which `STATES_PER_BLOCK` allows for.
        let place = unsafe { *tables.places.get_unchecked(self.state as usize) };
        place as usize + window.wrapping_shr(place) as usize
    }

    /// Takes the step that the table gives, and moves `window` past it.
    #[inline(always)]
    unsafe fn step(&mut self, tables: &Tables, window: &mut u64) -> bool {
        // SAFETY: the cursor is ready, and the index lies in a table.
        unsafe {
            let index = self.index(tables, *window);
            let moves = R::moves(tables, index);
            let before = std::mem::replace(window, window.wrapping_shl(moves.bits.into()));
            self.take(tables, tables.steps.get_unchecked(index), moves, before)
        }
    }

    /// Takes `step` unless it has no bits. Returns whether it did, and the cursor is still ready.
    #[inline(always)]
    unsafe fn take(&mut self, tables: &Tables, step: &Step, moves: Moves, window: u64) -> bool {
        if moves.bits == 0 {
            return false;
        }
        // SAFETY: the cursor is ready, and the tables cover every state.
        unsafe {
            let base = *tables.bases.get_unchecked(self.state as usize);
            self.state = base + u32::from(moves.advance);
            self.bit += usize::from(moves.bits);
            R::write(self, tables, base, step, step.value(window));
        }
        self.out < self.end
    }
}
