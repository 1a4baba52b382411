//! Mel spectrograms, as librosa, Whisper and Kaldi compute them.

use std::f64::consts::TAU;

use realfft::num_traits::AsPrimitive;
use realfft::{FftNum, RealFftPlanner};
use serde::{Deserialize, Serialize};

use crate::signal::Signal;

const PRE_EMPHASIS: f32 = 0.97;
/// Kaldi's samples are 16-bit integers.
const KALDI_SCALE: f32 = 32768.0;
const LEAST_POWER: f32 = 1e-10;

/// The frames and the bands of a mel spectrogram.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mel {
    pub bands: u32,
    /// The length of a frame, and the step between two, in samples.
    pub window: u32,
    pub hop: u32,
    /// The edges of all the bands, in Hz. The upper is half the rate by default.
    pub lowest: f64,
    pub highest: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Librosa,
    Whisper,
    Kaldi,
}

/// Slaney's scale, which is linear up to 1 kHz, and its inverse.
fn to_slaney(hz: f64) -> f64 {
    if hz < 1000.0 { hz * 0.015 } else { 15.0 + 27.0 * (hz / 1000.0).log(6.4) }
}

fn from_slaney(mel: f64) -> f64 {
    if mel < 15.0 { mel / 0.015 } else { 1000.0 * 6.4f64.powf((mel - 15.0) / 27.0) }
}

/// Writes the power in each bin of a frame's spectrum.
type Powers = Box<dyn FnMut(&[f32], &mut [f32])>;

/// The function for frames of `size`, which reckons in `T`.
fn powers_in<T: FftNum + AsPrimitive<f32> + From<f32>>(size: usize) -> Powers {
    let fft = RealFftPlanner::<T>::new().plan_fft_forward(size);
    let (mut input, mut bins, mut scratch) =
        (fft.make_input_vec(), fft.make_output_vec(), fft.make_scratch_vec());
    Box::new(move |frame, powers| {
        input.iter_mut().zip(frame).for_each(|(place, &value)| *place = value.into());
        fft.process_with_scratch(&mut input, &mut bins, &mut scratch)
            .expect("the buffers are the transform's own");
        powers.iter_mut().zip(&bins).for_each(|(power, bin)| *power = bin.norm_sqr().as_());
    })
}

/// All that is worked out once for a spectrogram.
pub(crate) struct Spectrogram {
    pub settings: (Mel, Style, u32),
    /// The length of a frame with its padding.
    size: usize,
    powers_of: Powers,
    window: Vec<f32>,
    /// Each band's first bin, and the weights from there on.
    filters: Vec<(usize, Vec<f32>)>,
}

impl Spectrogram {
    pub fn new(settings @ (mel, style, rate): (Mel, Style, u32)) -> Self {
        let (len, is_kaldi) = (mel.window as usize, style == Style::Kaldi);
        let size = if is_kaldi { len.next_power_of_two() } else { len };
        let hann = |at: usize, period: usize| 0.5 - 0.5 * (TAU * at as f64 / period as f64).cos();
        let window =
            (0..len).map(|at| if is_kaldi { hann(at, len - 1).powf(0.85) } else { hann(at, len) } as f32);
        // Kaldi's triangles are straight on its own scale. librosa's are straight in Hz, and have an area of 1.
        let to_mel = |hz: f64| if is_kaldi { (hz / 700.0).ln_1p() } else { to_slaney(hz) };
        let (low, high) = (to_mel(mel.lowest), to_mel(mel.highest.unwrap_or(f64::from(rate) / 2.0)));
        let filter = |band: u32| {
            let edges =
                [0, 1, 2].map(|step| low + (high - low) * f64::from(band + step) / f64::from(mel.bands + 1));
            let [left, peak, right] = if is_kaldi { edges } else { edges.map(from_slaney) };
            let weights = (0..=size / 2).map(|bin| {
                let hz = bin as f64 * f64::from(rate) / size as f64;
                let (at, height) = if is_kaldi { (to_mel(hz), 1.0) } else { (hz, 2.0 / (right - left)) };
                (height * ((at - left) / (peak - left)).min((right - at) / (right - peak))) as f32
            });
            let first = weights.clone().position(|weight| weight > 0.0).unwrap_or(0);
            (first, weights.skip(first).take_while(|&weight| weight > 0.0).collect())
        };
        // Pre-emphasis leaves the lowest bands so faint that the rounding of `f32` would show in them.
        let powers_of = if is_kaldi { powers_in::<f64>(size) } else { powers_in::<f32>(size) };
        Self {
            settings,
            size,
            powers_of,
            window: window.collect(),
            filters: (0..mel.bands).map(filter).collect(),
        }
    }

    pub fn frames(&self, samples: usize) -> usize {
        let (hop, len) = (self.settings.0.hop as usize, self.window.len());
        match self.settings.1 {
            Style::Librosa => 1 + (samples - len % 2) / hop,
            Style::Whisper => samples / hop,
            Style::Kaldi => samples.checked_sub(len).map_or(0, |rest| 1 + rest / hop),
        }
    }

    /// Fills `frame` from `start` on, where the samples are mirrored at both ends.
    fn cut(samples: &[f32], start: isize, frame: &mut [f32]) {
        let (inside, period) = (
            usize::try_from(start).ok().and_then(|start| samples.get(start..start + frame.len())),
            2 * samples.len() - 2,
        );
        match inside {
            Some(inside) => frame.copy_from_slice(inside),
            None => (start..).zip(frame).for_each(|(at, value)| {
                let at = at.rem_euclid(period.max(1) as isize) as usize;
                *value = samples[at.min(period - at)];
            }),
        }
    }

    /// Removes the frame's mean, and lifts its high frequencies.
    fn emphasise(frame: &mut [f32]) {
        let mean = frame.iter().sum::<f32>() / frame.len() as f32;
        let mut before = frame[0] - mean;
        for value in frame {
            let own = *value - mean;
            *value = KALDI_SCALE * (own - PRE_EMPHASIS * std::mem::replace(&mut before, own));
        }
    }

    /// Overwrites `out` with the spectrogram of `signal`, which is mono and not empty.
    pub fn run(&mut self, signal: &Signal, out: &mut Signal) -> Result<(), String> {
        let ((mel, style, _), len, frames) = (self.settings, self.window.len(), self.frames(signal.len));
        if frames == 0 {
            return Err(format!(
                "its {} samples are too few for one frame. Put PadOrTrim before the spectrogram",
                signal.len
            ));
        }
        let (hop, lead, floor) = match style {
            Style::Kaldi => (mel.hop as usize, 0, f32::EPSILON),
            _ => (mel.hop as usize, len / 2, LEAST_POWER),
        };
        // The frames that see only padding need no transform.
        let heard = if signal.true_len + len < signal.len {
            frames.min((signal.true_len + lead).div_ceil(hop))
        } else {
            frames
        };
        out.reset(self.filters.len(), frames)?;
        out.true_len = match style {
            Style::Whisper => signal.true_len.div_ceil(hop).min(frames),
            _ => self.frames(signal.true_len.max(1)),
        };
        let (mut frame, mut powers) = (vec![0.0; self.size], vec![0.0; self.size / 2 + 1]);
        for at in 0..heard {
            Self::cut(&signal.values, (at * hop) as isize - lead as isize, &mut frame[..len]);
            if style == Style::Kaldi {
                Self::emphasise(&mut frame[..len]);
            }
            frame.iter_mut().zip(&self.window).for_each(|(value, weight)| *value *= weight);
            (self.powers_of)(&frame, &mut powers);
            for ((first, weights), band) in self.filters.iter().zip(out.values.chunks_exact_mut(frames)) {
                band[at] = weights.iter().zip(&powers[*first..]).map(|(weight, power)| weight * power).sum();
            }
        }
        let mut loudest = floor.ln();
        for band in out.values.chunks_exact_mut(frames) {
            band[..heard].iter_mut().for_each(|value| *value = value.max(floor).ln());
            band[heard..].fill(floor.ln());
            loudest = band[..heard].iter().copied().fold(loudest, f32::max);
        }
        if style == Style::Whisper {
            // Whisper keeps the loudest eight powers of ten, and brings them near -1 to 1.
            let decade = std::f32::consts::LOG10_E;
            out.values
                .iter_mut()
                .for_each(|value| *value = (*value * decade).max(loudest * decade - 8.0) / 4.0 + 1.0);
        }
        Ok(())
    }
}
