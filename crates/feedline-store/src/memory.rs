//! Turns a buffer or a directory listing that grows too large into an error that names it.

use feedline_core::{Error, ErrorKind, Limit, Result, memory};

use crate::location::Location;

/// A listing checks for free memory each time it has grown by this much.
pub(crate) const CHECK_BYTES: usize = 256 << 10;
/// Bytes that must stay free until the next check, for the names in 64 folders and their threads' stacks.
const SLACK_BYTES: usize = 64 << 20;

/// Reserves `more` bytes in the buffer of an upload or a response.
pub(crate) fn reserve(buffer: &mut Vec<u8>, more: usize) -> Result<()> {
    memory::reserve(buffer, more).map_err(|_| {
        let total = buffer.len().saturating_add(more);
        ErrorKind::Storage.error(format!("a buffer of {total} bytes cannot be allocated. Free some memory"))
    })
}

/// Appends `more` to the listing of `folder`.
pub(crate) fn extend_listing<T>(listing: &mut Vec<T>, more: Vec<T>, folder: &Location) -> Result<()> {
    memory::reserve(listing, more.len()).map_err(|_| listing_too_large(folder))?;
    listing.extend(more);
    if size_of_val(&listing[..]) < CHECK_BYTES { Ok(()) } else { check_listing_memory(0, folder) }
}

/// Fails unless the listing of `folder` can grow by `bytes`, in small allocations that cannot report failure.
pub(crate) fn check_listing_memory(bytes: usize, folder: &Location) -> Result<()> {
    memory::check(bytes + SLACK_BYTES).map_err(|_| listing_too_large(folder))
}

fn listing_too_large(folder: &Location) -> Error {
    ErrorKind::Storage.at(folder, "its listing does not fit in memory. Name a smaller folder")
}

/// Fails if `folder` has been found to hold `count` files, and that is over `limit`.
pub(crate) fn check_file_count(count: usize, limit: u64, folder: &Location) -> Result<()> {
    if count as u64 <= limit {
        return Ok(());
    }
    Err(ErrorKind::Data.at(folder, format!("the number of its files is {}", Limit::FILES.exceeded(limit))))
}
