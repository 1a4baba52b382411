//! The types of an array's values.

use std::any::TypeId;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    Float32,
    Float64,
    /// Only pictures come in this type, which NumPy lacks.
    #[serde(skip)]
    BFloat16,
}

impl DType {
    #[doc(hidden)]
    pub const ALL: [Self; 12] = {
        use DType::*;
        [Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, Float32, Float64]
    };

    /// NumPy's name for the type.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Bytes in one value.
    #[inline]
    pub fn size(self) -> usize {
        self.properties().1
    }

    /// Bytes in an array of `shape`. An overflow gives `usize::MAX`, which no allocation can have.
    #[doc(hidden)]
    #[inline]
    pub fn bytes_for(self, shape: &[usize]) -> usize {
        shape.iter().fold(self.size(), |bytes, &axis| bytes.saturating_mul(axis))
    }

    /// NumPy's letter for the kind of number: `b`, `i`, `u` or `f`, or `V` for one that it lacks.
    #[doc(hidden)]
    #[inline]
    pub fn kind(self) -> char {
        self.properties().0
    }

    /// The type with NumPy's letter `kind` and `size` bytes.
    #[doc(hidden)]
    #[inline]
    pub fn of(kind: char, size: usize) -> Option<Self> {
        Self::ALL.into_iter().find(|dtype| (dtype.kind(), dtype.size()) == (kind, size))
    }

    pub(crate) fn type_id(self) -> TypeId {
        self.properties().2
    }

    #[inline]
    fn properties(self) -> (char, usize, TypeId) {
        fn of<T: 'static>(kind: char) -> (char, usize, TypeId) {
            (kind, size_of::<T>(), TypeId::of::<T>())
        }
        match self {
            Self::Bool => of::<u8>('b'),
            Self::Int8 => of::<i8>('i'),
            Self::Int16 => of::<i16>('i'),
            Self::Int32 => of::<i32>('i'),
            Self::Int64 => of::<i64>('i'),
            Self::UInt8 => of::<u8>('u'),
            Self::UInt16 => of::<u16>('u'),
            Self::UInt32 => of::<u32>('u'),
            Self::UInt64 => of::<u64>('u'),
            Self::Float16 => of::<half::f16>('f'),
            Self::Float32 => of::<f32>('f'),
            Self::Float64 => of::<f64>('f'),
            Self::BFloat16 => of::<half::bf16>('V'),
        }
    }

    /// The values of an integer type, or `None` for any other.
    #[doc(hidden)]
    #[inline]
    pub fn int_range(self) -> Option<RangeInclusive<i128>> {
        let span = 1i128 << (8 * self.size());
        match self.kind() {
            'i' => Some(-span / 2..=span / 2 - 1),
            'u' => Some(0..=span - 1),
            _ => None,
        }
    }
}
