//! A list of transforms with its decoding options, and the whole path from bytes to a finished picture.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use crate::codecs::{Encoded, Input, Settings};
use crate::error::ImageError;
use crate::fallback::with_fallback;
use crate::geometry::{ResizeTo, Size};
use crate::jpeg::EntryPoints;
use crate::kernels::resample::{Filter, Interpolation};
use crate::mode::{Layout, Mode, Sample};
use crate::op::{Effects, Op, signatures};
use crate::output::Picture;
use crate::pixel_format::{Normalisation, PixelFormat, Scale};
use crate::plan::{Leader, Plan, Planner};
use crate::run::{Run, Scratch, Sharing};
use crate::signature::Signature;
use crate::tolerance::Tolerance;
use crate::transform::Transform;

/// Measuring a format that only Pillow reads decodes it, so the size is bounded, and alike on every machine.
const MOST_MEASURED: u64 = 1 << 28;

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
    /// Give a batch's pictures as a list, so that they may differ in size.
    #[serde(default)]
    pub unstacked: bool,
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

    /// Whether any transform looks at the boxes of the picture's objects.
    #[doc(hidden)]
    pub fn needs_boxes(&self) -> bool {
        self.has(Effects::NEEDS_BOXES)
    }

    /// Whether this pipeline and `other` make the same pixels of a file, before their transforms.
    #[doc(hidden)]
    pub fn decodes_like(&self, other: &Self) -> bool {
        let settings = |one: &Self| (one.mode, one.exif, one.draft, one.truncated, one.is_strict);
        settings(self) == settings(other)
    }

    /// Adds `transform` after the last one that moves pixels, so that colours are changed at the final size.
    #[doc(hidden)]
    pub fn end_geometry_with(&mut self, transform: Transform) {
        let last = self.transforms.iter().rposition(|one| one.effects().contains(Effects::GEOMETRY));
        self.transforms.insert(last.map_or(0, |last| last + 1), transform);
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
        learnt: Option<&mut EntryPoints>,
        seed: u64,
        leader: Option<Leader>,
        max_pixels: u64,
        scratch: &'a mut Scratch,
    ) -> Result<Picture<'a>, ImageError> {
        self.run_with(input, Run { seed, max_pixels, leader, learnt, ..Run::default() }, scratch)
    }

    /// As [`Self::run`], in any circumstances.
    #[doc(hidden)]
    pub fn run_with<'a>(
        &self,
        input: Input,
        mut run: Run,
        scratch: &'a mut Scratch,
    ) -> Result<Picture<'a>, ImageError> {
        let Scratch { decoder, plan, resizer, canvas, spare, whole, whole_key } = scratch;
        let tolerance = match (self.is_strict, self.truncated) {
            (true, _) => Tolerance::Strict,
            (_, true) => Tolerance::Truncated,
            _ => Tolerance::Usual,
        };
        let settings = Settings { mode: self.mode, exif: self.exif, tolerance, max_pixels: run.max_pixels };
        let (sharing, mut learnt) = (run.sharing.filter(|_| !self.draft), run.learnt.take());
        let mut is_shared = sharing.is_some_and(|sharing| *whole_key == Some(sharing.key));
        let plan_for = |plan: &mut Plan, size| {
            self.plan(size, &run, plan).and_then(|()| plan.check_size(run.max_pixels))
        };
        if is_shared {
            plan_for(plan, whole.size)?;
        } else {
            let decoded = with_fallback(input, settings, |input, settings| {
                let mut encoded = Encoded::open(input, settings)?;
                let size = encoded.size();
                plan_for(plan, size)?;
                // Decoding it whole pays unless the crops are small. Damage outside this crop must not spoil the sample.
                if let Some(Sharing { key, runs: runs @ 2.. }) = sharing
                    && 2 * runs * plan.source_rect().size.area() >= size.area()
                {
                    let again = Encoded::open(input, settings)?;
                    is_shared = decoder.decode(again, size.whole(), self.mode, learnt.take(), whole).is_ok();
                    *whole_key = is_shared.then_some(key);
                }
                if is_shared {
                    return Ok(());
                } else if self.draft && encoded.can_reduce(self.mode) {
                    encoded.reduce(plan.use_draft());
                }
                decoder.decode(encoded, plan.source_rect(), self.mode, learnt.take(), canvas)
            });
            decoded.map_err(|error| if run.replay.is_some() { error.of_mask() } else { error })?;
        }
        let rows = RefCell::new(plan.run(resizer, is_shared.then_some(whole), canvas, spare)?);
        let (channels, sample) = (plan.format.channels, self.sample_for(&plan.format));
        Ok(Picture { plan, rows, size: plan.size(), channels, sample, layout: self.layout })
    }

    /// The width and the height of `input` before the transforms, from its header.
    #[doc(hidden)]
    pub fn measure(&self, input: Input) -> Result<[usize; 2], ImageError> {
        let (mode, exif, mut size) = (self.mode, self.exif, Size::default());
        with_fallback(
            input,
            Settings { mode, exif, max_pixels: MOST_MEASURED, ..Settings::default() },
            |input, settings| Encoded::open(input, settings).map(|encoded| size = encoded.size()),
        )?;
        Ok([size.width, size.height])
    }

    /// Fills `plan` for a picture of size `source`.
    fn plan(&self, source: Size, run: &Run, plan: &mut Plan) -> Result<(), ImageError> {
        plan.reset(source, self.mode);
        if let Some((shorter, interpolation)) = self.max_shorter_side
            && source.width.min(source.height) > shorter as usize
        {
            let size = source.resized(ResizeTo::Shorter { shorter, max_size: None });
            plan.resize(size, Filter { interpolation, antialias: true });
        }
        if let Some((moves, fill)) = run.replay {
            plan.replay(moves, fill);
        }
        let mut planner = Planner::new(plan, run.seed, run.boxes);
        if let Some(leader) = run.leader {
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
