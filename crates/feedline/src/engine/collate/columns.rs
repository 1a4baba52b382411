//! Joins one field's rows into a column.

use std::sync::Arc;

use feedline_core::{Array, Column, DType, Error, ErrorKind, Pool, Ragged, Result};

use crate::fields::FieldCodec;
use crate::fields::output::Row;
use crate::fields::stack::Stack;

/// Collates the rows of one field.
pub(super) struct Collator<'a> {
    pub codec: &'a dyn FieldCodec,
    /// Holds the dense rows that were written straight into the batch.
    pub stack: Option<Stack>,
    pub pool: &'a Arc<Pool>,
    /// Receives the error for dense rows of different shapes, unless it holds one already.
    pub mismatch: &'a mut Option<Error>,
}

impl Collator<'_> {
    /// The first of `rows` decides the kind of column.
    pub fn collate(self, rows: impl ExactSizeIterator<Item = Row>) -> Result<Column> {
        let (mut rows, codec) = (rows.peekable(), self.codec);
        /// Unpacks every row with one pattern, and fails on a row of another kind.
        macro_rules! each {
            ($($pattern:pat => $value:expr),+) => {{
                let mut values = Vec::with_capacity(rows.len());
                for row in rows {
                    values.push(match row { $($pattern => $value,)+ _ => return Err(inconsistent(codec)) });
                }
                values
            }};
        }
        match *rows.peek().expect("a batch has a row") {
            Row::Stacked | Row::Aside(_) => {
                self.dense(each!(Row::Stacked => None, Row::Aside(row) => Some(row)))
            }
            Row::Ragged(_) => ragged(codec, &each!(Row::Ragged(row) => *row)),
            Row::Unstacked(_) => Ok(Column::Unstacked(each!(Row::Unstacked(row) => *row))),
            Row::Named(_) => Ok(Column::Named(each!(Row::Named(arrays) => arrays))),
            Row::Scalar(dtype, _) => scalars(dtype, &each!(Row::Scalar(_, bytes) => bytes)),
            Row::Bytes(_) => Ok(Column::Bytes(each!(Row::Bytes(bytes) => bytes))),
            Row::Key(_) => Ok(Column::Keys(each!(Row::Key(key) => key))),
            Row::Text(_) => Ok(Column::Text(each!(Row::Text(text) => text))),
            Row::Json(_) => Ok(Column::Json(each!(Row::Json(json) => json))),
            Row::Raw(_) => Ok(Column::Raw(each!(Row::Raw(raw) => *raw))),
            Row::Pending => unreachable!("every field of a row has been decoded"),
        }
    }

    /// Completes the stack with the rows that were put `aside`. Rows of different shapes are left unstacked.
    fn dense(self, aside: Vec<Option<Box<Stack>>>) -> Result<Column> {
        let mut stack = match (self.stack, &aside[0]) {
            (Some(stack), _) if aside.iter().any(Option::is_none) => stack,
            // If there is a stack, it was begun by a sample that was then skipped.
            (_, Some(first)) => {
                Stack::new(self.pool, aside.len(), &first.shape, first.dtype, first.example.clone())?
            }
            _ => unreachable!("a row that is not put aside is in the stack"),
        };
        if let Some(odd) = aside.iter().flatten().find(|row| !stack.fits(&row.shape, row.dtype)) {
            let message = self.codec.mismatch(&stack.example, &odd.example);
            self.mismatch.get_or_insert(ErrorKind::Argument.error(message));
            return unstacked(&stack, aside);
        }
        for (at, row) in aside.iter().enumerate().filter_map(|(at, row)| Some((at, row.as_ref()?))) {
            stack.buffer[at * stack.row_bytes..][..stack.row_bytes].copy_from_slice(&row.buffer);
        }
        let shape = [&[aside.len()], &stack.shape[..]].concat();
        Ok(Column::Array(Array::from_buffer(stack.buffer, stack.dtype, shape)))
    }
}

fn inconsistent(codec: &dyn FieldCodec) -> Error {
    ErrorKind::Argument
        .error(format!("{codec:?} gave different kinds of value. Make it give one kind for every sample"))
}

/// An array for each row: the one that was put `aside`, or else a copy from `stack`.
fn unstacked(stack: &Stack, aside: Vec<Option<Box<Stack>>>) -> Result<Column> {
    let array = |(at, row): (usize, Option<Box<Stack>>)| match row {
        Some(row) => Ok(Array::from_buffer(row.buffer, row.dtype, row.shape)),
        None => {
            let mut copy = Array::zeros(stack.dtype, &stack.shape)?;
            copy.bytes_mut().copy_from_slice(&stack.buffer[at * stack.row_bytes..][..stack.row_bytes]);
            Ok(copy)
        }
    };
    aside.into_iter().enumerate().map(array).collect::<Result<_>>().map(Column::Unstacked)
}

fn scalars(dtype: DType, rows: &[[u8; 8]]) -> Result<Column> {
    let mut array = Array::zeros(dtype, &[rows.len()])?;
    for (out, bytes) in array.bytes_mut().chunks_exact_mut(dtype.size()).zip(rows) {
        out.copy_from_slice(&bytes[..out.len()]);
    }
    Ok(Column::Array(array))
}

fn ragged(codec: &dyn FieldCodec, rows: &[Array]) -> Result<Column> {
    let (dtype, item_shape) = (rows[0].dtype(), rows[0].shape().get(1..).unwrap_or_default());
    if let Some(odd) =
        rows.iter().find(|row| (row.dtype(), row.shape().get(1..)) != (dtype, Some(item_shape)))
    {
        let [one, other] =
            [&rows[0], odd].map(|row| format!("{} of shape {:?}", row.dtype().name(), row.shape()));
        return Err(ErrorKind::Argument.error(format!(
            "{codec:?} gave ragged rows of {one} and {other}. Give them a first axis, and let them differ only in that"
        )));
    }
    let mut offsets = vec![0];
    rows.iter().for_each(|row| offsets.push(offsets[offsets.len() - 1] + row.shape()[0]));
    let mut values = Array::zeros(dtype, &[&[offsets[rows.len()]], item_shape].concat())?;
    for (row, start) in rows.iter().zip(&offsets) {
        values.bytes_mut()[start * dtype.bytes_for(item_shape)..][..row.bytes().len()]
            .copy_from_slice(row.bytes());
    }
    Ok(Column::Ragged(Ragged::new(values, offsets)))
}
