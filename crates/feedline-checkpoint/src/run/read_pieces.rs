//! Reads the regions of a checkpoint's tensors that one rank wants, however they were sharded.

use std::collections::HashMap;
use std::sync::OnceLock;

use feedline_core::{Buffer, Cancel, ErrorKind, Result, each_in_parallel, printable};
use feedline_store::OpenFiles;
use serde::Deserialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::files::Run;
use super::layout::{PIECES, SaveFolder, rank_file_name};
use crate::envelope::{self, hex};
use crate::manifest::Manifest;
use crate::memory;
use crate::pieces::{self, CHUNK, Pieced, Pieces};
use crate::region::Region;
use crate::tensor::{NamedTensors, Tensor, byte_len, dtype_called};

const TENSORS_AT_ONCE: usize = 8;

/// Who loads a checkpoint, and what they need of it.
#[derive(Default, Deserialize)]
pub struct Wanted {
    pub rank: u64,
    pub ranks: u64,
    /// For some tensors, the shape that they must have and the regions to load. All others are loaded whole.
    pub regions: HashMap<String, (Vec<usize>, Vec<Region>)>,
    /// Whether the ranks will compare what they have loaded. If not, none may fall back on an older checkpoint alone.
    pub is_compared: bool,
}

/// The state as JSON, a tensor for each region, and a warning.
pub(super) type Contents = (Box<str>, NamedTensors, Option<String>);

impl Wanted {
    fn regions_of(&self, name: &str, shape: &[usize]) -> Result<Vec<Region>> {
        match self.regions.get(name) {
            None => Ok(vec![Region::whole(shape)]),
            Some((wanted, regions)) if wanted == shape && regions.iter().all(|region| region.fits(shape)) => {
                Ok(regions.clone())
            }
            Some((wanted, _)) => Err(ErrorKind::State.at(
                printable(name),
                format!(
                    "it was saved with the shape {shape:?}, and not {wanted:?}. Build the model as it was"
                ),
            )),
        }
    }

    /// Cuts whole `tensors` into their regions.
    pub(super) fn cut(&self, tensors: NamedTensors) -> Result<NamedTensors> {
        let mut all = Vec::new();
        for (name, tensor) in tensors {
            let whole = Region::whole(&tensor.shape);
            for region in self.regions_of(&name, &tensor.shape)? {
                let fill = |out: &mut [u8]| {
                    let overlap = region.overlap(&whole);
                    overlap.inspect(|overlap| {
                        overlap.copy((&whole, tensor.bytes(), 0), (&region, out), tensor.dtype.bitsize() / 8)
                    });
                    Ok(())
                };
                let part = if region == whole {
                    tensor.clone()
                } else {
                    Tensor::filled(tensor.dtype, region.shape.clone(), fill)?
                };
                all.push((name.clone(), part));
            }
        }
        Ok(all)
    }
}

impl Run {
    pub(super) fn read_sharded(
        &self,
        save: &SaveFolder,
        manifest: Manifest,
        wanted: &Wanted,
        cancel: &Cancel,
    ) -> Result<Contents> {
        let damaged = || {
            ErrorKind::Data
                .at(save.location.child(PIECES.as_bytes()), "it is damaged: it does not fit its checkpoint")
        };
        let (object, listed) = save
            .files
            .get(PIECES)
            .zip(manifest.files.iter().find(|file| file.name == PIECES))
            .ok_or_else(damaged)?;
        let bytes = Some(self.read(object, cancel)?)
            .filter(|bytes| hex(xxh3_128(bytes)) == listed.xxh3)
            .ok_or_else(damaged)?;
        let Pieces { mut shared, mut ranks, .. } =
            envelope::parse("pieces", pieces::VERSION, &bytes, &object.location)?;
        let saved_ranks = ranks.len() as u64;
        let have_own_keys = ranks.iter().any(|own| own.names.is_some());
        let differ = ranks.iter().any(|own| own.state.is_some() || !own.tensors.is_empty());
        let warning = match wanted.ranks {
            now if now != saved_ranks && have_own_keys => Some(
                "had keys that differ, and each rank now gets those of only one. Load it on as many ranks",
            ),
            now if now > saved_ranks && differ => Some(
                "had states that differ, such as random generators, and the added ranks get copies of those. Seed them anew",
            ),
            _ => None,
        };
        let own = ranks.swap_remove(wanted.rank.checked_rem(saved_ranks).ok_or_else(damaged)? as usize);
        let state: Box<str> = own.state.unwrap_or(manifest.state).into();
        shared.retain(|name, _| own.names.as_ref().is_none_or(|names| names.contains(name)));
        shared.extend(own.tensors);

        let (mut jobs, mut needed) = (Vec::new(), 0u64);
        for (name, tensor) in &shared {
            tensor.is_whole().then_some(()).ok_or_else(damaged)?;
            for region in wanted.regions_of(name, &tensor.shape)? {
                needed = needed.saturating_add(
                    byte_len(dtype_called(&tensor.dtype)?, &region.shape).unwrap_or(usize::MAX) as u64,
                );
                jobs.push((name, tensor, region, OnceLock::new()));
            }
        }
        memory::check(needed, format_args!("loading {}", save.location))?;
        let (reads, files) = (cancel.child(), OpenFiles::default());
        let read = each_in_parallel(&jobs, TENSORS_AT_ONCE, &reads, |(_, tensor, region, done)| {
            self.read_region(save, tensor, region, &files, &reads).map(|tensor| _ = done.set(tensor))
        });
        read.map_err(|error| match error.kind() {
            ErrorKind::Data if wanted.ranks > 1 && !wanted.is_compared => ErrorKind::Storage.error(format!(
                "{error}. The other ranks may not have noticed, so delete that step and load again"
            )),
            _ => error,
        })?;
        let tensors =
            jobs.into_iter().filter_map(|(name, .., done)| Some((name.clone(), done.into_inner()?)));
        Ok((
            state,
            tensors.collect(),
            warning.map(|warning| format!("{}: its {saved_ranks} ranks {warning}", save.location)),
        ))
    }

    fn read_region(
        &self,
        save: &SaveFolder,
        tensor: &Pieced,
        region: &Region,
        files: &OpenFiles,
        cancel: &Cancel,
    ) -> Result<Tensor> {
        let dtype = dtype_called(&tensor.dtype)?;
        let width = dtype.bitsize() / 8;
        Tensor::filled(dtype, region.shape.clone(), |out| {
            for (piece, overlap) in
                tensor.pieces.iter().filter_map(|piece| Some((piece, piece.region.overlap(region)?)))
            {
                let (name, span) = (rank_file_name(piece.file), piece.region.span_of(&overlap));
                let damaged = || {
                    ErrorKind::Data
                        .at(save.location.child(name.as_bytes()), "it is damaged: its checksum does not fit")
                };
                let start = span.start * width / CHUNK * CHUNK;
                let end = (span.end * width).next_multiple_of(CHUNK).min(piece.region.len() * width);
                let object = save
                    .files
                    .get(&name)
                    .filter(|object| piece.offset.saturating_add(end as u64) <= object.size);
                let (object, mut bytes) = (object.ok_or_else(damaged)?, Buffer::new(end - start)?);
                self.store.read(object, piece.offset + start as u64, &mut bytes, files, cancel)?;
                let is_intact = bytes
                    .chunks(CHUNK)
                    .zip(&piece.checksums[start / CHUNK..])
                    .all(|(chunk, &sum)| xxh3_64(chunk) == sum);
                is_intact.then_some(()).ok_or_else(damaged)?;
                overlap.copy((&piece.region, &bytes, start), (region, out), width);
            }
            Ok(())
        })
    }
}
