//! A box within a tensor, and copying between two that overlap.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The elements from `start` on, for `shape` along each axis.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Region {
    pub start: Vec<usize>,
    pub shape: Vec<usize>,
}

impl Region {
    pub(crate) fn whole(shape: &[usize]) -> Self {
        Self { start: vec![0; shape.len()], shape: shape.into() }
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().fold(1, |len, &axis| len.saturating_mul(axis))
    }

    /// Whether it lies within a tensor of `shape`. An empty region may start anywhere.
    pub(crate) fn fits(&self, shape: &[usize]) -> bool {
        let is_inside = |axis: usize| {
            self.start[axis].checked_add(self.shape[axis]).is_some_and(|end| end <= shape[axis])
        };
        [self.start.len(), self.shape.len()] == [shape.len(); 2]
            && (self.len() == 0 || (0..shape.len()).all(is_inside))
    }

    /// The elements that both have, unless there are none. Both must fit one tensor.
    pub(crate) fn overlap(&self, other: &Self) -> Option<Self> {
        let axis = |at: usize| {
            let start = self.start[at].max(other.start[at]);
            let end = self.start[at]
                .saturating_add(self.shape[at])
                .min(other.start[at].saturating_add(other.shape[at]));
            (start < end).then(|| (start, end - start))
        };
        (0..self.shape.len())
            .map(axis)
            .collect::<Option<(Vec<_>, Vec<_>)>>()
            .map(|(start, shape)| Self { start, shape })
    }

    /// The position among this region's elements of element number `index` of `inner`.
    fn position_of(&self, inner: &Self, mut index: usize) -> usize {
        let (mut position, mut stride) = (0, 1);
        for axis in (0..self.shape.len()).rev() {
            position += (inner.start[axis] - self.start[axis] + index % inner.shape[axis]) * stride;
            (index, stride) = (index / inner.shape[axis], stride * self.shape[axis]);
        }
        position
    }

    /// This region's elements from the first of `inner` to its last.
    pub(crate) fn span_of(&self, inner: &Self) -> Range<usize> {
        self.position_of(inner, 0)..self.position_of(inner, inner.len() - 1) + 1
    }

    /// Copies this region between the bytes of two that contain it. The first `skipped` bytes of the source are left out.
    pub(crate) fn copy(
        &self,
        (from, source, skipped): (&Self, &[u8], usize),
        (to, target): (&Self, &mut [u8]),
        width: usize,
    ) {
        // The last axes that all three have whole make one run with the axis before them.
        let is_partial =
            |&axis: &usize| self.shape[axis] != from.shape[axis] || self.shape[axis] != to.shape[axis];
        let run: usize = self.shape[(0..self.shape.len()).rfind(is_partial).unwrap_or(0)..].iter().product();
        for index in (0..self.len()).step_by(run) {
            let bytes = &source[from.position_of(self, index) * width - skipped..][..run * width];
            target[to.position_of(self, index) * width..][..run * width].copy_from_slice(bytes);
        }
    }
}
