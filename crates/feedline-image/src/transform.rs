//! The transforms, with torchvision's arguments.

use serde::{Deserialize, Serialize};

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
    /// Gives float32 in 0..1.
    ToTensor,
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

    /// Says what is wrong with the arguments, if anything is.
    pub fn check(&self) -> Result<(), String> {
        let require = |sound: bool, problem: String| if sound { Ok(()) } else { Err(problem) };
        let sized = |name: &str, size: [u32; 2]| {
            require(!size.contains(&0), format!("{name}: size must be at least 1, not {size:?}"))
        };
        match self {
            Self::Resize { to: ResizeTo::Exact { height, width }, .. } => sized("Resize", [*height, *width]),
            Self::Resize { to: ResizeTo::Shorter { shorter, max_size }, .. } => {
                sized("Resize", [*shorter; 2])?;
                let roomy = max_size.is_none_or(|longer| longer > *shorter);
                require(roomy, format!("Resize: max_size must be greater than size ({shorter})"))
            }
            Self::CenterCrop { size } => sized("CenterCrop", *size),
            Self::RandomResizedCrop { size, scale, ratio, .. } => {
                sized("RandomResizedCrop", *size)?;
                let range =
                    |[low, high]: [f64; 2]| low >= 0.0 && low <= high && high > 0.0 && high.is_finite();
                require(
                    range(*scale) && range(*ratio) && ratio[0] > 0.0,
                    format!(
                        "RandomResizedCrop: scale and ratio must each be a positive (min, max), \
                         not {scale:?} and {ratio:?}"
                    ),
                )
            }
            Self::RandomHorizontalFlip { p } => {
                require((0.0..=1.0).contains(p), format!("RandomHorizontalFlip: p must be in 0..1, not {p}"))
            }
            Self::ToTensor => Ok(()),
            Self::Normalize { mean, std } => require(
                !mean.is_empty() && !std.is_empty() && !std.contains(&0.0),
                format!("Normalize: needs a mean, and a std with no zero, not {mean:?} and {std:?}"),
            ),
        }
    }
}
