//! Reads and writes MindSpore's `.ckpt` files.
//!
//! A file is a protocol buffer with an entry for each named tensor, or several entries for a large one. It is coded by
//! hand, because it has only two messages of three fields and may exceed the 2 GiB at which the libraries stop.

use feedline_core::leb128::{put, put_bytes, take, take_bytes};
use feedline_core::{Cancel, ErrorKind, Result};
use feedline_store::{FileWriter, Location};

use crate::memory;
use crate::tensor::{NamedTensors, Tensor, byte_len, dtype_from_mindspore};

/// A larger tensor is written as several entries.
const MAX_ENTRY_BYTES: usize = 512 << 20;
/// NumPy's limit. It bounds the memory that a damaged shape can take.
const MAX_AXES: usize = 64;
const MEMORY_PER_ENTRY: u64 = 1024;
/// A file may end in this mark and ten more bytes, the last four of which are its CRC-32.
const CRC_MARK: &[u8] = b"crc_num";

/// The tag of a field that holds bytes or a message.
const fn delimited(number: u8) -> u8 {
    number << 3 | 2
}

/// Takes the next field's number and bytes. An integer's bytes are its varint, so it reads as a packed list of one.
fn take_field<'a>(rest: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let (tag, start) = (take(rest)?, *rest);
    match tag & 7 {
        0 => take(rest).map(|_| (tag >> 3, &start[..start.len() - rest.len()])),
        2 => Some((tag >> 3, take_bytes(rest)?)),
        _ => None,
    }
}

/// Splits an entry or a tensor into its fields. A tensor has one for each axis, and two more.
fn fields(mut rest: &[u8]) -> Option<Vec<(u64, &[u8])>> {
    let mut found = Vec::new();
    while !rest.is_empty() && found.len() < 2 * MAX_AXES {
        found.push(take_field(&mut rest)?);
    }
    rest.is_empty().then_some(found)
}

struct Entry<'a> {
    name: &'a str,
    type_name: &'a str,
    shape: Vec<usize>,
    content: &'a [u8],
}

/// Parses an entry: its name (field 1) and its tensor (2), which has axes (1), a type (2) and content (3).
fn parse_entry(message: &[u8]) -> Option<Entry<'_>> {
    let field = |all: &[(u64, &'_ [u8])], wanted: u64| all.iter().position(|(number, _)| *number == wanted);
    let outer = fields(message)?;
    let name = str::from_utf8(outer[field(&outer, 1)?].1).ok()?;
    let Some(tensor) = field(&outer, 2) else {
        return Some(Entry { name, type_name: "", shape: Vec::new(), content: &[] });
    };
    let (inner, mut shape) = (fields(outer[tensor].1)?, Vec::new());
    for mut axes in inner.iter().filter(|(number, _)| *number == 1).map(|(_, axes)| *axes) {
        while !axes.is_empty() {
            shape.push(take(&mut axes).filter(|_| shape.len() < MAX_AXES)? as usize);
        }
    }
    let (type_name, content) = (str::from_utf8(inner[field(&inner, 2)?].1).ok()?, inner[field(&inner, 3)?].1);
    // MindSpore gives a scalar the shape `[0]`.
    if shape == [0] && !content.is_empty() {
        shape.clear();
    }
    Some(Entry { name, type_name, shape, content })
}

/// Returns the file's tensors, and the names of its entries that are not tensors.
pub(super) fn parse(mut file: &[u8], place: &Location) -> Result<(NamedTensors, Vec<String>)> {
    let damaged =
        |problem: &str| ErrorKind::Data.at(place, format!("{problem}. Check the name, or copy it again"));
    if let Some((body, trailer)) =
        file.split_last_chunk::<17>().filter(|(_, trailer)| trailer.starts_with(CRC_MARK))
    {
        if trailer[13..] != crc32fast::hash(body).to_be_bytes() {
            return Err(damaged("it is damaged: its CRC does not fit"));
        }
        file = body;
    }
    let unknown = || damaged("it is cut or encrypted, or is no PyTorch, safetensors or MindSpore file");
    let mut entries = Vec::new();
    while !file.is_empty() || entries.is_empty() {
        if entries.len() == entries.capacity() {
            // The list is about to double. Each new entry needs memory for its shape, and later for its name and
            // tensor.
            memory::check(entries.len() as u64 * MEMORY_PER_ENTRY, format_args!("reading {place}"))?;
        }
        let field = take_field(&mut file).filter(|(number, _)| *number == 1);
        entries.push(field.and_then(|(_, message)| parse_entry(message)).ok_or_else(unknown)?);
    }
    let (mut tensors, mut others) = (Vec::new(), Vec::new());
    for slices in entries.chunk_by(|a, b| a.name == b.name) {
        let Entry { name, type_name, shape, .. } = &slices[0];
        let Some(dtype) = dtype_from_mindspore(type_name) else {
            others.push((*name).into());
            continue;
        };
        if byte_len(dtype, shape) != Some(slices.iter().map(|slice| slice.content.len()).sum()) {
            return Err(damaged(&format!("the bytes of {name:?} do not fit its shape")));
        }
        let fill = |mut out: &mut [u8]| {
            for Entry { content, .. } in slices {
                out.split_off_mut(..content.len()).unwrap_or_default().copy_from_slice(content);
            }
            Ok(())
        };
        tensors.push(((*name).into(), Tensor::filled(dtype, shape.clone(), fill)?));
    }
    Ok((tensors, others))
}

pub(super) fn write(writer: &mut FileWriter, tensors: &[(String, Tensor)], cancel: &Cancel) -> Result<()> {
    for (name, tensor) in tensors {
        let unsupported = || {
            ErrorKind::Argument.error(format!(
                "{name:?} is {}, which a MindSpore checkpoint cannot hold. Convert it first",
                tensor.dtype()
            ))
        };
        let (type_name, bytes) = (tensor.mindspore_type().ok_or_else(unsupported)?, tensor.bytes());
        for slice in bytes.chunks(MAX_ENTRY_BYTES).chain(bytes.is_empty().then_some(bytes)) {
            // The heads of the three nested messages are built from the innermost out. The content follows them all.
            let mut inner = Vec::new();
            for &axis in if tensor.shape.is_empty() { &[0] } else { &tensor.shape[..] } {
                inner.push(1 << 3);
                put(&mut inner, axis as u64);
            }
            inner.push(delimited(2));
            put_bytes(&mut inner, type_name.as_bytes());
            inner.push(delimited(3));
            put(&mut inner, slice.len() as u64);
            let mut value = vec![delimited(1)];
            put_bytes(&mut value, name.as_bytes());
            value.push(delimited(2));
            put(&mut value, (inner.len() + slice.len()) as u64);
            let mut head = vec![delimited(1)];
            put(&mut head, (value.len() + inner.len() + slice.len()) as u64);
            [&head, &value, &inner, slice].into_iter().try_for_each(|bytes| writer.write(bytes, cancel))?;
        }
    }
    Ok(())
}
