//! The codec for pictures.

use std::any::Any;
use std::sync::Arc;

use feedline_core::{DecodeError, ErrorKind, Result, option, printable, spelt};
use feedline_formats::content::Content;
use feedline_formats::{ReadAs, Selector};
use feedline_image::{Geometry, Leader, Picture, Pipeline};
use feedline_order::hash;

use super::cache::FieldCache;
use super::decode::PictureDecoder;
use super::learning::EntryPointTable;
use super::views::{self, View, Views};
use crate::fields::codec::FieldCodec;
use crate::fields::input::Input;
use crate::fields::output::{Output, Value};
use crate::fields::workspace::Workspace;

#[derive(Clone, Debug)]
pub(crate) struct ImageCodec {
    pub member: Option<String>,
    pub pipeline: Pipeline,
    pub(super) cache: Option<Arc<FieldCache>>,
    pub(super) entry_points: Option<Arc<EntryPointTable>>,
}

/// What one thread's image fields share.
#[derive(Default)]
struct ImageWorkspace {
    decoder: PictureDecoder,
    /// A picture on its way into or out of the image cache.
    shrunk: Vec<u8>,
    /// For each dataset of a mix, which fields follow which.
    views: Vec<Views>,
    /// For each image field, the crops and borders that it gave the current sample.
    geometries: Vec<Geometry>,
}

impl ImageCodec {
    pub fn new(member: Option<String>, pipeline: Pipeline) -> Self {
        Self { member, pipeline, cache: None, entry_points: None }
    }

    /// `codec` as an image codec, if it is one.
    pub fn of(codec: &Arc<dyn FieldCodec>) -> Option<&Self> {
        (&**codec as &dyn Any).downcast_ref()
    }
}

fn pipeline_of(codec: &Arc<dyn FieldCodec>) -> Option<&Pipeline> {
    ImageCodec::of(codec).map(|codec| &codec.pipeline)
}

impl FieldCodec for ImageCodec {
    fn selector(&self) -> Result<Selector> {
        self.member.as_ref().map_or(Ok(Selector::ONLY_IMAGE), |member| Selector::named(member, ReadAs::Image))
    }

    fn follows(
        &self,
        fields: &[Arc<dyn FieldCodec>],
        input: &Input,
        workspace: &mut Workspace,
    ) -> Option<usize> {
        let (ImageWorkspace { views, geometries, .. }, source) = (workspace.get(), input.origin.draw.source);
        views.resize_with(views.len().max(source + 1), Views::default);
        geometries.resize_with(input.selectors.len(), Geometry::default);
        views[source].update(fields.iter().map(pipeline_of), input.selectors, input.sample);
        views[source].of(input.field).leader.map(|(field, _)| field)
    }

    fn decode(
        &self,
        input: &mut Input,
        workspace: &mut Workspace,
        output: Output,
    ) -> Result<Value, DecodeError> {
        let ImageWorkspace { decoder, shrunk, views, geometries } = workspace.get();
        let (draw, max_pixels) = (input.origin.draw, input.reader.context.max_pixels);
        let view = views[draw.source].of(input.field);
        let content = match &self.cache {
            None => input.content()?,
            Some(cache) => Content::Array(cache.get_or_insert(draw.sample, shrunk, |shrinking| {
                Ok(decoder.decode(input.content()?, None, shrinking, None, 0, max_pixels)?)
            })?),
        };
        let leader = view.leader.map(|(field, relation)| Leader { geometry: &geometries[field], relation });
        let mut learnt = self.entry_points.as_ref().and_then(|table| table.get(draw.sample));
        let seed = hash(&[draw.seed, view.number]);
        let picture =
            decoder.decode(content, learnt.as_deref_mut(), &self.pipeline, leader, seed, max_pixels)?;
        geometries[input.field].clone_from(picture.geometry());
        if let Some(problem) = problem_with(&picture, view) {
            let member = printable(input.member_name().unwrap_or_default());
            input.warn(format!("in some samples, the image {member:?} {problem}"));
        }
        let describe = || format!("{}x{}", picture.size().0, picture.size().1);
        output.dense_described(self.pipeline.sample().into(), &picture.shape(), &describe, |out| {
            picture.write(out);
            Ok(())
        })
    }

    fn check(&self, fields: &[Arc<dyn FieldCodec>]) -> Result<()> {
        views::check(&self.pipeline, fields.iter().filter_map(pipeline_of))?;
        self.pipeline.check().map_err(|problem| ErrorKind::Argument.error(problem))
    }

    fn column_type(&self) -> String {
        format!(
            "{} channels of {:?} in {:?}",
            self.pipeline.channels(),
            self.pipeline.sample(),
            self.pipeline.layout
        )
    }

    fn is_dense(&self) -> bool {
        true
    }

    fn is_random(&self) -> bool {
        self.pipeline.is_random()
    }

    fn mismatch(&self, one: &str, other: &str) -> String {
        format!(
            "the images of a batch must have one size, but {one} and {other}. Add {}, CenterCrop or RandomResizedCrop \
             to the transforms",
            spelt("an exact Resize", "Resize((height, width))")
        )
    }

    fn warning(&self) -> Option<String> {
        self.pipeline.order_warning()
    }
}

/// Why `picture` may not be what the user meant, if there is a reason.
fn problem_with(picture: &Picture, view: View) -> Option<String> {
    if view.is_in_doubt {
        Some(format!(
            "seems to be a mask, but it is not clear which field's crops and flips it should have. Give it the same \
             transforms and the same {} as its picture; or, if it has none, a view of its own",
            option("view")
        ))
    } else if picture.is_misaligned() {
        Some(format!(
            "has another size than a picture with the same crops, so the two are cropped in different places. \
             If they show one scene, give their fields the same {} and check {}; if not, give them different views",
            option("view"),
            option("exif")
        ))
    } else if picture.is_padded_before_normalising() {
        let problem = "is smaller than CenterCrop, which pads it with black before Normalize, where torchvision pads \
                       after it. List CenterCrop first, or resize before it";
        Some(problem.into())
    } else {
        None
    }
}
