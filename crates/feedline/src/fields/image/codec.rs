//! The codec for pictures.

use std::any::Any;
use std::sync::Arc;

use feedline_core::{DecodeError, ErrorKind, Result, option, printable, spelt};
use feedline_formats::Selector;
use feedline_formats::content::Content;
use feedline_image::{Boxes, Leader, Picture, Pipeline, Run, Sharing};
use feedline_order::hash;

use super::cache::FieldCache;
use super::learning::EntryPointTable;
use super::views::{self, View, Views};
use super::workspace::ImageWorkspace;
use crate::fields::annotation::AnnotationReader;
use crate::fields::codec::FieldCodec;
use crate::fields::input::Input;
use crate::fields::output::{Output, Value};
use crate::fields::workspace::Workspace;

#[derive(Clone, Debug)]
pub(crate) struct ImageCodec {
    pub selector: Selector,
    pub pipeline: Pipeline,
    /// Reads the boxes, if a transform looks at them.
    pub(super) annotation: Option<AnnotationReader>,
    /// If several fields decode the same file alike, the first of them, and how many there are from this one on.
    pub(super) sharing: Option<(usize, usize)>,
    pub(super) cache: Option<Arc<FieldCache>>,
    pub(super) entry_points: Option<Arc<EntryPointTable>>,
}

impl ImageCodec {
    pub fn new(
        selector: Selector,
        pipeline: Pipeline,
        annotation: Option<AnnotationReader>,
        sharing: Option<(usize, usize)>,
    ) -> Self {
        Self { selector, pipeline, annotation, sharing, cache: None, entry_points: None }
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
        Ok(self.selector.clone())
    }

    fn follows(
        &self,
        fields: &[Arc<dyn FieldCodec>],
        input: &Input,
        workspace: &mut Workspace,
    ) -> Option<usize> {
        let (ImageWorkspace { views, geometries, .. }, source) = (workspace.get(), input.origin.draw.source);
        views.resize_with(views.len().max(source + 1), Views::default);
        geometries.resize_with(input.selectors.len(), Default::default);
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
        let annotation = self.annotation.map(|reader| reader.read(input)).transpose()?.unwrap_or_default();
        let (content, stored) = match &self.cache {
            None => (input.content()?, None),
            Some(cache) => {
                let (pixels, stored) = cache.get_or_insert(draw.sample, shrunk, |shrinking| {
                    Ok(decoder.decode(input.content()?, shrinking, Run { max_pixels, ..Run::default() })?)
                })?;
                (Content::Array(pixels), Some(stored))
            }
        };
        let edges: Vec<_> = annotation.objects.iter().map(|object| object.edges).collect();
        let frame = annotation.frame.sides().or(stored.map(|size| size.map(|side| side as f64)));
        let mut learnt = self.entry_points.as_ref().and_then(|table| table.get(draw.sample));
        let sharing = self.sharing.map(|(first, runs)| Sharing {
            key: [draw.source as u64, draw.sample, draw.seed, first as u64],
            runs,
        });
        let run = Run {
            seed: hash(&[draw.seed, view.number]),
            max_pixels,
            leader: view.leader.map(|(field, relation)| Leader { geometry: &geometries[field].0, relation }),
            replay: None,
            boxes: Boxes { edges: &edges, frame },
            learnt: learnt.as_deref_mut(),
            sharing,
        };
        let picture = decoder.decode(content, &self.pipeline, run)?;
        let (geometry, size) = &mut geometries[input.field];
        geometry.clone_from(picture.geometry());
        *size = stored.unwrap_or(geometry.moves.source());
        if let Some(problem) = problem_with(&picture, view) {
            let member = printable(input.member_name().unwrap_or_default());
            input.warn(format!("in some samples, the image {member:?} {problem}"));
        }
        output.picture(&picture, &self.pipeline, &picture.shape())
    }

    fn check(&self, fields: &[Arc<dyn FieldCodec>]) -> Result<()> {
        views::check(&self.pipeline, fields.iter().filter_map(pipeline_of))?;
        if self.pipeline.needs_boxes() && self.annotation.is_none() && !fields.is_empty() {
            return Err(
                ErrorKind::Argument.error("RandomIoUCrop looks at the picture's boxes. Add an Objects field")
            );
        }
        self.pipeline.check().map_err(|problem| ErrorKind::Argument.error(problem))
    }

    fn column_type(&self) -> String {
        format!(
            "{} channels of {:?} in {:?}, unstacked: {}",
            self.pipeline.channels(),
            self.pipeline.sample(),
            self.pipeline.layout,
            self.pipeline.unstacked
        )
    }

    fn is_dense(&self) -> bool {
        true
    }

    fn is_unstacked(&self) -> bool {
        self.pipeline.unstacked
    }

    fn is_random(&self) -> bool {
        self.pipeline.is_random()
    }

    fn mismatch(&self, one: &str, other: &str) -> String {
        format!(
            "the images of a batch must have one size, but {one} and {other}. Add {}, CenterCrop or RandomResizedCrop \
             to the transforms, or {} for a list of them",
            spelt("an exact Resize", "Resize((height, width))"),
            spelt("set `unstacked`", "pass stack=False")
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
