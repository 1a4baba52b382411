//! Runs an image pipeline on a member's content.

use feedline_core::Error;
use feedline_formats::content::Content;
use feedline_image::{EntryPoints, ImageError, Input, Leader, Picture, Pipeline, Scratch};

/// One thread's memory for decoding pictures.
#[derive(Default)]
pub(crate) struct PictureDecoder {
    pub scratch: Scratch,
    /// For pixels that are stored as an npy array, and have to be reordered or widened first.
    reordered: Vec<u8>,
    widened: Vec<f64>,
}

impl PictureDecoder {
    /// Decodes an image file or an array of pixels. With a `leader`, the picture gets that one's geometry.
    pub fn decode<'a>(
        &'a mut self,
        content: Content,
        learnt: Option<&mut EntryPoints>,
        pipeline: &'a Pipeline,
        leader: Option<Leader>,
        seed: u64,
        max_pixels: u64,
    ) -> Result<Picture<'a>, String> {
        let input = match content.parse_npy(&mut self.reordered)? {
            Content::Array(array) => array.to_image_input(pipeline.mode, &mut self.widened)?,
            file => Input::File(file.bytes()?),
        };
        catch_panic(|| pipeline.run_learning(input, learnt, seed, leader, max_pixels, &mut self.scratch))
    }
}

/// Runs an image decoder, and reports a panic in our own code as a bad sample, so that the message names the file.
pub(crate) fn catch_panic<T>(decode: impl FnOnce() -> Result<T, ImageError>) -> Result<T, String> {
    Error::catching(|| Ok(decode())).map_err(|error| error.to_string())?.map_err(|error| error.to_string())
}
