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
