//! Recognises an image file that is named as a source, and opens it as a list of one path.

use feedline_core::Result;
use feedline_store::Object;

use crate::context::Context;
use crate::format::{FileRole, Format};
use crate::list::open_paths;
use crate::names::is_image_file;
use crate::shard::Shard;

pub(crate) struct ImageFormat;

impl Format for ImageFormat {
    fn name(&self) -> &'static str {
        "image"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        is_image_file(path)
    }

    fn matches_start(&self, _path: &[u8], start: &[u8]) -> bool {
        feedline_image::is_image(start)
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        open_paths(context, &[object.location.url_with_secrets()], None)
    }

    fn role(&self) -> FileRole {
        FileRole::Sample
    }
}
