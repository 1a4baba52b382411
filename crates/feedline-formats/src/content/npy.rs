//! Reads and writes NumPy's npy format. Parsing a header allocates nothing, since a sample can be as small as its header.

use feedline_core::{DType, memory, spelt};

use super::array::{ArrayView, Shape};
use super::text::excerpt;

pub const MAGIC: &[u8] = b"\x93NUMPY";

pub(crate) struct Header {
    pub dtype: DType,
    pub shape: Shape,
    pub is_big_endian: bool,
    pub is_fortran: bool,
}

/// The header at the start of an npy `file`, and the bytes after it.
#[inline]
pub(crate) fn header(file: &[u8]) -> Result<(Header, &[u8]), String> {
    let damaged = || "its npy header is damaged".to_owned();
    let unsupported =
        |problem: &str| format!("{problem}. Use {}", spelt("a Bytes field", "Field(member, decode=...)"));
    let (header, bytes) = split(file).ok_or_else(damaged)?;
    let [descr, fortran, axes] = split_usual_header(header)
        .unwrap_or_else(|| ["descr", "fortran_order", "shape"].map(|key| value_of(header, key)));
    let (descr, fortran, axes) =
        (descr.ok_or_else(damaged)?, fortran.ok_or_else(damaged)?, axes.ok_or_else(damaged)?);
    let (dtype, is_big_endian) = match descr.as_bytes() {
        [b'\'' | b'"', order, kind, size @ b'1'..=b'8', b'\'' | b'"', ..] => {
            DType::of(char::from(*kind), usize::from(size - b'0')).map(|dtype| (dtype, *order == b'>'))
        }
        [_, _, b'O', ..] => {
            return Err(unsupported("it holds pickled objects, which are never loaded unasked"));
        }
        _ => None,
    }
    .ok_or_else(|| {
        let descr = excerpt(descr.split(',').next().unwrap_or_default()).escape_debug();
        unsupported(&format!("its values ({descr}) are not plain numbers"))
    })?;

    let axes = axes.strip_prefix('(').and_then(|rest| rest.split_once([')'])).ok_or_else(damaged)?.0;
    let mut shape = Shape::default();
    // On so few bytes, a pattern in brackets is quicker than a `char`, which would call `memchr`.
    for axis in axes.split([',']).map(str::trim).filter(|axis| !axis.is_empty()) {
        shape = shape.with(axis.trim_end_matches('L').parse().map_err(|_| damaged())?)?;
    }
    Ok((
        Header { dtype, shape, is_big_endian, is_fortran: fortran.starts_with("True") && shape.len() > 1 },
        bytes,
    ))
}

/// The array in an npy `file`. One that is big-endian or in Fortran order is converted into `scratch`.
pub fn parse<'a>(file: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<ArrayView<'a>, String> {
    let (Header { dtype, shape, is_big_endian: big_endian, is_fortran: fortran }, bytes) = header(file)?;
    if shape.bytes(dtype) != Some(bytes.len()) {
        return Err(format!(
            "its {} bytes are not an array of {} in the shape {:?}, as its npy header says",
            bytes.len(),
            dtype.name(),
            &*shape
        ));
    }

    if !fortran && !big_endian {
        return Ok(ArrayView { bytes, dtype, shape });
    }
    scratch.clear();
    memory::reserve(scratch, bytes.len())?;
    for at in 0..bytes.len() / dtype.size() {
        let transposed =
            || shape.iter().rev().fold((0, at), |(to, rest), axis| (to * axis + rest % axis, rest / axis)).0;
        let value = &bytes[dtype.size() * if fortran { transposed() } else { at }..][..dtype.size()];
        if big_endian { scratch.extend(value.iter().rev()) } else { scratch.extend(value) }
    }
    Ok(ArrayView { bytes: scratch, dtype, shape })
}

/// Splits a file into its header's text and its data.
fn split(file: &[u8]) -> Option<(&str, &[u8])> {
    let (len, rest) = match file.strip_prefix(MAGIC)? {
        [1, _, a, b, rest @ ..] => (usize::from(u16::from_le_bytes([*a, *b])), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        _ => return None,
    };
    let (header, bytes) = rest.split_at_checked(len)?;
    Some((std::str::from_utf8(header).ok()?, bytes))
}

/// A shortcut to the type, order and shape in a header that is spelt exactly as NumPy writes it.
fn split_usual_header(header: &str) -> Option<[Option<&str>; 3]> {
    let descr = header.strip_prefix("{'descr': ")?;
    let axes = descr.get(5..)?.strip_prefix(", 'fortran_order': False, 'shape': ")?;
    Some([descr, "False", axes].map(Some))
}

/// The rest of `header`, starting at the value of `key`.
fn value_of<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    let is_key =
        |&(colon, _): &(usize, &str)| header[..colon].trim_end_matches([' ', '\'', '"']).ends_with(key);
    Some(header[header.match_indices(':').find(is_key)?.0 + 1..].trim_start())
}

pub fn write(array: &ArrayView) -> Vec<u8> {
    let axes: String = array.shape.iter().map(|axis| format!("{axis},")).collect();
    let (kind, size) = (array.dtype.kind(), array.dtype.size());
    let text = format!("{{'descr': '<{kind}{size}', 'fortran_order': False, 'shape': ({axes}), }}");
    let len = (text.len() + 11).next_multiple_of(64) - 10;
    let header = format!("{text:width$}\n", width = len - 1);
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), header.as_bytes(), array.bytes].concat()
}
