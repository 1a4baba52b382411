//! A column of samples that lies in memory.

use std::ops::Deref;
use std::sync::Arc;

use feedline_core::{DType, ErrorKind, Result, memory};

use crate::content::{ArrayView, Content, Shape, npy};

/// Shared, read-only bytes, such as an `Arc<Vec<u8>>` or a mapped file.
pub type Memory = Arc<dyn Deref<Target = [u8]> + Send + Sync>;

/// A column in memory, which holds one member of every sample.
#[derive(Clone)]
pub struct Values {
    rows: Rows,
    /// The rows that have no value, in order.
    missing: Option<Arc<[u64]>>,
    /// Whether each row is the JSON of its value.
    is_json: bool,
}

#[derive(Clone)]
enum Rows {
    Numbers(Numbers),
    Files(Arc<[Vec<u8>]>),
}

#[derive(Clone)]
struct Numbers {
    memory: Memory,
    /// The offset of the first row, and the step from one row to the next.
    start: usize,
    stride: isize,
    row_bytes: usize,
    rows: u64,
    dtype: DType,
    shape: Shape,
    /// The layout of a row that is not contiguous and little-endian, and so must be copied to be read.
    scattered: Option<Scattered>,
}

#[derive(Clone)]
struct Scattered {
    /// The step along each axis of a row.
    strides: Arc<[isize]>,
    big_endian: bool,
}

impl Numbers {
    fn row<'a>(&'a self, row: u64, scratch: &'a mut Vec<u8>) -> Result<&'a [u8], String> {
        let start = self.start.wrapping_add_signed(row as isize * self.stride);
        let Some(Scattered { strides, big_endian }) = &self.scattered else {
            return Ok(if self.row_bytes == 0 { &[] } else { &self.memory[start..][..self.row_bytes] });
        };
        scratch.clear();
        memory::reserve(scratch, self.row_bytes)?;
        gather(&self.memory, start, &self.shape, strides, self.dtype.size(), scratch);
        if *big_endian {
            scratch.chunks_exact_mut(self.dtype.size()).for_each(<[u8]>::reverse);
        }
        Ok(scratch)
    }
}

/// Appends the numbers of an array to `out` in C order. Each has `size` bytes.
fn gather(memory: &[u8], start: usize, axes: &[usize], strides: &[isize], size: usize, out: &mut Vec<u8>) {
    match (axes, strides) {
        (&[count], &[stride]) if stride == size as isize => {
            out.extend_from_slice(&memory[start..][..count * size])
        }
        ([count, axes @ ..], [stride, strides @ ..]) => (0..*count as isize)
            .for_each(|at| gather(memory, start.wrapping_add_signed(at * stride), axes, strides, size, out)),
        _ => out.extend_from_slice(&memory[start..][..size]),
    }
}

impl Values {
    /// Wraps a little-endian array in C order, whose first axis is the samples.
    pub fn numbers(memory: Memory, dtype: DType, axes: &[usize]) -> Result<Self> {
        let wrong = |problem: String| ErrorKind::Argument.at("an array", problem);
        let (&rows, axes) =
            axes.split_first().ok_or_else(|| wrong("it has no axis for the samples".into()))?;
        let shape = Shape::new(axes).map_err(wrong)?;
        let len = shape.bytes(dtype).filter(|len| len.checked_mul(rows) == Some(memory.len()));
        let row_bytes = len.ok_or_else(|| wrong("its size does not fit its shape".into()))?;
        let (stride, rows) = (row_bytes as isize, rows as u64);
        let numbers = Numbers { memory, start: 0, stride, row_bytes, rows, dtype, shape, scattered: None };
        Ok(Self { rows: Rows::Numbers(numbers), missing: None, is_json: false })
    }

    /// Wraps any view of `memory` that NumPy can make.
    ///
    /// `start` is the offset of its first number, and `strides` are in bytes.
    #[doc(hidden)]
    pub fn view(
        memory: Memory,
        start: usize,
        dtype: DType,
        axes: &[usize],
        strides: &[isize],
        big_endian: bool,
    ) -> Result<Self> {
        let wrong = || ErrorKind::Argument.at("an array", "its axes and strides do not fit its memory");
        let ([rows, inner @ ..], [stride, steps @ ..]) = (axes, strides) else { return Err(wrong()) };
        let shape = Shape::new(inner).map_err(|problem| ErrorKind::Argument.at("an array", problem))?;
        let spans = axes.iter().zip(strides).map(|(&axis, &stride)| (axis as i128 - 1) * stride as i128);
        let (low, high) = spans.fold((start as i128, start as i128), |(low, high), span| {
            (low + span.min(0), high + span.max(0))
        });
        let fits = !axes.contains(&0) && low >= 0 && high + dtype.size() as i128 <= memory.len() as i128;
        let row_bytes =
            shape.bytes(dtype).filter(|_| fits && inner.len() == steps.len()).ok_or_else(wrong)?;
        let packed = |size: usize, (&axis, &step): (&usize, &isize)| {
            (axis == 1 || step == size as isize).then_some(size * axis)
        };
        let in_place = !big_endian && inner.iter().zip(steps).rev().try_fold(dtype.size(), packed).is_some();
        let scattered = (!in_place).then(|| Scattered { strides: steps.into(), big_endian });
        let numbers = Numbers {
            memory,
            start,
            stride: *stride,
            row_bytes,
            rows: *rows as u64,
            dtype,
            shape,
            scattered,
        };
        Ok(Self { rows: Rows::Numbers(numbers), missing: None, is_json: false })
    }

    /// Marks `rows`, which are in order, as having no value. Reading one is an error of its sample.
    #[doc(hidden)]
    pub fn lacking(self, rows: Vec<u64>) -> Self {
        Self { missing: (!rows.is_empty()).then(|| rows.into()), ..self }
    }

    /// Wraps rows that are each the bytes of a file: an encoded image, text, an npy array and so on.
    pub fn files(rows: Vec<Vec<u8>>) -> Self {
        Self { rows: Rows::Files(rows.into()), missing: None, is_json: false }
    }

    /// Marks the rows of [`Self::files`] as the JSON of their values.
    #[doc(hidden)]
    pub fn into_json(self) -> Self {
        Self { is_json: true, ..self }
    }

    pub(crate) fn rows(&self) -> u64 {
        match &self.rows {
            Rows::Numbers(numbers) => numbers.rows,
            Rows::Files(rows) => rows.len() as u64,
        }
    }

    pub(crate) fn size(&self, row: u64) -> u64 {
        match &self.rows {
            Rows::Numbers(numbers) => numbers.row_bytes as u64,
            Rows::Files(rows) => rows[row as usize].len() as u64,
        }
    }

    pub(crate) fn total_size(&self) -> u64 {
        match &self.rows {
            Rows::Numbers(numbers) => numbers.row_bytes as u64 * numbers.rows,
            Rows::Files(rows) => rows.iter().map(|row| row.len() as u64).sum(),
        }
    }

    /// The content of `row`. A row that is not contiguous is copied into `scratch`.
    pub(crate) fn read<'a>(&'a self, row: u64, scratch: &'a mut Vec<u8>) -> Result<Content<'a>, String> {
        if self.lacks(row) { Ok(Content::Null) } else { self.stored(row, scratch) }
    }

    fn lacks(&self, row: u64) -> bool {
        self.missing.as_ref().is_some_and(|missing| missing.binary_search(&row).is_ok())
    }

    /// The content of `row`, even if that is only a placeholder for a missing value.
    pub(crate) fn stored<'a>(&'a self, row: u64, scratch: &'a mut Vec<u8>) -> Result<Content<'a>, String> {
        Ok(match &self.rows {
            Rows::Numbers(numbers @ Numbers { dtype, shape, .. }) => {
                Content::Array(ArrayView { bytes: numbers.row(row, scratch)?, dtype: *dtype, shape: *shape })
            }
            Rows::Files(rows) if self.is_json => Content::Json(&rows[row as usize]),
            Rows::Files(rows) => Content::Bytes(&rows[row as usize]),
        })
    }

    /// Whether the first row that has a value is an image.
    pub(crate) fn are_images(&self) -> bool {
        let Some(row) = (0..self.rows()).find(|&row| !self.lacks(row)) else { return false };
        match self.stored(row, &mut Vec::new()) {
            Ok(Content::Array(array)) => array.is_image(),
            Ok(Content::Bytes(bytes)) => {
                feedline_image::is_image(bytes)
                    || npy::parse(bytes, &mut Vec::new()).is_ok_and(|array| array.is_image())
            }
            _ => false,
        }
    }
}
