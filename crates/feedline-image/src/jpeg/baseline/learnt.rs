//! Keeps evenly spaced entry points of a file, so that a later decoding of it needs no survey.

use super::survey::EntryPoint;

/// The points of a file take at most one part in this many of its size.
const DATA_PER_BYTE: usize = 40;

/// An [`EntryPoint`] whose unit follows from its place in the list.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed(2))]
struct Stored {
    bit: u32,
    predictors: [i16; 3],
}

/// What decoding a JPEG has taught about it: places at which decoding can start, from its top down to the lowest
/// crop so far. They never change the result. If the file is another than last time, they are forgotten.
#[derive(Debug, Default)]
pub struct EntryPoints {
    /// The length and the CRC of the file.
    file: (u32, u32),
    points: Vec<Stored>,
}

/// The [`EntryPoints`] of a file that is being decoded. The first is at its first unit.
pub(super) struct Learnt<'a> {
    points: &'a mut Vec<Stored>,
    /// The units from one point to the next.
    spacing: usize,
}

impl EntryPoints {
    /// The most memory that the points of files with `bytes` in all can take.
    pub fn memory_for(bytes: u64) -> u64 {
        bytes / DATA_PER_BYTE as u64
    }

    /// The points of `file`, whose scan has `units`. `None` if it is too small or too large to have any.
    pub(super) fn of(&mut self, file: &[u8], units: usize) -> Option<Learnt<'_>> {
        let len = u32::try_from(8 * file.len()).ok()? / 8;
        let most = Some(file.len() / DATA_PER_BYTE / size_of::<Stored>()).filter(|&most| most > 1)?;
        let (identity, spacing) = ((len, crc32fast::hash(file)), units.div_ceil(most));
        if self.file != identity {
            *self = Self { file: identity, points: Vec::with_capacity(units.div_ceil(spacing)) };
            self.points.push(Stored::default());
        }
        Some(Learnt { points: &mut self.points, spacing })
    }
}

impl Learnt<'_> {
    /// The unit of the first point that is not known yet.
    pub fn next_unit(&self) -> usize {
        self.points.len() * self.spacing
    }

    /// Adds the point at [`Self::next_unit`].
    pub fn push(&mut self, point: EntryPoint) {
        self.points.push(Stored { bit: point.bit as u32, predictors: point.predictors });
    }

    /// The last known point that is not after `unit`.
    pub fn before(&self, unit: usize) -> EntryPoint {
        let number = (unit / self.spacing).min(self.points.len() - 1);
        let Stored { bit, predictors } = self.points[number];
        EntryPoint { unit: number * self.spacing, bit: bit as usize, predictors }
    }
}
