//! What surrounds a record's data: its length as a u64, a checksum of that, and after it a checksum of the data.

pub(crate) const HEADER_BYTES: usize = 12;
pub(crate) const FOOTER_BYTES: usize = 4;

/// A CRC-32C, masked as TensorFlow does it.
pub(crate) fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The length of the data of the record that begins with `start`, if its header is whole and right.
pub(super) fn data_len(start: &[u8]) -> Option<u64> {
    let (len, rest) = start.split_first_chunk()?;
    rest.starts_with(&checksum(len)).then_some(u64::from_le_bytes(*len))
}

/// The data of a whole `record`, with no check.
pub(super) fn unchecked_data(record: &[u8]) -> &[u8] {
    &record[HEADER_BYTES..record.len() - FOOTER_BYTES]
}

pub(super) fn checked_data(record: &[u8]) -> Option<&[u8]> {
    Some(unchecked_data(record)).filter(|data| record.ends_with(&checksum(data)))
}
