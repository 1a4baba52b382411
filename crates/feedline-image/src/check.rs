//! What makes a transform's arguments sound.

use crate::tone::is_tonal;
use crate::{Interpolation, Mode, ResizeTo, Transform};

fn require(sound: bool, problem: String) -> Result<(), String> {
    if sound { Ok(()) } else { Err(problem) }
}

fn sized(name: &str, size: [u32; 2]) -> Result<(), String> {
    require(!size.contains(&0), format!("{name}: size must be at least 1, not {size:?}"))
}

fn chance(name: &str, p: f64) -> Result<(), String> {
    require((0.0..=1.0).contains(&p), format!("{name}: p must be in 0..1, not {p}"))
}

fn ordered(name: &str, range: [f64; 2], least: f64, most: f64) -> Result<(), String> {
    let [low, high] = range;
    let bounds =
        if most == f64::MAX { format!("from {least} up") } else { format!("within {least}..{most}") };
    require(
        least <= low && low <= high && high <= most,
        format!("{name} must be a (min, max) {bounds}, not {range:?}"),
    )
}

fn shares(name: &str, scale: [f64; 2], ratio: [f64; 2]) -> Result<(), String> {
    let range = |[low, high]: [f64; 2]| low >= 0.0 && low <= high && high > 0.0 && high.is_finite();
    require(
        range(scale) && range(ratio) && ratio[0] > 0.0,
        format!("{name}: scale and ratio must each be a positive (min, max), not {scale:?} and {ratio:?}"),
    )
}

impl Transform {
    /// Says what is wrong with the arguments, if anything is.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        match self {
            Self::Resize { to: ResizeTo::Exact { height, width }, .. } => sized("Resize", [*height, *width]),
            Self::Resize { to: ResizeTo::Shorter { shorter, max_size }, .. } => {
                sized("Resize", [*shorter; 2])?;
                let roomy = max_size.is_none_or(|longer| longer > *shorter);
                require(roomy, format!("Resize: max_size must be greater than size ({shorter})"))
            }
            Self::CenterCrop { size } => sized("CenterCrop", *size),
            Self::RandomCrop { size, .. } => sized("RandomCrop", *size),
            Self::RandomResizedCrop { size, scale, ratio, .. } => {
                sized("RandomResizedCrop", *size).and(shares("RandomResizedCrop", *scale, *ratio))
            }
            Self::RandomHorizontalFlip { p } => chance("RandomHorizontalFlip", *p),
            Self::RandomVerticalFlip { p } => chance("RandomVerticalFlip", *p),
            Self::RandomRotation { degrees, interpolation, center, .. } => {
                use Interpolation::{Bicubic, Bilinear, Nearest};
                ordered("RandomRotation: degrees", *degrees, -1e6, 1e6)?;
                let near = center.iter().flatten().all(|at| at.abs() < 1e9);
                require(near, "RandomRotation: center must be a point in or near the picture".into())?;
                require(
                    matches!(interpolation, Nearest | Bilinear | Bicubic),
                    "RandomRotation: interpolation must be nearest, bilinear or bicubic".into(),
                )
            }
            Self::ColorJitter { brightness, contrast, saturation, hue } => {
                for (name, range) in
                    [("brightness", brightness), ("contrast", contrast), ("saturation", saturation)]
                {
                    range.map_or(Ok(()), |range| {
                        ordered(&format!("ColorJitter: {name}"), range, 0.0, f64::MAX)
                    })?;
                }
                hue.map_or(Ok(()), |range| ordered("ColorJitter: hue", range, -0.5, 0.5))
            }
            Self::Grayscale { channels } => require(
                matches!(channels, 1 | 3),
                format!("Grayscale: num_output_channels must be 1 or 3, not {channels}"),
            ),
            Self::RandomErasing { p, scale, ratio, .. } => chance("RandomErasing", *p)
                .and(shares("RandomErasing", *scale, *ratio))
                .and(ordered("RandomErasing: scale", *scale, 0.0, 1.0)),
            Self::RandomApply { transforms, p } => {
                let problem = "RandomApply: ToTensor, ToDtype and Normalize hold for a whole batch. Put them outside it";
                require(!transforms.iter().any(is_tonal), problem.into())?;
                chance("RandomApply", *p).and(transforms.iter().try_for_each(Self::check))
            }
            Self::ToDtype { dtype, scale } => {
                require(dtype.is_float() || !scale, "ToDtype: scale=True needs a floating-point type".into())
            }
            Self::Normalize { mean, std } => require(
                !mean.is_empty() && !std.is_empty() && !std.contains(&0.0),
                format!("Normalize: needs a mean, and a std with no zero, not {mean:?} and {std:?}"),
            ),
            Self::Pad(_) | Self::ToTensor => Ok(()),
        }
    }

    /// The same for its use on a picture of `mode` that has `channels` by then.
    pub(crate) fn check_against(&self, mode: Mode, channels: usize) -> Result<(), String> {
        let counted = |name: &str, values: &[f64]| {
            let count = values.len();
            require(
                count == 1 || count == channels,
                format!(
                    "{name} has values for {count} channels, but the image has {channels}. \
                     Give one value, or one for each channel"
                ),
            )
        };
        let filled = |name: &str, fill: &[f64]| {
            let problem =
                format!("{name}: fill {fill:?} is no pixel of this mode. Give whole levels, from 0 to 255");
            counted(name, fill).and(require(fill.iter().all(|&value| mode.holds(value)), problem))
        };
        let light = |name: &str| {
            require(
                !mode.keeps_values(),
                format!("{name} would spoil the values that this mode keeps. Leave it out"),
            )
        };
        match self {
            Self::Normalize { mean, std } => counted("Normalize", mean).and(counted("Normalize", std)),
            Self::Pad(padding) => filled("Pad", &padding.fill),
            Self::RandomCrop { padding, .. } => filled("RandomCrop", &padding.fill),
            Self::RandomRotation { fill, .. } => filled("RandomRotation", fill),
            Self::RandomErasing { value: Some(value), .. } => counted("RandomErasing", value),
            Self::RandomErasing { value: None, .. } => light("RandomErasing with noise"),
            Self::ColorJitter { .. } => light("ColorJitter"),
            Self::Grayscale { .. } => light("Grayscale"),
            Self::RandomApply { transforms, .. } => transforms.iter().try_for_each(|inner| match inner {
                Self::Grayscale { channels: given } if usize::from(*given) != channels => Err(format!(
                    "RandomApply: its Grayscale would give some images {given} channels and the rest {channels}. \
                     Use Grayscale(3) with mode=\"RGB\""
                )),
                _ => inner.check_against(mode, channels),
            }),
            _ => Ok(()),
        }
    }
}
