//! Chooses the frames of a clip.

use feedline_order::Rng;
use serde::{Deserialize, Serialize};

/// Times that differ by less are equal, since many files round them to thousandths.
const TIME_SLACK: f64 = 1e-3;
const MOST_FRAMES: u32 = 1 << 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ClipPlace {
    #[default]
    Random,
    Center,
    /// The middle frame of each of as many equal parts of the video.
    Spread,
}

/// Which frames of a video make a row. A video that is too short repeats its last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Clip {
    pub frames: u32,
    /// The step from one frame of the clip to the next.
    pub stride: u32,
    pub place: ClipPlace,
    /// Count frames as if the video had this constant rate. By default they count as they are stored.
    pub fps: Option<f64>,
}

impl Clip {
    pub fn new(frames: u32, stride: u32, place: ClipPlace) -> Self {
        Self { frames, stride, place, fps: None }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let is_right = (1..=MOST_FRAMES).contains(&self.frames)
            && self.stride > 0
            && self.fps.is_none_or(|fps| (1e-3..=1e3).contains(&fps));
        is_right.then_some(()).ok_or(format!(
            "frames must be from 1 to {MOST_FRAMES}, stride at least 1, and fps from 0.001 to 1000"
        ))
    }

    /// The numbers of the clip's frames, in rising order, among frames that are shown at `times` from 0 on.
    pub(super) fn choose(&self, times: &[f64], seed: u64) -> Vec<usize> {
        let count = self.fps.map_or(times.len() as u64, |fps| {
            ((times[times.len() - 1] + TIME_SLACK) * fps).min(1e12) as u64 + 1
        });
        let (frames, stride) = (u64::from(self.frames), u64::from(self.stride));
        let spare = count.saturating_sub((frames - 1) * stride + 1);
        let start = if self.place == ClipPlace::Random { Rng::new(seed).below(spare + 1) } else { spare / 2 };
        let stored = |at| {
            let number = if self.place == ClipPlace::Spread {
                (2 * at + 1) * count / (2 * frames)
            } else {
                start + at * stride
            };
            let shown = |fps| {
                times.partition_point(|&time| time <= number as f64 / fps + TIME_SLACK).saturating_sub(1)
            };
            self.fps.map_or((number as usize).min(times.len() - 1), shown)
        };
        (0..frames).map(stored).collect()
    }
}
