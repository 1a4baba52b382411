//! The public list of transforms, with torchvision's arguments, and the dispatch of each to its file in `ops/`.

use serde::{Deserialize, Serialize};

use crate::error::ImageError;
use crate::geometry::ResizeTo;
use crate::kernels::border::Padding;
use crate::kernels::resample::{Filter, Interpolation};
use crate::mode::Sample;
use crate::op::{Effects, Op};
use crate::ops::policies::{self, AutoAugmentPolicy, Policy, Warping};
use crate::ops::random_adjust::{Adjustment, RandomAdjust};
use crate::ops::random_resize::{Factor, RandomResize};
use crate::ops::{
    center_crop, color_jitter, cover, gaussian_blur, grayscale, letterbox, normalize, pad, random_affine,
    random_apply, random_choice, random_crop, random_erasing, random_flip, random_iou_crop,
    random_perspective, random_resized_crop, random_rotation, resize, to_dtype,
};
use crate::pixel_format::PixelFormat;
use crate::plan::Planner;
use crate::signature::Step;

/// An image transform, with the meaning of torchvision's of the same name. Sizes are `[height, width]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Transform {
    Resize {
        to: ResizeTo,
        interpolation: Interpolation,
        antialias: bool,
    },
    /// Pads a smaller picture with black.
    CenterCrop {
        size: [u32; 2],
    },
    RandomResizedCrop {
        size: [u32; 2],
        scale: [f64; 2],
        ratio: [f64; 2],
        interpolation: Interpolation,
        antialias: bool,
    },
    RandomHorizontalFlip {
        p: f64,
    },
    RandomVerticalFlip {
        p: f64,
    },
    RandomCrop {
        size: [u32; 2],
        padding: Padding,
        pad_if_needed: bool,
    },
    Pad(Padding),
    /// Rotates counter-clockwise, about `center` (`[x, y]`) or the middle.
    RandomRotation {
        degrees: [f64; 2],
        interpolation: Interpolation,
        expand: bool,
        center: Option<[f64; 2]>,
        fill: Vec<f64>,
    },
    /// Each argument is the range of a factor, except `hue`, whose range is in turns of the colour wheel.
    ColorJitter {
        brightness: Option<[f64; 2]>,
        contrast: Option<[f64; 2]>,
        saturation: Option<[f64; 2]>,
        hue: Option<[f64; 2]>,
    },
    Grayscale {
        channels: u8,
    },
    /// `value` is on the scale that the earlier transforms give. `None` fills the rectangle with noise.
    RandomErasing {
        p: f64,
        scale: [f64; 2],
        ratio: [f64; 2],
        value: Option<Vec<f64>>,
    },
    RandomApply {
        transforms: Vec<Transform>,
        p: f64,
    },
    /// Gives float32 in 0..1.
    ToTensor,
    /// Sets the output's type. Values stay in 0..255 unless `scale` is set.
    ToDtype {
        dtype: Sample,
        scale: bool,
    },
    /// Gives float32. `mean` and `std` are on the 0..1 scale, with one value in all or one for each channel.
    Normalize {
        mean: Vec<f64>,
        std: Vec<f64>,
    },
    /// Applies one of the lists, by its weight.
    RandomChoice {
        choices: Vec<Vec<Transform>>,
        weights: Vec<f64>,
    },
    /// Rotates clockwise. `translate` holds shares of the width and the height, and `shear` a range of degrees for x and one for y.
    RandomAffine {
        degrees: [f64; 2],
        translate: [f64; 2],
        scale: [f64; 2],
        shear: [[f64; 2]; 2],
        interpolation: Interpolation,
        center: Option<[f64; 2]>,
        fill: Vec<f64>,
    },
    RandomPerspective {
        distortion_scale: f64,
        p: f64,
        interpolation: Interpolation,
        fill: Vec<f64>,
    },
    /// As in torchvision, `target_size` is `[width, height]`.
    ScaleJitter {
        target_size: [u32; 2],
        scale_range: [f64; 2],
        interpolation: Interpolation,
        antialias: bool,
    },
    RandomShortestSize {
        min_size: Vec<u32>,
        max_size: Option<u32>,
        interpolation: Interpolation,
        antialias: bool,
    },
    /// Resizes the picture to fit `size`, and centres it on `fill`.
    Letterbox {
        size: [u32; 2],
        fill: Vec<f64>,
        interpolation: Interpolation,
        antialias: bool,
    },
    /// As in torchvision, `kernel_size` is `[width, height]`.
    GaussianBlur {
        kernel_size: [u32; 2],
        sigma: [f64; 2],
    },
    /// `threshold` is on the scale that the earlier transforms give.
    RandomSolarize {
        threshold: f64,
        p: f64,
    },
    RandomPosterize {
        bits: u8,
        p: f64,
    },
    RandomAdjustSharpness {
        sharpness_factor: f64,
        p: f64,
    },
    RandomEqualize {
        p: f64,
    },
    RandomAutocontrast {
        p: f64,
    },
    RandomInvert {
        p: f64,
    },
    RandomGrayscale {
        p: f64,
    },
    RandAugment {
        num_ops: u32,
        magnitude: u32,
        num_magnitude_bins: u32,
        interpolation: Interpolation,
        fill: Vec<f64>,
    },
    /// timm's `RandAugment`, whose string calls these `n`, `p`, `m`, `mstd`, `mmax` and `inc`.
    TimmRandAugment {
        num_ops: u32,
        p: f64,
        magnitude: f64,
        magnitude_std: f64,
        magnitude_max: f64,
        increasing: bool,
        interpolation: Interpolation,
        fill: Vec<f64>,
    },
    TrivialAugmentWide {
        num_magnitude_bins: u32,
        interpolation: Interpolation,
        fill: Vec<f64>,
    },
    AutoAugment {
        policy: AutoAugmentPolicy,
        interpolation: Interpolation,
        fill: Vec<f64>,
    },
    /// Needs a field for the picture's objects. `scale` is a share of each side, and `overlaps` are the `sampler_options`.
    RandomIoUCrop {
        scale: [f64; 2],
        ratio: [f64; 2],
        overlaps: Vec<f64>,
        trials: u32,
    },
    /// Resizes the picture until it covers `size`, and crops it in the middle or at random.
    #[doc(hidden)]
    Cover {
        size: [u32; 2],
        is_random: bool,
        interpolation: Interpolation,
    },
}

impl Transform {
    /// Resizes the shorter side to `shorter`, bilinear and antialiased.
    pub fn resize(shorter: u32) -> Self {
        let to = ResizeTo::Shorter { shorter, max_size: None };
        Self::Resize { to, interpolation: Interpolation::Bilinear, antialias: true }
    }

    /// A square crop with torchvision's default scale and ratio, bilinear and antialiased.
    pub fn random_resized_crop(side: u32) -> Self {
        Self::RandomResizedCrop {
            size: [side; 2],
            scale: [0.08, 1.0],
            ratio: [3.0 / 4.0, 4.0 / 3.0],
            interpolation: Interpolation::Bilinear,
            antialias: true,
        }
    }

    /// Checks the arguments on their own, without a pipeline.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        Op::check(self)
    }

    /// Calls `f` with the implementation of this transform, which borrows its arguments.
    #[inline(always)]
    fn dispatch<R>(&self, f: impl FnOnce(&dyn Op) -> R) -> R {
        match *self {
            Self::Resize { to, interpolation, antialias } => {
                f(&resize::Resize { to, filter: Filter { interpolation, antialias } })
            }
            Self::CenterCrop { size } => f(&center_crop::CenterCrop { size }),
            Self::RandomResizedCrop { size, scale, ratio, interpolation, antialias } => {
                let filter = Filter { interpolation, antialias };
                f(&random_resized_crop::RandomResizedCrop { size, scale, ratio, filter })
            }
            Self::RandomHorizontalFlip { p } => f(&random_flip::RandomFlip { p, is_vertical: false }),
            Self::RandomVerticalFlip { p } => f(&random_flip::RandomFlip { p, is_vertical: true }),
            Self::RandomCrop { size, ref padding, pad_if_needed } => {
                f(&random_crop::RandomCrop { size, padding, pad_if_needed })
            }
            Self::Pad(ref padding) => f(&pad::Pad(padding)),
            Self::RandomRotation { degrees, interpolation, expand, center, ref fill } => {
                f(&random_rotation::RandomRotation { degrees, interpolation, expand, center, fill })
            }
            Self::ColorJitter { brightness, contrast, saturation, hue } => {
                f(&color_jitter::ColorJitter { ranges: [brightness, contrast, saturation, hue] })
            }
            Self::Grayscale { channels } => f(&grayscale::Grayscale { channels }),
            Self::RandomErasing { p, scale, ratio, ref value } => {
                f(&random_erasing::RandomErasing { p, scale, ratio, value: value.as_deref() })
            }
            Self::RandomApply { ref transforms, p } => f(&random_apply::RandomApply { transforms, p }),
            Self::ToTensor => f(&to_dtype::ToTensor),
            Self::ToDtype { dtype, scale } => f(&to_dtype::ToDtype { dtype, scale }),
            Self::Normalize { ref mean, ref std } => f(&normalize::Normalize { mean, std }),
            Self::RandomChoice { ref choices, ref weights } => {
                f(&random_choice::RandomChoice { choices, weights })
            }
            Self::RandomAffine { degrees, translate, scale, shear, interpolation, center, ref fill } => {
                f(&random_affine::RandomAffine {
                    degrees,
                    translate,
                    scale,
                    shear,
                    interpolation,
                    center,
                    fill,
                })
            }
            Self::RandomPerspective { distortion_scale, p, interpolation, ref fill } => {
                f(&random_perspective::RandomPerspective { distortion_scale, p, interpolation, fill })
            }
            Self::ScaleJitter { target_size: target, scale_range: range, interpolation, antialias } => {
                f(&RandomResize(Factor::Jitter { target, range }, Filter { interpolation, antialias }))
            }
            Self::RandomShortestSize { min_size: ref sides, max_size, interpolation, antialias } => {
                f(&RandomResize(Factor::Shortest { sides, max_size }, Filter { interpolation, antialias }))
            }
            Self::Letterbox { size, ref fill, interpolation, antialias } => {
                f(&letterbox::Letterbox { size, fill, filter: Filter { interpolation, antialias } })
            }
            Self::GaussianBlur { kernel_size: size, sigma } => {
                f(&gaussian_blur::GaussianBlur { size, sigma })
            }
            Self::RandomSolarize { threshold, p } => f(&RandomAdjust(Adjustment::Solarize(threshold), p)),
            Self::RandomPosterize { bits, p } => f(&RandomAdjust(Adjustment::Posterize(bits), p)),
            Self::RandomAdjustSharpness { sharpness_factor, p } => {
                f(&RandomAdjust(Adjustment::Sharpness(sharpness_factor), p))
            }
            Self::RandomEqualize { p } => f(&RandomAdjust(Adjustment::Equalize, p)),
            Self::RandomAutocontrast { p } => f(&RandomAdjust(Adjustment::Autocontrast, p)),
            Self::RandomInvert { p } => f(&RandomAdjust(Adjustment::Invert, p)),
            Self::RandomGrayscale { p } => f(&RandomAdjust(Adjustment::Grayscale, p)),
            Self::RandAugment { num_ops, magnitude, num_magnitude_bins: bins, interpolation, ref fill } => f(
                &Policy(policies::RandAugment { num_ops, magnitude, bins }, Warping { interpolation, fill }),
            ),
            Self::TimmRandAugment {
                num_ops,
                p,
                magnitude,
                magnitude_std,
                magnitude_max,
                increasing,
                interpolation,
                ref fill,
            } => {
                let draws = policies::TimmRandAugment {
                    num_ops,
                    p,
                    magnitude,
                    magnitude_std,
                    magnitude_max,
                    increasing,
                };
                f(&Policy(draws, Warping { interpolation, fill }))
            }
            Self::TrivialAugmentWide { num_magnitude_bins: bins, interpolation, ref fill } => {
                f(&Policy(policies::TrivialAugmentWide { bins }, Warping { interpolation, fill }))
            }
            Self::AutoAugment { policy, interpolation, ref fill } => {
                f(&Policy(policies::AutoAugment(policy), Warping { interpolation, fill }))
            }
            Self::RandomIoUCrop { scale, ratio, ref overlaps, trials } => {
                f(&random_iou_crop::RandomIoUCrop { scale, ratio, overlaps, trials })
            }
            Self::Cover { size, is_random, interpolation } => {
                f(&cover::Cover { size, is_random, filter: Filter { interpolation, antialias: true } })
            }
        }
    }
}

impl Op for Transform {
    fn effects(&self) -> Effects {
        self.dispatch(|op| op.effects())
    }

    fn check(&self) -> Result<(), String> {
        self.dispatch(|op| op.check())
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        self.dispatch(|op| op.check_input(input))
    }

    fn update_format(&self, format: &mut PixelFormat) {
        self.dispatch(|op| op.update_format(format));
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        self.dispatch(|op| op.plan(planner))
    }

    fn signature(&self) -> Option<Step> {
        self.dispatch(|op| op.signature())
    }

    fn resize_filter(&self) -> Option<Filter> {
        self.dispatch(|op| op.resize_filter())
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        self.dispatch(|op| op.differs_on_raw_pixels(input))
    }
}
