//! The whole path, from bytes to a picture that is ready to write.

use fast_image_resize::Resizer;
use feedline_order::Rng;
use serde::{Deserialize, Serialize};

use crate::decode::{Decoder, Encoded};
use crate::geometry::{Canvas, Rect};
use crate::output::Writer;
use crate::plan::{Action, Plan};
use crate::{ImageError, Transform};

/// The channels of the output, as Pillow's `convert` gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Mode {
    #[default]
    Rgb,
    Rgba,
    /// Grey.
    L,
}

impl Mode {
    pub fn channels(self) -> usize {
        match self {
            Self::L => 1,
            Self::Rgb => 3,
            Self::Rgba => 4,
        }
    }

    /// Bytes for each pixel of the canvas that a picture, `grey` or not, is decoded into.
    pub(crate) fn depth(self, grey: bool) -> usize {
        if self == Self::L || (self == Self::Rgb && grey) { 1 } else { 4 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Layout {
    #[default]
    Chw,
    Hwc,
}

/// What to make of an encoded image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pipeline {
    pub transforms: Vec<Transform>,
    pub mode: Mode,
    pub layout: Layout,
    /// Turn the picture as its EXIF orientation says, before the transforms.
    pub exif: bool,
}

/// One thread's working memory, reused from picture to picture.
#[derive(Default)]
pub struct Scratch {
    decoder: Decoder,
    plan: Plan,
    resizer: Resizer,
    current: Canvas,
    spare: Canvas,
}

impl Pipeline {
    /// RGB, channels first.
    pub fn new(transforms: impl IntoIterator<Item = Transform>) -> Self {
        Self { transforms: transforms.into_iter().collect(), ..Self::default() }
    }

    /// Says what is wrong with the arguments, if anything is. The other methods rely on it.
    pub fn check(&self) -> Result<(), String> {
        let channels = self.mode.channels();
        for transform in &self.transforms {
            transform.check()?;
            if let Transform::Normalize { mean, std } = transform
                && let Some(count) =
                    [mean.len(), std.len()].into_iter().find(|&count| count != 1 && count != channels)
            {
                return Err(format!(
                    "Normalize has values for {count} channels, but the image's mode has {channels}. \
                     Give one value, or one for each channel"
                ));
            }
        }
        Ok(())
    }

    /// Whether the output is float32 rather than uint8.
    pub fn is_float(&self) -> bool {
        self.transforms.iter().any(|step| matches!(step, Transform::ToTensor | Transform::Normalize { .. }))
    }

    /// Decodes and transforms `bytes`. The random choices depend on `seed` alone.
    pub fn run<'a>(
        &'a self,
        bytes: &[u8],
        seed: u64,
        max_pixels: u64,
        scratch: &'a mut Scratch,
    ) -> Result<Picture<'a>, ImageError> {
        let Scratch { decoder, plan, resizer, current, spare } = scratch;
        let encoded = Encoded::open(bytes, self.exif, max_pixels)?;
        plan.make(&self.transforms, encoded.size(), &mut Rng::new(seed));
        for stage in &plan.stages {
            stage.output().within(max_pixels)?;
        }
        decoder.decode(encoded, plan.stages[0].reads(), self.mode, current)?;

        let mut rect = current.size.whole();
        for (at, stage) in plan.stages.iter().enumerate() {
            if at > 0 {
                rect = stage.reads();
            }
            match stage.action {
                Some(Action::Scale(scale)) => {
                    scale.apply(resizer, current, rect, self.mode == Mode::Rgba, spare)
                }
                Some(Action::Pad(place)) => pad(current, rect, place, spare),
                None => continue,
            }
            std::mem::swap(current, spare);
            rect = current.size.whole();
        }
        let writer = Writer {
            canvas: current,
            rect,
            flip: plan.flip,
            channels: self.mode.channels(),
            layout: self.layout,
        };
        Ok(Picture { pipeline: self, writer })
    }

    /// Every `Normalize` folded into one `level * gain + bias` for `channel`, if there is any.
    fn normalisation(&self, channel: usize) -> Option<(f32, f32)> {
        let mut folded = None;
        for transform in &self.transforms {
            if let Transform::Normalize { mean, std } = transform {
                let (gain, bias) = folded.unwrap_or((1.0 / 255.0, 0.0));
                let (mean, std) = (mean[channel % mean.len()], std[channel % std.len()]);
                folded = Some((gain / std, (bias - mean) / std));
            }
        }
        folded.map(|(gain, bias)| (gain as f32, bias as f32))
    }
}

fn pad(source: &Canvas, rect: Rect, place: Rect, out: &mut Canvas) {
    let bytes = out.reshape(place.size, source.depth);
    bytes.fill(0);
    for y in 0..rect.size.height {
        let row = source.row(rect, y);
        bytes[((place.y + y) * place.size.width + place.x) * source.depth..][..row.len()]
            .copy_from_slice(row);
    }
}

/// A transformed picture, one pass away from its place in a batch.
pub struct Picture<'a> {
    pipeline: &'a Pipeline,
    writer: Writer<'a>,
}

impl Picture<'_> {
    /// Width and height.
    pub fn size(&self) -> (usize, usize) {
        (self.writer.rect.size.width, self.writer.rect.size.height)
    }

    /// The output's three axes, in the pipeline's layout.
    pub fn shape(&self) -> [usize; 3] {
        let (width, height) = self.size();
        match self.writer.layout {
            Layout::Chw => [self.writer.channels, height, width],
            Layout::Hwc => [height, width, self.writer.channels],
        }
    }

    /// Fills `out`, which has exactly the output's size and, for float32, its alignment.
    pub fn write(&self, out: &mut [u8]) {
        if !self.pipeline.is_float() {
            return self.writer.write(out, |_| |level| level);
        }
        let out = bytemuck::cast_slice_mut(out);
        match [0, 1, 2, 3].map(|channel| self.pipeline.normalisation(channel)) {
            [Some(r), Some(g), Some(b), Some(a)] => self.writer.write(out, |channel| {
                let (gain, bias) = [r, g, b, a][channel];
                move |level| f32::from(level) * gain + bias
            }),
            // A true division gives torchvision's very bits.
            _ => self.writer.write(out, |_| |level| f32::from(level) / 255.0),
        }
    }
}
