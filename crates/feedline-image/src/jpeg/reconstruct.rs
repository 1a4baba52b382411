//! Turns blocks of coefficients into a region's pixels, by way of a plane of samples for each component.

use super::colour::{ColourConverter, Plane};
use super::grid::Grid;
use super::header::Header;
use super::idct::{self, Block, Quantiser, Target};
use crate::buffer::PixelBuffer;
use crate::canvas::Canvas;
use crate::error::ImageError;
use crate::geometry::{Rect, Size};
use crate::mode::Mode;

/// The memory for reconstructing pictures, which is reused from one to the next.
#[derive(Default)]
pub(super) struct Reconstructor {
    planes: [PixelBuffer; 3],
    colour: ColourConverter,
}

/// A region that is being reconstructed. Put in every block that [`Self::grid`] needs, and then finish it.
pub(super) struct Reconstruction<'a> {
    pub grid: Grid,
    channels: [Channel<'a>; 3],
    components: usize,
    colour: &'a mut ColourConverter,
    /// How many pixels, across and down, share a sample of the chroma planes.
    subsampling: [usize; 2],
    size: Size,
    region: Rect,
}

/// The samples of one component, for the needed units alone.
struct Channel<'a> {
    quantiser: Quantiser,
    sampling: [usize; 2],
    samples: &'a mut [u8],
    /// The width and height of a reconstructed block: 8, or less at a reduced size.
    side: usize,
    stride: usize,
}

impl Reconstructor {
    /// Starts on `region` of the picture scaled down by `factor` (1, 2, 4 or 8), in that picture's coordinates.
    ///
    /// The picture must be grey, or YCbCr with chroma at full or half size.
    pub fn start(
        &mut self,
        header: &Header,
        factor: usize,
        region: Rect,
    ) -> Result<Reconstruction<'_>, ImageError> {
        let (components, grid) = (header.components(), Grid::new(header, factor, region));
        // As in libjpeg, 4:2:0 chroma is reduced half as much as luma, and then needs no upsampling.
        let keeps_chroma = factor > 1 && components[0].sampling == [2, 2];
        let channel = |at: usize, plane| {
            let component = components.get(at).copied().unwrap_or_default();
            let (sampling @ [h, v], side) =
                (component.sampling, (8 / factor) << u8::from(keeps_chroma && at > 0));
            let stride = grid.columns.len() * h * side;
            let samples = PixelBuffer::take(plane, stride * grid.rows.len() * v * side)?;
            Ok::<_, ImageError>(Channel {
                quantiser: quantiser(component.quantiser),
                sampling,
                samples,
                side,
                stride,
            })
        };
        let [luma, blue, red] = &mut self.planes;
        Ok(Reconstruction {
            channels: [channel(0, luma)?, channel(1, blue)?, channel(2, red)?],
            grid,
            components: components.len(),
            colour: &mut self.colour,
            subsampling: if keeps_chroma { [1, 1] } else { components[0].sampling },
            size: header.size.reduced(factor),
            region,
        })
    }
}

/// Reads a stored quantisation table, whose values have one byte or two.
fn quantiser(table: &[u8]) -> Quantiser {
    match table.len() {
        64 => std::array::from_fn(|at| table[at].into()),
        128 => std::array::from_fn(|at| i16::from_be_bytes([table[2 * at], table[2 * at + 1]])),
        _ => [0; 64],
    }
}

impl Channel<'_> {
    /// Reconstructs `blocks` into block row `y`, from column `x` on.
    fn put<'b>(&mut self, blocks: impl Iterator<Item = &'b Block>, x: usize, y: usize) {
        let Self { side, stride, .. } = *self;
        let samples = &mut self.samples[(y * stride + x) * side..];
        idct::inverse(blocks, &self.quantiser, side, Target { samples, stride });
    }
}

impl Reconstruction<'_> {
    /// Puts in a run of needed units from one row, starting at `unit`. `blocks` are in a scan's interleaved order.
    pub fn put_units(&mut self, unit: usize, blocks: &[Block]) {
        let Grid { across, columns, rows, .. } = &self.grid;
        let (column, row) = (unit % across - columns.start, unit / across - rows.start);
        let per_unit: usize =
            self.channels.iter().map(|channel| channel.sampling[0] * channel.sampling[1]).sum();
        let (units, mut first) = (blocks.len() / per_unit, 0);
        for channel in &mut self.channels {
            let [h, v] = channel.sampling;
            for y in 0..v {
                // `h` is 1 or 2, so a shift and a mask replace the division.
                let line = (0..units * h).map(|x| &blocks[first + (x >> (h - 1)) * per_unit + (x & (h - 1))]);
                channel.put(line, column * h, row * v + y);
                first += h;
            }
        }
    }

    /// Puts in the needed blocks of one row of a component. `y` counts rows of blocks from the first needed one.
    pub fn put_row(&mut self, component: usize, y: usize, blocks: &[Block]) {
        self.channels[component].put(blocks.iter(), 0, y);
    }

    /// Upsamples the chroma, and converts the region's colours into `out`.
    pub fn finish(self, mode: Mode, out: &mut Canvas) {
        let planes = self.channels.map(|Channel { samples, side, stride, sampling: [h, v], .. }| Plane {
            samples,
            stride,
            left: self.grid.columns.start * h * side,
            top: self.grid.rows.start * v * side,
        });
        self.colour.convert(&planes[..self.components], self.subsampling, self.size, self.region, mode, out);
    }
}
