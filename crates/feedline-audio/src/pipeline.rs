//! All that is done to one sound, from its file to its row.

use std::mem::swap;
use std::ops::Range;

use feedline_core::DecodeError;
use feedline_order::Rng;
use serde::{Deserialize, Serialize};

use crate::features::Spectrogram;
use crate::file::MediaFile;
use crate::resample::{Ratio, Resamplers};
use crate::signal::Signal;
use crate::sound::{HIGHEST_RATE, Header, Sound, check_length};
use crate::transform::{AudioTransform, mask};

/// How far past its end a segment may start or stop, since lists round their times.
const SEGMENT_SLACK: f64 = 0.1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AudioPipeline {
    pub transforms: Vec<AudioTransform>,
    /// The samples a second, to which every sound is resampled.
    pub rate: u32,
    /// Take the mean of the channels, and leave their axis out.
    pub mono: bool,
}

/// The circumstances of one run.
#[derive(Clone, Copy)]
pub struct Run {
    /// The random choices depend on this alone.
    pub seed: u64,
    /// The most samples that may be in memory.
    pub most_values: u64,
    /// The seconds of the file to pass over, and those to read if not all the rest.
    pub offset: f64,
    pub duration: Option<f64>,
}

/// One thread's working memory.
#[derive(Default)]
pub struct Scratch {
    signal: Signal,
    spare: Signal,
    planes: Vec<Vec<f32>>,
    resamplers: Resamplers,
    spectrograms: Vec<Spectrogram>,
}

impl Run {
    fn segment(&self, header: Header) -> Result<Range<u64>, String> {
        let (start, all) = (self.offset, header.seconds());
        let end = self.duration.map_or(all, |duration| start + duration);
        let [first, stop] =
            [start, end].map(|time| header.frames.min((time * f64::from(header.rate)).round() as u64));
        let problem = || {
            format!(
                "it lasts {all:.2} seconds, and has none from {start} to {end}. Mend its offset or duration"
            )
        };
        (start >= 0.0 && first < stop && end <= all + SEGMENT_SLACK)
            .then_some(first..stop)
            .ok_or_else(problem)
    }
}

impl AudioPipeline {
    /// A mono sound at 16 kHz.
    pub fn new(transforms: impl IntoIterator<Item = AudioTransform>) -> Self {
        Self { transforms: transforms.into_iter().collect(), rate: 16_000, mono: true }
    }

    pub fn check(&self) -> Result<(), String> {
        if !(1..=HIGHEST_RATE).contains(&self.rate) {
            return Err(format!("rate must be from 1 to {HIGHEST_RATE}"));
        }
        let mut is_waveform = true;
        for transform in &self.transforms {
            transform.check(self.rate)?;
            if matches!(transform, AudioTransform::SpecAugment { .. }) == is_waveform {
                return Err("the transforms of the waveform come first, then one LogMel or Fbank, and then SpecAugment".into());
            }
            is_waveform &= transform.spectrogram().is_none();
        }
        if is_waveform || self.mono { Ok(()) } else { Err("a spectrogram needs mono sound".into()) }
    }

    pub fn is_random(&self) -> bool {
        self.transforms.iter().any(AudioTransform::is_random)
    }

    /// The number of mel bands, if the result is a spectrogram.
    pub fn bands(&self) -> Option<u32> {
        self.transforms.iter().find_map(AudioTransform::spectrogram).map(|(mel, _)| mel.bands)
    }

    /// Whether all results have one length.
    pub fn has_fixed_length(&self) -> bool {
        let mut changes = self.transforms.iter().rev();
        let last = changes
            .find(|one| matches!(one, AudioTransform::PadOrTrim { .. } | AudioTransform::Speed { .. }));
        matches!(last, Some(AudioTransform::PadOrTrim { .. }))
    }

    /// The most seconds that come of a sound of `seconds`.
    pub fn longest(&self, seconds: f64) -> f64 {
        self.transforms.iter().fold(seconds, |most, transform| match transform {
            AudioTransform::RandomCrop { seconds } => most.min(*seconds),
            AudioTransform::PadOrTrim { seconds } => *seconds,
            AudioTransform::Speed { factors } => {
                factors.iter().map(|factor| most / factor).fold(0.0, f64::max)
            }
            _ => most,
        })
    }

    /// The samples that `transform` keeps of `len`, if it crops. They may go past the end.
    fn window(&self, transform: &AudioTransform, len: u64, rng: &mut Rng) -> Option<Range<u64>> {
        let samples = |seconds: f64| (seconds * f64::from(self.rate)).round() as u64;
        match *transform {
            AudioTransform::PadOrTrim { seconds } => Some(0..samples(seconds)),
            AudioTransform::RandomCrop { seconds } => {
                let kept = samples(seconds).min(len);
                Some(rng.below(len - kept + 1)).map(|start| start..start + kept)
            }
            _ => None,
        }
    }

    /// Decodes and resamples what the first transform keeps, if that is a crop. Returns the transforms that are left.
    fn load(
        &self,
        file: MediaFile,
        run: Run,
        rng: &mut Rng,
        scratch: &mut Scratch,
    ) -> Result<&[AudioTransform], DecodeError> {
        let (sound, Scratch { signal, spare, planes, resamplers, .. }) =
            (Sound::open(file, run.most_values)?, scratch);
        let (segment, ratio) =
            (run.segment(sound.header)?, Ratio::new(sound.header.rate.into(), self.rate.into()));
        let len = ratio.length_after(segment.end - segment.start);
        let crop = self.transforms.first().and_then(|first| self.window(first, len, rng));
        let (rest, window) = (&self.transforms[usize::from(crop.is_some())..], crop.unwrap_or(0..len));
        let ((source, start), kept) = (ratio.source_of(&window), window.end - window.start);
        check_length(
            kept.saturating_mul(if self.mono { 1 } else { sound.header.channels as u64 }),
            run.most_values,
        )?;
        sound.read(
            segment.start + source.start..segment.end.min(segment.start + source.end),
            self.mono,
            signal,
            planes,
        )?;
        if !ratio.changes_nothing() {
            resamplers.run(ratio, signal, spare)?;
            swap(signal, spare);
        }
        if (start, kept) != (0, signal.len as u64) {
            signal.copy_window(start as usize..(start + kept) as usize, spare)?;
            swap(signal, spare);
        }
        Ok(rest)
    }

    pub fn run<'a>(
        &self,
        file: MediaFile,
        run: Run,
        scratch: &'a mut Scratch,
    ) -> Result<&'a Signal, DecodeError> {
        let rng = &mut Rng::new(run.seed);
        let (transforms, Scratch { signal, spare, resamplers, spectrograms, .. }) =
            (self.load(file, run, rng, scratch)?, scratch);
        for transform in transforms {
            if let Some(window) = self.window(transform, signal.len as u64, rng) {
                check_length((window.end - window.start) * signal.rows as u64, run.most_values)?;
                signal.copy_window(window.start as usize..window.end as usize, spare)?;
                swap(signal, spare);
            } else if let Some((mel, style)) = transform.spectrogram() {
                let settings = (mel, style, self.rate);
                let at =
                    spectrograms.iter().position(|known| known.settings == settings).unwrap_or_else(|| {
                        spectrograms.push(Spectrogram::new(settings));
                        spectrograms.len() - 1
                    });
                spectrograms[at].run(signal, spare)?;
                swap(signal, spare);
            }
            match *transform {
                AudioTransform::Gain { decibels: [low, high] } => {
                    let factor = 10f64.powf(rng.between(low, high) / 20.0) as f32;
                    signal.values.iter_mut().for_each(|value| *value *= factor);
                }
                AudioTransform::Speed { ref factors } => {
                    let ratio = Ratio::new(
                        (1000.0 * factors[rng.below(factors.len() as u64) as usize]).round() as u64,
                        1000,
                    );
                    if !ratio.changes_nothing() {
                        resamplers.run(ratio, signal, spare)?;
                        swap(signal, spare);
                    }
                }
                AudioTransform::SpecAugment { bands, frames } => mask(signal, bands, frames, rng),
                _ => {}
            }
        }
        Ok(signal)
    }
}
