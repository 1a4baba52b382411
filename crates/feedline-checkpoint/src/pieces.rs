//! Where the pieces of a sharded checkpoint's tensors lie. `docs/formats.md` gives the layout.

use std::collections::{BTreeMap, BTreeSet};

use feedline_core::printable;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::manifest::TensorFile;
use crate::region::Region;
use crate::tensor::{byte_len, dtype_called};

pub(super) const VERSION: u32 = 1;
/// A piece has a checksum for every so many bytes, so that a part of it can be verified.
pub(super) const CHUNK: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Piece {
    pub region: Region,
    /// The rank that wrote it, and the number of that rank's file.
    pub file: (u64, usize),
    pub offset: u64,
    pub checksums: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Pieced {
    pub dtype: String,
    pub shape: Vec<usize>,
    pub pieces: Vec<Piece>,
}

pub(super) type ByName = BTreeMap<String, Pieced>;

/// Where a rank's state is not rank 0's.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Own {
    pub state: Option<Box<RawValue>>,
    pub tensors: ByName,
    /// The names of all its tensors, if the ranks do not all have the same, as with pipeline stages.
    pub names: Option<BTreeSet<String>>,
}

/// What one rank has written, or the reason that it could not.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Part {
    pub version: u32,
    pub problem: Option<String>,
    pub files: Vec<TensorFile>,
    /// Its pieces of the tensors that all ranks have between them.
    pub shared: ByName,
    pub own: Own,
}

/// The parts of all ranks together.
#[derive(Serialize, Deserialize)]
pub(super) struct Pieces {
    pub version: u32,
    pub shared: ByName,
    pub ranks: Vec<Own>,
}

impl Pieced {
    /// Whether each element is in one piece, as far as their sizes and starts show.
    pub fn is_whole(&self) -> bool {
        let Ok(dtype) = dtype_called(&self.dtype) else { return false };
        let is_valid = |Piece { region, checksums, .. }: &Piece| {
            region.fits(&self.shape)
                && byte_len(dtype, &region.shape).is_some_and(|len| len.div_ceil(CHUNK) == checksums.len())
        };
        let mut regions: Vec<_> =
            self.pieces.iter().map(|piece| &piece.region).filter(|region| region.len() > 0).collect();
        regions.sort();
        self.pieces.iter().all(is_valid)
            && regions.is_sorted_by(|a, b| a.start < b.start)
            && regions.iter().fold(0, |sum, region| region.len().saturating_add(sum))
                == Region::whole(&self.shape).len()
    }
}

impl Pieces {
    /// Joins the `parts` of all ranks in order. Also returns their files.
    pub fn of(parts: Vec<Part>) -> Result<(Self, Vec<TensorFile>), String> {
        let (mut all, mut files) =
            (Self { version: VERSION, shared: ByName::new(), ranks: Vec::new() }, Vec::new());
        let problem = |name: &str| {
            format!(
                "the ranks' shards of {} do not make one tensor. Give different tensors different keys, and save on every rank",
                printable(name)
            )
        };
        for part in parts {
            for (name, Pieced { dtype, shape, pieces }) in part.shared {
                let empty = || Pieced { dtype: dtype.clone(), shape: shape.clone(), pieces: Vec::new() };
                let tensor = all.shared.entry(name.clone()).or_insert_with(empty);
                ((&tensor.dtype, &tensor.shape) == (&dtype, &shape))
                    .then_some(())
                    .ok_or_else(|| problem(&name))?;
                tensor.pieces.extend(pieces);
            }
            files.extend(part.files);
            all.ranks.push(part.own);
        }
        match all.shared.iter().find(|(_, tensor)| !tensor.is_whole()) {
            Some((name, _)) => Err(problem(name)),
            None => Ok((all, files)),
        }
    }
}
