//! Runs an image pipeline on each frame of a clip.

use std::sync::Arc;

use feedline_core::{DType, DecodeError, ErrorKind, Result};
use feedline_formats::Selector;
use feedline_image::{Pipeline, Run, Scratch};
use feedline_order::hash;

use super::clip::{Clip, ClipPlace};
use super::frames::Frames;
use crate::fields::codec::FieldCodec;
use crate::fields::image::catch_panic;
use crate::fields::input::Input;
use crate::fields::output::{Output, Value};
use crate::fields::workspace::Workspace;

#[derive(Debug)]
pub(crate) struct VideoCodec {
    pub member: Option<String>,
    pub pipeline: Pipeline,
    pub clip: Clip,
}

#[derive(Default)]
struct VideoWorkspace(Frames, Scratch);

impl FieldCodec for VideoCodec {
    fn selector(&self) -> Result<Selector> {
        Selector::video(self.member.as_deref())
    }

    fn decode(
        &self,
        input: &mut Input,
        workspace: &mut Workspace,
        output: Output,
    ) -> Result<Value, DecodeError> {
        let (VideoWorkspace(frames, scratch), max_pixels) =
            (workspace.get(), input.reader.context.max_pixels);
        let [clip_seed, seed] = [0, 1].map(|purpose| hash(&[input.seed(), input.field as u64, purpose]));
        input.with_media(|file| frames.read(file, max_pixels, |times| self.clip.choose(times, clip_seed)))?;
        // One seed gives every frame the same crop, flip and colours.
        let (run, count) = (|| Run { seed, max_pixels, ..Run::default() }, self.clip.frames as usize);
        let shape = catch_panic(|| self.pipeline.run_with(frames.get(0), run(), scratch))?.shape();
        output.dense(DType::from(self.pipeline.sample()), &[&[count], &shape[..]].concat(), |out| {
            for (at, out) in out.chunks_exact_mut(out.len() / count).enumerate() {
                catch_panic(|| self.pipeline.run_with(frames.get(at), run(), scratch))?.write(out);
            }
            Ok(())
        })
    }

    fn check(&self, _: &[Arc<dyn FieldCodec>]) -> Result<()> {
        let plain = match self.pipeline.needs_boxes() || self.pipeline.mode.keeps_values() {
            true => {
                Err("a clip has colours, and no boxes. Leave out RandomIoUCrop, or change the mode".into())
            }
            false => self.pipeline.check(),
        };
        plain.and_then(|()| self.clip.check()).map_err(|problem| ErrorKind::Argument.at("Video", problem))
    }

    fn column_type(&self) -> String {
        let pipeline = &self.pipeline;
        format!(
            "{} frames of {} channels of {:?} in {:?}",
            self.clip.frames,
            pipeline.channels(),
            pipeline.sample(),
            pipeline.layout
        )
    }

    fn is_dense(&self) -> bool {
        true
    }

    fn is_random(&self) -> bool {
        self.clip.place == ClipPlace::Random || self.pipeline.is_random()
    }

    fn mismatch(&self, one: &str, other: &str) -> String {
        format!(
            "the clips of a batch must have one size, but {one} and {other}. Add CenterCrop or RandomResizedCrop to the transforms"
        )
    }
}
