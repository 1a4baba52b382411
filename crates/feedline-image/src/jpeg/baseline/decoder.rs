//! Chooses the entry points for a region, and shares the reading from them among the lanes.

use std::ops::Range;

use super::cut::read_cut_scan;
use super::lanes::{self, CAPACITY, LANES, Lane, SLACK};
use super::learnt::{EntryPoints, Learnt};
use super::survey::{Coded, EntryPoint, Surveyor};
use super::tables::Tables;
use crate::canvas::Canvas;
use crate::error::ImageError;
use crate::geometry::Rect;
use crate::jpeg::bits::Scan;
use crate::jpeg::grid::Grid;
use crate::jpeg::header::{Header, damaged};
use crate::jpeg::huffman::Invalid;
use crate::jpeg::idct::Block;
use crate::jpeg::reconstruct::{Reconstruction, Reconstructor};
use crate::mode::Mode;
use crate::tolerance::Tolerance;

/// A scan with fewer bits than this is read straight through, since a survey would cost more than it saves.
const MIN_SURVEYED: usize = 8 * 2048;

/// The decoder's buffers and tables, which are reused from picture to picture.
#[derive(Default)]
pub(crate) struct BaselineDecoder {
    scan: Scan,
    tables: Box<Tables>,
    surveyor: Surveyor,
    points: Vec<EntryPoint>,
    readers: [Reader; LANES],
    reconstructor: Reconstructor,
}

/// Units that are read in one sequence.
#[derive(Clone, Default)]
struct Stretch {
    /// The next unit to read.
    next: EntryPoint,
    end: usize,
    /// The bit by which the units must have ended.
    limit: usize,
}

/// A lane, and the stretch that it is reading.
#[derive(Default)]
struct Reader {
    lane: Lane<Block>,
    stretch: Stretch,
}

impl AsMut<Lane<Block>> for Reader {
    fn as_mut(&mut self) -> &mut Lane<Block> {
        &mut self.lane
    }
}

impl BaselineDecoder {
    /// Decodes `region` of the picture, scaled down by `factor` (1, 2, 4 or 8), into `out`.
    ///
    /// [`Header::is_baseline`] must hold. `region` is in the coordinates of the scaled picture.
    pub fn decode(
        &mut self,
        header: &Header,
        (factor, tolerance): (usize, Tolerance),
        region: Rect,
        mode: Mode,
        learnt: Option<&mut EntryPoints>,
        out: &mut Canvas,
    ) -> Result<(), ImageError> {
        let Self { scan, tables, surveyor, points, readers, reconstructor } = self;
        scan.load(&header.bytes[header.scan..]);
        if scan.has_misplaced_restart {
            return Err(damaged("a restart marker is missing"));
        }
        tables.load(header).map_err(|Invalid| damaged("a Huffman table is not valid"))?;
        let mut picture = reconstructor.start(header, factor, region)?;
        scan.pad(SLACK);
        let (scan, grid) = (&*scan, picture.grid.clone());

        let interval = if header.restart_interval == 0 { grid.total } else { header.restart_interval };
        let bits_of =
            |unit: usize| scan.interval(unit / interval).map(|bytes| 8 * bytes.start..8 * bytes.end);
        let read = || {
            let bits = bits_of(grid.total - 1).ok_or(Invalid)?.end;
            let coded = Coded { tables, data: scan.padded(), bits, units: grid.total };
            points.clear();
            if interval >= grid.total && bits >= MIN_SURVEYED {
                let learnt = learnt.and_then(|learnt| learnt.of(header.bytes, grid.total));
                find_points(coded, &grid, surveyor, learnt, points)?;
            } else {
                let restart = |unit| Some(EntryPoint { unit, bit: bits_of(unit)?.start, predictors: [0; 3] });
                points.extend((0..grid.total).step_by(interval).map_while(restart));
            }
            let ends = points.iter().skip(1).map(|point| point.unit).chain([grid.total]);
            let stretches = points.iter().zip(ends).filter_map(|(&next, end)| {
                let end = last_to_read(&grid, next.unit..end, scan.closed)?;
                Some(Stretch { next, end, limit: bits_of(next.unit)?.end })
            });
            read_stretches(coded, stretches, readers, &mut picture)
        };
        let may_end_early = tolerance.allows_early_end(scan.closed, header.size.area());
        let outcome = match read() {
            Err(Invalid) if may_end_early => read_cut_scan(scan, tables, interval, &mut picture),
            outcome => outcome,
        };
        outcome.map_err(|Invalid| match scan.closed {
            true => damaged("its picture data is not valid"),
            false => ImageError::JpegTruncated(header.bytes.len()),
        })?;
        picture.finish(mode, out);
        Ok(())
    }
}

/// Adds to `points` one at or shortly before each row of the needed units. It surveys only beyond the `learnt` points.
fn find_points(
    coded: Coded,
    grid: &Grid,
    surveyor: &mut Surveyor,
    mut learnt: Option<Learnt>,
    points: &mut Vec<EntryPoint>,
) -> Result<(), Invalid> {
    let starts = || grid.runs(0..grid.total).map(|run| run.start);
    let known = learnt.as_ref().map_or(0, Learnt::next_unit);
    let from = learnt.as_ref().map(|learnt| learnt.before(known)).unwrap_or_default();
    let mut survey = surveyor.start(coded, from, starts().next_back().unwrap_or(0));
    for start in starts() {
        while let Some(learnt) = learnt.as_mut().filter(|learnt| learnt.next_unit() <= start) {
            learnt.push(survey.advance_to(learnt.next_unit())?);
        }
        points.push(match &learnt {
            Some(learnt) if start < known => learnt.before(start),
            _ => survey.advance_to(start)?,
        });
    }
    points.dedup();
    Ok(())
}

/// The unit before which the reading of `units` can stop, unless none of them has to be read.
fn last_to_read(grid: &Grid, units: Range<usize>, is_closed: bool) -> Option<usize> {
    // A file with no end marker may be truncated. Read it to the end, so that the error does not depend on the crop.
    match !is_closed && units.end == grid.total {
        true => Some(units.end),
        false => grid.runs(units).next_back().map(|run| run.end),
    }
}

/// Reads `stretches`, and puts the units that `picture` needs into it.
fn read_stretches(
    coded: Coded,
    mut stretches: impl Iterator<Item = Stretch>,
    readers: &mut [Reader],
    picture: &mut Reconstruction,
) -> Result<(), Invalid> {
    let unit = coded.tables.unit.as_slice();
    let mut active = 0;
    for (reader, stretch) in readers.iter_mut().zip(&mut stretches) {
        reader.start(stretch, unit.len());
        active += 1;
    }
    while active > 0 {
        let stopped = lanes::read(coded.tables, coded.data, &mut readers[..active]);
        let reader = &mut readers[stopped];
        match reader.deliver(unit, picture)?.or_else(|| stretches.next()) {
            Some(stretch) => reader.start(stretch, unit.len()),
            None => {
                active -= 1;
                readers.swap(stopped, active);
            }
        }
    }
    Ok(())
}

impl Reader {
    fn start(&mut self, stretch: Stretch, per_unit: usize) {
        self.lane.start(stretch.next.bit, CAPACITY.min((stretch.end - stretch.next.unit) * per_unit));
        self.stretch = stretch;
    }

    /// Puts what the stopped lane has read into `picture`. Returns the rest of the stretch, if there is any.
    fn deliver(
        &mut self,
        unit: &[(usize, usize)],
        picture: &mut Reconstruction,
    ) -> Result<Option<Stretch>, Invalid> {
        let Stretch { next: EntryPoint { unit: first, mut predictors, .. }, end, limit } = self.stretch;
        let bit = self.lane.bit;
        if self.lane.has_failed || bit > limit {
            return Err(Invalid);
        }
        let blocks = self.lane.records();
        for blocks in blocks.chunks_exact_mut(unit.len()) {
            for (block, &(component, _)) in blocks.iter_mut().zip(unit) {
                predictors[component] = predictors[component].wrapping_add(block.0[0]);
                block.0[0] = predictors[component];
            }
        }
        let next = first + blocks.len() / unit.len();
        for run in picture.grid.clone().runs(first..next) {
            picture.put_units(
                run.start,
                &blocks[(run.start - first) * unit.len()..(run.end - first) * unit.len()],
            );
        }
        Ok((next < end).then_some(Stretch { next: EntryPoint { unit: next, bit, predictors }, end, limit }))
    }
}
