//! A waveform or a spectrogram.

use std::ops::Range;

use feedline_core::memory;

/// Rows of one length, which are channels or mel bands, one after another.
#[derive(Default)]
pub struct Signal {
    pub values: Vec<f32>,
    pub rows: usize,
    /// The length of a row.
    pub len: usize,
    /// How much of each row is no padding.
    pub true_len: usize,
}

impl Signal {
    /// Makes this silence of that shape.
    pub(crate) fn reset(&mut self, rows: usize, len: usize) -> Result<(), String> {
        self.values.clear();
        memory::reserve(&mut self.values, rows.saturating_mul(len))?;
        self.values.resize(rows * len, 0.0);
        (self.rows, self.len, self.true_len) = (rows, len, len);
        Ok(())
    }

    pub(crate) fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.len..][..self.len]
    }

    pub(crate) fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[row * self.len..][..self.len]
    }

    /// Overwrites `out` with the `window` of each row, which has zeros where it goes past the end.
    pub(crate) fn copy_window(&self, window: Range<usize>, out: &mut Self) -> Result<(), String> {
        out.reset(self.rows, window.len())?;
        let kept = window.start.min(self.len)..window.end.min(self.len);
        (0..self.rows)
            .for_each(|row| out.row_mut(row)[..kept.len()].copy_from_slice(&self.row(row)[kept.clone()]));
        out.true_len = self.true_len.saturating_sub(window.start).min(window.len());
        Ok(())
    }

    /// Adds the part `from` of each of `channels` at `at`. A signal of one row gets their mean.
    pub(crate) fn place<'a>(
        &mut self,
        channels: impl ExactSizeIterator<Item = &'a [f32]>,
        from: Range<usize>,
        at: usize,
    ) {
        let weight = self.rows as f32 / channels.len() as f32;
        for (channel, values) in channels.enumerate() {
            let out = &mut self.row_mut(channel % self.rows)[at..];
            out.iter_mut().zip(&values[from.clone()]).for_each(|(out, value)| *out += value * weight);
        }
    }
}
