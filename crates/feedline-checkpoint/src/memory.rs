//! Checks that enough memory is free, before work in which a failed allocation would abort the process.

use std::fmt::Display;

use feedline_core::memory::check_mappable;
use feedline_core::{ErrorKind, Result};
use indicatif::HumanBytes;

/// Memory that must remain for thread stacks, file buffers and reporting an error.
const HEADROOM: u64 = 16 << 20;
/// The most that uploading or downloading one file holds in buffers.
pub(super) const TRANSFER_BYTES: u64 = 80 << 20;

/// Fails with an error that names `purpose`, unless `bytes` more can be allocated now.
pub(super) fn check(bytes: u64, purpose: impl Display) -> Result<()> {
    check_mappable(bytes.saturating_add(HEADROOM)).map_err(|error| {
        ErrorKind::Argument.error(format!(
            "{} of memory cannot be allocated for {purpose} ({error}). Free some, or raise the process's limit",
            HumanBytes(bytes)
        ))
    })
}
