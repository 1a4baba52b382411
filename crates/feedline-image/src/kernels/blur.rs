//! Blurs with a Gaussian, reflecting the picture at its edges.

use super::border::PaddingMode;
use super::enhance::to_level;
use crate::canvas::Canvas;
use crate::geometry::Rect;
use crate::simd::accelerated;

/// Beyond so many standard deviations, all the weights together would not change a level by a fiftieth.
const REACH: f64 = 4.0;
/// So many sums stay in registers while their taps are added.
const LANES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Blur {
    /// The kernel's width and height, which are odd.
    pub size: [u32; 2],
    pub sigma: f64,
}

/// The position that shows at `at` of an axis of `len`, which is mirrored about its end pixels.
fn reflected(at: isize, len: usize) -> usize {
    PaddingMode::Reflect.source(at, len).expect("only a constant border has no source")
}

/// Fills `out` with the weighted sums of `taps`, each of which is at least as long.
#[inline(always)]
fn convolve<T: Copy + Into<f32>>(taps: &[&[T]], weights: &[f32], out: &mut [f32]) {
    let (whole, rest) = out.as_chunks_mut::<LANES>();
    let done = whole.len() * LANES;
    for (start, sums) in (0..).step_by(LANES).zip(whole) {
        let mut total = [0.0; LANES];
        for (tap, &weight) in taps.iter().zip(weights) {
            let values = &tap[start..start + LANES];
            (0..LANES).for_each(|lane| total[lane] += values[lane].into() * weight);
        }
        *sums = total;
    }
    for (at, sum) in (done..).zip(rest) {
        *sum = taps.iter().zip(weights).fold(0.0, |sum, (tap, &weight)| sum + tap[at].into() * weight);
    }
}

impl Blur {
    fn weights(&self, size: u32) -> Vec<f32> {
        let radius = i64::from(size / 2).min((REACH * self.sigma).ceil() as i64);
        let heights = (-radius..=radius).map(|at| libm::exp(-0.5 * (at as f64 / self.sigma).powi(2)));
        let total: f64 = heights.clone().sum();
        heights.map(|height| (height / total) as f32).collect()
    }

    pub fn apply(&self, source: &Canvas, rect: Rect, out: &mut Canvas) {
        let ([across, down], depth) = (self.size.map(|size| self.weights(size)), source.depth);
        let (width, margin) = (rect.size.width, across.len() / 2);
        let (mut line, mut sums) = (vec![0.0; (width + 2 * margin) * depth], vec![0.0; width * depth]);
        let rows = out.reshape(rect.size, depth).chunks_exact_mut(width * depth);
        accelerated(
            #[inline(always)]
            || {
                for (top, row) in (-(down.len() as isize / 2)..).zip(rows) {
                    let above =
                        (top..).take(down.len()).map(|y| source.row(rect, reflected(y, rect.size.height)));
                    convolve(&above.collect::<Vec<_>>(), &down, &mut line[margin * depth..][..width * depth]);
                    for x in (0..margin).chain(margin + width..width + 2 * margin) {
                        let from = margin + reflected(x as isize - margin as isize, width);
                        line.copy_within(from * depth..(from + 1) * depth, x * depth);
                    }
                    let beside: Vec<_> = (0..across.len()).map(|x| &line[x * depth..]).collect();
                    convolve(&beside, &across, &mut sums);
                    for (level, sum) in row.iter_mut().zip(&sums) {
                        *level = to_level(sum + 0.5);
                    }
                }
            },
        );
    }
}
