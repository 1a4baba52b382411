//! A picture's grid of MCUs (minimum coded units), and the part of it that a region needs.

use std::ops::Range;

use super::header::Header;
use crate::geometry::Rect;

/// Units are numbered row by row, in the order in which a scan holds them.
#[derive(Clone)]
pub(super) struct Grid {
    /// The number of units in a row of the picture.
    pub across: usize,
    pub total: usize,
    /// The columns and the rows of units that the region needs.
    pub columns: Range<usize>,
    pub rows: Range<usize>,
}

impl Grid {
    /// `region` is in the coordinates of the picture scaled down by `factor`.
    pub fn new(header: &Header, factor: usize, region: Rect) -> Self {
        let (block, size) = (8 / factor, header.size.reduced(factor));
        let [h, v] = header.components()[0].sampling;
        let units = |start: usize, len: usize, side: usize, sampling: usize| {
            // Upsampled chroma looks one sample to either side.
            let reach = sampling - 1;
            start.saturating_sub(reach) / (block * sampling)
                ..(start + len + reach).min(side).div_ceil(block * sampling)
        };
        let across = header.size.width.div_ceil(8 * h);
        Self {
            across,
            total: across * header.size.height.div_ceil(8 * v),
            columns: units(region.x, region.size.width, size.width, h),
            rows: units(region.y, region.size.height, size.height, v),
        }
    }

    /// The needed units among `units`, as a run for each row that has any.
    pub fn runs(&self, units: Range<usize>) -> impl DoubleEndedIterator<Item = Range<usize>> {
        let rows = self.rows.start.max(units.start / self.across)
            ..self.rows.end.min(units.end.div_ceil(self.across));
        rows.map(move |row| {
            let first = row * self.across;
            units.start.max(first + self.columns.start)..units.end.min(first + self.columns.end)
        })
        .filter(|run| !run.is_empty())
    }
}
