//! Reads and writes safetensors files as streams, so that a tensor is never in memory twice.
//!
//! The `safetensors` crate handles only whole files, so it is used for the header alone.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_store::{FileReader, FileWriter, Location, Object, Store};
use safetensors::tensor::{Metadata, TensorInfo};
use xxhash_rust::xxh3::Xxh3;

use crate::memory;
use crate::tensor::{NamedTensors, Tensor, byte_len};

/// The `safetensors` crate's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// A parsed header takes up to this many times the memory of its text.
const HEADER_GROWTH: u64 = 16;
/// Bytes are hashed in chunks that stay in the processor's cache.
const CHUNK: usize = 1 << 20;

pub(super) struct Written {
    pub size: u64,
    /// The file's XXH3-128.
    pub checksum: u128,
    /// Where each tensor's bytes begin.
    pub offsets: HashMap<String, u64>,
}

/// Writes `tensors` to `target`, and frees each once it is written.
pub(super) fn write(
    store: &Store,
    target: Location,
    mut tensors: NamedTensors,
    cancel: &Cancel,
) -> Result<Written> {
    let header_bytes: u64 = tensors.iter().map(|(name, _)| name.len() as u64 + 64).sum();
    let bytes: u64 = tensors.iter().map(|(_, tensor)| tensor.bytes().len() as u64).sum();
    let buffers = if target.is_local() { 0 } else { (2 * bytes).min(memory::TRANSFER_BYTES) };
    memory::check(HEADER_GROWTH * header_bytes + buffers, format_args!("writing {target}"))?;
    // The widest types come first, so that every tensor is aligned if the file is mapped into memory.
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype.bitsize()));
    let mut end = 0;
    let infos = tensors.iter().map(|(name, tensor)| {
        let start = end;
        end += tensor.bytes().len();
        (
            name.clone(),
            TensorInfo { dtype: tensor.dtype, shape: tensor.shape.clone(), data_offsets: (start, end) },
        )
    });
    let invalid = |problem: String| {
        ErrorKind::Argument.at(&target, format!("the tensors do not make a safetensors file ({problem})"))
    };
    // Hugging Face's loaders require a `format` entry.
    let metadata = Metadata::new(Some([("format".into(), "pt".into())].into()), infos.collect())
        .map_err(|error| invalid(error.to_string()))?;
    let mut header = serde_json::to_vec(&metadata).map_err(|error| invalid(error.to_string()))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > MAX_HEADER_BYTES {
        return Err(invalid("their names are too long in all".into()));
    }

    let (mut writer, mut hasher) = (FileWriter::new(store, target)?, Xxh3::new());
    let mut write_hashed = |bytes: &[u8]| {
        bytes.chunks(CHUNK).try_for_each(|chunk| {
            hasher.update(chunk);
            writer.write(chunk, cancel)
        })
    };
    write_hashed(&[&(header.len() as u64).to_le_bytes()[..], &header].concat())?;
    tensors.into_iter().try_for_each(|(_, tensor)| write_hashed(tensor.bytes()))?;
    let offsets = metadata
        .tensors()
        .into_iter()
        .map(|(name, info)| (name, (8 + header.len() + info.data_offsets.0) as u64));
    Ok(Written {
        size: writer.commit(cancel)?.size,
        checksum: hasher.digest128(),
        offsets: offsets.collect(),
    })
}

/// Reads a file. Returns its tensors in the file's order, and its XXH3-128.
pub(super) fn read(store: &Arc<Store>, object: &Object, cancel: &Cancel) -> Result<(NamedTensors, u128)> {
    let damaged = |problem: &str| {
        ErrorKind::Data.at(&object.location, format!("it is not a whole safetensors file ({problem})"))
    };
    let (mut reader, mut hasher, mut offset) =
        (FileReader::new(store.clone(), object.clone())?, Xxh3::new(), 0);
    let mut read_hashed = |out: &mut [u8]| {
        for chunk in out.chunks_mut(4 * CHUNK) {
            if reader.read_at(offset, chunk, cancel)? < chunk.len() {
                return Err(damaged("it is cut"));
            }
            offset += chunk.len() as u64;
            hasher.update(chunk);
        }
        Ok(())
    };
    let mut length = [0; 8];
    read_hashed(&mut length)?;
    let length =
        Some(u64::from_le_bytes(length)).filter(|&length| length <= MAX_HEADER_BYTES.min(object.size));
    let length = length.ok_or_else(|| damaged("its header is too long"))?;
    let buffers = if object.is_local() { 0 } else { object.size.min(memory::TRANSFER_BYTES) };
    let needed = object.size.saturating_add(HEADER_GROWTH * length + buffers);
    memory::check(needed, format_args!("reading {}", object.location))?;
    let mut header = vec![0; length as usize];
    read_hashed(&mut header)?;
    // Deserialising the header also checks that the tensors are contiguous and fit their shapes.
    let metadata: Metadata =
        serde_json::from_slice(&header).map_err(|_| damaged("its header is not valid"))?;
    if (metadata.data_len() as u64).checked_add(8 + header.len() as u64) != Some(object.size) {
        return Err(damaged("its size is not what its header says"));
    }
    let mut infos: Vec<_> = metadata.tensors().into_iter().collect();
    infos.sort_by(|(a, own), (b, other)| (own.data_offsets, a).cmp(&(other.data_offsets, b)));
    let load = |(name, info): (String, &TensorInfo)| {
        byte_len(info.dtype, &info.shape).ok_or_else(|| {
            damaged(&format!("{name:?} has the type {}, which is not supported", info.dtype))
        })?;
        Ok((name, Tensor::filled(info.dtype, info.shape.clone(), &mut read_hashed)?))
    };
    let tensors = infos.into_iter().map(load).collect::<Result<_>>()?;
    Ok((tensors, hasher.digest128()))
}
