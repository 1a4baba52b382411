//! Divides tensors into files, and writes those while later tensors may still be being copied.

use std::sync::Mutex;

use feedline_core::{Cancel, ErrorKind, Result, each_in_parallel, lock};
use feedline_store::Location;

use super::files::Run;
use crate::tensor::{NamedTensors, Tensor};
use crate::tensor_file::{self, Written};

/// The most tensor bytes in one file, unless a single tensor is larger. Several files can be read at once.
const FILE_BYTES: u64 = 256 << 20;
/// With two, one file is synced or completed while the other is being written.
pub(super) const FILES_AT_ONCE: usize = 2;

/// Tensors under distinct names, in order.
pub struct Tensors {
    /// The bytes in each.
    pub sizes: Vec<u64>,
    /// It may wait for each to be copied. If it ends early, the save is given up.
    pub source: Box<dyn Iterator<Item = (String, Tensor)> + Send>,
}

impl From<NamedTensors> for Tensors {
    fn from(tensors: NamedTensors) -> Self {
        let sizes = tensors.iter().map(|(_, tensor)| tensor.bytes().len() as u64).collect();
        Self { sizes, source: Box::new(tensors.into_iter()) }
    }
}

impl Tensors {
    /// For each file, the number of tensors in it.
    pub fn counts(sizes: &[u64]) -> Vec<usize> {
        let (mut counts, mut free) = (Vec::new(), 0);
        for &size in sizes {
            if size > free || counts.is_empty() {
                counts.push(0);
                free = FILE_BYTES;
            }
            free = free.saturating_sub(size);
            *counts.last_mut().expect("there is at least one file") += 1;
        }
        counts
    }

    pub(super) fn take(&mut self, count: usize) -> Result<NamedTensors> {
        let taken: Vec<_> = self.source.by_ref().take(count).collect();
        (taken.len() == count)
            .then_some(taken)
            .ok_or_else(|| ErrorKind::Closed.error("the state was not copied in full"))
    }
}

impl Run {
    /// Writes `tensors` into files, whose `place` comes from their number.
    pub(super) fn write_tensors(
        &self,
        tensors: Tensors,
        place: impl Fn(usize) -> Location + Sync,
        cancel: &Cancel,
    ) -> Result<Vec<Written>> {
        let (counts, cancel) = (Tensors::counts(&tensors.sizes), cancel.child());
        let (next, written) = (Mutex::new((0, tensors)), Mutex::new(Vec::new()));
        each_in_parallel(&counts, FILES_AT_ONCE, &cancel, |_| {
            let (number, group) = {
                let (number, tensors) = &mut *lock(&next);
                *number += 1;
                (*number - 1, tensors.take(counts[*number - 1])?)
            };
            let file = tensor_file::write(&self.store, place(number), group, &cancel)?;
            lock(&written).push((number, file));
            Ok(())
        })?;
        let mut written = std::mem::take(&mut *lock(&written));
        written.sort_by_key(|(number, _)| *number);
        Ok(written.into_iter().map(|(_, file)| file).collect())
    }
}
