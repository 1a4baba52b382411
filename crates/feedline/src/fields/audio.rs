//! The fields for a sound and for its length.

use std::any::Any;
use std::sync::Arc;

use feedline_audio::{AudioPipeline, Run, Scratch};
use feedline_core::{Array, DType, DecodeError, ErrorKind, Result};
use feedline_formats::content::Content;
use feedline_formats::{ReadAs, Selector};
use feedline_order::hash;

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Row, Value};
use super::workspace::Workspace;

/// The members that say which seconds of a file are a sample, as in NeMo's manifests.
const OFFSET: &str = "offset";
pub(crate) const DURATION: &str = "duration";

#[derive(Debug)]
pub(crate) struct AudioCodec {
    pub member: Option<String>,
    pub pipeline: AudioPipeline,
}

#[derive(Default)]
struct AudioWorkspace {
    scratch: Scratch,
    /// For each field, the true length of the current sample's row.
    lengths: Vec<usize>,
}

impl AudioCodec {
    /// `codec` as a codec of sound, if it is one.
    pub fn of(codec: &Arc<dyn FieldCodec>) -> Option<&Self> {
        (&**codec as &dyn Any).downcast_ref()
    }
}

/// The sample's member `name` as a number, unless it has none. A table's rows hold their own sounds, which are cut already.
fn seconds_in(input: &mut Input, name: &str) -> Result<Option<f64>, DecodeError> {
    let (sample, selector) = (input.sample, Selector::named(name, ReadAs::Number)?);
    let Some(member) =
        selector.pick(sample.record, sample.shard).filter(|_| !sample.shard.container.is_table())
    else {
        return Ok(None);
    };
    Ok(match input.reader.read_cell(sample, member, &selector)? {
        Content::Null => None,
        cell => Some(cell.number().map_err(|problem| sample.bad(member, problem))?.to_f64()),
    })
}

impl FieldCodec for AudioCodec {
    fn selector(&self) -> Result<Selector> {
        Selector::sound(self.member.as_deref())
    }

    fn decode(
        &self,
        input: &mut Input,
        workspace: &mut Workspace,
        output: Output,
    ) -> Result<Value, DecodeError> {
        let (AudioWorkspace { scratch, lengths }, offset) = (workspace.get(), seconds_in(input, OFFSET)?);
        let run = Run {
            seed: hash(&[input.seed(), input.field as u64]),
            most_values: input.reader.context.max_samples,
            offset: offset.unwrap_or(0.0),
            duration: if offset.is_some() { seconds_in(input, DURATION)? } else { None },
        };
        let signal = input.with_media(|file| self.pipeline.run(file, run, scratch))?;
        lengths.resize(input.selectors.len(), 0);
        lengths[input.field] = signal.true_len;
        let has_rows = !self.pipeline.mono || self.pipeline.bands().is_some();
        let (shape, bytes) =
            (&[signal.rows, signal.len][usize::from(!has_rows)..], bytemuck::cast_slice(&signal.values));
        if self.is_unstacked() {
            let mut buffer = output.slot.batch_pool().lend(bytes.len())?;
            buffer.copy_from_slice(bytes);
            return Ok(Value(Row::Unstacked(Box::new(Array::from_buffer(
                buffer,
                DType::Float32,
                shape.into(),
            )))));
        }
        output.dense(DType::Float32, shape, |out| {
            out.copy_from_slice(bytes);
            Ok(())
        })
    }

    fn check(&self, _: &[Arc<dyn FieldCodec>]) -> Result<()> {
        self.pipeline.check().map_err(|problem| ErrorKind::Argument.at("Audio", problem))
    }

    fn column_type(&self) -> String {
        let AudioPipeline { rate, mono, .. } = self.pipeline;
        format!(
            "sound at {rate} Hz, mono: {mono}, bands: {:?}, padded: {}",
            self.pipeline.bands(),
            self.is_unstacked()
        )
    }

    fn is_dense(&self) -> bool {
        true
    }

    fn is_unstacked(&self) -> bool {
        !self.pipeline.has_fixed_length()
    }

    fn is_random(&self) -> bool {
        self.pipeline.is_random()
    }

    fn mismatch(&self, one: &str, other: &str) -> String {
        format!(
            "the sounds of a batch must have the same channels, but {one} and {other}. Make the field mono"
        )
    }
}

/// Gives the true length of the sound in the field at this index.
#[derive(Debug)]
pub(super) struct LengthCodec(pub usize);

impl FieldCodec for LengthCodec {
    fn selector(&self) -> Result<Selector> {
        Ok(Selector::NOTHING)
    }

    fn follows(&self, _: &[Arc<dyn FieldCodec>], _: &Input, _: &mut Workspace) -> Option<usize> {
        Some(self.0)
    }

    fn decode(&self, _: &mut Input, workspace: &mut Workspace, _: Output) -> Result<Value, DecodeError> {
        let length = workspace.get::<AudioWorkspace>().lengths[self.0];
        Ok(Value(Row::Scalar(DType::Int64, (length as i64).to_le_bytes())))
    }

    fn check(&self, fields: &[Arc<dyn FieldCodec>]) -> Result<()> {
        match fields.get(self.0).and_then(AudioCodec::of) {
            None if !fields.is_empty() => {
                Err(ErrorKind::Argument.at("Length", "it must name an Audio field"))
            }
            _ => Ok(()),
        }
    }
}
