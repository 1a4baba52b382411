//! Decodes a stretch of a file with `symphonia`.

use std::ops::Range;

use feedline_core::{DecodeError, Error};
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_MP3, CODEC_ID_VORBIS};
use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as Failure;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatReader, SeekMode, SeekTo, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::core::packet::Packet;
use symphonia::core::units::Timestamp;

use crate::edit_list::edited_span;
use crate::file::{Cursor, MediaFile};

/// A lossy packet leans on those before it, so decoding starts this many frames early.
const PRE_ROLL: i64 = 8 * 1152;

pub(crate) struct Native<'a> {
    format: Box<dyn FormatReader + 'a>,
    decoder: Box<dyn AudioDecoder>,
    track: u32,
    pub rate: u32,
    pub channels: usize,
    pub frames: u64,
    /// The time of the first frame that is played.
    start: i64,
    pre_roll: i64,
}

fn explained(failure: Failure) -> DecodeError {
    let cause = match failure {
        Failure::IoError(error) => match error.downcast::<Error>() {
            Ok(error) => return error.into(),
            Err(error) => error.to_string(),
        },
        other => other.to_string(),
    };
    format!("its sound is cut or damaged ({cause}). Replace the file").into()
}

fn demux(file: MediaFile<'_>) -> Result<Box<dyn FormatReader + '_>, Failure> {
    let stream = MediaSourceStream::new(Box::new(Cursor(file, 0)), Default::default());
    symphonia::default::get_probe().probe(&Hint::new(), stream, Default::default(), Default::default())
}

fn next_packet(format: &mut dyn FormatReader, track: u32) -> Result<Option<Packet>, Failure> {
    loop {
        match format.next_packet()? {
            Some(packet) if packet.track_id != track => {}
            packet => return Ok(packet),
        }
    }
}

/// The frames of a file whose header does not say, from the lengths of its packets.
fn count_frames(file: MediaFile, track: u32) -> Result<u64, Failure> {
    let (mut format, mut frames) = (demux(file)?, 0);
    loop {
        match next_packet(&mut *format, track) {
            Ok(Some(packet)) => frames += packet.dur.get() + packet.trim_end.get(),
            Err(Failure::IoError(error)) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                return Ok(frames);
            }
            end => return end.map(|_| frames),
        }
    }
}

impl<'a> Native<'a> {
    /// Reads the header. `None` means that the format or the codec is not one of ours.
    pub fn open(file: MediaFile<'a>) -> Result<Option<Self>, DecodeError> {
        match Self::try_open(file) {
            Err(Failure::Unsupported(_)) => Ok(None),
            opened => opened.map(Some).map_err(explained),
        }
    }

    fn try_open(file: MediaFile<'a>) -> Result<Self, Failure> {
        let (format, unknown) = (demux(file)?, || Failure::Unsupported(""));
        let track = format.default_track(TrackType::Audio).ok_or_else(unknown)?;
        let codec = track.codec_params.as_ref().and_then(|codec| codec.audio()).ok_or_else(unknown)?;
        // Packets are placed by their times, so the decoder must not trim them.
        let mut options = AudioDecoderOptions::default();
        options.gapless = false;
        let decoder = symphonia::default::get_codecs().make_audio_decoder(codec, &options)?;
        let counts_frames = |rate: &u32| {
            track.time_base.is_some_and(|base| (base.numer.get(), base.denom.get()) == (1, *rate))
        };
        let rate = decoder.codec_params().sample_rate.filter(counts_frames).ok_or_else(unknown)?;
        let channels = decoder
            .codec_params()
            .channels
            .as_ref()
            .map(|channels| channels.count())
            .filter(|&count| count > 0);
        let channels = channels.ok_or_else(unknown)?;

        let name = format.format_info().short_name;
        let is_estimate =
            name == "aac" || (codec.codec == CODEC_ID_MP3 && name != "isomp4" && track.delay.is_none());
        let mut frames = track
            .num_frames
            .filter(|&frames| frames > 0 && !is_estimate)
            .map_or_else(|| count_frames(file, track.id), Ok)?;
        let mut start = track.start_ts.get().max(0);
        if let Some((first, seconds)) = (name == "isomp4").then(|| edited_span(file)).flatten() {
            (start, frames) = (first as i64, frames.saturating_sub(first));
            let played = (seconds * f64::from(rate)).round() as u64;
            // A difference of a millisecond is only rounding.
            frames = if played > 0 && played.saturating_add(u64::from(rate) / 1000) < frames {
                played
            } else {
                frames
            };
        }
        let pre_roll =
            if [CODEC_ID_MP3, CODEC_ID_AAC, CODEC_ID_VORBIS].contains(&codec.codec) { PRE_ROLL } else { 0 };
        Ok(Self {
            track: track.id,
            format,
            decoder,
            rate,
            channels,
            frames: frames.min(1 << 48),
            start,
            pre_roll,
        })
    }

    /// Decodes `frames`. `place` gets each packet's channels, the part of them that is wanted, and its place among `frames`.
    pub fn read(
        mut self,
        frames: Range<u64>,
        mut place: impl FnMut(&[Vec<f32>], Range<usize>, usize),
        planes: &mut Vec<Vec<f32>>,
    ) -> Result<(), DecodeError> {
        let [first, end] = [frames.start, frames.end].map(|frame| self.start.saturating_add(frame as i64));
        if frames.start as i64 > self.pre_roll {
            let to = SeekTo::Timestamp { ts: Timestamp::new(first - self.pre_roll), track_id: self.track };
            self.format.seek(SeekMode::Accurate, to).map_err(explained)?;
        }
        let mut next = first;
        while next < end {
            let packet = next_packet(&mut *self.format, self.track).map_err(explained)?;
            let Some(packet) = packet.filter(|packet| packet.pts.get() <= next) else {
                let [at, all] = [(next - self.start) as u64, self.frames]
                    .map(|frame| frame as f64 / f64::from(self.rate));
                return Err(format!(
                    "its sound is cut or damaged at {at:.2} of {all:.2} seconds. Replace the file"
                )
                .into());
            };
            let time = packet.pts.get();
            let decoded = match self.decoder.decode(&packet) {
                // The first packets after a seek may lack the ones that they lean on.
                Err(Failure::DecodeError(_)) if time.saturating_add_unsigned(packet.dur.get()) <= first => {
                    continue;
                }
                decoded => decoded.map_err(explained)?,
            };
            if (decoded.spec().rate(), decoded.num_planes()) != (self.rate, self.channels) {
                return Err("its rate or its channels change midway. Encode it again".into());
            }
            let stop = time.saturating_add(decoded.frames() as i64).min(end);
            if stop > next {
                decoded.copy_to_vecs_planar(planes);
                place(planes, (next - time) as usize..(stop - time) as usize, (next - first) as usize);
                next = stop;
            }
        }
        if frames.end == self.frames && matches!(self.format.next_packet(), Err(Failure::ResetRequired)) {
            return Err("it is several Ogg files joined. Encode it again as one".into());
        }
        Ok(())
    }
}
