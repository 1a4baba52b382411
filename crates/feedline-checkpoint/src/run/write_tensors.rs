//! Divides tensors into files, and writes those.

use std::sync::{Mutex, OnceLock};

use feedline_core::{Cancel, Result, each_in_parallel, lock};
use feedline_store::Location;

use super::files::Run;
use crate::tensor::NamedTensors;
use crate::tensor_file::{self, Written};

/// The most tensor bytes in one file, unless a single tensor is larger. Several files can be read at once.
const FILE_BYTES: usize = 256 << 20;
/// With two, one file is synced or completed while the other is being written.
pub(super) const FILES_AT_ONCE: usize = 2;

/// Divides `tensors`, in order, into groups of up to [`FILE_BYTES`].
pub(super) fn group_into_files(tensors: NamedTensors) -> Vec<NamedTensors> {
    let (mut groups, mut free) = (Vec::<NamedTensors>::new(), 0);
    for (name, tensor) in tensors {
        let len = tensor.bytes().len();
        if len > free || groups.is_empty() {
            groups.push(Vec::new());
            free = FILE_BYTES;
        }
        free = free.saturating_sub(len);
        groups.last_mut().expect("there is at least one group").push((name, tensor));
    }
    groups
}

impl Run {
    /// Writes each of `groups` as a file, whose `place` comes from its number.
    pub(super) fn write_tensors(
        &self,
        groups: Vec<NamedTensors>,
        place: impl Fn(usize) -> Location,
        cancel: &Cancel,
    ) -> Result<Vec<Written>> {
        let job = |(number, group)| (place(number), Mutex::new(group), OnceLock::new());
        let (jobs, cancel): (Vec<_>, _) = (groups.into_iter().enumerate().map(job).collect(), cancel.child());
        each_in_parallel(&jobs, FILES_AT_ONCE, &cancel, |(place, group, written)| {
            let tensors = std::mem::take(&mut *lock(group));
            tensor_file::write(&self.store, place.clone(), tensors, &cancel).map(|file| _ = written.set(file))
        })?;
        Ok(jobs.into_iter().filter_map(|(.., written)| written.into_inner()).collect())
    }
}
