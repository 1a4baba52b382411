//! Swaps a dataset's image codecs for ones that use a cache, learn entry points, or leave normalisation to the device.

use std::sync::Arc;

use feedline_core::{ErrorKind, Result};
use feedline_image::Normalisation;

use super::cache::{FieldCache, ImageCache, ImageCacheOptions};
use super::codec::ImageCodec;
use super::learning::EntryPointTable;
use crate::fields::codec::FieldCodec;

type Codecs = Vec<Arc<dyn FieldCodec>>;

/// Fails unless there are image fields among `codecs`, all can be cached, and the cache's folder can be written.
pub(crate) fn check_cacheable<'a>(
    codecs: impl Iterator<Item = &'a Arc<dyn FieldCodec>>,
    options: &ImageCacheOptions,
) -> Result<()> {
    let mut images = codecs.filter_map(ImageCodec::of).peekable();
    if options.side == 0
        || images.peek().is_none()
        || images.any(|image| image.pipeline.for_cache(options.side).is_none())
    {
        return Err(ErrorKind::Argument.error(
            "image_cache needs a side from 1 up, and Image fields with 8 bits a channel. Leave it out",
        ));
    }
    options.open_file().map(drop)
}

/// Makes the image fields among `codecs`, of a dataset of `samples`, keep their pictures in `cache`.
pub(crate) fn with_cache(codecs: &mut Codecs, samples: u64, cache: &Arc<ImageCache>) {
    for at in 0..codecs.len() {
        if let Some(image) = ImageCodec::of(&codecs[at]) {
            // Several views of one picture keep it once.
            let views = codecs[..at]
                .iter()
                .filter_map(ImageCodec::of)
                .filter(|other| other.selector == image.selector);
            let shared =
                views.filter_map(|other| other.cache.clone()).find(|cache| cache.serves(&image.pipeline));
            let cache = shared.or_else(|| FieldCache::new(cache, &image.pipeline, samples).map(Arc::new));
            codecs[at] = Arc::new(ImageCodec { cache, ..image.clone() });
        }
    }
}

/// Makes the image fields among `codecs`, of a dataset of `samples` and `bytes`, learn entry points while `room` lasts.
pub(crate) fn with_entry_points(codecs: &mut Codecs, samples: u64, bytes: u64, room: &mut u64) {
    for codec in codecs {
        if let Some(image) = ImageCodec::of(codec).filter(|image| !image.pipeline.mode.keeps_values()) {
            let entry_points = EntryPointTable::new(samples, bytes, room).map(Arc::new);
            *codec = Arc::new(ImageCodec { entry_points, ..image.clone() });
        }
    }
}

/// Makes image fields give uint8 where that is possible, and returns the normalisation that each field still needs.
///
/// `mix` has the codecs of each dataset of a mix. A column is normalised as a whole, so they must agree on it.
pub(crate) fn defer_normalisation(mix: &mut [&mut Codecs]) -> Vec<Option<Normalisation>> {
    let split = |codec: &Arc<dyn FieldCodec>| {
        let image = ImageCodec::of(codec)?;
        let (pipeline, normalisation) = image.pipeline.defer_normalisation()?;
        Some((ImageCodec { pipeline, ..image.clone() }, normalisation))
    };
    let fields = mix[0].len();
    let defer = |field: usize| {
        let pairs: Vec<_> = mix.iter().map(|codecs| split(&codecs[field])).collect::<Option<_>>()?;
        let (images, mut normalisations): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let shared = normalisations.pop().filter(|last| normalisations.iter().all(|other| other == last))?;
        mix.iter_mut().zip(images).for_each(|(codecs, image)| codecs[field] = Arc::new(image));
        Some(shared)
    };
    (0..fields).map(defer).collect()
}
