//! The memory of NumPy arrays. Python 3.10's stable interface has no buffer protocol.

use std::ops::Deref;

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

/// It keeps its array alive. As with any buffer, Python code must leave that alone while it is in use.
pub struct Borrowed {
    _array: Py<PyAny>,
    address: usize,
    len: usize,
    is_read_only: bool,
}

impl Borrowed {
    pub fn of(array: &Bound<PyAny>) -> PyResult<Self> {
        if !array.getattr("flags")?.getattr("c_contiguous")?.is_truthy()? {
            return Err(PyBufferError::new_err("the array is not contiguous"));
        }
        let (address, is_read_only) = array.getattr("__array_interface__")?.get_item("data")?.extract()?;
        Ok(Self {
            _array: array.clone().unbind(),
            address,
            len: array.getattr("nbytes")?.extract()?,
            is_read_only,
        })
    }

    pub fn writable(&mut self) -> PyResult<&mut [u8]> {
        match (self.is_read_only, self.len) {
            (true, _) => Err(PyBufferError::new_err("the buffer is read-only")),
            (_, 0) => Ok(&mut []),
            // SAFETY: as for `deref`, and the array may be written.
            _ => Ok(unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.len) }),
        }
    }
}

impl Deref for Borrowed {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the array is contiguous, has `len` bytes at `address`, and lives as long as this does.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.len) }
    }
}
