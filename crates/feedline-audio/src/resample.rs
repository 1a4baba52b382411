//! Changes a sound's rate, with `rubato`.

use std::ops::Range;

use rubato::audioadapter_buffers::direct::SequentialSlice;
use rubato::{Fft, FixedSync, Resampler, WindowFunction};

use crate::signal::Signal;

/// The least length of the filter, at the lower of the two rates. It passes nine tenths of that band unchanged.
const FILTER_LEN: u64 = 256;
const KEPT_RESAMPLERS: usize = 16;

/// So many frames before become so many after. They have no common divisor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ratio {
    before: u64,
    after: u64,
}

impl Ratio {
    pub fn new(before: u64, after: u64) -> Self {
        let (mut divisor, mut rest) = (before, after);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        Self { before: before / divisor, after: after / divisor }
    }

    pub fn changes_nothing(self) -> bool {
        self.before == self.after
    }

    pub fn length_after(self, frames: u64) -> u64 {
        (u128::from(frames) * u128::from(self.after))
            .div_ceil(self.before.into())
            .try_into()
            .unwrap_or(u64::MAX)
    }

    /// How many times the ratio's frames the filter spans. It is even, so that the delay is whole.
    fn periods(self) -> u64 {
        FILTER_LEN.div_ceil(self.before.min(self.after)).next_multiple_of(2)
    }

    /// The frames that `window` of the result depends on, and where it starts in what they alone give.
    pub fn source_of(self, window: &Range<u64>) -> (Range<u64>, u64) {
        let margin = if self.changes_nothing() { 0 } else { self.periods() };
        let (first, end) =
            ((window.start / self.after).saturating_sub(margin), window.end.div_ceil(self.after) + margin);
        (first * self.before..end * self.before, window.start - first * self.after)
    }
}

/// The resamplers that a thread has used last, since making one takes longer than a short sound does.
#[derive(Default)]
pub(crate) struct Resamplers {
    kept: Vec<(Ratio, Fft<f32>)>,
    chunk: [Vec<f32>; 2],
}

impl Resamplers {
    pub fn run(&mut self, ratio: Ratio, signal: &Signal, out: &mut Signal) -> Result<(), String> {
        let [before, after] = [ratio.before, ratio.after].map(|frames| (frames * ratio.periods()) as usize);
        if !self.kept.iter().any(|(own, _)| *own == ratio) {
            let made = Fft::new_custom(
                before,
                after,
                before,
                1,
                1,
                WindowFunction::BlackmanHarris2,
                FixedSync::Both,
            );
            self.kept.truncate(KEPT_RESAMPLERS - 1);
            self.kept.insert(0, (ratio, made.map_err(|error| error.to_string())?));
        }
        let (_, resampler) =
            self.kept.iter_mut().find(|(own, _)| *own == ratio).expect("it was found or made");
        let ([given, made], delay) = (&mut self.chunk, resampler.output_delay());
        made.resize(after, 0.0);
        out.reset(signal.rows, ratio.length_after(signal.len as u64) as usize)?;
        out.true_len = ratio.length_after(signal.true_len as u64) as usize;
        for row in 0..signal.rows {
            resampler.reset();
            let (mut chunks, out) = (signal.row(row).chunks(before), out.row_mut(row));
            for start in (0..out.len() + delay).step_by(after) {
                given.clear();
                given.extend(chunks.next().unwrap_or_default());
                given.resize(before, 0.0);
                let input = SequentialSlice::new(given, 1, before).expect("it has that length");
                let mut output = SequentialSlice::new_mut(made, 1, after).expect("it has that length");
                resampler
                    .process_into_buffer(&input, &mut output, None)
                    .map_err(|error| error.to_string())?;
                let (first, end) = (start.max(delay), (start + after).min(out.len() + delay));
                out[first - delay..end - delay].copy_from_slice(&made[first - start..end - start]);
            }
        }
        Ok(())
    }
}
