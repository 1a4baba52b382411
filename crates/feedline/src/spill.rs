//! Holding fetched bytes: in memory up to a limit, and past it in a file.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use feedline_store::{Error, Result, cache_folder, scratch_file};

use crate::buffer::Buffer;
use crate::lock;
use crate::reader::room;

pub(crate) struct Holder {
    limit: u64,
    in_memory: AtomicU64,
    /// It has no name, so the system removes it however the process ends.
    file: OnceLock<Result<File>>,
    extents: Mutex<Extents>,
}

/// Places in the file, each a power of two long. What a place leaves unused is never written.
#[derive(Default)]
struct Extents {
    end: u64,
    free: HashMap<u64, Vec<u64>>,
}

pub(crate) struct Held {
    holder: Arc<Holder>,
    len: u64,
    place: Place,
}

enum Place {
    Memory(Buffer),
    File(u64),
}

fn failed(error: std::io::Error) -> Error {
    Error::io(format!("{} (for blocks past memory_limit)", cache_folder().display()), &error)
}

impl Holder {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self {
            limit,
            in_memory: AtomicU64::new(0),
            file: OnceLock::new(),
            extents: Mutex::default(),
        })
    }

    fn file(&self) -> Result<&File> {
        self.file.get_or_init(|| scratch_file().map_err(failed)).as_ref().map_err(Clone::clone)
    }

    pub fn hold(self: &Arc<Self>, bytes: Buffer) -> Result<Held> {
        let len = bytes.len() as u64;
        let add = |held: u64| Some(held + len).filter(|&total| total <= self.limit);
        if self.in_memory.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok() {
            return Ok(Held { holder: self.clone(), len, place: Place::Memory(bytes) });
        }
        let offset = {
            let (mut extents, size) = (lock(&self.extents), len.next_power_of_two());
            extents.free.get_mut(&size).and_then(Vec::pop).unwrap_or_else(|| {
                extents.end += size;
                extents.end - size
            })
        };
        let held = Held { holder: self.clone(), len, place: Place::File(offset) };
        self.file()?.write_all_at(&bytes, offset).map_err(failed)?;
        Ok(held)
    }
}

impl Held {
    pub fn is_spilled(&self) -> bool {
        matches!(self.place, Place::File(_))
    }

    /// Brings `range` into the processor's cache, where its lines can come together and not one after another.
    pub fn touch(&self, range: Range<usize>) {
        if let Place::Memory(bytes) = &self.place {
            std::hint::black_box(
                bytes.get(range).unwrap_or_default().iter().step_by(64).fold(0, |all, byte| all | byte),
            );
        }
    }

    pub fn read<'a>(&'a self, start: usize, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        match &self.place {
            Place::Memory(bytes) => Ok(&bytes[start..][..len]),
            Place::File(offset) => {
                let bytes = room(scratch, len)?;
                self.holder.file()?.read_exact_at(bytes, offset + start as u64).map_err(failed)?;
                Ok(bytes)
            }
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        match self.place {
            Place::Memory(_) => drop(self.holder.in_memory.fetch_sub(self.len, Ordering::Relaxed)),
            Place::File(offset) => {
                lock(&self.holder.extents).free.entry(self.len.next_power_of_two()).or_default().push(offset)
            }
        }
    }
}
