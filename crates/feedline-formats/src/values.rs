//! A column of samples that lies in memory.

use std::ops::Deref;
use std::sync::Arc;

use feedline_core::{DType, ErrorKind, Result, memory};

use crate::content::{ArrayView, Content, Shape, npy};

pub type Memory = Arc<dyn Deref<Target = [u8]> + Send + Sync>;

/// One member of every sample.
#[derive(Clone)]
pub struct Values {
    kind: Kind,
    /// The rows that have no value, in order.
    missing: Option<Arc<[u64]>>,
}

#[derive(Clone)]
enum Kind {
    Numbers(Numbers),
    Files(Arc<[Vec<u8>]>),
}

#[derive(Clone)]
struct Numbers {
    memory: Memory,
    /// Where the first row starts, and the step to the next.
    start: usize,
    stride: isize,
    /// The bytes of a row.
    len: usize,
    rows: u64,
    dtype: DType,
    shape: Shape,
    /// Set if a row cannot be used where it lies.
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
            return Ok(if self.len == 0 { &[] } else { &self.memory[start..][..self.len] });
        };
        scratch.clear();
        memory::reserve(scratch, self.len)?;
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
    /// A little-endian array in C order, whose first axis is the samples.
    pub fn numbers(memory: Memory, dtype: DType, axes: &[usize]) -> Result<Self> {
        let wrong = |problem: String| ErrorKind::Argument.at("an array", problem);
        let (&rows, axes) =
            axes.split_first().ok_or_else(|| wrong("it has no axis for the samples".into()))?;
        let shape = Shape::new(axes).map_err(wrong)?;
        let len = shape.bytes(dtype).filter(|len| len.checked_mul(rows) == Some(memory.len()));
        let stride = len.ok_or_else(|| wrong("its size does not fit its shape".into()))?;
        Ok(Self::strided(memory, 0, stride, rows as u64, dtype, shape))
    }

    /// The same for any view of `memory` that NumPy can make. `start` is its first number, and `strides` are in bytes.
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
        let len = shape.bytes(dtype).filter(|_| fits && inner.len() == steps.len()).ok_or_else(wrong)?;
        let packed = |size: usize, (&axis, &step): (&usize, &isize)| {
            (axis == 1 || step == size as isize).then_some(size * axis)
        };
        let in_place = !big_endian && inner.iter().zip(steps).rev().try_fold(dtype.size(), packed).is_some();
        let scattered = (!in_place).then(|| Scattered { strides: steps.into(), big_endian });
        let numbers =
            Numbers { memory, start, stride: *stride, len, rows: *rows as u64, dtype, shape, scattered };
        Ok(Self { kind: Kind::Numbers(numbers), missing: None })
    }

    /// Marks `rows`, which are in order, as having no value. Reading one is an error of its sample.
    #[doc(hidden)]
    pub fn lacking(self, rows: Vec<u64>) -> Self {
        Self { missing: (!rows.is_empty()).then(|| rows.into()), ..self }
    }

    /// Each row as a file would hold it: an encoded image, text, an npy array and so on.
    pub fn files(rows: Vec<Vec<u8>>) -> Self {
        Self { kind: Kind::Files(rows.into()), missing: None }
    }

    /// The caller has made sure that `memory` holds them all.
    pub(crate) fn strided(
        memory: Memory,
        start: usize,
        stride: usize,
        rows: u64,
        dtype: DType,
        shape: Shape,
    ) -> Self {
        let (stride, len) = (stride as isize, shape.bytes(dtype).unwrap_or(0));
        let numbers = Numbers { memory, start, stride, len, rows, dtype, shape, scattered: None };
        Self { kind: Kind::Numbers(numbers), missing: None }
    }

    pub(crate) fn rows(&self) -> u64 {
        match &self.kind {
            Kind::Numbers(numbers) => numbers.rows,
            Kind::Files(rows) => rows.len() as u64,
        }
    }

    pub(crate) fn size(&self, row: u64) -> u64 {
        match &self.kind {
            Kind::Numbers(numbers) => numbers.len as u64,
            Kind::Files(rows) => rows[row as usize].len() as u64,
        }
    }

    pub(crate) fn total_size(&self) -> u64 {
        match &self.kind {
            Kind::Numbers(numbers) => numbers.len as u64 * numbers.rows,
            Kind::Files(rows) => rows.iter().map(|row| row.len() as u64).sum(),
        }
    }

    /// A row whose numbers are not end to end is put together in `scratch`.
    pub(crate) fn read<'a>(&'a self, row: u64, scratch: &'a mut Vec<u8>) -> Result<Content<'a>, String> {
        if self.lacks(row) {
            return Err("it has no value, only None or another mark of a missing one. Fill it in, or leave the sample out".into());
        }
        self.stored(row, scratch)
    }

    fn lacks(&self, row: u64) -> bool {
        self.missing.as_ref().is_some_and(|missing| missing.binary_search(&row).is_ok())
    }

    pub(crate) fn stored<'a>(&'a self, row: u64, scratch: &'a mut Vec<u8>) -> Result<Content<'a>, String> {
        Ok(match &self.kind {
            Kind::Numbers(numbers @ Numbers { dtype, shape, .. }) => {
                Content::Array(ArrayView { bytes: numbers.row(row, scratch)?, dtype: *dtype, shape: *shape })
            }
            Kind::Files(rows) => Content::Bytes(&rows[row as usize]),
        })
    }

    pub(crate) fn are_pictures(&self) -> bool {
        let Some(row) = (0..self.rows()).find(|&row| !self.lacks(row)) else { return false };
        match self.stored(row, &mut Vec::new()) {
            Ok(Content::Array(cell)) => cell.is_picture(),
            Ok(Content::Bytes(bytes)) => {
                feedline_image::is_image(bytes)
                    || npy::parse(bytes, &mut Vec::new()).is_ok_and(|cell| cell.is_picture())
            }
            Err(_) => false,
        }
    }
}
