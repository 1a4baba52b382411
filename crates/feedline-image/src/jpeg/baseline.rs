//! Decodes a region of a baseline JPEG.
//!
//! Blocks before and beside the region are parsed but not reconstructed, restart intervals that miss it
//! are not even parsed, and decoding stops at its last block.

use std::ops::Range;

use super::bits::{Bits, Scan};
use super::colour::{ColourConverter, Plane};
use super::header::{Header, damaged};
use super::huffman::{Invalid, Table, read_block};
use super::idct::{self, Block, Quantiser, ZIGZAG_TO_BLOCK};
use crate::buffer::PixelBuffer;
use crate::canvas::Canvas;
use crate::error::ImageError;
use crate::geometry::Rect;
use crate::mode::Mode;
use crate::simd::accelerated;

// The values of `KEEP`: a block is skipped, reconstructed in full, or reconstructed at a reduced size.
const NOTHING: u8 = 0;
const WHOLE: u8 = 1;
const REDUCED: u8 = 2;

/// The decoder's buffers and tables, which are reused from picture to picture.
#[derive(Default)]
pub(crate) struct BaselineDecoder {
    scan: Scan,
    /// Each component's DC and AC Huffman tables.
    tables: Box<[[Table; 2]; 3]>,
    planes: [PixelBuffer; 3],
    colour: ColourConverter,
}

/// The picture's grid of MCUs (minimum coded units), and the columns and rows of it that a region needs.
struct Grid {
    across: usize,
    total: usize,
    columns: Range<usize>,
    rows: Range<usize>,
}

impl Grid {
    fn new(header: &Header, factor: usize, region: Rect) -> Self {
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

    /// The first run of needed units at or after `unit`.
    fn next_run(&self, unit: usize) -> Option<Range<usize>> {
        let row =
            (unit / self.across + usize::from(unit % self.across >= self.columns.end)).max(self.rows.start);
        let start = row * self.across;
        (row < self.rows.end).then(|| (start + self.columns.start).max(unit)..start + self.columns.end)
    }
}

/// One component, while it is being decoded.
struct Channel<'a> {
    dc: &'a Table,
    ac: &'a Table,
    quantiser: Quantiser,
    sampling: [usize; 2],
    samples: &'a mut [u8],
    /// The width and height of a reconstructed block: 8, or less at a reduced size.
    side: usize,
    stride: usize,
    /// The previous block's DC coefficient, which the next is coded relative to.
    predictor: i16,
}

impl BaselineDecoder {
    /// Decodes `region` of the picture, scaled down by `factor` (1, 2, 4 or 8), into `out`.
    ///
    /// [`Header::is_baseline`] must hold. `region` is in the coordinates of the scaled picture.
    pub fn decode(
        &mut self,
        header: &Header,
        factor: usize,
        region: Rect,
        mode: Mode,
        out: &mut Canvas,
    ) -> Result<(), ImageError> {
        let components = header.components();
        let (grid, side) = (Grid::new(header, factor, region), 8 / factor);
        // As in libjpeg, 4:2:0 chroma is reduced half as much as luma, and then needs no upsampling.
        let keeps_chroma = factor > 1 && components.len() > 1 && components[0].sampling == [2, 2];
        let sides = [side, side << u8::from(keeps_chroma), side << u8::from(keeps_chroma)];
        self.scan.load(&header.bytes[header.scan..]);
        if self.scan.has_misplaced_restart {
            return Err(damaged("a restart marker is missing"));
        }

        // Components that share tables use one copy, which saves space in the CPU cache.
        let owner = |at: usize| {
            let tables = |at: usize| (components[at].dc_table, components[at].ac_table);
            (0..at).find(|&earlier| tables(earlier) == tables(at)).unwrap_or(at)
        };
        for (at, component) in components.iter().enumerate().filter(|&(at, _)| owner(at) == at) {
            let [dc, ac] = &mut self.tables[at];
            let loaded = dc.load(component.dc_table, false).and_then(|()| ac.load(component.ac_table, true));
            loaded.map_err(|Invalid| damaged("a Huffman table is not valid"))?;
        }

        let sampling = |at: usize| components.get(at).map_or([0, 0], |component| component.sampling);
        let stride = |at: usize| grid.columns.len() * sampling(at)[0] * sides[at];
        let len = |at: usize| stride(at) * grid.rows.len() * sampling(at)[1] * sides[at];
        let [luma, blue, red] = &mut self.planes;
        let planes = [(0, luma.take(len(0))?), (1, blue.take(len(1))?), (2, red.take(len(2))?)];
        let mut channels = planes.map(|(at, samples)| {
            let (sampling, side, stride) = (sampling(at), sides[at], stride(at));
            let at = at.min(components.len() - 1);
            let [dc, ac] = &self.tables[owner(at)];
            Channel {
                dc,
                ac,
                quantiser: quantiser(components[at].quantiser),
                sampling,
                samples,
                side,
                stride,
                predictor: 0,
            }
        });
        let read = if factor == 1 { read_scan::<WHOLE> } else { read_scan::<REDUCED> };
        read(&self.scan, header.restart_interval, &grid, &mut channels[..components.len()]).map_err(
            |Invalid| match self.scan.closed {
                true => damaged("its picture data is not valid"),
                false => ImageError::JpegTruncated(header.bytes.len()),
            },
        )?;

        let planes = channels.map(|Channel { samples, side, stride, sampling: [h, v], .. }| Plane {
            samples,
            stride,
            left: grid.columns.start * h * side,
            top: grid.rows.start * v * side,
        });
        self.colour.convert(
            &planes[..components.len()],
            if keeps_chroma { [1, 1] } else { components[0].sampling },
            header.size.reduced(factor),
            region,
            mode,
            out,
        );
        Ok(())
    }
}

/// Reorders a stored quantisation table to match the layout of a [`Block`].
fn quantiser(table: &[u8]) -> Quantiser {
    let mut values = [0; 64];
    for (&place, value) in ZIGZAG_TO_BLOCK.iter().zip(table.chunks_exact(table.len() / 64)) {
        values[usize::from(place)] = value.iter().fold(0, |sum: i16, &byte| sum << 8 | i16::from(byte));
    }
    values
}

/// Reconstructs the units that `grid` needs, and parses as few of the others as possible.
fn read_scan<const KEEP: u8>(
    scan: &Scan,
    restart_interval: usize,
    grid: &Grid,
    channels: &mut [Channel],
) -> Result<(), Invalid> {
    let interval = if restart_interval == 0 { grid.total } else { restart_interval };
    for (number, start) in (0..grid.total).step_by(interval).enumerate() {
        let end = (start + interval).min(grid.total);
        let bytes = scan.interval(number).ok_or(Invalid)?;
        let mut bits = scan.bits_from(bytes.start);
        channels.iter_mut().for_each(|channel| channel.predictor = 0);

        let mut unit = start;
        while let Some(run) = grid.next_run(unit).filter(|run| run.start < end) {
            read_units::<NOTHING>(&mut bits, channels, 0, 0..run.start - unit)?;
            unit = run.end.min(end);
            let (row, column) =
                (run.start / grid.across - grid.rows.start, run.start % grid.across - grid.columns.start);
            read_units::<KEEP>(&mut bits, channels, row, column..column + unit - run.start)?;
            if !bits.is_within(bytes.end) {
                return Err(Invalid);
            }
        }
        // A file with no end marker may be truncated. Read it to the end, so that the error does not depend
        // on the crop.
        if !scan.closed && end == grid.total {
            read_units::<NOTHING>(&mut bits, channels, 0, unit..end)?;
            if !bits.is_within(bytes.end) {
                return Err(Invalid);
            }
        }
    }
    Ok(())
}

/// Reads one unit for each of `columns`. Unless `KEEP` is `NOTHING`, writes its samples at that column of `row`.
fn read_units<const KEEP: u8>(
    reader: &mut Bits,
    channels: &mut [Channel],
    row: usize,
    columns: Range<usize>,
) -> Result<(), Invalid> {
    accelerated(
        #[inline(always)]
        || {
            // A local copy stays in registers.
            let mut bits = *reader;
            let mut block = Block([0; 128]);
            for column in columns {
                for channel in channels.iter_mut() {
                    let [h, v] = channel.sampling;
                    for part in 0..h * v {
                        let Channel { dc, ac, quantiser, samples, side, stride, predictor, .. } = channel;
                        let side = if KEEP == REDUCED { *side } else { 8 };
                        match KEEP == NOTHING || side == 1 {
                            true => read_block::<false>(&mut bits, dc, ac, predictor, &mut block)?,
                            false => read_block::<true>(&mut bits, dc, ac, predictor, &mut block)?,
                        }
                        if KEEP != NOTHING {
                            // `h` is 1 or 2, so a mask and a shift replace the division.
                            let (x, y) = (column * h + (part & (h - 1)), row * v + (part >> (h - 1)));
                            let corner = &mut samples[(y * *stride + x) * side..];
                            match side {
                                1 => corner[0] = idct::mean(*predictor, quantiser),
                                2 => idct::reduced::<2>(&mut block, quantiser, corner, *stride),
                                4 => idct::reduced::<4>(&mut block, quantiser, corner, *stride),
                                _ => idct::inverse(&mut block, quantiser, corner, *stride),
                            }
                        }
                    }
                }
            }
            *reader = bits;
            Ok(())
        },
    )
}
