//! A sound that has been opened, by our decoders or by PyAV.

use std::ops::Range;

use feedline_core::{DecodeError, Error, Limit};
use serde::Deserialize;
use serde_json::json;

use crate::file::MediaFile;
use crate::native::Native;
use crate::pyav;
use crate::signal::Signal;

/// The most frames a second, which bounds the resampler's memory.
pub(crate) const HIGHEST_RATE: u32 = 768_000;

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Header {
    pub rate: u32,
    pub channels: usize,
    pub frames: u64,
}

impl Header {
    /// Reads it without decoding. For a file that only PyAV knows, the length may be a little off.
    pub fn of(file: MediaFile) -> Result<Self, DecodeError> {
        match guarded(|| Native::open(file))? {
            Some(Native { rate, channels, frames, .. }) => Ok(Self { rate, channels, frames }),
            None => pyav::ask(file, json!({"want": "header"}), |channel| channel.receive()),
        }
    }

    pub fn seconds(&self) -> f64 {
        self.frames as f64 / f64::from(self.rate)
    }
}

pub struct Sound<'a> {
    pub header: Header,
    source: Source<'a>,
    most_values: u64,
}

enum Source<'a> {
    Native(Native<'a>),
    Decoded(Signal),
}

/// Reports a panic in a decoder as a bad sample, so that the message names the file.
fn guarded<T>(work: impl FnOnce() -> Result<T, DecodeError>) -> Result<T, DecodeError> {
    Error::catching(|| Ok(work())).map_err(|error| format!("its sound is damaged ({error})"))?
}

pub(crate) fn check_length(values: u64, most: u64) -> Result<(), String> {
    let problem = || {
        format!(
            "its sound has {values} samples or more, which is {}. Crop it",
            Limit::SOUND_SAMPLES.exceeded(most)
        )
    };
    if values > most { Err(problem()) } else { Ok(()) }
}

impl<'a> Sound<'a> {
    /// At most `most_values` samples, of all channels, will be in memory.
    pub fn open(file: MediaFile<'a>, most_values: u64) -> Result<Self, DecodeError> {
        let (header, source) = match guarded(|| Native::open(file))? {
            Some(native @ Native { rate, channels, frames, .. }) => {
                (Header { rate, channels, frames }, Source::Native(native))
            }
            None => pyav::ask(file, json!({"want": "sound", "most": most_values}), |channel| {
                let (header, mut signal): (Header, _) = (channel.receive()?, Signal::default());
                check_length(header.frames * header.channels as u64, most_values)?;
                signal.reset(header.channels, header.frames as usize)?;
                channel
                    .fill(bytemuck::cast_slice_mut(&mut signal.values))
                    .map(|()| (header, Source::Decoded(signal)))
            })?,
        };
        match header {
            Header { frames: 0, .. } => Err("it has no sound. Replace the file".into()),
            Header { rate: 1..=HIGHEST_RATE, .. } => Ok(Self { header, source, most_values }),
            Header { rate, .. } => {
                Err(format!("its rate of {rate} Hz is not from 1 to {HIGHEST_RATE}. Resample it").into())
            }
        }
    }

    /// Decodes all of it, however long it is, to find any damage.
    pub fn verify(self) -> Result<(), DecodeError> {
        let Source::Native(native) = self.source else { return Ok(()) };
        guarded(|| native.read(0..self.header.frames, |_, _, _| {}, &mut Vec::new()))
    }

    /// Overwrites `out` with `frames`, which must be within the sound. `planes` is scratch space.
    pub(crate) fn read(
        self,
        frames: Range<u64>,
        is_mono: bool,
        out: &mut Signal,
        planes: &mut Vec<Vec<f32>>,
    ) -> Result<(), DecodeError> {
        let (rows, len) = (if is_mono { 1 } else { self.header.channels }, frames.end - frames.start);
        check_length(len.saturating_mul(rows as u64), self.most_values)?;
        out.reset(rows, len as usize)?;
        match self.source {
            Source::Native(native) => guarded(|| {
                native.read(
                    frames,
                    |planes, from, at| out.place(planes.iter().map(Vec::as_slice), from, at),
                    planes,
                )
            })?,
            Source::Decoded(all) => out.place(
                (0..all.rows).map(|row| all.row(row)),
                frames.start as usize..frames.end as usize,
                0,
            ),
        }
        Ok(())
    }
}
