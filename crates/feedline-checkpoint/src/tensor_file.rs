//! Safetensors files as streams, so that a tensor is never in memory twice. The library only takes whole files.

use std::cmp::Reverse;
use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_store::{FileReader, FileWriter, Location, Object, Store};
use safetensors::tensor::{Metadata, TensorInfo};
use xxhash_rust::xxh3::Xxh3;

use crate::memory;
use crate::tensor::{Tensor, bytes_of};

/// The library's own limit.
const LARGEST_HEADER: u64 = 100_000_000;
/// The library's tables take up to so many times a header's size.
const HEADER_GROWTH: u64 = 16;
/// Bytes are hashed in steps that stay in the processor's cache.
const STEP: usize = 1 << 20;

/// Gives the file, and its XXH3-128. Each tensor is let go once it is written.
pub(super) fn write(
    store: &Store,
    target: Location,
    mut tensors: Vec<(String, Tensor)>,
    cancel: &Cancel,
) -> Result<(Object, u128)> {
    let (names, bytes) = tensors.iter().fold((0, 0), |(names, bytes), (name, tensor)| {
        (names + name.len() as u64 + 64, bytes + tensor.bytes().len() as u64)
    });
    let buffers = if target.is_local() { 0 } else { (2 * bytes).min(memory::TRANSFER_BYTES) };
    memory::check(HEADER_GROWTH * names + buffers, format_args!("writing {target}"))?;
    // The widest come first, so that all are aligned in a file that is mapped.
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype.bitsize()));
    let mut end = 0;
    let infos = tensors.iter().map(|(name, tensor)| {
        end += tensor.bytes().len();
        (
            name.clone(),
            TensorInfo {
                dtype: tensor.dtype,
                shape: tensor.shape.clone(),
                data_offsets: (end - tensor.bytes().len(), end),
            },
        )
    });
    let unfit = |problem: String| {
        ErrorKind::Argument.at(&target, format!("the tensors do not make a safetensors file ({problem})"))
    };
    // Hugging Face's loaders want the format named.
    let metadata = Metadata::new(Some([("format".into(), "pt".into())].into()), infos.collect())
        .map_err(|error| unfit(error.to_string()))?;
    let mut header = serde_json::to_vec(&metadata).map_err(|error| unfit(error.to_string()))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > LARGEST_HEADER {
        return Err(unfit("their names are too long in all".into()));
    }

    let (mut writer, mut hasher) = (FileWriter::new(store, target)?, Xxh3::new());
    let mut put = |bytes: &[u8]| {
        bytes.chunks(STEP).try_for_each(|step| {
            hasher.update(step);
            writer.write(step, cancel)
        })
    };
    put(&[&(header.len() as u64).to_le_bytes()[..], &header].concat())?;
    tensors.into_iter().try_for_each(|(_, tensor)| put(tensor.bytes()))?;
    Ok((writer.commit(cancel)?, hasher.digest128()))
}

/// Gives the tensors in the file's order, and its XXH3-128.
pub(super) fn read(
    store: &Arc<Store>,
    object: &Object,
    cancel: &Cancel,
) -> Result<(Vec<(String, Tensor)>, u128)> {
    let damaged = |problem: &str| {
        ErrorKind::Data.at(&object.location, format!("it is not a whole safetensors file ({problem})"))
    };
    let (mut reader, mut hasher, mut at) = (FileReader::new(store.clone(), object.clone())?, Xxh3::new(), 0);
    let mut take = |out: &mut [u8]| {
        for step in out.chunks_mut(4 * STEP) {
            if reader.read_at(at, step, cancel)? < step.len() {
                return Err(damaged("it is cut"));
            }
            at += step.len() as u64;
            hasher.update(step);
        }
        Ok(())
    };
    let mut length = [0; 8];
    take(&mut length)?;
    let length = Some(u64::from_le_bytes(length)).filter(|&length| length <= LARGEST_HEADER.min(object.size));
    let length = length.ok_or_else(|| damaged("its header is too long"))?;
    let buffers = if object.is_local() { 0 } else { object.size.min(memory::TRANSFER_BYTES) };
    let needed = object.size.saturating_add(HEADER_GROWTH * length + buffers);
    memory::check(needed, format_args!("reading {}", object.location))?;
    let mut header = vec![0; length as usize];
    take(&mut header)?;
    // Reading the header checks that the tensors follow each other and fit their shapes.
    let metadata: Metadata =
        serde_json::from_slice(&header).map_err(|_| damaged("its header is not valid"))?;
    if (metadata.data_len() as u64).checked_add(8 + header.len() as u64) != Some(object.size) {
        return Err(damaged("its size is not what its header says"));
    }
    let mut infos: Vec<_> = metadata.tensors().into_iter().collect();
    infos.sort_by(|(a, own), (b, other)| (own.data_offsets, a).cmp(&(other.data_offsets, b)));
    let load = |(name, info): (String, &TensorInfo)| {
        bytes_of(info.dtype, &info.shape).ok_or_else(|| {
            damaged(&format!("{name:?} has the type {}, which is not supported", info.dtype))
        })?;
        Ok((name, Tensor::filled(info.dtype, info.shape.clone(), &mut take)?))
    };
    let tensors = infos.into_iter().map(load).collect::<Result<_>>()?;
    Ok((tensors, hasher.digest128()))
}
