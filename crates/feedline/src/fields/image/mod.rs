//! The field for a picture.

mod cache;
mod codec;
mod decode;
mod learning;
mod variants;
mod views;
mod workspace;

pub(crate) use cache::ImageCache;
pub use cache::ImageCacheOptions;
pub(crate) use codec::ImageCodec;
pub(crate) use decode::{PictureDecoder, catch_panic, measure_picture};
pub(crate) use variants::{check_cacheable, defer_normalisation, with_cache, with_entry_points};
pub(crate) use workspace::Followed;
