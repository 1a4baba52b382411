//! Memory for batches: 64-byte aligned, and reused once nothing refers to it.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use bytemuck::{Pod, Zeroable};
use memmap2::{MmapMut, MmapOptions};

use crate::error::{ErrorKind, Result};
use crate::parallel::lock;

/// From this size on, memory comes straight from the system, and so goes straight back. Through
/// `malloc` it would linger in the arenas of threads that have ended.
const MAP_FROM: usize = 64 << 10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

enum Memory {
    Small(Vec<CacheLine>),
    Mapped(MmapMut),
}

/// How a mapping should get its pages.
enum Hint {
    /// Huge pages usually make the first touch far cheaper.
    HugePages,
    Populate,
    /// Most pages will never be written.
    Sparse,
}

/// Bytes that return to their pool, if they have one, when they are dropped.
pub struct Buffer {
    memory: Memory,
    len: usize,
    pool: Weak<Pool>,
}

impl Buffer {
    /// A buffer of zeros that belongs to no pool.
    pub fn new(len: usize) -> Result<Self> {
        Self::with_hint(len, Hint::HugePages)
    }

    /// Like [`Self::new`], but it takes all its pages in one call, which is quicker than a fault for each.
    ///
    /// They are small pages, since fresh huge ones cost several times as much under some hypervisors.
    pub fn populated(len: usize) -> Result<Self> {
        Self::with_hint(len, Hint::Populate)
    }

    /// Like [`Self::new`], for bytes of which most stay zero. Those take no memory.
    pub fn sparse(len: usize) -> Result<Self> {
        Self::with_hint(len, Hint::Sparse)
    }

    /// The first `len` bytes of `file`, which may then be closed. No process may shorten it afterwards.
    pub fn of_shared_memory(file: &File, len: usize) -> std::io::Result<Self> {
        // SAFETY: the file is memory that another process has handed over, and no longer touches.
        let map = unsafe { MmapOptions::new().len(len).populate().map_mut(file) }?;
        Ok(Self { memory: Memory::Mapped(map), len, pool: Weak::new() })
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn with_hint(len: usize, hint: Hint) -> Result<Self> {
        let memory = if len < MAP_FROM {
            Memory::Small(vec![CacheLine::zeroed(); len.div_ceil(64).max(1)])
        } else {
            let map = MmapMut::map_anon(len).map_err(|error| {
                ErrorKind::Argument.error(format!(
                    "{len} bytes cannot be allocated ({error}). Free some memory, or use smaller batches or images"
                ))
            })?;
            // Only a hint, which a kernel may refuse.
            #[cfg(target_os = "linux")]
            let _ = match hint {
                Hint::HugePages if len < 4 << 20 => Ok(()),
                Hint::HugePages => map.advise(memmap2::Advice::HugePage),
                Hint::Sparse => map.advise(memmap2::Advice::NoHugePage),
                Hint::Populate => map.advise(memmap2::Advice::PopulateWrite),
            };
            Memory::Mapped(map)
        };
        Ok(Self { memory, len, pool: Weak::new() })
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::Small(lines) => &bytemuck::cast_slice(lines)[..self.len],
            Memory::Mapped(map) => &map[..self.len],
        }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Small(lines) => &mut bytemuck::cast_slice_mut(lines)[..self.len],
            Memory::Mapped(map) => &mut map[..self.len],
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // Never waits: in a forked child the lock may belong to a thread that no longer exists.
        if let Some(pool) = self.pool.upgrade()
            && let Ok(mut free) = pool.free.try_lock()
            && let Memory::Mapped(map) = std::mem::replace(&mut self.memory, Memory::Small(Vec::new()))
        {
            free.push_back(map);
            if free.len() > pool.keep {
                free.pop_front();
            }
        }
    }
}

/// Reuses large buffers. It never waits for one to come back, so a consumer may hold any number of batches.
pub struct Pool {
    free: Mutex<VecDeque<MmapMut>>,
    keep: usize,
}

impl Pool {
    /// A pool that keeps up to `keep` unused buffers.
    pub fn new(keep: usize) -> Arc<Self> {
        Arc::new(Self { free: Mutex::default(), keep })
    }

    /// A buffer of `len` bytes, which may still hold the values of an earlier batch.
    pub fn lend(self: &Arc<Self>, len: usize) -> Result<Buffer> {
        let used = {
            let mut free = lock(&self.free);
            let fits = free.iter().enumerate().rev().filter(|(_, map)| len >= MAP_FROM && map.len() >= len);
            fits.min_by_key(|(_, map)| map.len()).map(|(at, _)| at).and_then(|at| free.remove(at))
        };
        let mut buffer = match used {
            Some(map) => Buffer { memory: Memory::Mapped(map), len, pool: Weak::new() },
            None => Buffer::new(len)?,
        };
        buffer.pool = Arc::downgrade(self);
        Ok(buffer)
    }
}
