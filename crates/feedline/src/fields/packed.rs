//! The three fields of a packed row.

use std::sync::Arc;

use feedline_core::{DType, DecodeError, Result};
use feedline_formats::Selector;
use feedline_formats::content::Content;
use feedline_formats::packing::LENGTHS;
use feedline_formats::tokens::LABELS;
use serde::{Deserialize, Serialize};

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Value};
use super::workspace::Workspace;

/// The label that a loss ignores.
const IGNORED: i64 = -100;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PackedColumn {
    /// It must be the first field, since it reads the row for the others.
    InputIds,
    Labels,
    PositionIds,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackedCodec {
    pub(crate) column: PackedColumn,
    pub(crate) length: usize,
    pub(crate) pad: i64,
    /// A document also starts after each token with this id.
    pub(crate) eos: Option<i64>,
}

/// The current row, without its padding.
#[derive(Default)]
struct PackedRow {
    ids: Vec<i64>,
    /// Empty if the labels are the ids.
    labels: Vec<i64>,
    /// Where each document starts, and then where the padding does.
    starts: Vec<usize>,
}

impl PackedRow {
    fn read(&mut self, input: &mut Input, eos: Option<i64>) -> Result<(), DecodeError> {
        let Self { ids, labels, starts } = self;
        ids.clear();
        labels.clear();
        starts.splice(.., [0]);
        for member in input.members {
            match (input.sample.name_of(member), input.reader.read(input.sample, member)?) {
                (LENGTHS, lengths) => {
                    for &length in lengths.bytes()?.as_chunks().0 {
                        starts.push(starts[starts.len() - 1] + u32::from_le_bytes(length) as usize);
                    }
                }
                (name, Content::Array(array)) => {
                    let values = if name == LABELS { &mut *labels } else { &mut *ids };
                    let start = values.len();
                    values.resize(start + array.count(), 0);
                    array.cast(bytemuck::cast_slice_mut(&mut values[start..]), DType::Int64)?;
                }
                _ => unreachable!("the other members of a packed row are arrays"),
            }
        }
        if let Some(eos) = eos {
            starts.extend((1..).zip(ids.iter()).filter(|(_, id)| **id == eos).map(|(after, _)| after));
            starts.sort_unstable();
            starts.dedup();
        }
        Ok(())
    }
}

impl FieldCodec for PackedCodec {
    fn selector(&self) -> Result<Selector> {
        Ok(if self.column == PackedColumn::InputIds { Selector::EVERYTHING } else { Selector::NOTHING })
    }

    fn follows(&self, _: &[Arc<dyn FieldCodec>], _: &Input, _: &mut Workspace) -> Option<usize> {
        (self.column != PackedColumn::InputIds).then_some(0)
    }

    fn decode(
        &self,
        input: &mut Input,
        workspace: &mut Workspace,
        output: Output,
    ) -> Result<Value, DecodeError> {
        let row: &mut PackedRow = workspace.get();
        if self.column == PackedColumn::InputIds {
            row.read(input, self.eos)?;
        }
        output.dense(DType::Int64, &[self.length], |out| {
            let (values, padding) = bytemuck::cast_slice_mut::<_, i64>(out).split_at_mut(row.ids.len());
            match self.column {
                PackedColumn::InputIds => {
                    values.copy_from_slice(&row.ids);
                    padding.fill(self.pad);
                }
                PackedColumn::Labels => {
                    values.copy_from_slice(if row.labels.is_empty() { &row.ids } else { &row.labels });
                    row.starts.windows(2).for_each(|document| values[document[0]] = IGNORED);
                    padding.fill(IGNORED);
                }
                // The padding counts as one more document, which the others then do not attend to.
                PackedColumn::PositionIds => {
                    let count = |places: &mut [i64]| (0..).zip(places).for_each(|(at, place)| *place = at);
                    row.starts.windows(2).for_each(|document| count(&mut values[document[0]..document[1]]));
                    count(padding);
                }
            }
            Ok(())
        })
    }

    fn column_type(&self) -> String {
        format!("{:?} in rows of {}", self.column, self.length)
    }

    fn is_dense(&self) -> bool {
        true
    }
}
