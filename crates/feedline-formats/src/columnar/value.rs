//! Turns a cell of an Arrow array into the value that pyarrow gives for it.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type};
use arrow_array::{Array, downcast_dictionary_array, downcast_primitive_array};
use arrow_schema::{DataType, Field, TimeUnit};
use feedline_core::{DType, Json};

use crate::content::Number;

/// The bytes of a cell of text or binary data.
#[inline]
pub(super) fn bytes_at(array: &dyn Array, row: usize) -> Option<&[u8]> {
    Some(match array.data_type() {
        DataType::Utf8View => array.as_string_view().value(row).as_bytes(),
        DataType::Utf8 => array.as_string::<i32>().value(row).as_bytes(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(row).as_bytes(),
        DataType::BinaryView => array.as_binary_view().value(row),
        DataType::Binary => array.as_binary::<i32>().value(row),
        DataType::LargeBinary => array.as_binary::<i64>().value(row),
        DataType::FixedSizeBinary(_) => array.as_fixed_size_binary().value(row),
        _ => return None,
    })
}

/// The array that holds the items of a list, and which of its rows they are.
pub(super) fn items_at(array: &dyn Array, row: usize) -> Option<(&dyn Array, Range<usize>)> {
    macro_rules! items {
        ($list:expr, $values:ident) => {
            (
                $list.$values() as &dyn Array,
                $list.value_offsets()[row] as usize..$list.value_offsets()[row + 1] as usize,
            )
        };
    }
    Some(match array.data_type() {
        DataType::List(_) => items!(array.as_list::<i32>(), values),
        DataType::LargeList(_) => items!(array.as_list::<i64>(), values),
        DataType::Map(..) => items!(array.as_map(), entries),
        DataType::FixedSizeList(_, len) => {
            (array.as_fixed_size_list().values(), row * *len as usize..(row + 1) * *len as usize)
        }
        _ => return None,
    })
}

pub(super) fn value_at(array: &dyn Array, row: usize) -> Result<Json, String> {
    let kind = array.data_type();
    if array.is_null(row) || kind.is_null() {
        return Ok(Json::Null);
    } else if let Some(bytes) = bytes_at(array, row) {
        let is_text = matches!(kind, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
        return Ok(if is_text {
            Json::Text(String::from_utf8_lossy(bytes).into())
        } else {
            Json::Bytes(bytes.into())
        });
    } else if let Some((values, items)) = items_at(array, row) {
        let item = |at| match (kind, value_at(values, at)?) {
            (DataType::Map(..), Json::Object(pair)) => {
                Ok(Json::Typed("tuple", pair.into_iter().map(|(_, part)| part).collect()))
            }
            (_, item) => Ok::<_, String>(item),
        };
        return items.map(item).collect::<Result<_, _>>().map(Json::List);
    }
    let decimal = |digits| Json::Typed("decimal", vec![Json::Text(digits)]);
    Ok(match kind {
        DataType::Boolean => Json::Bool(array.as_boolean().value(row)),
        DataType::Struct(fields) => {
            let pair = |(field, values): (&std::sync::Arc<Field>, _)| {
                Ok::<_, String>((field.name().clone(), value_at(values, row)?))
            };
            let children = array.as_struct().columns().iter().map(|child| child as &dyn Array);
            Json::Object(fields.iter().zip(children).map(pair).collect::<Result<_, _>>()?)
        }
        DataType::Dictionary(..) => {
            downcast_dictionary_array!(array => value_at(array.values(), array.key(row).unwrap_or(0))?, _ => Json::Null)
        }
        DataType::Decimal32(..) => decimal(array.as_primitive::<Decimal32Type>().value_as_string(row)),
        DataType::Decimal64(..) => decimal(array.as_primitive::<Decimal64Type>().value_as_string(row)),
        DataType::Decimal128(..) => decimal(array.as_primitive::<Decimal128Type>().value_as_string(row)),
        DataType::Decimal256(..) => decimal(array.as_primitive::<Decimal256Type>().value_as_string(row)),
        _ => number_at(array, row)
            .ok_or_else(|| format!("its type, {kind}, cannot be read. Name other columns in the fields"))?,
    })
}

/// A number, or a time with its unit.
fn number_at(array: &dyn Array, row: usize) -> Option<Json> {
    let kind = array.data_type();
    let dtype = DType::of(
        if kind.is_floating() {
            'f'
        } else if kind.is_unsigned_integer() {
            'u'
        } else {
            'i'
        },
        kind.primitive_width()?,
    )?;
    let bytes = downcast_primitive_array!(array => array.values().inner().as_slice(), _ => return None);
    let number = Number::read(&bytes[row * dtype.size()..][..dtype.size()], dtype).into();
    let unit = |unit: &TimeUnit| match unit {
        TimeUnit::Second => "s",
        TimeUnit::Millisecond => "ms",
        TimeUnit::Microsecond => "us",
        TimeUnit::Nanosecond => "ns",
    };
    let (name, unit, zone) = match kind {
        DataType::Timestamp(given, zone) => ("timestamp", unit(given), zone.as_deref()),
        DataType::Date32 => ("date", "D", None),
        DataType::Date64 => ("date", "ms", None),
        DataType::Time32(given) | DataType::Time64(given) => ("time", unit(given), None),
        DataType::Duration(given) => ("duration", unit(given), None),
        DataType::Interval(_) => return None,
        _ => return Some(number),
    };
    Some(Json::Typed(
        name,
        [number]
            .into_iter()
            .chain([unit].into_iter().chain(zone).map(|text| Json::Text(text.into())))
            .collect(),
    ))
}
