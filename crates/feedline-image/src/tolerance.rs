//! How much may be missing from an image file.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tolerance {
    /// All picture data must be there, even where the file ends properly.
    Strict,
    /// As in Pillow, a JPEG's end marker may come early.
    #[default]
    Usual,
    /// A file may stop anywhere after its header.
    Truncated,
}

/// Pillow takes a larger picture for a decompression bomb. One whose data also ends early has a false size.
const LARGEST_IN_PILLOW: usize = 178_956_970;

impl Tolerance {
    /// Whether a scan of a picture of `area` pixels may end early, with an end marker if it `is_closed`.
    pub fn allows_early_end(self, is_closed: bool, area: usize) -> bool {
        self == Self::Truncated || (self == Self::Usual && is_closed && area <= LARGEST_IN_PILLOW)
    }
}
