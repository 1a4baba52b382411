//! Compares the resize at every level with the scalar code of `fast_image_resize`.

use feedline_order::Rng;

use crate::canvas::Canvas;
use crate::geometry::{Rect, Size};
use crate::kernels::resample::{Filter, Interpolation, Resample, Resizer};
use crate::mode::Mode;
use crate::simd::Level;
use crate::simd::testing::{at_level, same_at_every_level};

const INTERPOLATIONS: [Interpolation; 5] = {
    use Interpolation::*;
    [Bilinear, Bicubic, Box, Hamming, Lanczos]
};

/// Random resizes that share their working memory, so that stale weights or pixels would show.
struct Trials {
    rng: Rng,
    resizer: Resizer,
    source: Canvas,
    out: Canvas,
}

impl Trials {
    fn new(seed: u64) -> Self {
        let (resizer, source, out) = Default::default();
        Self { rng: Rng::new(seed), resizer, source, out }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.rng.below(bound as u64) as usize
    }

    /// From 1 to `most`, with each order of magnitude as likely as the next.
    fn side(&mut self, most: usize) -> usize {
        self.rng.between(0.0, (most as f64 + 1.0).ln()).exp() as usize
    }

    /// The start and the length of a part of `side`, which is often the whole.
    fn span(&mut self, side: usize) -> (usize, usize) {
        let length = if self.below(2) == 0 { side } else { 1 + self.below(side) };
        (self.below(side - length + 1), length)
    }

    /// Checks one resize, with a random window, filter, depth and place in the canvas.
    fn check(&mut self, from: Size, to: Size) {
        let ((x, width), (y, height)) = (self.span(to.width), self.span(to.height));
        let filter = Filter { interpolation: INTERPOLATIONS[self.below(5)], antialias: self.below(3) > 0 };
        let resample = Resample { from, to, window: Rect { x, y, size: Size { width, height } }, filter };
        let (depth, margins) = ([1, 4][self.below(2)], [(); 4].map(|()| self.below(2) * self.below(9)));
        let rect = Rect { x: margins[0], y: margins[1], size: resample.input_rect().size };

        // Pure black and white make the sharper filters overshoot.
        let (size, is_harsh) = (rect.size.padded(margins), self.below(2) == 0);
        self.source.reserve(size).unwrap();
        for byte in self.source.reshape(size, depth) {
            *byte = if is_harsh { 255 * (self.rng.bits() & 1) as u8 } else { self.rng.bits() as u8 };
        }
        self.out.reserve(resample.window.size).unwrap();
        let mut resize = |resizer: &mut Resizer| {
            self.out.reshape(resample.window.size, depth).fill(7);
            resample.apply(resizer, &self.source, rect, Mode::Rgb, &mut self.out).unwrap();
            // The fourth byte of an RGB pixel means nothing.
            let pixels = self.out.bytes().chunks_exact(depth);
            pixels.flat_map(|pixel| pixel.iter().take(3).copied()).collect::<Vec<u8>>()
        };
        let scalar = at_level(Level::Portable, || resize(&mut Resizer::scalar()));
        assert!(same_at_every_level(|| resize(&mut self.resizer)) == scalar, "{resample:?} at depth {depth}");
    }
}

#[test]
fn random_sizes_give_the_same_pixels() {
    let mut trials = Trials::new(1);
    for _ in 0..3000 {
        let [from, to] = [(); 2].map(|()| Size { width: trials.side(400), height: trials.side(100) });
        trials.check(from, to);
    }
}

#[test]
fn photos_give_the_same_pixels() {
    let mut trials = Trials::new(2);
    for _ in 0..60 {
        let from = Size { width: 60 + trials.below(1100), height: 60 + trials.below(500) };
        trials.check(from, Size { width: 224, height: 224 });
    }
}

/// Whole ratios put taps exactly on a kernel's edges and zeros, and a ratio of four fills the windows.
#[test]
fn simple_ratios_give_the_same_pixels() {
    let mut trials = Trials::new(3);
    for _ in 0..2000 {
        let (width, height) = (trials.side(40), trials.side(8));
        let [from, to] =
            [(); 2].map(|()| Size { width: width * trials.side(9), height: height * trials.side(9) });
        trials.check(from, to);
    }
}

#[test]
fn extreme_ratios_give_the_same_pixels() {
    let mut trials = Trials::new(4);
    for long in [3_000, 20_000, 65_536, 70_000] {
        for _ in 0..3 {
            let strip = Size { width: long, height: trials.side(3) };
            let speck = Size { width: trials.side(20), height: trials.side(3) };
            for (from, to) in [(strip, speck), (speck, strip)] {
                trials.check(from, to);
                trials.check(from.transposed(), to.transposed());
            }
        }
    }
}
