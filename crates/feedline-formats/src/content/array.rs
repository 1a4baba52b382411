//! A borrowed array of numbers, and its shape.

use std::ops::Deref;

use feedline_core::{DType, Json, memory, spelt};
use feedline_image::{Input, Mode, encode_png};

use super::cast::try_cast;
use super::number::Number;

const MAX_AXES: usize = 8;

/// The lengths of an array's axes, as a slice that needs no allocation. The default has none, and is a scalar's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    axes: [usize; MAX_AXES],
    count: usize,
}

impl Shape {
    /// Copies `axes`. It fails if there are more than eight.
    pub fn new(axes: &[usize]) -> Result<Self, String> {
        axes.iter().try_fold(Self::default(), |shape, &axis| shape.with(axis))
    }

    /// Appends an axis.
    #[doc(hidden)]
    pub fn with(mut self, axis: usize) -> Result<Self, String> {
        *self.axes.get_mut(self.count).ok_or_else(|| format!("it has more than {MAX_AXES} axes"))? = axis;
        Ok(Self { count: self.count + 1, ..self })
    }

    /// Replaces the length of the first axis. A scalar gains one.
    #[doc(hidden)]
    pub fn with_length(mut self, length: usize) -> Self {
        (self.axes[0], self.count) = (length, self.count.max(1));
        self
    }

    /// The size of an array of this shape. It is `None` if the non-empty axes overflow, even when another is empty.
    #[doc(hidden)]
    pub fn bytes(&self, dtype: DType) -> Option<usize> {
        let full = self.iter().try_fold(dtype.size(), |bytes, &axis| bytes.checked_mul(axis.max(1)))?;
        Some(if self.contains(&0) { 0 } else { full })
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.axes[..self.count]
    }
}

/// A borrowed array, such as one row of a table's column.
#[derive(Clone, Copy)]
pub struct ArrayView<'a> {
    /// The numbers, little-endian and in C order, at any alignment. There must be just enough to fill the shape.
    pub bytes: &'a [u8],
    /// The type of each number.
    pub dtype: DType,
    /// The axes, without one for the batch.
    pub shape: Shape,
}

#[doc(hidden)]
impl<'a> ArrayView<'a> {
    /// The numbers as nested lists.
    #[doc(hidden)]
    pub fn to_json(&self) -> Json {
        self.nested(&self.shape, &mut 0)
    }

    fn nested(&self, axes: &[usize], next: &mut usize) -> Json {
        if let [count, inner @ ..] = axes {
            return Json::List((0..*count).map(|_| self.nested(inner, next)).collect());
        }
        *next += 1;
        match self.get(*next - 1) {
            Number::Int(number) if self.dtype == DType::Bool => Json::Bool(number != 0),
            number => number.into(),
        }
    }

    /// The count of its numbers.
    #[inline]
    pub fn count(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    pub fn get(&self, at: usize) -> Number {
        Number::read(&self.bytes[at * self.dtype.size()..][..self.dtype.size()], self.dtype)
    }

    /// Fills `out` with the array's leading numbers, converted to `dtype`.
    #[inline]
    pub fn cast(&self, out: &mut [u8], dtype: DType) -> Result<(), String> {
        if dtype == self.dtype {
            out.copy_from_slice(&self.bytes[..out.len()]);
            return Ok(());
        } else if try_cast(self.bytes, self.dtype, out, dtype) {
            return Ok(());
        }
        out.chunks_exact_mut(dtype.size())
            .enumerate()
            .try_for_each(|(at, out)| self.get(at).write(out, dtype))
    }

    /// The array's width, height and channels as an image, and whether the channels are the first axis.
    /// If either end could be the channels, the last axis is.
    pub fn geometry(&self) -> Option<(usize, usize, usize, bool)> {
        match *self.shape {
            _ if self.bytes.is_empty() => None,
            [height, width] => Some((width, height, 1, false)),
            [height, width, channels @ (1 | 3 | 4)] => Some((width, height, channels, false)),
            [channels @ (1 | 3 | 4), height, width] => Some((width, height, channels, true)),
            _ => None,
        }
    }

    pub fn is_image(&self) -> bool {
        self.dtype == DType::UInt8 && self.geometry().is_some()
    }

    /// The array as input for an image pipeline. Numbers other than `uint8` are converted into `values`.
    pub fn to_image_input(&self, mode: Mode, values: &'a mut Vec<f64>) -> Result<Input<'a>, String> {
        let (shape, dtype) = (&*self.shape, self.dtype);
        match self.geometry() {
            Some((width, height, _, planar)) if dtype == DType::UInt8 => {
                Ok(Input::Pixels { pixels: self.bytes, width, height, planar })
            }
            Some((width, height, 1, _)) if mode.keeps_values() => {
                values.clear();
                values.extend((0..self.count()).map(|at| self.get(at).to_f64()));
                Ok(Input::Values { values, width, height })
            }
            Some(_) => Err(format!(
                "its pixels are {}, not uint8. Convert them, or use Array, or {} for one channel",
                dtype.name(),
                spelt("`Mode::F`", "mode=\"F\"")
            )),
            None => Err(format!(
                "an array of shape {shape:?} is no picture. Give it the shape (height, width), with 1, 3 or 4 \
                 channels before or after"
            )),
        }
    }

    pub(super) fn to_png(self) -> Result<Vec<u8>, String> {
        let (width, height, channels, planar) = self.geometry().ok_or("it is no picture")?;
        memory::check(3 * self.bytes.len())?;
        let level =
            |at: usize| self.bytes[if planar { at % channels * width * height + at / channels } else { at }];
        let levels: Vec<_> = (0..self.bytes.len()).map(level).collect();
        encode_png(&levels, width, height).map_err(|error| error.to_string())
    }
}
