//! Lists a progressive JPEG's scans, and checks that together they send every bit of every coefficient once.

use crate::error::ImageError;
use crate::jpeg::header::{END_OF_IMAGE, Header, START_OF_SCAN, Segments, Tables, damaged};

/// Encoders write about ten scans, and 192 at most. Each costs a pass over the picture, however short it is.
const MAX_SCANS: usize = 256;
/// The most low bits that a scan may leave out.
const MAX_SHIFT: u8 = 13;

/// The coefficients that a scan holds: the DC alone, or a run of AC coefficients in zigzag order.
#[derive(Clone, Copy)]
pub(super) struct Band {
    pub first: u32,
    pub last: u32,
    /// How many low bits are left for later scans.
    pub shift: u32,
}

impl Band {
    /// A bit for each coefficient in the band.
    #[inline(always)]
    pub fn mask(self) -> u64 {
        (u64::MAX << self.first) & (u64::MAX >> (63 - self.last))
    }
}

/// One component of a scan.
#[derive(Clone, Copy, Default)]
pub(super) struct Part<'a> {
    /// Its index in the frame.
    pub component: usize,
    /// Its Huffman table. A refinement of the DC has none.
    pub table: &'a [u8],
}

pub(super) struct ScanHeader<'a> {
    parts: [Part<'a>; 3],
    count: usize,
    pub band: Band,
    pub is_refinement: bool,
    pub restart_interval: usize,
    /// The rest of the file, from the start of the coded data.
    pub data: &'a [u8],
}

impl<'a> ScanHeader<'a> {
    pub fn parts(&self) -> &[Part<'a>] {
        &self.parts[..self.count]
    }
}

/// A progressive file's scans, in order, each with the tables that were in force at its start.
pub(crate) struct Script<'a> {
    pub(super) scans: Vec<ScanHeader<'a>>,
    /// The file's header, with the quantisation table that was in force at each component's first scan.
    pub(super) header: Header<'a>,
    /// For each component and coefficient, how many low bits are still to come. `None` before its first scan.
    missing: [[Option<u8>; 64]; 3],
}

impl<'a> Script<'a> {
    /// Reads the whole file's segments, and so fails if it is truncated.
    ///
    /// Returns `None` for a file that our decoder does not support: one that is not progressive, has a rare
    /// layout, breaks the rules for the order of scans, or leaves coefficients incomplete.
    pub fn read(header: &Header<'a>) -> Result<Option<Self>, ImageError> {
        if !header.progressive || !header.has_usual_sampling() {
            return Ok(None);
        }
        let mut script = Self { scans: Vec::new(), header: header.clone(), missing: [[None; 64]; 3] };
        let mut segments = Segments { bytes: header.bytes, at: 2 };
        let (mut tables, mut restart_interval) = (Tables::default(), 0);
        loop {
            match segments.next()? {
                (0xc4, content) => tables.add_huffman(content)?,
                (0xdb, content) => tables.add_quantisers(content)?,
                (0xdd, &[high, low]) => restart_interval = u16::from_be_bytes([high, low]).into(),
                (START_OF_SCAN, _) if script.scans.len() == MAX_SCANS => {
                    return Err(damaged(format!("it has more than {MAX_SCANS} scans")));
                }
                (START_OF_SCAN, content) => {
                    let data = &header.bytes[segments.at..];
                    if script.add_scan(&tables, content, restart_interval, data).is_none() {
                        return Ok(None);
                    }
                }
                (END_OF_IMAGE, _) => break,
                _ => {}
            }
        }
        let missing = script.missing[..header.components().len()].as_flattened();
        Ok(missing.iter().all(|&bits| bits == Some(0)).then_some(script))
    }

    /// Parses a scan's header. Returns `None` if it is not valid, or does not follow from the scans before it.
    fn add_scan(
        &mut self,
        tables: &Tables<'a>,
        content: &[u8],
        restart_interval: usize,
        data: &'a [u8],
    ) -> Option<()> {
        let &[count @ 1..=3, ref selectors @ .., first, last @ 0..64, shifts] = content else {
            return None;
        };
        let (count, earlier_shift, shift) = (usize::from(count), shifts >> 4, shifts & 15);
        let is_refinement = earlier_shift != 0;
        let is_valid = selectors.len() == 2 * count
            && if first == 0 { last == 0 } else { first <= last && count == 1 }
            && shift <= MAX_SHIFT
            && (!is_refinement || earlier_shift == shift + 1);
        is_valid.then_some(())?;

        let mut parts = [Part::default(); 3];
        for (part, &[id, selector]) in parts.iter_mut().zip(selectors.as_chunks().0) {
            let component = self.header.components().iter().position(|component| component.id == id)?;
            if self.missing[component] == [None; 64] {
                self.header.settle_quantiser(component, tables)?;
            }
            for missing in &mut self.missing[component][first.into()..=last.into()] {
                (missing.replace(shift) == is_refinement.then_some(earlier_shift)).then_some(())?;
            }
            let table = match (first, is_refinement) {
                (0, true) => &[],
                (0, false) => tables.dc(selector >> 4)?,
                _ => tables.ac(selector & 15)?,
            };
            *part = Part { component, table };
        }
        let band = Band { first: first.into(), last: last.into(), shift: shift.into() };
        self.scans.push(ScanHeader { parts, count, band, is_refinement, restart_interval, data });
        Some(())
    }
}
