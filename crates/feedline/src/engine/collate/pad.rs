//! Pads a ragged column to its longest row.

use feedline_core::{Array, Column, ErrorKind, Ragged, Result};
use feedline_formats::content::Number;

use super::transform::BatchTransform;
use crate::batch::Batch;

/// Makes a ragged column dense, by padding the end of each row to the length of the batch's longest.
#[derive(Clone, Debug)]
pub struct PadToLongest {
    column: usize,
    value: f64,
}

impl PadToLongest {
    /// Pads the column of the field at index `column` with `value`.
    pub fn new(column: usize, value: f64) -> Self {
        Self { column, value }
    }

    fn pad(&self, ragged: &Ragged) -> Result<Array> {
        let (dtype, item_shape) = (ragged.values.dtype(), &ragged.values.shape()[1..]);
        let (longest, item_bytes) = (ragged.lengths().max().unwrap_or(0), dtype.bytes_for(item_shape));
        // The value is checked even where no row needs it, so that a wrong one fails on the first batch.
        let wrong = |_| {
            ErrorKind::Argument.at("PadToLongest", format!("{} is no value of {}", self.value, dtype.name()))
        };
        Number::Float(self.value).write(&mut [0; 8][..dtype.size()], dtype).map_err(wrong)?;

        let mut padded = Array::zeros(dtype, &[&[ragged.lengths().len(), longest], item_shape].concat())?;
        let rows = padded.bytes_mut().chunks_exact_mut((longest * item_bytes).max(1));
        for (out, ends) in rows.zip(ragged.offsets.windows(2)) {
            let row = &ragged.values.bytes()[ends[0] * item_bytes..ends[1] * item_bytes];
            let (values, padding) = out.split_at_mut(row.len());
            values.copy_from_slice(row);
            Number::Float(self.value).fill(padding, dtype).map_err(wrong)?;
        }
        Ok(padded)
    }
}

impl BatchTransform for PadToLongest {
    fn apply(&self, batch: &mut Batch) -> Result<()> {
        let Some(Column::Ragged(ragged)) = batch.columns.get(self.column) else {
            let problem = format!("column {} is not ragged. Give the index of a ragged field", self.column);
            return Err(ErrorKind::Argument.at("PadToLongest", problem));
        };
        batch.columns[self.column] = Column::Array(self.pad(ragged)?);
        Ok(())
    }
}
