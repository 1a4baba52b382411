//! Runs an image pipeline on a member's content.

use feedline_core::Error;
use feedline_formats::content::Content;
use feedline_image::{ImageError, Input, Picture, Pipeline, Run, Scratch};

/// One thread's memory for decoding pictures.
#[derive(Default)]
pub(crate) struct PictureDecoder {
    pub scratch: Scratch,
    /// For the masks of objects, before and after they are moved.
    pub planes: [Vec<u8>; 2],
    /// For pixels that are stored as an npy array, and have to be reordered or widened first.
    reordered: Vec<u8>,
    widened: Vec<f64>,
}

impl PictureDecoder {
    /// Decodes an image file or an array of pixels.
    pub fn decode<'a>(
        &'a mut self,
        content: Content,
        pipeline: &'a Pipeline,
        run: Run,
    ) -> Result<Picture<'a>, String> {
        let input = input_of(content, pipeline, &mut self.reordered, &mut self.widened)?;
        catch_panic(|| pipeline.run_with(input, run, &mut self.scratch))
    }
}

fn input_of<'a>(
    content: Content<'a>,
    pipeline: &Pipeline,
    reordered: &'a mut Vec<u8>,
    widened: &'a mut Vec<f64>,
) -> Result<Input<'a>, String> {
    match content.parse_npy(reordered)? {
        Content::Array(array) => array.to_image_input(pipeline.mode, widened),
        file => file.bytes().map(Input::File),
    }
}

/// The width and the height of a picture before its transforms, unless it is damaged.
pub(crate) fn measure_picture(content: Content, pipeline: &Pipeline) -> Option<[usize; 2]> {
    let (mut reordered, mut widened) = (Vec::new(), Vec::new());
    let input = input_of(content, pipeline, &mut reordered, &mut widened).ok()?;
    catch_panic(|| pipeline.measure(input)).ok()
}

/// Runs an image decoder, and reports a panic in our own code as a bad sample, so that the message names the file.
pub(crate) fn catch_panic<T>(decode: impl FnOnce() -> Result<T, ImageError>) -> Result<T, String> {
    Error::catching(|| Ok(decode())).map_err(|error| error.to_string())?.map_err(|error| error.to_string())
}
