//! Reads all the scans in step, a row of MCUs (minimum coded units) at a time.
//!
//! So only one row of coefficients exists at once, and it stays in the CPU cache however large the picture is.
//! Blocks outside the region are parsed, but only a mask of their nonzero coefficients is kept.

use super::reader::ScanReader;
use super::script::Script;
use super::strip::Strip;
use crate::canvas::Canvas;
use crate::error::ImageError;
use crate::geometry::Rect;
use crate::jpeg::bits::Scan;
use crate::jpeg::header::{cut_short, damaged};
use crate::jpeg::huffman::{Code, Invalid};
use crate::jpeg::reconstruct::Reconstructor;
use crate::mode::Mode;
use crate::tolerance::Tolerance;

/// The decoder's buffers and tables, which are reused from picture to picture.
#[derive(Default)]
pub(crate) struct ProgressiveDecoder {
    scans: Vec<LoadedScan>,
    strips: [Strip; 3],
    reconstructor: Reconstructor,
}

/// A scan's unstuffed data, and a Huffman code for each of its components.
#[derive(Default)]
struct LoadedScan {
    data: Scan,
    codes: [Code; 3],
}

impl ProgressiveDecoder {
    /// Decodes `region` of the picture into `out`.
    pub fn decode(
        &mut self,
        script: &Script,
        tolerance: Tolerance,
        region: Rect,
        mode: Mode,
        out: &mut Canvas,
    ) -> Result<(), ImageError> {
        self.scans.resize_with(script.scans.len(), LoadedScan::default);
        let mut readers = Vec::with_capacity(script.scans.len());
        for (header, LoadedScan { data, codes }) in script.scans.iter().zip(&mut self.scans) {
            data.load(header.data);
            if data.has_misplaced_restart {
                return Err(damaged("a restart marker is missing"));
            }
            for (part, code) in
                header.parts().iter().zip(&mut *codes).filter(|(part, _)| !part.table.is_empty())
            {
                code.fill(part.table).map_err(|Invalid| damaged("a Huffman table is not valid"))?;
            }
            readers.push(ScanReader::new(header, data, codes));
        }

        let mut picture = self.reconstructor.start(&script.header, 1, region)?;
        let (grid, strips) = (picture.grid.clone(), &mut self.strips[..script.header.components().len()]);
        // The rows below the region are parsed too. Damage inside the region often shows only there.
        for row in 0..grid.total / grid.across {
            let wanted = grid.rows.contains(&row).then(|| row - grid.rows.start);
            for (component, strip) in strips.iter_mut().enumerate() {
                strip.reset(&script.header, component, row, wanted.map_or(0..0, |_| grid.columns.clone()));
            }
            for (scan, reader) in (1..).zip(&mut readers) {
                reader.read_row(strips, grid.across).map_err(|Invalid| match scan == script.scans.len() {
                    true => cut_short("its last scan ends early or is not valid", tolerance),
                    false => damaged("its picture data is not valid"),
                })?;
            }
            let Some(row) = wanted else { continue };
            for (component, strip) in strips.iter_mut().enumerate() {
                let down = strip.sampling[1];
                (0..down).for_each(|y| picture.put_row(component, row * down + y, strip.row(y).blocks));
            }
        }
        picture.finish(mode, out);
        Ok(())
    }
}
