//! Completes a PNG that stops after its picture data.

const SIGNATURE_BYTES: usize = 8;
const END: &[u8] = b"\0\0\0\0IEND\xae\x42\x60\x82";

/// `file` up to its last whole chunk of picture data and then an end chunk, if it has none.
pub(super) fn with_end(file: &[u8]) -> Option<Vec<u8>> {
    let (mut at, mut last) = (SIGNATURE_BYTES, None);
    while let Some(length) = file.get(at..).and_then(<[u8]>::first_chunk) {
        let end = at + 8 + u32::from_be_bytes(*length) as usize;
        match file.get(at + 4..end) {
            Some([b'I', b'E', b'N', b'D', ..]) => return None,
            Some(chunk @ [b'I', b'D', b'A', b'T', ..]) => last = Some((chunk, end)),
            _ => {}
        }
        at = end + 4;
    }
    let (chunk, end) = last?;
    // Even the chunk's checksum may be cut off. Deflate's own, inside it, is still checked.
    let checksum = file[end..].first_chunk().copied().unwrap_or_else(|| crc32fast::hash(chunk).to_be_bytes());
    Some([&file[..end], &checksum, END].concat())
}
