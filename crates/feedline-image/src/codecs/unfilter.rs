//! Undoes PNG's row filters, sixteen rows at once.
//!
//! A filter predicts each pixel from those to its left, above it and above left, so one row can only be
//! undone a pixel at a time. But if each row lags one pixel behind the row above, a pixel from every row is
//! ready at each step. The rows are stored skewed like that, so that a step is plain SIMD arithmetic.

use crate::simd::accelerated;

pub(super) const ROWS: usize = 16;
/// The filters, by their numbers. Number 0 predicts zero.
const SUB: u8 = 1;
const UP: u8 = 2;
const AVERAGE: u8 = 3;
pub(super) const PAETH: u8 = 4;

/// A pixel of the row above the strip, and then one of each row. Pixel `x` of lane `n` is in diagonal `x + n + 1`.
type Diagonal = [[u8; 4]; 1 + ROWS];

/// The left part of a strip of rows, as RGBA.
#[derive(Default)]
pub(super) struct Unfilter {
    diagonals: Vec<Diagonal>,
    width: usize,
}

impl Unfilter {
    /// Starts on a picture, of which the first `width` columns are wanted.
    pub fn reset(&mut self, width: usize) {
        self.width = width;
        self.diagonals.clear();
        self.diagonals.resize(width + ROWS + 1, [[0; 4]; 1 + ROWS]);
    }

    /// Takes the next strip. Each row has its filter's number and then pixels of 3 or 4 `channels`.
    pub fn push<'a>(&mut self, rows: impl Iterator<Item = &'a [u8]>, channels: usize) {
        let (diagonals, width) = (&mut self.diagonals[..], self.width);
        for x in 0..width {
            diagonals[x + 1][0] = diagonals[x + ROWS + 1][ROWS];
        }
        let mut filters = [[0; 4]; ROWS];
        for (lane, row) in (1..=ROWS).zip(rows) {
            filters[lane - 1] = [row[0]; 4];
            let targets = diagonals[lane + 1..][..width].iter_mut().map(|diagonal| &mut diagonal[lane]);
            if channels == 4 {
                targets.zip(row[1..].as_chunks().0).for_each(|(target, pixel)| *target = *pixel);
            } else {
                // Loading the byte before each pixel too, and shifting it out, is faster than loading three.
                for (target, bytes) in targets.zip(row.windows(4).step_by(3)) {
                    *target = (u32::from_le_bytes(bytemuck::pod_read_unaligned(bytes)) >> 8).to_le_bytes();
                }
            }
        }
        accelerated(
            #[inline(always)]
            || sweep(diagonals, bytemuck::cast(filters)),
        );
    }

    /// The pixels of one of the strip's rows, from column `x` on. The alpha of an RGB picture is zero.
    pub fn row(&self, row: usize, x: usize) -> impl Iterator<Item = [u8; 4]> {
        assert!(row < ROWS);
        self.diagonals[x + row + 2..].iter().map(move |diagonal| diagonal[row + 1])
    }
}

#[inline(always)]
fn sweep(diagonals: &mut [Diagonal], filters: [u8; 4 * ROWS]) {
    // With zeros for the neighbours that a filter does not use, Paeth's predictor serves for all but the average.
    let mask = |users: &[u8]| filters.map(|filter| if users.contains(&filter) { 255 } else { 0 });
    let (uses_left, uses_above) = (mask(&[SUB, AVERAGE, PAETH]), mask(&[UP, AVERAGE, PAETH]));
    let (uses_corner, averages) = (mask(&[PAETH]), mask(&[AVERAGE]));
    let (mut left, mut corner) = ([0; 4 * ROWS], [0; 4 * ROWS]);
    for step in 2..diagonals.len() {
        let above: [u8; 4 * ROWS] = bytemuck::pod_read_unaligned(diagonals[step - 1][..ROWS].as_flattened());
        let bytes = diagonals[step][1..].as_flattened_mut();
        for at in 0..4 * ROWS {
            let (a, b, c) =
                (left[at] & uses_left[at], above[at] & uses_above[at], corner[at] & uses_corner[at]);
            let average = (a & b) + ((a ^ b) >> 1);
            left[at] = bytes[at].wrapping_add(average & averages[at] | paeth(a, b, c) & !averages[at]);
        }
        bytes.copy_from_slice(&left);
        corner = above;
    }
}

/// Whichever of the three is nearest to `left + above - corner`, worked out within eight bits.
#[inline(always)]
fn paeth(left: u8, above: u8, corner: u8) -> u8 {
    let (from_left, from_above) = (above.abs_diff(corner), left.abs_diff(corner));
    // The corner can be nearest only if it lies between the other two.
    let from_corner =
        if (left >= corner) == (above >= corner) { 255 } else { from_left.abs_diff(from_above) };
    let side = if from_left <= from_above { left } else { above };
    if from_left.min(from_above) <= from_corner { side } else { corner }
}

#[cfg(test)]
mod tests {
    #[test]
    fn paeth_agrees_with_its_definition() {
        for bits in 0..1u32 << 24 {
            let [a, b, c, _] = bits.to_le_bytes();
            let estimate = i32::from(a) + i32::from(b) - i32::from(c);
            let nearest = [a, b, c].into_iter().min_by_key(|&one| (estimate - i32::from(one)).abs());
            assert_eq!(Some(super::paeth(a, b, c)), nearest);
        }
    }
}
