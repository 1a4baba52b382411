//! Asks Pillow for a picture. `python/feedline/_pillow.py` is the other side, and describes the messages.

use std::ffi::OsString;
use std::io::{self, Read, Write};

use feedline_core::Helpers;
use image::ColorType;

use crate::buffer::check_allocation;
use crate::codecs::{Input, Settings};
use crate::error::ImageError;
use crate::geometry::Size;
use crate::tolerance::Tolerance;

static HELPERS: Helpers = Helpers::new();

/// Sets the program and arguments that start a helper. Until then, Pillow counts as missing.
pub fn set_pillow_command(command: Vec<OsString>) {
    HELPERS.set_command(command);
}

/// What Pillow has made of a file.
pub(super) enum Reply {
    Picture(Decoded),
    Refused(String),
    TooLarge(Size),
    /// Pillow, or its plugin for the format, is not installed.
    Missing,
}

pub(super) struct Decoded {
    pub size: Size,
    /// The kind of pixel that would lose nothing of the file.
    pub colour: ColorType,
    pixels: Vec<u8>,
    values: Vec<f64>,
}

impl Decoded {
    pub fn input(&self) -> Input<'_> {
        let Size { width, height } = self.size;
        match self.values.is_empty() {
            true => Input::Pixels { pixels: &self.pixels, width, height, planar: false },
            false => Input::Values { values: &self.values, width, height },
        }
    }
}

/// Decodes `file`, which starts like `format`. Without `wants_pixels` only its header is read.
pub(super) fn ask(file: &[u8], format: &str, settings: Settings, wants_pixels: bool) -> Reply {
    let Settings { mode, exif, tolerance, max_pixels } = settings;
    let wanted = if !wants_pixels {
        0
    } else if mode.keeps_values() {
        5
    } else {
        mode.channels() as u64
    };
    let truncated = tolerance == Tolerance::Truncated;
    let head = [wanted, exif.into(), truncated.into(), max_pixels, format.len() as u64, file.len() as u64];
    let exchange = HELPERS.exchange(|requests, replies| {
        let parts = [bytemuck::cast_slice(&head), format.as_bytes(), file];
        parts.into_iter().try_for_each(|part| requests.write_all(part))?;
        read_reply(replies, mode.keeps_values())
    });
    let failed = |error| Reply::Refused(format!("its process crashed, timed out or did not start: {error}"));
    exchange.map_or(Reply::Missing, |outcome| outcome.unwrap_or_else(failed))
}

fn read_reply(replies: &mut impl Read, are_values: bool) -> io::Result<Reply> {
    let mut head = [0u64; 5];
    replies.read_exact(bytemuck::cast_slice_mut(&mut head))?;
    let [status, width, height, colour, len] = head.map(|number| number as usize);
    check_allocation(len).map_err(|error: ImageError| io::Error::other(error))?;
    let (mut pixels, mut values, size) = (Vec::new(), Vec::new(), Size { width, height });
    if status == 0 && are_values {
        values.resize(len / size_of::<f64>(), 0.0);
        replies.read_exact(bytemuck::cast_slice_mut(&mut values))?;
    } else {
        pixels.resize(len, 0);
        replies.read_exact(&mut pixels)?;
    }
    let colour = [ColorType::L8, ColorType::L16, ColorType::Rgb8, ColorType::Rgba8][colour % 4];
    Ok(match status {
        0 => Reply::Picture(Decoded { size, colour, pixels, values }),
        1 => Reply::Refused(String::from_utf8_lossy(&pixels).into()),
        2 => Reply::TooLarge(size),
        _ => Reply::Missing,
    })
}
