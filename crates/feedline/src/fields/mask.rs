//! The field for a class map, which follows its picture.

use std::sync::Arc;

use feedline_core::{DecodeError, ErrorKind, Result, option, printable};
use feedline_formats::{ReadAs, Selector};
use feedline_image::{Mode, Pipeline, Run, Sample, Transform};

use super::codec::FieldCodec;
use super::image::Followed;
use super::input::Input;
use super::output::{Output, Value};
use super::workspace::Workspace;

/// The canvas holds a class as an `f32`, which is exact up to this.
const LARGEST_CLASS: i64 = 1 << 24;

#[derive(Debug)]
pub(crate) struct MaskCodec {
    member: String,
    fill: i64,
    pipeline: Pipeline,
    /// The index of the picture's field.
    image: usize,
}

impl MaskCodec {
    /// `picture` is the pipeline of the field at `image`.
    pub fn new(member: String, fill: i64, dtype: Sample, image: usize, picture: &Pipeline) -> Self {
        let mut pipeline = Pipeline::new([Transform::ToDtype { dtype, scale: false }]);
        (pipeline.exif, pipeline.unstacked) = (picture.exif, picture.unstacked);
        pipeline.mode = match dtype {
            Sample::UInt8 => Mode::P,
            Sample::UInt16 => Mode::I16,
            _ => Mode::I,
        };
        Self { member, fill, pipeline, image }
    }
}

impl FieldCodec for MaskCodec {
    fn selector(&self) -> Result<Selector> {
        Selector::named(&self.member, ReadAs::Image)
    }

    fn follows(&self, _: &[Arc<dyn FieldCodec>], _: &Input, _: &mut Workspace) -> Option<usize> {
        Some(self.image)
    }

    fn decode(
        &self,
        input: &mut Input,
        workspace: &mut Workspace,
        output: Output,
    ) -> Result<Value, DecodeError> {
        let Followed { moves, decoder, .. } = Followed::of(workspace, self.image);
        let (max_pixels, replay) = (input.reader.context.max_pixels, Some((moves, self.fill as f64)));
        let mask =
            decoder.decode(input.content()?, &self.pipeline, Run { max_pixels, replay, ..Run::default() })?;
        if mask.is_misaligned() {
            let (member, option) = (printable(input.member_name().unwrap_or_default()), option("exif"));
            input.warn(format!(
                "in some samples, the mask {member:?} lies a quarter turn from its picture. Check {option}"
            ));
        }
        let (width, height) = mask.size();
        output.picture(&mask, &self.pipeline, &[height, width])
    }

    fn check(&self, _: &[Arc<dyn FieldCodec>]) -> Result<()> {
        let dtype = feedline_core::DType::from(self.pipeline.sample());
        match dtype.int_range().is_some_and(|range| range.contains(&self.fill.into()))
            && self.fill.abs() <= LARGEST_CLASS
        {
            true => Ok(()),
            false => Err(ErrorKind::Argument.at(
                "Mask",
                format!(
                    "dtype must be an integer type that holds fill, but they are {} and {}",
                    dtype.name(),
                    self.fill
                ),
            )),
        }
    }

    fn column_type(&self) -> String {
        format!("masks of {:?}, unstacked: {}", self.pipeline.sample(), self.pipeline.unstacked)
    }

    fn is_dense(&self) -> bool {
        true
    }

    fn is_unstacked(&self) -> bool {
        self.pipeline.unstacked
    }

    fn mismatch(&self, one: &str, other: &str) -> String {
        format!(
            "the masks of a batch must have one size, but {one} and {other}. Give their pictures one size"
        )
    }
}
