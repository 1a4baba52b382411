//! A list of transforms with its decoding options, and the whole path from bytes to a finished picture.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use crate::canvas::Canvas;
use crate::codecs::{Decoder, Encoded, Input, Settings};
use crate::error::ImageError;
use crate::fallback::with_fallback;
use crate::geometry::{ResizeTo, Size};
use crate::jpeg::EntryPoints;
use crate::kernels::resample::{Filter, Interpolation, Resizer};
use crate::mode::{Layout, Mode, Sample};
use crate::op::{Effects, Op, signatures};
use crate::output::Picture;
use crate::pixel_format::{Normalisation, PixelFormat, Scale};
use crate::plan::{Leader, Plan, Planner};
use crate::signature::Signature;
use crate::tolerance::Tolerance;
use crate::transform::Transform;

/// How to decode and transform an image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pipeline {
    pub transforms: Vec<Transform>,
    pub mode: Mode,
    pub layout: Layout,
    /// Turn the picture as its EXIF orientation says, before the transforms.
    pub exif: bool,
    /// Decode a baseline JPEG at a half, a quarter or an eighth of its size, if it is resized that much anyway.
    #[serde(default)]
    pub draft: bool,
    /// Fields with the same view share their crops, flips and rotations. Different views draw independently.
    #[serde(default)]
    pub view: Option<String>,
    /// Decode a file that stops early as far as it goes, as Pillow does with `LOAD_TRUNCATED_IMAGES`.
    #[serde(default)]
    pub truncated: bool,
    /// Refuse a JPEG whose end marker comes early.
    #[serde(skip)]
    #[doc(hidden)]
    pub is_strict: bool,
    /// Before the transforms, downscale a picture whose shorter side is longer than this.
    #[serde(skip)]
    max_shorter_side: Option<(u32, Interpolation)>,
    /// Output raw uint8 pixels, and leave the [`Normalisation`] to the caller.
    #[serde(skip)]
    defers_normalisation: bool,
}

/// One thread's working memory, reused from picture to picture.
#[derive(Default)]
pub struct Scratch {
    decoder: Decoder,
    plan: Plan,
    resizer: Resizer,
    canvas: Canvas,
    spare: Canvas,
}

impl Pipeline {
    /// A pipeline that gives RGB pictures with the channels first.
    pub fn new(transforms: impl IntoIterator<Item = Transform>) -> Self {
        Self { transforms: transforms.into_iter().collect(), ..Self::default() }
    }

    /// The number of channels in the output.
    pub fn channels(&self) -> usize {
        self.output_format().channels
    }

    /// The type of the output.
    pub fn sample(&self) -> Sample {
        self.sample_for(&self.output_format())
    }

    fn sample_for(&self, output: &PixelFormat) -> Sample {
        if self.defers_normalisation { Sample::UInt8 } else { output.sample() }
    }

    fn output_format(&self) -> PixelFormat {
        let mut format = PixelFormat::new(self.mode);
        self.transforms.iter().for_each(|transform| transform.update_format(&mut format));
        format
    }

    /// Each transform, with the format of the picture that it receives.
    fn transforms_with_input(&self) -> impl Iterator<Item = (&Transform, PixelFormat)> {
        self.transforms.iter().scan(PixelFormat::new(self.mode), |format, transform| {
            let input = *format;
            transform.update_format(format);
            Some((transform, input))
        })
    }

    /// Checks the transforms' arguments. The methods below assume that this has passed.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        self.transforms_with_input().try_for_each(|(transform, mut input)| {
            transform.check()?;
            // Conversions are applied last, so they see the output's channels.
            if transform.effects().contains(Effects::CONVERSION) {
                input.channels = self.channels();
            }
            transform.check_input(&input)
        })
    }

    /// A warning if the result differs from torchvision's because conversions are applied last, wherever listed.
    #[doc(hidden)]
    pub fn order_warning(&self) -> Option<String> {
        let mut transforms = self.transforms_with_input();
        let name = transforms.find_map(|(transform, input)| transform.differs_on_raw_pixels(&input))?;
        Some(format!(
            "{name} comes after Normalize or ToTensor, but here it works on the picture's own levels, before them, \
             and so gives another result than torchvision's. List it first, with any fill on the 0..255 scale: \
             what is 0 after Normalize is 255 * mean"
        ))
    }

    /// Whether a single transform has all of `effects`.
    fn has(&self, effects: Effects) -> bool {
        self.transforms.iter().any(|transform| transform.effects().contains(effects))
    }

    /// Whether any transform is random.
    #[doc(hidden)]
    pub fn is_random(&self) -> bool {
        self.has(Effects::RANDOM)
    }

    /// Whether any crop, flip or rotation is random.
    #[doc(hidden)]
    pub fn has_random_geometry(&self) -> bool {
        self.has(Effects::RANDOM | Effects::GEOMETRY)
    }

    /// The geometric transforms, for comparing with another pipeline's.
    #[doc(hidden)]
    pub fn signature(&self) -> Signature {
        Signature(signatures(&self.transforms))
    }

    /// Whether the first resize asks for nearest interpolation, as a mask's does.
    #[doc(hidden)]
    pub fn asks_for_nearest(&self) -> bool {
        self.first_filter().is_some_and(|filter| filter.interpolation == Interpolation::Nearest)
    }

    fn first_filter(&self) -> Option<Filter> {
        self.transforms.iter().find_map(Op::resize_filter)
    }

    /// The pipeline that fills the image cache for this one: it only decodes, to a shorter side of at most `side`.
    ///
    /// Its output is read back as [`Input::Pixels`], so there is none for modes with more than 8 bits.
    #[doc(hidden)]
    pub fn for_cache(&self, side: u32) -> Option<Self> {
        let Self { mode, exif, draft, truncated, .. } = *self;
        let interpolation =
            if self.asks_for_nearest() { Interpolation::Nearest } else { Interpolation::Bilinear };
        (!mode.has_float_canvas()).then(|| Self {
            mode,
            exif,
            draft,
            truncated,
            layout: Layout::Hwc,
            max_shorter_side: Some((side, interpolation)),
            ..Self::default()
        })
    }

    /// Splits a pipeline with float output into one with uint8 output and the arithmetic that gives the same
    /// floats.
    ///
    /// Returns `None` if uint8 cannot carry the output. For example, erasing can write any value.
    #[doc(hidden)]
    pub fn defer_normalisation(&self) -> Option<(Self, Normalisation)> {
        let can_defer =
            self.sample().is_float() && !self.mode.has_float_canvas() && !self.has(Effects::ERASING);
        can_defer.then(|| {
            let normalisation = Normalisation::new(&self.output_format(), self.layout);
            (Self { defers_normalisation: true, ..self.clone() }, normalisation)
        })
    }

    /// The function that maps an output value of `channel` back to its raw pixel value.
    #[doc(hidden)]
    pub fn denormaliser(&self, channel: usize) -> impl Fn(f64) -> f64 + use<> {
        let scale = self.output_format().scales()[channel];
        move |value| scale.to(Scale::RAW, value)
    }

    /// Decodes and transforms `input`. The random choices depend on `seed` alone.
    ///
    /// A `leader` must have been run with the same seed, by a pipeline that this one can follow.
    #[doc(hidden)]
    pub fn run<'a>(
        &self,
        input: Input,
        seed: u64,
        leader: Option<Leader>,
        max_pixels: u64,
        scratch: &'a mut Scratch,
    ) -> Result<Picture<'a>, ImageError> {
        self.run_learning(input, None, seed, leader, max_pixels, scratch)
    }

    /// As [`Self::run`], but it uses what has been `learnt` about the file, and adds to that.
    #[doc(hidden)]
    pub fn run_learning<'a>(
        &self,
        input: Input,
        mut learnt: Option<&mut EntryPoints>,
        seed: u64,
        leader: Option<Leader>,
        max_pixels: u64,
        scratch: &'a mut Scratch,
    ) -> Result<Picture<'a>, ImageError> {
        let Scratch { decoder, plan, resizer, canvas, spare } = scratch;
        let tolerance = match (self.is_strict, self.truncated) {
            (true, _) => Tolerance::Strict,
            (_, true) => Tolerance::Truncated,
            _ => Tolerance::Usual,
        };
        let settings = Settings { mode: self.mode, exif: self.exif, tolerance, max_pixels };
        with_fallback(input, settings, |input, settings| {
            let mut encoded = Encoded::open(input, settings)?;
            self.plan(encoded.size(), seed, leader, plan)?;
            plan.check_size(max_pixels)?;
            if self.draft && encoded.can_reduce(self.mode) {
                encoded.reduce(plan.use_draft());
            }
            decoder.decode(encoded, plan.source_rect(), self.mode, learnt.take(), canvas)
        })?;
        let rows = RefCell::new(plan.run(resizer, canvas, spare)?);
        let (channels, sample) = (plan.format.channels, self.sample_for(&plan.format));
        Ok(Picture { plan, rows, size: plan.size(), channels, sample, layout: self.layout })
    }

    /// Fills `plan` for a picture of size `source`.
    fn plan(
        &self,
        source: Size,
        seed: u64,
        leader: Option<Leader>,
        plan: &mut Plan,
    ) -> Result<(), ImageError> {
        plan.reset(source, self.mode);
        if let Some((shorter, interpolation)) = self.max_shorter_side
            && source.width.min(source.height) > shorter as usize
        {
            let size = source.resized(ResizeTo::Shorter { shorter, max_size: None });
            plan.resize(size, Filter { interpolation, antialias: true });
        }
        let mut planner = Planner::new(plan, seed);
        if let Some(leader) = leader {
            // A pipeline that never resizes may be a mask's, for which only nearest is safe.
            let nearest = Filter { interpolation: Interpolation::Nearest, antialias: true };
            planner.set_leader(leader, self.has_random_geometry(), self.first_filter().unwrap_or(nearest));
        }
        let uses_kernel =
            |transform: &Transform| transform.effects().intersects(Effects::GEOMETRY | Effects::COLOUR);
        let last_kernel = self.transforms.iter().rposition(uses_kernel);
        for (index, transform) in self.transforms.iter().enumerate() {
            planner.kernels_are_done = last_kernel.is_none_or(|last| index > last);
            transform.plan(&mut planner)?;
            transform.update_format(&mut planner.plan.format);
        }
        Ok(())
    }
}
