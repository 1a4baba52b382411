//! One sample's array.

use std::ops::Deref;

use feedline_core::DType;
use feedline_image::{Input, Mode, encode_png};

use super::number::Number;

const MOST_AXES: usize = 8;

/// An array's axes, with no allocation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    axes: [usize; MOST_AXES],
    count: usize,
}

impl Shape {
    pub fn new(axes: &[usize]) -> Result<Self, String> {
        axes.iter().try_fold(Self::default(), |shape, &axis| shape.with(axis))
    }

    pub fn with(mut self, axis: usize) -> Result<Self, String> {
        *self.axes.get_mut(self.count).ok_or_else(|| format!("it has more than {MOST_AXES} axes"))? = axis;
        Ok(Self { count: self.count + 1, ..self })
    }

    /// The same with another first axis.
    pub fn with_length(mut self, length: usize) -> Self {
        (self.axes[0], self.count) = (length, self.count.max(1));
        self
    }

    /// What such an array takes, unless that overflows. An axis of none does not excuse the others.
    pub fn bytes(&self, dtype: DType) -> Option<usize> {
        let full = self.iter().try_fold(dtype.size(), |bytes, &axis| bytes.checked_mul(axis.max(1)))?;
        Some(if self.contains(&0) { 0 } else { full })
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.axes[..self.count]
    }
}

/// Little-endian numbers in C order, at any alignment.
#[derive(Clone, Copy)]
pub struct ArrayView<'a> {
    pub bytes: &'a [u8],
    pub dtype: DType,
    pub shape: Shape,
}

impl<'a> ArrayView<'a> {
    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    pub fn get(&self, at: usize) -> Number {
        Number::read(&self.bytes[at * self.dtype.size()..][..self.dtype.size()], self.dtype)
    }

    /// Writes the first of its numbers into all of `out`, as `dtype`.
    pub fn cast(&self, out: &mut [u8], dtype: DType) -> Result<(), String> {
        if dtype == self.dtype {
            out.copy_from_slice(&self.bytes[..out.len()]);
            return Ok(());
        }
        out.chunks_exact_mut(dtype.size())
            .enumerate()
            .try_for_each(|(at, out)| self.get(at).write(out, dtype))
    }

    /// Width, height, channels, and whether the channels come first. The last axis is tried for them first.
    pub fn geometry(&self) -> Option<(usize, usize, usize, bool)> {
        match *self.shape {
            _ if self.bytes.is_empty() => None,
            [height, width] => Some((width, height, 1, false)),
            [height, width, channels @ (1 | 3 | 4)] => Some((width, height, channels, false)),
            [channels @ (1 | 3 | 4), height, width] => Some((width, height, channels, true)),
            _ => None,
        }
    }

    pub fn is_picture(&self) -> bool {
        self.dtype == DType::UInt8 && self.geometry().is_some()
    }

    pub fn picture(&self, mode: Mode, values: &'a mut Vec<f64>) -> Result<Input<'a>, String> {
        let (shape, dtype) = (&*self.shape, self.dtype);
        match self.geometry() {
            Some((width, height, _, planar)) if dtype == DType::UInt8 => {
                Ok(Input::Levels { levels: self.bytes, width, height, planar })
            }
            Some((width, height, 1, _)) if mode.keeps_values() => {
                values.clear();
                values.extend((0..self.len()).map(|at| self.get(at).to_f64()));
                Ok(Input::Values { values, width, height })
            }
            Some(_) => Err(format!(
                "its pixels are {}, not uint8. Convert them, or use Array, or mode=\"F\" for one channel",
                dtype.name()
            )),
            None => Err(format!(
                "an array of shape {shape:?} is no picture. Give it the shape (height, width), with 1, 3 or 4 \
                 channels before or after"
            )),
        }
    }

    pub fn to_png(self) -> Result<Vec<u8>, String> {
        let (width, height, channels, planar) = self.geometry().ok_or("it is no picture")?;
        feedline_core::memory::check(3 * self.bytes.len())?;
        let level =
            |at: usize| self.bytes[if planar { at % channels * width * height + at / channels } else { at }];
        let levels: Vec<_> = (0..self.bytes.len()).map(level).collect();
        encode_png(&levels, width, height).map_err(|error| error.to_string())
    }
}
