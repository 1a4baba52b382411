//! Reads one scan, a row of MCUs (minimum coded units) at a time.

use std::ops::Range;

use super::first;
use super::refine::{self, Ranks};
use super::script::ScanHeader;
use super::strip::{Row, Strip};
use crate::jpeg::bits::{Bits, Scan};
use crate::jpeg::huffman::{Code, Invalid};
use crate::jpeg::idct::Block;
use crate::simd::accelerated;

/// A scan, and how far it has been read.
pub(super) struct ScanReader<'a> {
    header: &'a ScanHeader<'a>,
    data: &'a Scan,
    /// A Huffman code for each of the scan's components.
    codes: &'a [Code],
    bits: Bits<'a>,
    /// The number of the next restart interval.
    interval: usize,
    /// The byte at which the present interval ends, and the units that are left in it.
    end: usize,
    units_left: usize,
    /// How many more blocks an end-of-band symbol has ended in advance.
    ended_blocks: u32,
    /// Each component's latest DC coefficient, which the next is coded relative to.
    predictors: [i16; 3],
}

impl<'a> ScanReader<'a> {
    pub fn new(header: &'a ScanHeader<'a>, data: &'a Scan, codes: &'a [Code]) -> Self {
        let bits = data.bits_from(0);
        Self {
            header,
            data,
            codes,
            bits,
            interval: 0,
            end: 0,
            units_left: 0,
            ended_blocks: 0,
            predictors: [0; 3],
        }
    }

    /// Adds the scan's next row of MCUs, of which there are `across`, to the components' `strips`.
    pub fn read_row(&mut self, strips: &mut [Strip], across: usize) -> Result<(), Invalid> {
        // In a scan of one component, a unit is a block. Otherwise it is an MCU.
        let [across, down] = match self.header.parts() {
            [part] => strips[part.component].visible,
            _ => [across, 1],
        };
        for y in 0..down {
            let mut x = 0;
            while x < across {
                if self.units_left == 0 {
                    self.restart()?;
                }
                let units = x..x + self.units_left.min(across - x);
                (x, self.units_left) = (units.end, self.units_left - units.len());
                let strip = &mut strips[self.header.parts()[0].component];
                match (self.header.band.first, self.header.is_refinement) {
                    (0, _) => self.read_dc(strips, units, y)?,
                    (_, false) => self.read_ac::<false>(strip.row(y), units)?,
                    (_, true) => self.read_ac::<true>(strip.row(y), units)?,
                }
                if !self.bits.is_within(self.end) {
                    return Err(Invalid);
                }
            }
        }
        Ok(())
    }

    fn restart(&mut self) -> Result<(), Invalid> {
        let bytes = self.data.interval(self.interval).ok_or(Invalid)?;
        (self.bits, self.end) = (self.data.bits_from(bytes.start), bytes.end);
        (self.interval, self.ended_blocks, self.predictors) = (self.interval + 1, 0, [0; 3]);
        self.units_left =
            if self.header.restart_interval == 0 { usize::MAX } else { self.header.restart_interval };
        Ok(())
    }

    fn read_dc(&mut self, strips: &mut [Strip], units: Range<usize>, top: usize) -> Result<(), Invalid> {
        let (parts, shift, mut bits) = (self.header.parts(), self.header.band.shift, self.bits);
        for unit in units {
            for ((part, code), predictor) in parts.iter().zip(self.codes).zip(&mut self.predictors) {
                let strip = &mut strips[part.component];
                let [h, v] = if parts.len() == 1 { [1, 1] } else { strip.sampling };
                for at in 0..h * v {
                    let value = if self.header.is_refinement {
                        bits.refill();
                        let bit = bits.word >> 63;
                        bits.consume(1);
                        bit as i16
                    } else {
                        *predictor = predictor.wrapping_add(first::read_dc(&mut bits, code)?);
                        *predictor
                    };
                    // `h` is 1 or 2, so a mask and a shift replace the division.
                    if let Some(block) = strip.block(unit * h + (at & (h - 1)), top + (at >> (h - 1))) {
                        block.0[0] |= value << shift;
                    }
                }
            }
        }
        self.bits = bits;
        Ok(())
    }

    fn read_ac<const REFINE: bool>(&mut self, row: Row, units: Range<usize>) -> Result<(), Invalid> {
        let Row { nonzero, kept, blocks } = row;
        // The units to the left of the kept columns, those in them, and those to the right.
        let [start, end] = [kept.start, kept.end].map(|x| x.clamp(units.start, units.end));
        self.read_blocks::<REFINE, false>(&mut nonzero[units.start..start], &mut [])?;
        if start < end {
            self.read_blocks::<REFINE, true>(&mut nonzero[start..end], &mut blocks[start - kept.start..])?;
        }
        self.read_blocks::<REFINE, false>(&mut nonzero[end..units.end], &mut [])
    }

    /// Reads a block of AC coefficients for each of `masks`. If `KEEP` is set, they go into `blocks`.
    fn read_blocks<const REFINE: bool, const KEEP: bool>(
        &mut self,
        masks: &mut [u64],
        blocks: &mut [Block],
    ) -> Result<(), Invalid> {
        accelerated(
            #[inline(always)]
            || {
                // Local copies stay in registers.
                let (mut bits, mut ended, band, code) =
                    (self.bits, self.ended_blocks, self.header.band, &self.codes[0]);
                let mut ranks = Ranks::new();
                for (at, mask) in masks.iter_mut().enumerate() {
                    let (block, mut nonzero) = (KEEP.then(|| &mut blocks[at]), *mask);
                    ended = match (ended, REFINE) {
                        (0, false) => first::read_ac(&mut bits, code, band, &mut nonzero, block)?,
                        (0, true) => {
                            refine::read_block(&mut bits, code, band, &mut ranks, &mut nonzero, block)?
                        }
                        (_, false) => ended - 1,
                        (_, true) => {
                            refine::read_corrections(&mut bits, band, nonzero, block);
                            ended - 1
                        }
                    };
                    *mask = nonzero;
                }
                (self.bits, self.ended_blocks) = (bits, ended);
                Ok(())
            },
        )
    }
}
