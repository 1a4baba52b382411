//! Opens a file with the `image` crate, and contains the panics that damaged files cause in decoding libraries.

use std::cell::Cell;
use std::io::Cursor;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use image::{ImageDecoder, ImageReader, Limits};

use super::signature::recognise;
use crate::error::ImageError;

thread_local! {
    /// Whether this thread is inside [`guarded`].
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Opens a format other than JPEG and WebP. Returns the format's name and the decoder.
pub(crate) fn open_with_library(
    file: &[u8],
    max_pixels: u64,
) -> Result<(&'static str, Box<dyn ImageDecoder + '_>), ImageError> {
    let (name, format) = recognise(file)?;
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    let mut limits = Limits::default();
    limits.max_alloc = limits.max_alloc.max(Some(max_pixels.saturating_mul(8)));
    reader.limits(limits);
    Ok((name, Box::new(reader.into_decoder().map_err(|error| ImageError::damaged(name, error))?)))
}

/// Runs `work`, which hands `file` to a library. A panic is reported as damage to the file, and is not printed.
///
/// Our own decoders stay outside, so that their bugs are seen as bugs.
pub(super) fn guarded<T>(file: &[u8], work: impl FnOnce() -> Result<T, ImageError>) -> Result<T, ImageError> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if cfg!(panic = "abort") || !IS_GUARDED.get() {
                earlier(info);
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_GUARDED.set(was_guarded);
    outcome.unwrap_or_else(|_| Err(ImageError::damaged(recognise(file)?.0, "its decoder could not read it")))
}
