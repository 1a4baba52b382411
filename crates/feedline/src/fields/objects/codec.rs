//! The codec for a picture's objects.

use std::sync::Arc;

use feedline_core::{Array, DType, DecodeError, ErrorKind, Result, option};
use feedline_formats::content::objects::{Annotation, Frame, Label, Object, Skeleton};
use feedline_formats::{ReadAs, Selector};
use feedline_image::{Boxes, Moves, has_same_aspect};

use super::masks::draw_masks;
use super::options::ObjectsOptions;
use crate::fields::annotation::AnnotationReader;
use crate::fields::codec::FieldCodec;
use crate::fields::image::Followed;
use crate::fields::input::Input;
use crate::fields::output::{Output, Value};
use crate::fields::workspace::Workspace;

/// The members that the field reads by default.
const USUAL_MEMBERS: &str = "objects;json;xml;txt";

#[derive(Debug)]
pub(crate) struct ObjectsCodec {
    pub member: Option<String>,
    pub options: ObjectsOptions,
    pub reader: AnnotationReader,
    /// The index of the picture's field.
    pub image: usize,
}

fn array<T: bytemuck::Pod>(dtype: DType, shape: &[usize], values: &[T]) -> Result<Array> {
    let mut array = Array::zeros(dtype, shape)?;
    array.bytes_mut().copy_from_slice(bytemuck::cast_slice(values));
    Ok(array)
}

/// Fails if the annotation was made for a picture of another shape. One that was only resized is fine.
fn check_frame(frame: Frame, stored @ [width, height]: [usize; 2]) -> Result<(), String> {
    match frame {
        Frame::Sized(size @ [across, down]) if !has_same_aspect(size, stored) => {
            let remedy = match has_same_aspect([down, across], stored) {
                true => format!("Change the picture's {}, since it seems to be turned", option("exif")),
                false => "Mend the size in the annotation".into(),
            };
            Err(format!(
                "it is for a picture of {across}x{down}, but the picture is {width}x{height}. {remedy}"
            ))
        }
        _ => Ok(()),
    }
}

impl ObjectsCodec {
    fn label(&self, object: &Object, classes: &[String]) -> Result<i64, String> {
        let number = match &object.label {
            Label::Number(number) => *number,
            Label::Name(name) => classes.iter().position(|class| class == name).ok_or_else(|| {
                format!(
                    "it has the class {name:?}, which has no number. Open the dataset with {}",
                    option("classes")
                )
            })? as i64,
        };
        Ok(number.saturating_add(self.options.label_offset))
    }

    fn keypoints(
        &self,
        annotation: &Annotation,
        kept: &[&Object],
        moves: &Moves,
        frame: [f64; 2],
        input: &mut Input,
    ) -> Result<Array, DecodeError> {
        let stored_order = annotation.skeleton.as_ref().and_then(|skeleton| skeleton.mirrored.as_ref());
        let order = self.options.flip_idx.as_ref().or(stored_order);
        let stated = order.map(Vec::len).or(annotation.skeleton.as_ref().map(|skeleton| skeleton.points));
        let most = annotation.objects.iter().map(|object| object.keypoints.len()).max();
        let count = stated.or(most).unwrap_or(0);
        if count == 0 && !kept.is_empty() {
            return Err(format!(
                "it has no keypoints. Leave {} out, or name other data",
                option("keypoints")
            )
            .into());
        } else if order.is_none() && moves.is_mirrored() && count > 0 {
            input.warn(format!(
                "pictures are flipped, but the data does not say which keypoints are left and which right, so none \
                 change places. Give Objects {}",
                option("flip_idx")
            ));
        }
        let mut values = Vec::new();
        for Object { keypoints, .. } in kept {
            if ![0, count].contains(&keypoints.len()) {
                return Err(
                    format!("an object has {} keypoints, and not {count}. Mend it", keypoints.len()).into()
                );
            }
            for point in 0..count {
                let from = order.filter(|_| moves.is_mirrored()).map_or(point, |order| order[point]);
                let moved = keypoints.get(from).filter(|point| point[2] > 0.0).map(|&[x, y, visibility]| {
                    let ([x, y], is_inside) = moves.keypoint([x, y], Some(frame));
                    [x, y, if is_inside { visibility } else { 0.0 }].map(|value| value as f32)
                });
                values.push(moved.unwrap_or_default());
            }
        }
        Ok(array(DType::Float32, &[kept.len(), count, 3], &values)?)
    }
}

impl FieldCodec for ObjectsCodec {
    fn selector(&self) -> Result<Selector> {
        Selector::named(self.member.as_deref().unwrap_or(USUAL_MEMBERS), ReadAs::Value)
    }

    fn follows(&self, _: &[Arc<dyn FieldCodec>], _: &Input, _: &mut Workspace) -> Option<usize> {
        Some(self.image)
    }

    fn decode(&self, input: &mut Input, workspace: &mut Workspace, _: Output) -> Result<Value, DecodeError> {
        let (annotation, options) = (self.reader.read(input)?, &self.options);
        let Followed { moves, stored, decoder } = Followed::of(workspace, self.image);
        check_frame(annotation.frame, stored)?;
        let frame = annotation.frame.sides().unwrap_or(stored.map(|side| side as f64));

        let edges: Vec<_> = annotation.objects.iter().map(|object| object.edges).collect();
        let (mut kept, mut boxes) = (Vec::new(), Vec::new());
        for (object, moved) in
            annotation.objects.iter().zip(moves.boxes(Boxes { edges: &edges, frame: Some(frame) }))
        {
            // A sliver that float32 cannot hold would be a box with no area, which models refuse.
            let is_large = |edges: &[f64; 4]| {
                (0..2).all(|axis| {
                    (edges[axis] as f32) < edges[axis + 2] as f32
                        && edges[axis + 2] - edges[axis] >= options.min_size
                })
            };
            if let Some(edges) = moved.filter(is_large) {
                kept.push(object);
                boxes.push(options.box_format.numbers_of(edges).map(|number| number as f32));
            }
        }
        let classes = input.sample.shards.class_names();
        let labels = kept.iter().map(|object| self.label(object, classes)).collect::<Result<Vec<_>, _>>()?;
        let mut arrays = vec![
            ("boxes", array(DType::Float32, &[kept.len(), 4], &boxes)?),
            ("labels", array(DType::Int64, &[kept.len()], &labels)?),
        ];
        if options.masks {
            let size = if let Frame::Sized(size) = annotation.frame { size } else { stored };
            let max_pixels = input.reader.context.max_pixels;
            arrays.push(("masks", draw_masks(&kept, (size, frame), moves, decoder, max_pixels)?));
        }
        if options.keypoints {
            arrays.push(("keypoints", self.keypoints(&annotation, &kept, moves, frame, input)?));
        }
        Ok(arrays.into())
    }

    fn check(&self, _: &[Arc<dyn FieldCodec>]) -> Result<()> {
        let order = self.options.flip_idx.clone();
        let skeleton = Skeleton::new(order.as_ref().map_or(0, Vec::len), true, order);
        skeleton.map(drop).map_err(|problem| ErrorKind::Argument.at("Objects", problem))
    }

    fn column_type(&self) -> String {
        let ObjectsOptions { box_format, masks, keypoints, .. } = self.options;
        format!("objects as {box_format:?}, with masks: {masks}, and keypoints: {keypoints}")
    }
}
