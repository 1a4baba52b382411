//! Holds what the scans have sent so far, for one component in one row of MCUs (minimum coded units).

use std::ops::Range;

use crate::jpeg::header::Header;
use crate::jpeg::idct::Block;

/// One or two rows of blocks.
#[derive(Default)]
pub(super) struct Strip {
    /// The blocks across and down in an MCU.
    pub sampling: [usize; 2],
    /// The blocks across and down that hold pixels. A scan of this component alone leaves out the others.
    pub visible: [usize; 2],
    kept: Range<usize>,
    nonzero: Vec<u64>,
    blocks: Vec<Block>,
}

/// A row of blocks.
pub(super) struct Row<'a> {
    /// For each visible block, a bit for each AC coefficient that is not zero, in zigzag order.
    pub nonzero: &'a mut [u64],
    /// The columns whose coefficients are kept, and their blocks.
    pub kept: Range<usize>,
    pub blocks: &'a mut [Block],
}

impl Strip {
    /// Starts on a `row` of MCUs, and keeps the coefficients of those in `columns`.
    pub fn reset(&mut self, header: &Header, component: usize, row: usize, columns: Range<usize>) {
        let [[widest, tallest], [h, v]] = [0, component].map(|at| header.components()[at].sampling);
        let across = (header.size.width * h).div_ceil(8 * widest);
        let down = (header.size.height * v).div_ceil(8 * tallest);
        (self.sampling, self.visible) = ([h, v], [across, v.min(down - row * v)]);
        self.kept = columns.start * h..columns.end * h;
        self.nonzero.clear();
        self.nonzero.resize(across * v, 0);
        self.blocks.clear();
        self.blocks.resize(self.kept.len() * v, Block::ZERO);
    }

    #[inline(always)]
    pub fn row(&mut self, y: usize) -> Row<'_> {
        let (across, kept) = (self.visible[0], self.kept.clone());
        let blocks = &mut self.blocks[y * kept.len()..][..kept.len()];
        Row { nonzero: &mut self.nonzero[y * across..][..across], kept, blocks }
    }

    /// The block at column `x` of row `y`, if it is kept.
    #[inline(always)]
    pub fn block(&mut self, x: usize, y: usize) -> Option<&mut Block> {
        self.kept.contains(&x).then(|| &mut self.blocks[y * self.kept.len() + x - self.kept.start])
    }
}
