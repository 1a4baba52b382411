//! What worker processes need of the system: shared memory, and an end when their parent has gone.

use std::fs::File;
use std::os::fd::{BorrowedFd, RawFd};
use std::time::Duration;

use feedline::{Array, DType};
use feedline_core::Buffer;
use pyo3::prelude::*;

use crate::batch::Memory;

/// Maps `len` bytes of an open file. Unlike Python's `mmap`, it keeps no descriptor, so any number may be held.
#[pyfunction]
pub fn map_shared(descriptor: RawFd, len: usize) -> PyResult<Memory> {
    // SAFETY: the caller holds the descriptor open during this call.
    let file = File::from(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?);
    Ok(Memory::of(Array::from_buffer(Buffer::of_shared_memory(&file, len)?, DType::UInt8, vec![len])))
}

/// Ends this process soon after `parent` has ended, even if a function never gives up the GIL.
#[pyfunction]
pub fn exit_with_parent(parent: u32) -> PyResult<()> {
    std::thread::Builder::new().name("feedline-watch".into()).spawn(move || {
        while std::os::unix::process::parent_id() == parent {
            std::thread::sleep(Duration::from_millis(200));
        }
        // The parent's exit handlers, which this process has inherited, must not run.
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    })?;
    Ok(())
}
