//! NumPy's file format. The header is read with no allocation, since samples can be as small as it is.

use feedline_core::DType;

use super::cell::{ArrayView, Shape};
use super::text::start_of;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// Numbers that are big-endian or in Fortran's order are put right in `scratch`.
pub fn parse<'a>(file: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<ArrayView<'a>, String> {
    let damaged = || "its npy header is damaged".to_owned();
    let (header, bytes) = split(file).ok_or_else(damaged)?;
    let [descr, fortran, axes] = as_numpy_writes(header)
        .unwrap_or_else(|| ["descr", "fortran_order", "shape"].map(|key| value_of(header, key)));
    let (descr, fortran, axes) =
        (descr.ok_or_else(damaged)?, fortran.ok_or_else(damaged)?, axes.ok_or_else(damaged)?);
    let (dtype, big_endian) = match descr.as_bytes() {
        [b'\'' | b'"', order, kind, size @ b'1'..=b'8', b'\'' | b'"', ..] => {
            DType::of(char::from(*kind), usize::from(size - b'0')).map(|dtype| (dtype, *order == b'>'))
        }
        [_, _, b'O', ..] => {
            return Err(
                "it holds pickled objects, which are never loaded unasked. Use Field(member, decode=...)"
                    .into(),
            );
        }
        _ => None,
    }
    .ok_or_else(|| {
        let descr = start_of(descr.split(',').next().unwrap_or_default()).escape_debug();
        format!("its values ({descr}) are not plain numbers. Use Field(member, decode=...)")
    })?;

    let axes = axes.strip_prefix('(').and_then(|rest| rest.split_once(')')).ok_or_else(damaged)?.0;
    let mut shape = Shape::default();
    for axis in axes.split(',').map(str::trim).filter(|axis| !axis.is_empty()) {
        shape = shape.with(axis.trim_end_matches('L').parse().map_err(|_| damaged())?)?;
    }
    if shape.bytes(dtype) != Some(bytes.len()) {
        return Err(format!(
            "its {} bytes are not an array of {} in the shape {:?}, as its npy header says",
            bytes.len(),
            dtype.name(),
            &*shape
        ));
    }

    let fortran = fortran.starts_with("True") && shape.len() > 1;
    if !fortran && !big_endian {
        return Ok(ArrayView { bytes, dtype, shape });
    }
    scratch.clear();
    feedline_core::memory::reserve(scratch, bytes.len())?;
    for at in 0..bytes.len() / dtype.size() {
        let transposed =
            || shape.iter().rev().fold((0, at), |(to, rest), axis| (to * axis + rest % axis, rest / axis)).0;
        let value = &bytes[dtype.size() * if fortran { transposed() } else { at }..][..dtype.size()];
        if big_endian { scratch.extend(value.iter().rev()) } else { scratch.extend(value) }
    }
    Ok(ArrayView { bytes: scratch, dtype, shape })
}

/// The header's text, and what follows it.
fn split(file: &[u8]) -> Option<(&str, &[u8])> {
    let (len, rest) = match file.strip_prefix(MAGIC)? {
        [1, _, a, b, rest @ ..] => (usize::from(u16::from_le_bytes([*a, *b])), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        _ => return None,
    };
    let (header, bytes) = rest.split_at_checked(len)?;
    Some((std::str::from_utf8(header.trim_ascii_end()).ok()?, bytes))
}

/// The three values of the usual header, with no search.
fn as_numpy_writes(header: &str) -> Option<[Option<&str>; 3]> {
    let descr = header.strip_prefix("{'descr': ")?;
    let axes = descr.get(5..)?.strip_prefix(", 'fortran_order': False, 'shape': ")?;
    Some([descr, "False", axes].map(Some))
}

/// All of `header` from the value of `key` on.
fn value_of<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    let is_key =
        |&(colon, _): &(usize, &str)| header[..colon].trim_end_matches([' ', '\'', '"']).ends_with(key);
    Some(header[header.match_indices(':').find(is_key)?.0 + 1..].trim_start())
}

pub fn write(cell: &ArrayView) -> Vec<u8> {
    let axes: String = cell.shape.iter().map(|axis| format!("{axis},")).collect();
    let (kind, size) = (cell.dtype.kind(), cell.dtype.size());
    let text = format!("{{'descr': '<{kind}{size}', 'fortran_order': False, 'shape': ({axes}), }}");
    let len = (text.len() + 11).next_multiple_of(64) - 10;
    let header = format!("{text:width$}\n", width = len - 1);
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), header.as_bytes(), cell.bytes].concat()
}
