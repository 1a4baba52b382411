//! Gets a video's frames from PyAV.

use feedline_audio::{MediaFile, pyav};
use feedline_core::{DecodeError, Limit, memory};
use feedline_image::Input;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

/// What a video's packets tell, with no decoding.
#[derive(Deserialize)]
pub(crate) struct Timeline {
    /// When each frame is shown, in seconds after the first. There is at least one.
    pub times: Vec<f64>,
    /// The stored width and height, before any rotation.
    pub size: [usize; 2],
}

impl Timeline {
    /// With `most_pixels`, every frame is decoded too, to find any damage.
    pub fn of(file: MediaFile, most_pixels: Option<u64>) -> Result<Self, DecodeError> {
        pyav::ask(file, json!({"want": "video"}), |channel| {
            let timeline: Self = channel.receive()?;
            most_pixels.map_or(Ok(()), |most| timeline.check_size(1, most))?;
            channel.send(&json!({"frames": [], "checks_all": most_pixels.is_some()}))?;
            channel.receive::<IgnoredAny>().map(|_| timeline)
        })
    }

    fn check_size(&self, frames: usize, most: u64) -> Result<(), String> {
        let ([width, height], over) = (self.size, || Limit::PIXELS.exceeded(most));
        match width.saturating_mul(height).saturating_mul(frames) as u64 > most {
            true => Err(format!("the pixels of {frames} frames of {width}x{height} are {}", over())),
            false => Ok(()),
        }
    }
}

/// The upright RGB pixels of a clip. A thread keeps one from sample to sample.
#[derive(Default)]
pub(super) struct Frames {
    pixels: Vec<u8>,
    size: [usize; 2],
    /// The number of each frame of the clip, and the same without repeats, which is what `pixels` holds.
    chosen: Vec<usize>,
    decoded: Vec<usize>,
}

impl Frames {
    /// Decodes the frames that `choose` picks by their times.
    pub fn read(
        &mut self,
        file: MediaFile,
        most_pixels: u64,
        choose: impl FnOnce(&[f64]) -> Vec<usize>,
    ) -> Result<(), DecodeError> {
        pyav::ask(file, json!({"want": "video"}), |channel| {
            let timeline: Timeline = channel.receive()?;
            self.chosen = choose(&timeline.times);
            self.decoded.clone_from(&self.chosen);
            self.decoded.dedup();
            timeline.check_size(self.decoded.len(), most_pixels)?;
            channel.send(&json!({"frames": self.decoded, "checks_all": false}))?;
            self.size = channel.receive::<Timeline>()?.size;
            channel.fill(memory::first_bytes(
                &mut self.pixels,
                3 * self.size[0] * self.size[1] * self.decoded.len(),
            )?)
        })
    }

    /// Frame `at` of the clip.
    pub fn get(&self, at: usize) -> Input<'_> {
        let ([width, height], place) =
            (self.size, self.decoded.partition_point(|&number| number < self.chosen[at]));
        let len = 3 * width * height;
        Input::Pixels { pixels: &self.pixels[place * len..][..len], width, height, planar: false }
    }
}
