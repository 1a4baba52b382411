//! Turns a lack of memory into an error. A failed allocation would abort the process, and Python with it.

/// Smaller needs are not checked, since a sample can cost less than the check.
const SMALL: usize = 1 << 20;
/// Bytes that must still be free after a vector has grown, for the small allocations that follow.
const SLACK: usize = 16 << 20;

fn exhausted(bytes: usize) -> String {
    format!("out of memory: about {bytes} more bytes are needed for it. Split it up, or allow more memory")
}

/// Fails unless `bytes` could be allocated now. Call it before a step whose own allocations cannot report failure.
///
/// The trial allocation is never written to, so it takes no physical memory.
#[inline]
pub fn check(bytes: usize) -> Result<(), String> {
    if bytes >= SMALL {
        let mut trial = Vec::<u8>::new();
        trial.try_reserve_exact(bytes).map_err(|_| exhausted(bytes))?;
        std::hint::black_box(&trial);
    }
    Ok(())
}

/// Like [`check`], for memory that will be mapped from the system, as a large `Buffer` is.
pub fn check_mappable(bytes: u64) -> std::io::Result<()> {
    memmap2::MmapMut::map_anon(bytes.try_into().unwrap_or(usize::MAX)).map(drop)
}

/// Makes room for `more` items.
pub fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<(), String> {
    if more <= items.capacity() - items.len() {
        return Ok(());
    }
    let bytes = items.len().saturating_add(more).saturating_mul(size_of::<T>());
    items.try_reserve(more).map_err(|_| exhausted(bytes))?;
    check(bytes.min(SLACK))
}

/// [`reserve`] for `more` bytes of text.
pub fn reserve_text(text: &mut String, more: usize) -> Result<(), String> {
    if more <= text.capacity() - text.len() {
        return Ok(());
    }
    let bytes = text.len().saturating_add(more);
    text.try_reserve(more).map_err(|_| exhausted(bytes))?;
    check(bytes.min(SLACK))
}

/// The first `len` bytes of a buffer that is reused, and that grows if it is shorter.
pub fn first_bytes(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8], String> {
    if buffer.len() < len {
        buffer.try_reserve_exact(len - buffer.len()).map_err(|_| exhausted(len))?;
        buffer.resize(len, 0);
    }
    Ok(&mut buffer[..len])
}

/// `bytes.to_vec()`, with an error in place of an abort.
#[inline]
pub fn copy(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let mut copy = Vec::new();
    reserve(&mut copy, bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}
