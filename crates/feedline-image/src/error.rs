//! The errors of decoding and transforming an image.

use feedline_core::spelt;

/// Why an image cannot be decoded or transformed. The caller adds which file it came from.
#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("the file is empty")]
    Empty,
    #[error(
        "it is not a JPEG, PNG, WebP, GIF, BMP, TIFF, PPM, AVIF, HEIC or JPEG XL image (it starts with \"{0}\")"
    )]
    Unknown(String),
    #[error("the JPEG ends early, at byte {0}")]
    JpegTruncated(usize),
    #[error("the {format} is damaged or of an unsupported kind ({detail})")]
    Damaged { format: &'static str, detail: String },
    /// Pillow may be able to read the file.
    #[error("the {format} is not read natively ({detail})")]
    Unsupported { format: &'static str, detail: String },
    #[error(
        "{error}. Pillow may read it: {}pip install {package}",
        spelt("use feedline from Python, after ", "")
    )]
    NeedsPillow { error: Box<Self>, package: &'static str },
    #[error("{0}, and Pillow fails on it too ({1})")]
    RefusedByPillow(Box<Self>, String),
    #[error(
        "it needs {width}x{height} pixels, over the limit of {limit} (set FEEDLINE_MAX_PIXELS to raise it)"
    )]
    TooLarge { width: usize, height: usize, limit: u64 },
    #[error(
        "decoding it takes {0} bytes of memory, which the system refuses (free some, or use fewer threads)"
    )]
    NoMemory(usize),
    #[error(
        "it is {}x{}, smaller than RandomCrop's {}x{} (give that {}, or resize first)",
        has[0], has[1], needs[0], needs[1], spelt("`pad_if_needed: true`", "pad_if_needed=True")
    )]
    TooSmall { has: [usize; 2], needs: [usize; 2] },
    #[error(
        "it has several channels, and this mode keeps the values of one (use {})",
        spelt("`Mode::Rgb` or `Mode::L`", "mode=\"RGB\" or \"L\"")
    )]
    NotOneChannel,
    #[error(
        "it has several channels, but a mask has one class number for each pixel (save it as a palette or grey PNG)"
    )]
    ColouredMask,
    #[error("it holds the value {0}, which is no class number of the mask's dtype")]
    NoClass(f64),
    #[error(
        "it holds the value {0}, which this mode cannot keep (use {modes})",
        modes = spelt("`Mode::I16`, `Mode::I` or `Mode::F`", "mode=\"I;16\", \"I\" or \"F\"")
    )]
    DoesNotFit(f64),
}

impl ImageError {
    /// This error in the words of a mask, which has no mode.
    pub(crate) fn of_mask(self) -> Self {
        match self {
            Self::NotOneChannel => Self::ColouredMask,
            Self::DoesNotFit(value) => Self::NoClass(value),
            other => other,
        }
    }

    pub(crate) fn damaged(format: &'static str, detail: impl ToString) -> Self {
        Self::Damaged { format, detail: detail.to_string().trim().escape_debug().to_string() }
    }

    pub(crate) fn unsupported(format: &'static str, detail: impl ToString) -> Self {
        Self::Unsupported { format, detail: detail.to_string().trim().escape_debug().to_string() }
    }
}
