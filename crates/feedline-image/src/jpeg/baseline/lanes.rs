//! The loop that reads several parts of a scan at once, so that the processor overlaps their look-ups.

use super::steps::{LEADING, MAX_BITS, Step};
use super::tables::{STATES_PER_BLOCK, Tables};
use crate::jpeg::idct::Block;
use crate::simd::accelerated;

pub(super) const LANES: usize = 4;
/// The most blocks that a lane reads at a go. Every size of unit divides it.
pub(super) const CAPACITY: usize = 48;
/// A step writes zeros up to this many blocks ahead.
const SPARE: usize = STATES_PER_BLOCK.div_ceil(64);
/// The most bytes that a block can take: 64 codes of 16 bits, with 15 of magnitude each.
const MAX_BLOCK_BYTES: usize = 64 * 31 / 8;
/// How far past the end of the coded data a lane may read. What lies there never reaches a picture.
pub(super) const SLACK: usize = (CAPACITY + 2) * MAX_BLOCK_BYTES;

/// What a lane records of each block.
pub(super) trait Record: Copy {
    const EMPTY: Self;
    /// How many steps a window of 57 bits is enough for.
    const STEPS: usize;

    /// The step at `index`, with at least the parts that `write` uses. `index` must lie in a table.
    unsafe fn step(tables: &Tables, index: usize) -> Step;

    /// Records `step`, which led from the state `base` to the cursor's, and moves `out` on if it ended a block.
    ///
    /// `out` must have been moved by this function alone, from the start of a unit, and lie before the spare records.
    unsafe fn write(cursor: &mut Cursor<Self>, tables: &Tables, base: usize, step: Step, window: u64);
}

/// Records a block's coefficients, with the DC coefficient as a difference.
impl Record for Block {
    const EMPTY: Self = Self::ZERO;
    const STEPS: usize = 57 / MAX_BITS as usize;

    #[inline(always)]
    unsafe fn step(tables: &Tables, index: usize) -> Step {
        // SAFETY: the caller's promise.
        unsafe { *tables.steps.get_unchecked(index) }
    }

    #[inline(always)]
    unsafe fn write(cursor: &mut Cursor<Self>, tables: &Tables, base: usize, step: Step, window: u64) {
        let out = cursor.out.cast::<i16>();
        // SAFETY: `out` plus a state of the current block is that position of the block's record, and positions stay
        // within the spare records. Beyond the block, valid data writes only zeros, over zeros.
        unsafe {
            out.wrapping_add(base).cast::<[i16; LEADING]>().write(step.leading.map(i16::from));
            out.wrapping_add(cursor.state - 1).write(step.value(window));
            cursor.out = out.wrapping_offset(*tables.coefficients_moved.get_unchecked(cursor.state)).cast();
        }
    }
}

/// Records only the bit at which a block ends.
impl Record for usize {
    const EMPTY: Self = 0;
    /// The last step needs only the bits of its index.
    const STEPS: usize = 3;

    #[inline(always)]
    unsafe fn step(tables: &Tables, index: usize) -> Step {
        // SAFETY: the caller's promise.
        let [bits, advance] = unsafe { tables.skips.get_unchecked(index) };
        Step { bits: *bits, advance: *advance, ..Step::default() }
    }

    #[inline(always)]
    unsafe fn write(cursor: &mut Cursor<Self>, tables: &Tables, _: usize, _: Step, _: u64) {
        // SAFETY: `out` is the current block's record, and the tables cover every state.
        unsafe {
            cursor.out.write(cursor.bit);
            cursor.out = cursor.out.add(*tables.blocks_ended.get_unchecked(cursor.state));
        }
    }
}

/// A reader of one part of a scan.
pub(super) struct Lane<R> {
    /// The position in the coded data.
    pub bit: usize,
    /// Whether the lane has met data that is not valid, and so has stopped short.
    pub has_failed: bool,
    first_bit: usize,
    state: usize,
    /// Where [`Cursor::out`] points, in bytes from the first record.
    offset: isize,
    wanted: usize,
    records: Box<[R; CAPACITY + SPARE]>,
}

impl<R: Record> Default for Lane<R> {
    fn default() -> Self {
        let records = Box::new([R::EMPTY; CAPACITY + SPARE]);
        Self { bit: 0, has_failed: false, first_bit: 0, state: 0, offset: 0, wanted: 0, records }
    }
}

impl<R: Record> Lane<R> {
    /// Sets the lane to read `blocks` blocks, which must be whole units, starting with the unit at `bit`.
    pub fn start(&mut self, bit: usize, blocks: usize) {
        self.records[..CAPACITY][..blocks].fill(R::EMPTY);
        (self.bit, self.first_bit, self.wanted) = (bit, bit, blocks);
        (self.has_failed, self.state, self.offset) = (false, 0, 0);
    }

    pub fn has_stopped(&self) -> bool {
        self.has_failed || self.offset >= (self.wanted * size_of::<R>()) as isize
    }

    /// The records of a lane that has stopped. After a failure, the later ones are empty or incomplete.
    pub fn records(&mut self) -> &mut [R] {
        &mut self.records[..self.wanted]
    }
}

impl Lane<usize> {
    /// Where each block that has been read ends.
    pub fn ends(&self) -> &[usize] {
        &self.records[..self.offset as usize / size_of::<usize>()]
    }
}

/// The part of a lane that the loop keeps in registers.
pub(super) struct Cursor<R> {
    bit: usize,
    state: usize,
    out: *mut R,
    end: *mut R,
}

/// Reads with the lanes of `readers`, of which there are up to [`LANES`], until one stops. Returns its index.
///
/// Each must have been started within the coded data, and `data` must go on for [`SLACK`] bytes after that.
/// `tables` must not change between a lane's start and its stop.
pub(super) fn read<R: Record, T: AsMut<Lane<R>>>(tables: &Tables, data: &[u8], readers: &mut [T]) -> usize {
    accelerated(
        #[inline(always)]
        || match readers {
            [a] => interleave(tables, data, [a.as_mut()]),
            [a, b] => interleave(tables, data, [a.as_mut(), b.as_mut()]),
            [a, b, c] => interleave(tables, data, [a.as_mut(), b.as_mut(), c.as_mut()]),
            [a, b, c, d] => interleave(tables, data, [a.as_mut(), b.as_mut(), c.as_mut(), d.as_mut()]),
            _ => unreachable!("there are one to four lanes"),
        },
    )
}

#[inline(always)]
fn interleave<R: Record, const N: usize>(
    tables: &Tables,
    data: &[u8],
    mut lanes: [&mut Lane<R>; N],
) -> usize {
    let mut cursors = lanes.each_mut().map(|lane| {
        assert!(!lane.has_stopped() && lane.first_bit / 8 + SLACK <= data.len());
        assert!(lane.wanted % tables.unit.len() == 0);
        let first = lane.records.as_mut_ptr();
        let (out, end) = (first.wrapping_byte_offset(lane.offset), first.wrapping_add(lane.wanted));
        Cursor { bit: lane.bit, state: lane.state, out, end }
    });
    let stopped = 'all: loop {
        // A loop over the lanes would keep them in memory.
        macro_rules! each_lane {
            ($($at:literal)*) => { $(
                // SAFETY: the lane has not stopped, and reads at most `SLACK` bytes from where it was started.
                if let Some(cursor) = cursors.get_mut($at) && !unsafe { cursor.read_window(tables, data) } {
                    break 'all $at;
                }
            )* };
        }
        each_lane!(0 1 2 3);
    };
    for (at, (lane, cursor)) in lanes.into_iter().zip(cursors).enumerate() {
        lane.offset = cursor.out.addr().wrapping_sub(lane.records.as_ptr().addr()) as isize;
        (lane.bit, lane.state, lane.has_failed) =
            (cursor.bit, cursor.state, at == stopped && cursor.out < cursor.end);
    }
    stopped
}

impl<R: Record> Cursor<R> {
    /// Takes the steps that one load of the data is enough for. Returns whether the lane can go on.
    #[inline(always)]
    unsafe fn read_window(&mut self, tables: &Tables, data: &[u8]) -> bool {
        // SAFETY: the caller promises that the data goes on. Every state is a base plus an advance, which
        // `STATES_PER_BLOCK` allows for, and a place's shift leaves an index within its table.
        unsafe {
            let mut window = window_at(data, self.bit);
            for _ in 0..R::STEPS {
                let place = *tables.places.get_unchecked(self.state);
                let step = R::step(tables, place as usize + window.wrapping_shr(place) as usize);
                if step.bits == 0 {
                    let window = window_at(data, self.bit);
                    let step = tables.search(self.state, window);
                    return step.bits != 0 && self.take(tables, step, window);
                }
                if !self.take(tables, step, window) {
                    return false;
                }
                window = window.wrapping_shl(step.bits.into());
            }
            true
        }
    }

    #[inline(always)]
    unsafe fn take(&mut self, tables: &Tables, step: Step, window: u64) -> bool {
        // SAFETY: as in `read_window`.
        unsafe {
            let base = *tables.bases.get_unchecked(self.state) as usize;
            self.state = base + usize::from(step.advance);
            self.bit += usize::from(step.bits);
            R::write(self, tables, base, step, window);
        }
        self.out < self.end
    }
}

/// At least 57 bits from `bit` on, starting at the most significant. Eight bytes must lie there.
#[inline(always)]
unsafe fn window_at(data: &[u8], bit: usize) -> u64 {
    debug_assert!(bit / 8 + 8 <= data.len());
    // SAFETY: the caller's promise.
    u64::from_be_bytes(unsafe { data.as_ptr().add(bit / 8).cast::<[u8; 8]>().read() }) << (bit % 8)
}
