//! The loop that reads several parts of a scan at once, so that the processor overlaps their look-ups.

use super::cursor::{Cursor, Record, SPARE};
use super::tables::Tables;
use crate::simd::accelerated;

pub(super) const LANES: usize = 4;
/// The most blocks that a lane reads at a go. Every size of unit divides it.
pub(super) const CAPACITY: usize = 48;
/// The most bytes that a block can take: 64 codes of 16 bits, with 15 of magnitude each.
const MAX_BLOCK_BYTES: usize = 64 * 31 / 8;
/// How far past the end of the coded data a lane may read. What lies there never reaches a picture.
pub(super) const SLACK: usize = (CAPACITY + 2) * MAX_BLOCK_BYTES;

/// A reader of one part of a scan.
pub(super) struct Lane<R> {
    /// The position in the coded data.
    pub bit: usize,
    /// Whether the lane has met data that is not valid, and so has stopped short.
    pub has_failed: bool,
    first_bit: usize,
    state: u32,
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

    fn has_stopped(&self) -> bool {
        self.has_failed || self.offset >= (self.wanted * size_of::<R>()) as isize
    }

    /// The records of a lane that has stopped. After a failure, the later ones are empty or incomplete.
    pub fn records(&mut self) -> &mut [R] {
        &mut self.records[..self.wanted]
    }
}

impl<R> AsMut<Self> for Lane<R> {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl Lane<usize> {
    /// Where each block that has been read ends.
    pub fn ends(&self) -> &[usize] {
        &self.records[..self.offset as usize / size_of::<usize>()]
    }
}

/// Reads with the lanes of `readers`, of which there are up to [`LANES`], until one stops. Returns its index.
///
/// Each must have been started within the coded data, and `data` must go on for [`SLACK`] bytes after that.
/// `tables` must not change between a lane's start and its stop.
pub(super) fn read<R: Record, T: AsMut<Lane<R>>>(tables: &Tables, data: &[u8], readers: &mut [T]) -> usize {
    // Two lanes can stop in one call, which returns only the first.
    if let Some(stopped) = readers.iter_mut().position(|reader| reader.as_mut().has_stopped()) {
        return stopped;
    }
    let mut cursors = [Cursor::IDLE; LANES];
    let cursors = &mut cursors[..readers.len()];
    assert!(!cursors.is_empty());
    for (cursor, lane) in cursors.iter_mut().zip(readers.iter_mut().map(T::as_mut)) {
        assert!(lane.first_bit / 8 + SLACK <= data.len());
        assert!((lane.wanted as u32).is_multiple_of(tables.unit.len() as u32));
        let first = lane.records.as_mut_ptr();
        let (out, end) = (first.wrapping_byte_offset(lane.offset), first.wrapping_add(lane.wanted));
        *cursor = Cursor { bit: lane.bit, state: lane.state, out, end };
    }
    let stopped = accelerated(
        #[inline(always)]
        // SAFETY: no lane has stopped, and each reads at most `SLACK` bytes from where it was started.
        || unsafe { interleave(tables, data, cursors) },
    );
    for (at, (lane, cursor)) in readers.iter_mut().map(T::as_mut).zip(cursors).enumerate() {
        lane.offset = cursor.out.addr().wrapping_sub(lane.records.as_ptr().addr()) as isize;
        (lane.bit, lane.state) = (cursor.bit, cursor.state);
        lane.has_failed = at == stopped && cursor.out < cursor.end;
    }
    stopped
}

/// Reads until a cursor stops, and returns its index.
///
/// The registers hold two cursors, which take their steps in turn. The processor overlaps one pair with the next.
///
/// # Safety
/// Each cursor must be [ready](Cursor).
#[inline(always)]
unsafe fn interleave<R: Record>(tables: &Tables, data: &[u8], cursors: &mut [Cursor<R>]) -> usize {
    // SAFETY: a cursor stays ready until it stops, and then this returns.
    unsafe {
        loop {
            let (pairs, odd) = cursors.as_chunks_mut::<2>();
            'fast: loop {
                for pair in &mut *pairs {
                    if !Cursor::read_windows(pair, tables, data) {
                        break 'fast;
                    }
                }
                if let [one] = odd
                    && !Cursor::read_windows(std::array::from_mut(one), tables, data)
                {
                    break;
                }
            }
            if let Some(stopped) = cursors.iter_mut().position(|one| !one.recover(tables, data)) {
                return stopped;
            }
        }
    }
}
