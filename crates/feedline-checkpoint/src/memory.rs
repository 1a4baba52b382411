//! Checks that memory can be had, before work in which a failed allocation would abort the process.

use std::fmt::Display;

use feedline_core::{ErrorKind, Result};
use indicatif::HumanBytes;
use memmap2::MmapMut;

/// Left over for thread stacks, file buffers and the error's own way back to the caller.
const HEADROOM: u64 = 16 << 20;
/// The most that uploading or downloading one file holds in buffers.
pub(super) const TRANSFER_BYTES: u64 = 80 << 20;

/// Fails unless `bytes` more can be mapped now. The mapping is never touched, so it costs no real memory.
pub(super) fn check(bytes: u64, purpose: impl Display) -> Result<()> {
    let probe = MmapMut::map_anon(bytes.saturating_add(HEADROOM).try_into().unwrap_or(usize::MAX));
    probe.map(drop).map_err(|error| {
        ErrorKind::Argument.error(format!(
            "{} of memory cannot be allocated for {purpose} ({error}). Free some, or raise the process's limit",
            HumanBytes(bytes)
        ))
    })
}
