//! Shows a sound as its spectrogram, and a video as four of its frames.

use feedline_audio::{AudioPipeline, AudioTransform, Mel};
use feedline_core::{Array, DType, Result};
use feedline_image::{Mode, Pipeline};

use super::sheet::{Sheet, paste};
use crate::dataset::Part;
use crate::fields::catalogue::Field;
use crate::fields::video::{Clip, ClipPlace};
use crate::tools::member_kind::MemberKind;

/// The most seconds that are shown of a sound that no field reads.
const SHOWN_SECONDS: f64 = 30.0;

/// The field to show if `part` has no pictures to show: its first of sound or video, or else one for such members.
pub(super) fn media_field(part: &Part) -> Option<Field> {
    let (fields, names) = (&part.fields.fields, || part.shards.list.iter().flat_map(|shard| &shard.names));
    let named = |kind| {
        let names: Vec<_> = part.shards.list[0]
            .names
            .iter()
            .filter(|name| MemberKind::of(name) == kind)
            .map(|name| &name.text[..])
            .collect();
        (!names.is_empty()).then(|| Some(names.join(";")))
    };
    let first = fields
        .iter()
        .find(|field| matches!(field, Field::Image { .. } | Field::Audio { .. } | Field::Video { .. }));
    let mut field = match first {
        Some(media @ (Field::Audio { .. } | Field::Video { .. })) => media.clone(),
        Some(Field::Image { member: Some(_), .. }) => return None,
        _ if names().any(|name| name.is_image) => return None,
        _ => {
            let clip = Clip::new(4, 1, ClipPlace::Spread);
            let video = named(MemberKind::Video).map(|member| Field::Video {
                member,
                pipeline: Pipeline::default(),
                clip,
            });
            let pipeline = AudioPipeline::new([AudioTransform::RandomCrop { seconds: SHOWN_SECONDS }]);
            video.or(named(MemberKind::Sound).map(|member| Field::Audio { member, pipeline }))?
        }
    };
    if let Field::Audio { pipeline, .. } = &mut field
        && pipeline.bands().is_none()
    {
        let mel = Mel {
            bands: 80,
            window: (pipeline.rate / 40).max(2),
            hop: pipeline.rate.div_ceil(100),
            lowest: 0.0,
            highest: None,
        };
        pipeline.transforms.push(AudioTransform::LogMel(mel));
        pipeline.mono = true;
    }
    Some(field)
}

/// Stretches `spectrogram` over the tile at `x`, `y`, with the low bands at the bottom.
pub(super) fn draw_spectrogram(
    sheet: &mut Sheet,
    spectrogram: &Array,
    side: usize,
    [x, y]: [usize; 2],
) -> Result<()> {
    let (&[.., bands, frames], Some(values)) = (spectrogram.shape(), spectrogram.values::<f32>()) else {
        return Ok(());
    };
    let (mut square, mut grey) = (Array::zeros(DType::Float32, &[1, side, side])?, Pipeline::default());
    for (at, value) in square.values_mut::<f32>().into_iter().flatten().enumerate() {
        *value = values[(bands - 1 - at / side * bands / side) * frames + at % side * frames / side];
    }
    grey.mode = Mode::F;
    paste(&square, &grey, side, sheet, x, y).map(drop)
}

/// Draws four frames of `clip`, from its first to its last, in two rows.
pub(super) fn draw_clip(
    sheet: &mut Sheet,
    clip: &Array,
    pipeline: &Pipeline,
    side: usize,
    [x, y]: [usize; 2],
) -> Result<()> {
    let (frames, mut frame) = (clip.shape()[1], Array::zeros(clip.dtype(), &clip.shape()[2..])?);
    let len = frame.bytes().len();
    for at in 0..4 {
        frame.bytes_mut().copy_from_slice(&clip.bytes()[at * (frames - 1) / 3 * len..][..len]);
        paste(&frame, pipeline, side / 2, sheet, x + at % 2 * side / 2, y + at / 2 * side / 2)?;
    }
    Ok(())
}
