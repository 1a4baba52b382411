//! Reads a scan whose data ends early, as libjpeg does: the last unit is filled up with zero bits, and the rest is grey.

use super::cursor::Record;
use super::lanes::{self, Lane};
use super::tables::Tables;
use crate::jpeg::bits::Scan;
use crate::jpeg::huffman::Invalid;
use crate::jpeg::idct::Block;
use crate::jpeg::reconstruct::Reconstruction;

/// Puts the units that `picture` needs into it. It fails if the data has any fault before its end.
///
/// `scan` must have been padded for the lanes, and has a restart marker after every `interval` units.
#[cold]
pub(super) fn read_cut_scan(
    scan: &Scan,
    tables: &Tables,
    interval: usize,
    picture: &mut Reconstruction,
) -> Result<(), Invalid> {
    let (grid, layout, mut lane) = (picture.grid.clone(), tables.unit.as_slice(), Lane::<Block>::default());
    let (mut bit, mut limit, mut predictors, mut has_ended) = (0, 0, [0i16; 3], false);
    let grey = vec![Block::EMPTY; layout.len()];
    for unit in 0..grid.runs(0..grid.total).next_back().map_or(0, |run| run.end) {
        if unit % interval == 0 {
            let bytes = scan.interval(unit / interval).unwrap_or(scan.end()..scan.end());
            (bit, limit, predictors) = (8 * bytes.start, 8 * bytes.end, [0; 3]);
        }
        let blocks = if has_ended {
            &grey[..]
        } else {
            lane.start(bit, layout.len());
            lanes::read(tables, scan.padded(), std::slice::from_mut(&mut lane));
            (bit, has_ended) = (lane.bit, lane.bit > limit);
            if (lane.has_failed && !has_ended) || (has_ended && limit < 8 * scan.end()) {
                return Err(Invalid);
            }
            for (block, &(component, _)) in lane.records().iter_mut().zip(layout) {
                predictors[component] = predictors[component].wrapping_add(block.0[0]);
                block.0[0] = predictors[component];
            }
            lane.records()
        };
        if grid.runs(unit..unit + 1).next().is_some() {
            picture.put_units(unit, blocks);
        }
    }
    Ok(())
}
