//! The fixed-point weights of one pass.
//!
//! A *tap* is one input pixel's part in an output pixel. Every loop here runs over the outputs, for one tap at
//! a time, so that the compiler vectorises it.

use super::kernel::{self, Kernel};
use crate::buffer::{AlignedBuffer, grown};
use crate::simd::accelerated;

/// The outputs are padded to a multiple of this, the most that a vector holds, by repeating the last.
const GROUP: usize = 16;

/// One direction of a resize: the span of `length` pixels from `offset`, out of `inputs`, becomes `outputs`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub inputs: usize,
    pub offset: f64,
    pub length: f64,
    pub outputs: usize,
}

#[derive(Default)]
pub(super) struct Weights {
    /// For each padded output, the input of its first tap.
    pub starts: Vec<u32>,
    /// For each padded output, the number of its taps. They all lie inside the input.
    pub taps: Vec<u32>,
    /// Half the largest number of taps, rounded up.
    pub pairs: usize,
    /// The number of bits after the binary point.
    pub precision: u32,
    table: AlignedBuffer<u32>,
    /// Working memory for the weights before they are rounded.
    floats: Vec<f64>,
}

impl Weights {
    /// Two `i16` weights in each item, at `pair * starts.len() + output`. Those beyond an output's taps are zero.
    pub fn table(&self) -> &[u32] {
        self.table.items()
    }

    /// With `antialias`, a reduction widens the kernel in proportion.
    pub fn compute(&mut self, axis: Axis, kernel: Kernel, antialias: bool) {
        let reach = kernel.reach();
        match kernel {
            Kernel::Box => self.compute_with(axis, reach, antialias, kernel::rectangle),
            Kernel::Triangle => self.compute_with(axis, reach, antialias, kernel::triangle),
            Kernel::CatmullRom => self.compute_with(axis, reach, antialias, kernel::catmull_rom),
            Kernel::SharpCubic => self.compute_with(axis, reach, antialias, kernel::sharp_cubic),
            Kernel::Hamming => self.compute_with(axis, reach, antialias, kernel::hamming),
            Kernel::Lanczos3 => self.compute_with(axis, reach, antialias, kernel::lanczos3),
            Kernel::Lanczos4 => self.compute_with(axis, reach, antialias, kernel::lanczos4),
        }
    }

    fn compute_with(&mut self, axis: Axis, reach: f64, antialias: bool, weight: impl Fn(f64) -> f64) {
        accelerated(
            #[inline(always)]
            || {
                let exact = self.weigh(axis, reach, antialias, weight);
                self.round(exact);
            },
        );
    }

    /// Finds the taps, and leaves their weights in `floats`, one tap after another. Returns where they lie.
    #[inline(always)]
    fn weigh(
        &mut self,
        axis: Axis,
        reach: f64,
        antialias: bool,
        weight: impl Fn(f64) -> f64,
    ) -> std::ops::Range<usize> {
        let padded = axis.outputs.next_multiple_of(GROUP);
        // The sum and the difference round, as they do in `fast_image_resize`.
        let step = (axis.offset + axis.length - axis.offset) / axis.outputs as f64;
        let widening = if antialias { step.max(1.0) } else { 1.0 };
        let (radius, narrowing) = (reach * widening, 1.0 / widening);
        let distance = |input: f64, centre: f64| (input - centre) * narrowing;

        self.starts.resize(padded, 0);
        self.taps.resize(padded, 0);
        let (starts, taps) = (&mut self.starts[..padded], &mut self.taps[..padded]);
        let centres = grown(&mut self.floats, padded);
        for at in 0..padded {
            let middle = axis.offset + (f64::from((at as i32).min(axis.outputs as i32 - 1)) + 0.5) * step;
            let centre = middle - 0.5;
            // Rounding outwards often takes in a pixel that has no weight.
            let spare = |input| {
                let x = distance(input, centre);
                if x.abs() >= reach && weight(x) == 0.0 { 1.0 } else { 0.0 }
            };
            let first = (middle - radius).floor().max(0.0);
            let last = (middle + radius).ceil().min(axis.inputs as f64) - 1.0;
            let (first, last) = (first + spare(first), last - spare(last));
            (starts[at], taps[at]) = (low_bits(first), low_bits((last - first + 1.0).max(0.0)));
            centres[at] = centre;
        }
        self.pairs = taps.iter().fold(1, |most, &taps| most.max(taps)).div_ceil(2) as usize;

        let floats = grown(&mut self.floats, (2 + 2 * self.pairs) * padded);
        let (centres, floats) = floats.split_at_mut(padded);
        let (sums, weights) = floats.split_at_mut(padded);
        sums.fill(0.0);
        for (tap, weights) in (0..).zip(weights.chunks_exact_mut(padded)) {
            for at in 0..padded {
                let x = distance(f64::from((starts[at] + tap) as i32), centres[at]);
                weights[at] = if tap < taps[at] { weight(x) } else { 0.0 };
                sums[at] += weights[at];
            }
        }
        for weights in weights.chunks_exact_mut(padded) {
            for (weight, &sum) in weights.iter_mut().zip(&*sums) {
                *weight /= if sum == 0.0 { 1.0 } else { sum };
            }
        }
        2 * padded..(2 + 2 * self.pairs) * padded
    }

    /// Fills the table from `floats[exact]`, with as many bits as the largest weight leaves room for.
    #[inline(always)]
    fn round(&mut self, exact: std::ops::Range<usize>) {
        let (weights, padded) = (&self.floats[exact], self.starts.len());
        // Positive floats are ordered as their bits are, and only the maximum of integers vectorises.
        let largest = weights.iter().fold(0, |most, weight| most.max(weight.to_bits() as i64));
        let overflows = |bits: u32| f64::from_bits(largest as u64) * f64::from(1 << bits) >= 32767.5;
        // With 21 bits, a sum of bytes still has room in 32 for overshoot and a sign.
        self.precision = (1..21).find(|bits| overflows(bits + 1)).unwrap_or(21);

        let one = f64::from(1 << self.precision);
        let fixed = |weight: f64| low_bits((weight * one).round());
        let table = self.table.take(self.pairs * padded);
        for (pairs, weights) in table.chunks_exact_mut(padded).zip(weights.chunks_exact(2 * padded)) {
            let (even, odd) = weights.split_at(padded);
            for ((pair, &even), &odd) in pairs.iter_mut().zip(even).zip(odd) {
                *pair = fixed(even) & 0xffff | fixed(odd) << 16;
            }
        }
    }
}

/// A whole number in two's complement. A cast would saturate, and so would not vectorise.
#[inline(always)]
fn low_bits(whole: f64) -> u32 {
    // From 2^52 to 2^53, the last bit of a float is worth 1.
    (whole + (3u64 << 51) as f64).to_bits() as u32
}
