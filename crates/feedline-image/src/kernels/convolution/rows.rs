//! Prepares a resize, and then gives its rows in any order.

use super::kernel::Kernel;
use super::passes::{OVERRUN, Row};
#[cfg(target_arch = "x86_64")]
use super::vector::Vector;
use super::weights::{Axis, Weights};
use crate::buffer::AlignedBuffer;
use crate::canvas::Canvas;
use crate::geometry::Rect;
use crate::simd::{Level, level};

/// The longest side. It bounds the working memory, which grows with the sides and is kept, at about 15 MiB.
const MAX_SIDE: usize = 1 << 16;

const _: () = assert!(Canvas::SLACK >= OVERRUN);

/// The weights and the working memory of a resize, which are reused from picture to picture.
#[derive(Default)]
pub(crate) struct Convolution {
    across: Weights,
    down: Weights,
    picks: AlignedBuffer<u32>,
    planes: AlignedBuffer<u8>,
    out: AlignedBuffer<u8>,
    job: Option<Job>,
}

#[derive(Clone, Copy)]
struct Job {
    run: unsafe fn(Row),
    input: Rect,
    width: usize,
    has_picks: bool,
}

impl Convolution {
    /// Prepares to resize `input`. Returns `false` if the processor lacks the instructions, or a side is too long.
    pub fn prepare(
        &mut self,
        input: Rect,
        [across, down]: [Axis; 2],
        kernel: Kernel,
        antialias: bool,
    ) -> bool {
        self.job = None;
        let Some((run, window_outputs)) = passes_for(level()) else { return false };
        if [across.inputs, across.outputs, down.inputs, down.outputs].iter().any(|&side| side > MAX_SIDE) {
            return false;
        }
        self.across.compute(across, kernel, antialias);
        self.down.compute(down, kernel, antialias);
        let last_start = self.across.starts.iter().fold(0, |last, &start| last.max(start));
        assert!(last_start as usize <= input.size.width, "taps start inside the input");

        let has_picks = self.find_picks(window_outputs);
        self.planes.take(3 * Row::plane_len(input.size.width, &self.across));
        self.out.take(4 * self.across.starts.len() + OVERRUN);
        self.job = Some(Job { run, input, width: across.outputs, has_picks });
        true
    }

    /// Returns whether four taps of each output lie in its window, as they do up to a reduction by four.
    fn find_picks(&mut self, window_outputs: usize) -> bool {
        let (starts, mut farthest) = (&self.across.starts, 0);
        let picks = self.picks.take(starts.len());
        for (picks, starts) in picks.chunks_exact_mut(window_outputs).zip(starts.chunks_exact(window_outputs))
        {
            for (pick, start) in picks.iter_mut().zip(starts) {
                let place = start.wrapping_sub(starts[0]);
                *pick = u32::from_le_bytes([place as u8, 0x80, (place as u8).wrapping_add(1), 0x80]);
                farthest = place.max(farthest);
            }
        }
        farthest as usize <= 4 * window_outputs - 4
    }

    /// Computes row `y` of the prepared resize of `source`, at the same depth.
    pub fn row(&mut self, source: &Canvas, y: usize) -> &[u8] {
        let Job { run, input, width, has_picks } = self.job.expect("the resize has been prepared");
        let row = Row {
            y,
            source: source.onwards_from(input),
            stride: source.size.width * source.depth,
            width: input.size.width,
            is_grey: source.depth == 1,
            down: &self.down,
            across: &self.across,
            picks: has_picks.then(|| self.picks.items()),
            planes: self.planes.items_mut(),
            plane_len: Row::plane_len(input.size.width, &self.across),
            out: self.out.items_mut(),
        };
        // SAFETY: `prepare` chose the passes for this processor, and checked the starts.
        unsafe { run(row) };
        &self.out.items()[..width * source.depth]
    }
}

/// The passes of a level, and their [`Vector::WINDOW_OUTPUTS`].
fn passes_for(level: Level) -> Option<(unsafe fn(Row), usize)> {
    match level {
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => Some((super::avx2::run, std::arch::x86_64::__m256i::WINDOW_OUTPUTS)),
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => Some((super::avx512::run, std::arch::x86_64::__m512i::WINDOW_OUTPUTS)),
        _ => None,
    }
}
