//! A tensor in the engine's memory, independent of any framework.

use std::sync::Arc;

use feedline_core::{Buffer, ErrorKind, Result};
use safetensors::Dtype;

use crate::memory;

/// Each supported type, with its names in NumPy and in MindSpore. The last is empty if MindSpore lacks the type.
const TYPES: [(Dtype, &str, &str); 18] = [
    (Dtype::BOOL, "bool", "Bool"),
    (Dtype::U8, "uint8", "UInt8"),
    (Dtype::I8, "int8", "Int8"),
    (Dtype::U16, "uint16", "UInt16"),
    (Dtype::I16, "int16", "Int16"),
    (Dtype::U32, "uint32", "UInt32"),
    (Dtype::I32, "int32", "Int32"),
    (Dtype::U64, "uint64", "UInt64"),
    (Dtype::I64, "int64", "Int64"),
    (Dtype::F16, "float16", "Float16"),
    (Dtype::BF16, "bfloat16", "BFloat16"),
    (Dtype::F32, "float32", "Float32"),
    (Dtype::F64, "float64", "Float64"),
    (Dtype::C64, "complex64", ""),
    (Dtype::F8_E4M3, "float8_e4m3fn", ""),
    (Dtype::F8_E5M2, "float8_e5m2", ""),
    (Dtype::F8_E4M3FNUZ, "float8_e4m3fnuz", ""),
    (Dtype::F8_E5M2FNUZ, "float8_e5m2fnuz", ""),
];

/// A tensor whose values are little-endian, in C order and aligned to 64 bytes. Clones share their bytes.
#[derive(Clone)]
pub struct Tensor {
    pub(super) dtype: Dtype,
    pub(super) shape: Vec<usize>,
    buffer: Arc<Buffer>,
    /// The buffer's address. It was taken from a mutable borrow, so that writing through it is allowed.
    address: usize,
    len: usize,
}

pub(super) type NamedTensors = Vec<(String, Tensor)>;

pub(super) fn dtype_from_mindspore(name: &str) -> Option<Dtype> {
    TYPES.iter().find(|(.., known)| *known == name && !name.is_empty()).map(|(dtype, ..)| *dtype)
}

/// The type that NumPy calls `name`.
pub(super) fn dtype_called(name: &str) -> Result<Dtype> {
    let found = TYPES.iter().find(|(_, known, _)| *known == name).map(|(dtype, ..)| *dtype);
    found.ok_or_else(|| {
        ErrorKind::Argument.error(format!("safetensors has no type {name}. Convert the tensor first"))
    })
}

/// The size in bytes of such a tensor, or `None` if the type is unsupported or the size overflows.
pub(super) fn byte_len(dtype: Dtype, shape: &[usize]) -> Option<usize> {
    TYPES.iter().find(|(known, ..)| *known == dtype)?;
    shape.iter().try_fold(dtype.bitsize() / 8, |bytes, &axis| bytes.checked_mul(axis))
}

impl Tensor {
    /// Makes a tensor of zeros. `dtype` is NumPy's name for the type, such as `float32` or `bfloat16`.
    pub fn zeros(dtype: &str, shape: Vec<usize>) -> Result<Self> {
        Self::filled(dtype_called(dtype)?, shape, |_| Ok(()))
    }

    /// Allocates a tensor, and calls `fill` to write its bytes.
    pub(super) fn filled(
        dtype: Dtype,
        shape: Vec<usize>,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let len = byte_len(dtype, &shape).unwrap_or(usize::MAX);
        memory::check(len as u64, "a tensor")?;
        let mut buffer = Buffer::new(len)?;
        fill(&mut buffer)?;
        let address = buffer.as_mut_ptr().expose_provenance();
        Ok(Self { dtype, shape, buffer: Arc::new(buffer), address, len })
    }

    fn names(&self) -> (&'static str, &'static str) {
        TYPES
            .iter()
            .find(|(dtype, ..)| *dtype == self.dtype)
            .map_or(("", ""), |(_, numpy, mindspore)| (numpy, mindspore))
    }

    pub fn dtype(&self) -> &'static str {
        self.names().0
    }

    pub(super) fn mindspore_type(&self) -> Option<&'static str> {
        Some(self.names().1).filter(|name| !name.is_empty())
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    /// The address and length of the bytes, so that a framework can fill or adopt them.
    ///
    /// Whoever writes there must make sure that nothing reads this tensor or a clone of it meanwhile.
    pub fn raw_parts(&self) -> (usize, usize) {
        (self.address, self.len)
    }
}
