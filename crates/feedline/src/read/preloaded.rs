//! One sample as a preload keeps it: its shard's number, its record, and then an entry for each member that was read.

use feedline_core::leb128;
use feedline_formats::{Member, Record};

/// An entry has the index of the member's name, the length of its content, and then that content.
pub(crate) const ENTRY_PREFIX: usize = 8;
/// Stands in for the name of a member whose content could not be had.
const ABSENT: u32 = u32::MAX;

/// The bytes of a sample, or of its entries. They are empty if it was not preloaded.
#[derive(Clone, Copy, Default)]
pub(crate) struct Preloaded<'a>(pub &'a [u8]);

impl<'a> Preloaded<'a> {
    /// Appends what comes before the entries. Keeping the record spares a lookup in the index, and its cache misses.
    pub fn write_head(out: &mut Vec<u8>, shard: usize, record: &Record) {
        leb128::put(out, shard as u64);
        record.encode(out);
    }

    /// Overwrites `record`, and returns the shard's number. Only the entries are left after that.
    #[inline]
    pub(super) fn read_head(&mut self, record: &mut Record) -> Option<usize> {
        let shard = leb128::take(&mut self.0)? as usize;
        record.decode(&mut self.0).map(|()| shard)
    }

    /// Writes the entry of `member` into `out`, which has [`ENTRY_PREFIX`] bytes more than the member's size.
    ///
    /// Without `content`, the member will be read in the usual way, which reports what is wrong with it.
    pub fn write_entry(out: &mut [u8], member: &Member, content: Option<&[u8]>) {
        let (prefix, room) = out.split_at_mut(ENTRY_PREFIX);
        let content = content.filter(|content| content.len() == room.len());
        let name = content.and(u32::try_from(member.name).ok()).unwrap_or(ABSENT);
        prefix.copy_from_slice([name, room.len() as u32].map(u32::to_ne_bytes).as_flattened());
        content.inspect(|content| room.copy_from_slice(content));
    }

    #[inline]
    pub(super) fn content(self, member: &Member) -> Option<&'a [u8]> {
        let mut rest = self.0;
        loop {
            let mut number = || Some(u32::from_ne_bytes(*rest.split_off(..4)?.first_chunk()?) as usize);
            let (name, len) = (number()?, number()?);
            let content = rest.split_off(..len)?;
            if name == member.name {
                return Some(content);
            }
        }
    }

    /// Has the processor start loading the bytes into its cache.
    #[inline]
    pub fn prefetch(self) {
        #[cfg(target_arch = "x86_64")]
        for byte in self.0.iter().step_by(64).take(32).chain(self.0.last()) {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 processor has this instruction, which changes nothing that a program can see.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast()) };
        }
    }
}
