//! Gives a cell of an Arrow array to a field, without a copy where it can.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_primitive_array};
use arrow_schema::DataType;
use feedline_core::{DType, Json};

use super::value::{bytes_at, items_at, value_at};
use crate::content::{ArrayView, Content, Shape};

/// The content at `row` of the array that `path` leads to through structs.
pub(super) fn content_at<'a>(
    mut array: &'a dyn Array,
    path: &[usize],
    row: usize,
    scratch: &'a mut Vec<u8>,
) -> Result<Content<'a>, String> {
    for &child in path {
        if array.is_null(row) {
            return Ok(Content::Null);
        }
        array = array.as_struct().column(child);
    }
    if array.is_null(row) {
        return Ok(Content::Null);
    } else if let Some(bytes) = bytes_at(array, row) {
        return Ok(Content::Bytes(bytes));
    } else if let Some(numbers) = numbers(array, row..row + 1, Shape::default()) {
        return Ok(Content::Array(numbers));
    }
    scratch.clear();
    let (value, mut bits) = (value_at(array, row)?, Vec::new());
    let is_bits = |value: &Json| matches!(value, Json::Bool(bit) if { bits.push(u8::from(*bit)); true });
    let shape = match value {
        Json::Null => return Ok(Content::Null),
        Json::Bytes(bytes) => {
            *scratch = bytes;
            return Ok(Content::Bytes(scratch));
        }
        Json::Bool(_) => [&value].into_iter().all(is_bits).then(Shape::default),
        Json::List(ref items) if !items.is_empty() => {
            items.iter().all(is_bits).then(|| Shape::default().with_length(items.len()))
        }
        _ => None,
    };
    Ok(match shape {
        Some(shape) => {
            *scratch = bits;
            Content::Array(ArrayView { bytes: scratch, dtype: DType::Bool, shape })
        }
        None => value.write(scratch).map(|()| Content::Json(scratch))?,
    })
}

/// The `rows` of `array` as numbers of this `shape`, if they are numbers or even lists of them, with no nulls.
fn numbers(array: &dyn Array, rows: Range<usize>, shape: Shape) -> Option<ArrayView<'_>> {
    if array.nulls().is_some_and(|nulls| nulls.null_count() > 0 && rows.clone().any(|row| nulls.is_null(row)))
    {
        return None;
    }
    let kind = match array.data_type() {
        DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) => {
            let (values, first) = items_at(array, rows.clone().next()?)?;
            let is_even = rows
                .clone()
                .all(|row| items_at(array, row).is_some_and(|(_, items)| items.len() == first.len()));
            return numbers(
                values,
                first.start..first.start + rows.len() * first.len(),
                shape.with(first.len()).ok().filter(|_| is_even)?,
            );
        }
        kind if kind.is_floating() => 'f',
        kind if kind.is_unsigned_integer() => 'u',
        // A time is the count of its units.
        kind if kind.is_signed_integer()
            || (kind.is_temporal() && !matches!(kind, DataType::Interval(_))) =>
        {
            'i'
        }
        _ => return None,
    };
    let dtype = DType::of(kind, array.data_type().primitive_width()?)?;
    let bytes = downcast_primitive_array!(array => array.values().inner().as_slice(), _ => return None);
    Some(ArrayView { bytes: &bytes[rows.start * dtype.size()..rows.end * dtype.size()], dtype, shape })
}
