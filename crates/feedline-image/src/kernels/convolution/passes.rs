//! The vertical and the horizontal pass for one row, on any [`Vector`].
//!
//! Everything here is inlined into a function that enables the vector's instructions. A closure would be compiled
//! without them, so there are only plain loops.

#![allow(clippy::needless_range_loop)]

use super::vector::Vector;
use super::weights::Weights;

/// The bytes after the end of a row that a pass may read or write, since it works on whole vectors.
pub(super) const OVERRUN: usize = 128;

/// The work for one output row.
pub(super) struct Row<'a> {
    /// The row's number.
    pub y: usize,
    /// The source, from the first pixel of the input on. Its rows are `stride` bytes apart.
    pub source: &'a [u8],
    pub stride: usize,
    /// The input's width.
    pub width: usize,
    pub is_grey: bool,
    pub down: &'a Weights,
    pub across: &'a Weights,
    /// For each output, where its first two taps lie in its window. `None` if some taps lie outside theirs.
    pub picks: Option<&'a [u32]>,
    /// The row between the passes: a plane for each channel, `plane_len` bytes apart.
    pub planes: &'a mut [u8],
    pub plane_len: usize,
    pub out: &'a mut [u8],
}

impl Row<'_> {
    /// The room that a plane needs. Every output reads as many taps as the one that has most.
    pub fn plane_len(width: usize, across: &Weights) -> usize {
        (width + 2 * across.pairs + OVERRUN).next_multiple_of(64)
    }

    /// Fills `out`.
    ///
    /// # Safety
    /// The processor must have the instructions of `V`, and no start in `across` may be beyond `width`.
    #[inline(always)]
    pub unsafe fn run<V: Vector>(mut self) {
        let (depth, channels) = if self.is_grey { (1, 1) } else { (4, 3) };
        let (first, taps) = (self.down.starts[self.y] as usize, self.down.taps[self.y].max(1) as usize);
        assert!(self.source.len() >= (first + taps - 1) * self.stride + self.width * depth + OVERRUN);
        assert!(self.plane_len >= Self::plane_len(self.width, self.across));
        assert!(self.planes.len() >= channels * self.plane_len);
        assert!(self.out.len() >= self.across.starts.len() * depth + OVERRUN);
        assert!(self.picks.is_none_or(|picks| picks.len() == self.across.starts.len()));

        // SAFETY: the caller vouches for the instructions and the starts, and the sizes are checked above.
        unsafe {
            // The common numbers of pairs are spelt out, so that their loops are unrolled.
            match (self.is_grey, taps.div_ceil(2)) {
                (false, 1) => self.vertical::<V, 3>(first, taps, 1),
                (false, 2) => self.vertical::<V, 3>(first, taps, 2),
                (false, 3) => self.vertical::<V, 3>(first, taps, 3),
                (false, pairs) => self.vertical::<V, 3>(first, taps, pairs),
                (true, pairs) => self.vertical::<V, 1>(first, taps, pairs),
            }
            match (self.is_grey, self.picks, self.across.pairs) {
                (false, Some(picks), 1) => self.horizontal::<V, 3>(Some(picks), 1),
                (false, Some(picks), 2) => self.horizontal::<V, 3>(Some(picks), 2),
                (false, Some(picks), 3) => self.horizontal::<V, 3>(Some(picks), 3),
                (false, picks, pairs) => self.horizontal::<V, 3>(picks, pairs),
                (true, picks, pairs) => self.horizontal::<V, 1>(picks, pairs),
            }
        }
    }

    /// Blends `taps` rows of the source, from `first` on, into the planes.
    ///
    /// # Safety
    /// As for [`Self::run`], after its checks.
    #[inline(always)]
    unsafe fn vertical<V: Vector, const CHANNELS: usize>(&mut self, first: usize, taps: usize, pairs: usize) {
        let Self { y, stride, plane_len, width, .. } = *self;
        let (table, padded) = (self.down.table(), self.down.starts.len());
        let (source, planes) = (self.source.as_ptr(), self.planes.as_mut_ptr());
        // SAFETY: no row after the last tap's is read, and no more than two vectors after a row's end.
        unsafe {
            let (half, bits) = (V::splat(1 << self.down.precision >> 1), V::splat(self.down.precision));
            for x in (0..width).step_by(if CHANNELS == 1 { 4 * V::LANES } else { 2 * V::LANES }) {
                // Four vectors of grey, or two each of red, green and blue.
                let mut sums = [half; 6];
                for pair in 0..pairs {
                    let weights = V::splat(*table.get_unchecked(pair * padded + y));
                    let upper = source.add((first + 2 * pair) * stride);
                    let lower = source.add((first + (2 * pair + 1).min(taps - 1)) * stride);
                    if CHANNELS == 1 {
                        let values = V::load(upper.add(x)).pair_bytes(V::load(lower.add(x)));
                        for part in 0..4 {
                            sums[part] = sums[part].add_products(values[part], weights);
                        }
                        continue;
                    }
                    for part in 0..2 {
                        let at = 4 * (x + part * V::LANES);
                        let values = V::load(upper.add(at)).pair_channels(V::load(lower.add(at)));
                        for channel in 0..3 {
                            let sum = &mut sums[2 * channel + part];
                            *sum = sum.add_products(values[channel], weights);
                        }
                    }
                }
                for sum in &mut sums {
                    *sum = sum.shift(bits);
                }
                let ([a, b, c, d, e, f], to) = (sums, planes.add(x));
                if CHANNELS == 1 {
                    V::narrow([a, b, c, d]).store(to);
                } else {
                    let red_and_green = V::narrow([a, b, c, d]).concatenate();
                    red_and_green.store_low_half(to);
                    red_and_green.high_half().store_low_half(to.add(plane_len));
                    V::narrow([e, f, e, f]).concatenate().store_low_half(to.add(2 * plane_len));
                }
            }
        }
    }

    /// Blends the columns of the planes into `out`.
    ///
    /// # Safety
    /// As for [`Self::run`], after its checks.
    #[inline(always)]
    unsafe fn horizontal<V: Vector, const CHANNELS: usize>(&mut self, picks: Option<&[u32]>, pairs: usize) {
        let (table, starts) = (self.across.table().as_ptr(), &self.across.starts[..]);
        let padded = starts.len();
        let (planes, plane_len, out) = (self.planes.as_ptr(), self.plane_len, self.out.as_mut_ptr());
        // SAFETY: the starts, the picks and each pair's weights are padded alike, to whole vectors. A plane has
        // room for a vector after the last tap of any start.
        unsafe {
            let (half, bits) = (V::splat(1 << self.across.precision >> 1), V::splat(self.across.precision));
            for x in (0..padded).step_by(V::LANES) {
                let mut sums = [half; CHANNELS];
                let mut done = 0;
                while done < pairs {
                    // Windows serve two pairs at a time, and gathering serves four.
                    let step = if picks.is_some() { 2 } else { 4 };
                    for channel in 0..CHANNELS {
                        let (plane, starts) =
                            (planes.add(channel * plane_len + 2 * done), starts.as_ptr().add(x));
                        let values = if let Some(picks) = picks {
                            let (windows, picks) =
                                (V::load_windows(plane, starts), V::load(picks.as_ptr().add(x).cast()));
                            let (near, far) =
                                (windows.pick(picks), windows.pick(picks.add(V::splat(0x0002_0002))));
                            [near, far, near, far]
                        } else {
                            let [near, far] = V::gather(plane, starts);
                            let ([a, b], [c, d]) = (near.widen(), far.widen());
                            [a, b, c, d]
                        };
                        for pair in 0..4 {
                            if pair < step && done + pair < pairs {
                                let weights = V::load(table.add((done + pair) * padded + x).cast());
                                sums[channel] = sums[channel].add_products(values[pair], weights);
                            }
                        }
                    }
                    done += step;
                }
                let mut parts = [V::splat(255); 4];
                for channel in 0..CHANNELS {
                    parts[channel] = sums[channel].shift(bits);
                }
                match CHANNELS {
                    1 => V::narrow(parts).concatenate().store_low_half(out.add(x)),
                    _ => V::narrow(parts).interleave().store(out.add(4 * x)),
                }
            }
        }
    }
}
