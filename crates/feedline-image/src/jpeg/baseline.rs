//! Decodes a region of a baseline JPEG.
//!
//! Blocks before and beside the region are parsed but not reconstructed, restart intervals that miss it
//! are not even parsed, and decoding stops at its last block.

use std::ops::Range;

use super::bits::{Bits, Scan};
use super::colour::{Colour, Plane};
use super::huffman::{Invalid, Table, read_block};
use super::idct::{self, Block, PLACE, Quantiser};
use super::{Header, damaged};
use crate::geometry::{Canvas, Rect};
use crate::simd::accelerated;
use crate::space::Space;
use crate::{ImageError, Mode};

#[derive(Default)]
pub(crate) struct Baseline {
    scan: Scan,
    /// DC and AC, for each component.
    tables: Box<[[Table; 2]; 3]>,
    planes: [Space; 3],
    colour: Colour,
}

/// The coding units that a region needs.
struct Grid {
    across: usize,
    total: usize,
    columns: Range<usize>,
    rows: Range<usize>,
}

impl Grid {
    fn new(header: &Header, region: Rect) -> Self {
        let [h, v] = header.components()[0].sampling;
        let units = |start: usize, len: usize, side: usize, sampling: usize| {
            // Upsampled chroma looks one sample to either side.
            let reach = sampling - 1;
            start.saturating_sub(reach) / (8 * sampling)
                ..(start + len + reach).min(side).div_ceil(8 * sampling)
        };
        let across = header.size.width.div_ceil(8 * h);
        Self {
            across,
            total: across * header.size.height.div_ceil(8 * v),
            columns: units(region.x, region.size.width, header.size.width, h),
            rows: units(region.y, region.size.height, header.size.height, v),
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
    stride: usize,
    level: i16,
}

impl Baseline {
    /// The header must be one for which [`Header::is_baseline`] holds.
    pub fn decode(
        &mut self,
        header: &Header,
        region: Rect,
        mode: Mode,
        out: &mut Canvas,
    ) -> Result<(), ImageError> {
        let components = header.components();
        let grid = Grid::new(header, region);
        self.scan.load(&header.bytes[header.scan..]);
        if self.scan.disordered {
            return Err(damaged("a restart marker is missing"));
        }

        // Components that share tables use one copy, which leaves more of the processor's cache.
        let owner = |at: usize| {
            let tables = |at: usize| (components[at].dc_table, components[at].ac_table);
            (0..at).find(|&earlier| tables(earlier) == tables(at)).unwrap_or(at)
        };
        for (at, component) in components.iter().enumerate().filter(|&(at, _)| owner(at) == at) {
            let [dc, ac] = &mut self.tables[at];
            let loaded = dc.load(component.dc_table, false).and_then(|()| ac.load(component.ac_table, true));
            loaded.map_err(|Invalid| damaged("a Huffman table is not valid"))?;
        }

        let mut planes = self.planes.iter_mut();
        let mut channels = [0, 1, 2].map(|at| {
            let sampling = components.get(at).map_or([0, 0], |component| component.sampling);
            let stride = grid.columns.len() * sampling[0] * 8;
            let samples =
                planes.next().expect("three planes").take(stride * grid.rows.len() * sampling[1] * 8);
            let at = at.min(components.len() - 1);
            let [dc, ac] = &self.tables[owner(at)];
            Channel {
                dc,
                ac,
                quantiser: quantiser(components[at].quantiser),
                sampling,
                samples,
                stride,
                level: 0,
            }
        });
        read_scan(&self.scan, header.restart_interval, &grid, &mut channels[..components.len()]).map_err(
            |Invalid| match self.scan.closed {
                true => damaged("its picture data is not valid"),
                false => ImageError::JpegCut(header.bytes.len()),
            },
        )?;

        let planes = channels.map(|Channel { samples, stride, sampling: [h, v], .. }| Plane {
            samples,
            stride,
            left: grid.columns.start * h * 8,
            top: grid.rows.start * v * 8,
        });
        self.colour.convert(
            &planes[..components.len()],
            components[0].sampling,
            header.size,
            region,
            mode,
            out,
        );
        Ok(())
    }
}

fn quantiser(table: &[u8]) -> Quantiser {
    let mut values = [0; 64];
    for (&place, value) in PLACE.iter().zip(table.chunks_exact(table.len() / 64)) {
        values[usize::from(place)] = value.iter().fold(0, |sum: i16, &byte| sum << 8 | i16::from(byte));
    }
    values
}

fn read_scan(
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
        channels.iter_mut().for_each(|channel| channel.level = 0);

        let mut unit = start;
        while let Some(run) = grid.next_run(unit).filter(|run| run.start < end) {
            read_units::<false>(&mut bits, channels, 0, 0..run.start - unit)?;
            unit = run.end.min(end);
            let (row, column) =
                (run.start / grid.across - grid.rows.start, run.start % grid.across - grid.columns.start);
            read_units::<true>(&mut bits, channels, row, column..column + unit - run.start)?;
            if !bits.is_within(bytes.end) {
                return Err(Invalid);
            }
        }
        // A file with no end marker may be cut. Whether it is must not depend on the crop.
        if !scan.closed && end == grid.total {
            read_units::<false>(&mut bits, channels, 0, unit..end)?;
            if !bits.is_within(bytes.end) {
                return Err(Invalid);
            }
        }
    }
    Ok(())
}

/// Reads one unit for each of `columns`. With `KEEP` it goes to that column and `row` of the planes.
fn read_units<const KEEP: bool>(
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
                        read_block::<KEEP>(
                            &mut bits,
                            channel.dc,
                            channel.ac,
                            &mut channel.level,
                            &mut block,
                        )?;
                        if KEEP {
                            // `h` is 1 or 2.
                            let (x, y) = (column * h + (part & (h - 1)), row * v + (part >> (h - 1)));
                            let corner = &mut channel.samples[(y * channel.stride + x) * 8..];
                            idct::inverse(&mut block, &channel.quantiser, corner, channel.stride);
                        }
                    }
                }
            }
            *reader = bits;
            Ok(())
        },
    )
}
