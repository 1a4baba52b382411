/// Why an image cannot be decoded. The caller adds where it lies.
#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("the file is empty")]
    Empty,
    #[error("it is not a JPEG, PNG, WebP, GIF, BMP or TIFF image (it starts with \"{0}\")")]
    Unknown(String),
    #[error("the JPEG ends early, at byte {0}")]
    JpegCut(usize),
    #[error("the {format} is damaged or of an unsupported kind ({detail})")]
    Damaged { format: &'static str, detail: String },
    #[error(
        "it needs {width}x{height} pixels, over the limit of {limit} (set FEEDLINE_MAX_PIXELS to raise it)"
    )]
    TooLarge { width: usize, height: usize, limit: u64 },
}

impl ImageError {
    pub(crate) fn damaged(format: &'static str, detail: impl ToString) -> Self {
        Self::Damaged { format, detail: detail.to_string().trim().escape_debug().to_string() }
    }
}
