//! Borrows the memory of NumPy arrays, by hand because Python 3.10's stable ABI has no buffer protocol.

use std::ops::Deref;

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyType};

/// The bytes of a contiguous NumPy array, which this keeps alive.
///
/// They are used without the GIL, on the same terms as a buffer that is given to `file.write` or `hashlib`.
/// While they are in use, Python code must not write to them, read them as they are filled, or free them by
/// force, as `resize(refcheck=False)` and closing a memmap's `mmap` do. No extension can prevent those.
pub struct ArrayBytes {
    /// A view that nothing else refers to, so its shape and its base cannot be changed.
    _view: Py<PyAny>,
    address: usize,
    len: usize,
    is_read_only: bool,
}

impl ArrayBytes {
    pub fn of(array: &Bound<PyAny>) -> PyResult<Self> {
        // A subclass or a look-alike could report any address and size. `ndarray.view` refuses a look-alike, and
        // here gives a plain array, whose attributes come from NumPy itself.
        static NDARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let (py, keywords) = (array.py(), PyDict::new(array.py()));
        let ndarray = NDARRAY.import(py, "numpy", "ndarray")?;
        keywords.set_item("type", ndarray)?;
        let view = ndarray.call_method("view", (array,), Some(&keywords))?;
        if !view.getattr("flags")?.getattr("c_contiguous")?.is_truthy()? {
            return Err(PyBufferError::new_err("the array is not contiguous"));
        } else if view.getattr("dtype")?.getattr("hasobject")?.is_truthy()? {
            return Err(PyBufferError::new_err("the array holds Python objects, not bytes"));
        }
        let (address, is_read_only) = view.getattr("__array_interface__")?.get_item("data")?.extract()?;
        let len = view.getattr("nbytes")?.extract()?;
        Ok(Self { _view: view.unbind(), address, len, is_read_only })
    }

    pub fn writable(&mut self) -> PyResult<&mut [u8]> {
        match (self.is_read_only, self.len) {
            (true, _) => Err(PyBufferError::new_err("the buffer is read-only")),
            (_, 0) => Ok(&mut []),
            // SAFETY: the bytes are valid as in `deref`. NumPy says that they may be written, and they hold no object
            // pointers. `&mut self` excludes another slice of this value, and the type's terms exclude other users.
            _ => Ok(unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.len) }),
        }
    }
}

impl Deref for ArrayBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: NumPy itself has said that the view is `len` contiguous bytes at `address`, and the view holds their
        // owner for as long as `self` lives. That nothing writes or frees them meanwhile is one of the type's terms.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.len) }
    }
}
