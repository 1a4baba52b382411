//! The transforms of a sound, as plain data.

use feedline_order::Rng;
use serde::{Deserialize, Serialize};

use crate::features::{Mel, Style};
use crate::signal::Signal;

const MOST_SECONDS: f64 = 1e6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum AudioTransform {
    /// Keeps so many seconds from a random place. A shorter sound stays as it is.
    RandomCrop { seconds: f64 },
    /// Keeps the first so many seconds, and adds silence to a shorter sound.
    PadOrTrim { seconds: f64 },
    /// Changes the level by a uniformly random number of decibels.
    Gain { decibels: [f64; 2] },
    /// Plays the sound faster by one of the factors, which are rounded to thousandths. The pitch changes too.
    Speed { factors: Vec<f64> },
    /// The natural logarithm of librosa's mel spectrogram, with mirrored ends.
    LogMel(Mel),
    /// Whisper's variant of that.
    Whisper(Mel),
    /// Kaldi's filter bank, with its defaults but no dither.
    Fbank(Mel),
    /// Overwrites some runs of bands and of frames with the mean. Each pair is their number, and their greatest width.
    SpecAugment { bands: [u32; 2], frames: [u32; 2] },
}

impl AudioTransform {
    pub(crate) fn spectrogram(&self) -> Option<(Mel, Style)> {
        match *self {
            Self::LogMel(mel) => Some((mel, Style::Librosa)),
            Self::Whisper(mel) => Some((mel, Style::Whisper)),
            Self::Fbank(mel) => Some((mel, Style::Kaldi)),
            _ => None,
        }
    }

    pub(crate) fn is_random(&self) -> bool {
        !matches!(self, Self::PadOrTrim { .. }) && self.spectrogram().is_none()
    }

    pub(crate) fn check(&self, rate: u32) -> Result<(), &'static str> {
        let (is_right, problem) = match self {
            Self::RandomCrop { seconds } | Self::PadOrTrim { seconds } => (
                (1.0 / f64::from(rate)..MOST_SECONDS).contains(seconds),
                "seconds must be from one sample's to a million",
            ),
            Self::Gain { decibels: [low, high] } => (
                -200.0 <= *low && low <= high && *high <= 200.0,
                "Gain takes the least and the most decibels, within 200",
            ),
            Self::Speed { factors } => (
                !factors.is_empty() && factors.iter().all(|factor| (0.25..=4.0).contains(factor)),
                "Speed takes factors from 0.25 to 4",
            ),
            Self::Whisper(_) if rate != 16_000 => (false, "Whisper's features need a rate of 16000"),
            Self::LogMel(mel) | Self::Whisper(mel) | Self::Fbank(mel) => {
                let highest = mel.highest.unwrap_or(f64::from(rate) / 2.0);
                let fits =
                    (1..=1024).contains(&mel.bands) && (2..=1 << 16).contains(&mel.window) && mel.hop > 0;
                let problem = "a spectrogram has 1 to 1024 bands between 0 Hz and half the rate, frames of 2 to 65536 samples, and a step of 1 or more";
                (
                    fits && 0.0 <= mel.lowest && mel.lowest < highest && highest <= f64::from(rate) / 2.0,
                    problem,
                )
            }
            Self::SpecAugment { bands, frames } => {
                (bands[0].max(frames[0]) <= 1000, "SpecAugment takes at most 1000 masks of a kind")
            }
        };
        if is_right { Ok(()) } else { Err(problem) }
    }
}

/// Does the work of [`AudioTransform::SpecAugment`]. Padding is left alone.
pub(crate) fn mask(signal: &mut Signal, bands: [u32; 2], frames: [u32; 2], rng: &mut Rng) {
    let (rows, len) = (signal.rows, signal.true_len);
    let sum: f64 = (0..rows).flat_map(|row| &signal.row(row)[..len]).map(|&value| f64::from(value)).sum();
    let mean = (sum / (rows * len) as f64) as f32;
    let mut run = |widest: u32, all: usize| {
        let width = rng.below(u64::from(widest).min(all as u64) + 1) as usize;
        let start = rng.below((all - width + 1) as u64) as usize;
        start..start + width
    };
    (0..bands[0]).flat_map(|_| run(bands[1], rows)).for_each(|row| signal.row_mut(row)[..len].fill(mean));
    for masked in (0..frames[0]).map(|_| run(frames[1], len)) {
        (0..rows).for_each(|row| signal.row_mut(row)[masked.clone()].fill(mean));
    }
}
