//! The transforms, with torchvision's arguments.

use serde::{Deserialize, Serialize};

use crate::Sample;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Interpolation {
    Nearest,
    #[default]
    Bilinear,
    Bicubic,
    Box,
    Hamming,
    Lanczos,
}

/// The target of a [`Transform::Resize`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum ResizeTo {
    /// Keeps the aspect ratio. The longer side is held to `max_size`, if that is given.
    Shorter {
        shorter: u32,
        max_size: Option<u32>,
    },
    Exact {
        height: u32,
        width: u32,
    },
}

/// What a border shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PaddingMode {
    /// The fill.
    #[default]
    Constant,
    Edge,
    /// The picture, mirrored about its last pixel.
    Reflect,
    /// The picture, mirrored about its edge.
    Symmetric,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Padding {
    /// Left, top, right and bottom.
    pub sides: [u32; 4],
    /// One level in all, or one for each channel.
    pub fill: Vec<f64>,
    pub mode: PaddingMode,
}

impl Padding {
    /// A black border.
    pub fn all(pixels: u32) -> Self {
        Self { sides: [pixels; 4], fill: vec![0.0], mode: PaddingMode::Constant }
    }
}

/// A step from the decoded picture towards the batch. Sizes are `[height, width]`.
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
    /// Counter-clockwise, about `center` (`[x, y]`) or the middle.
    RandomRotation {
        degrees: [f64; 2],
        interpolation: Interpolation,
        expand: bool,
        center: Option<[f64; 2]>,
        fill: Vec<f64>,
    },
    /// Each is the range of a factor, but for `hue`, which is that of a share of a turn.
    ColorJitter {
        brightness: Option<[f64; 2]>,
        contrast: Option<[f64; 2]>,
        saturation: Option<[f64; 2]>,
        hue: Option<[f64; 2]>,
    },
    Grayscale {
        channels: u8,
    },
    /// `value` is on the scale that the transforms before it leave. With none, the rectangle gets noise.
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
    /// Sets the output's type. Levels stay in 0..255 unless `scale` is set.
    ToDtype {
        dtype: Sample,
        scale: bool,
    },
    /// Takes its values on the 0..1 scale, one in all or one for each channel, and gives float32.
    Normalize {
        mean: Vec<f64>,
        std: Vec<f64>,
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

    pub(crate) fn moves_pixels(&self) -> bool {
        match self {
            Self::RandomApply { transforms, .. } => transforms.iter().any(Self::moves_pixels),
            _ => !matches!(
                self,
                Self::ColorJitter { .. } | Self::Grayscale { .. } | Self::RandomErasing { .. }
            ),
        }
    }

    pub(crate) fn only_erases(&self) -> bool {
        match self {
            Self::RandomApply { transforms, .. } => transforms.iter().all(Self::only_erases),
            _ => matches!(self, Self::RandomErasing { .. }),
        }
    }
}
