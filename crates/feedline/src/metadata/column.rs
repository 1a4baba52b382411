//! Gives one member of every sample as a column.

use feedline_core::{Array, Cancel, Column, DType, Error, ErrorKind, Json, Result, printable, spelt};
use feedline_formats::Selector;
use feedline_formats::content::{
    ArrayView, Content, Number, NumberStyle, is_no_value, npy, parse_json, parse_label,
};
use feedline_formats::encoding::DEFAULT_CHARSET;

use super::cells::Cells;
use super::scan::{KEY, read_column};
use crate::dataset::{Dataset, Part};

/// The arguments of [`Dataset::column`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ColumnOptions {
    /// The value of a sample that lacks the member, or has a null or an empty cell. By default that is an error.
    pub default: Option<Json>,
    /// Keep text as text, even if it is all numbers.
    pub as_text: bool,
}

/// Why a column cannot be made: the position of a cell, and its problem.
type Fault = (usize, String);

impl Dataset {
    /// The value of `member`, such as `cls`, `json/score` or `__key__`, for each index of [`Self::get`].
    ///
    /// Numbers, and arrays of one shape, give an array. Strings give text, and any other values JSON. No other member is
    /// read, and what had to be read is kept in the cache folder.
    pub fn column(&self, member: &str, options: &ColumnOptions, cancel: &Cancel) -> Result<Column> {
        let parts = self.first_epoch();
        let cells = parts.iter().map(|part| read_column(part, member, cancel)).collect::<Result<Vec<_>>>()?;
        let cells = self.in_index_order(&parts, cells)?;
        if member == KEY && cells.iter().all(|cell| matches!(cell, Content::Bytes(_))) {
            return Ok(Column::Keys(
                cells.iter().map(|key| key.bytes().unwrap_or_default().to_vec()).collect(),
            ));
        } else if let Some(array) = stacked(&cells)? {
            return Ok(Column::Array(array));
        }
        let is_json = member.ends_with("json") || member.ends_with("json.gz");
        let mut values =
            values_of(&cells, is_json, options).map_err(|(at, problem)| self.fault(at, member, &problem))?;
        let missing = values.iter_mut().enumerate().filter(|(_, value)| **value == Json::Null);
        match (&options.default, &mut missing.collect::<Vec<_>>()[..]) {
            (Some(default), missing) => missing.iter_mut().for_each(|(_, value)| **value = default.clone()),
            (None, []) => {}
            (None, missing) => return Err(self.lacking(missing[0].0, missing.len(), member)),
        }
        into_column(values)
    }

    /// The label of each index: the member of the first integer field, or else `cls`.
    pub fn targets(&self, cancel: &Cancel) -> Result<Column> {
        let (selectors, member) = (&self.fields().selectors, self.fields().label_member());
        let default =
            selectors.iter().find(|selector| selector.member() == Some(member)).and_then(Selector::default);
        let default = default.and_then(|default| parse_json(default).ok());
        let options = ColumnOptions { default, as_text: false };
        match self.column(member, &options, cancel)? {
            // Labels such as `007` are numbers all the same.
            Column::Text(texts) if texts.iter().all(|text| parse_label(text.as_bytes()).is_ok()) => {
                into_column(
                    texts
                        .iter()
                        .filter_map(|text| Some(Number::Int(parse_label(text.as_bytes()).ok()?).into()))
                        .collect(),
                )
            }
            column => Ok(column),
        }
    }

    /// Interleaves the `cells` of the `parts` of [`Self::first_epoch`] as the indices run.
    fn in_index_order(&self, parts: &[Part], mut cells: Vec<Cells>) -> Result<Cells> {
        if self.is_plain() {
            return Ok(cells.remove(0));
        }
        let (by_part, mut all): (Vec<Vec<_>>, _) =
            (cells.iter().map(|cells| cells.iter().collect()).collect(), Cells::default());
        for (source, sample) in self.draws() {
            let at = parts[source].selection.count_below(self.parts[source].stored(sample));
            all.push(by_part[source][at as usize])
                .map_err(|problem| ErrorKind::Data.at("column", problem))?;
        }
        Ok(all)
    }

    fn place_of_index(&self, index: usize) -> String {
        let (url, key) = self.url_and_key(self.draw(index as u64, 0));
        format!("{}: {}", printable(url), printable(key))
    }

    fn fault(&self, index: usize, member: &str, problem: &str) -> Error {
        ErrorKind::Data.at(self.place_of_index(index), format!("{}: {problem}", printable(member)))
    }

    fn lacking(&self, index: usize, count: usize, member: &str) -> Error {
        let problem = if count as u64 == self.len() {
            let names: Vec<_> = self.member_names().into_iter().take(20).map(printable).collect();
            format!("it has no value for {member:?}, nor has any other sample. The members are {names:?}")
        } else {
            let default = spelt("a `default`", "default=");
            format!(
                "it has no value for {member:?}, and {count} of {} samples have none. Give {default}",
                self.len()
            )
        };
        ErrorKind::MissingField.at(self.place_of_index(index), problem)
    }
}

/// The cells as one array, if they are all arrays or npy files of one type and shape.
fn stacked(cells: &Cells) -> Result<Option<Array>> {
    let (mut scratch, mut stack) = (Vec::new(), None);
    for (row, cell) in cells.iter().enumerate() {
        let Ok(Content::Array(ArrayView { bytes, dtype, shape })) = cell.parse_npy(&mut scratch) else {
            return Ok(None);
        };
        let array = match &mut stack {
            None => stack.insert(Array::zeros(dtype, &[&[cells.iter().count()], &shape[..]].concat())?),
            Some(array) if (array.dtype(), &array.shape()[1..]) == (dtype, &shape[..]) => array,
            Some(_) => return Ok(None),
        };
        array.bytes_mut()[row * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
    }
    Ok(stack)
}

/// Each cell's value. Plain text becomes numbers or booleans if all of it can.
fn values_of(cells: &Cells, is_json: bool, options: &ColumnOptions) -> Result<Vec<Json>, Fault> {
    let texts = || {
        cells.iter().filter_map(|cell| {
            if let Content::Bytes(bytes) = cell { DEFAULT_CHARSET.decode(bytes) } else { None }
        })
    };
    let mut style = NumberStyle::default();
    texts().for_each(|text| style.observe(&text));
    let scalar = |text: &str| match text.trim() {
        text if text.is_empty()
            || (is_no_value(text) && (options.default.is_some() || Number::parse(text).is_none())) =>
        {
            Some(Json::Null)
        }
        "true" | "True" | "TRUE" => Some(Json::Bool(true)),
        "false" | "False" | "FALSE" => Some(Json::Bool(false)),
        // A number would lose the zeros of an id such as `007`.
        text if matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) => None,
        text => Number::parse(style.plain(text).as_deref().unwrap_or(text)).map(Json::from),
    };
    let are_scalars = !options.as_text && texts().all(|text| scalar(&text).is_some());
    let value = |cell: Content| match cell {
        Content::Array(array) => Ok(array.to_json()),
        Content::Json(json) => parse_json(json),
        Content::Bytes(bytes) if bytes.starts_with(npy::MAGIC) => {
            npy::parse(bytes, &mut Vec::new()).map(|array| array.to_json())
        }
        Content::Bytes(bytes) if is_json && !options.as_text => parse_json(bytes),
        Content::Bytes(bytes) => match DEFAULT_CHARSET.decode(bytes) {
            None => Err("it is no text, number or array. Read it with a field".into()),
            Some(text) if are_scalars => Ok(scalar(&text).unwrap_or(Json::Null)),
            Some(text) if text.is_empty() && options.default.is_some() => Ok(Json::Null),
            Some(text) => Ok(Json::Text(text.into())),
        },
        _ => Ok(Json::Null),
    };
    cells.iter().enumerate().map(|(at, cell)| value(cell).map_err(|problem| (at, problem))).collect()
}

/// The narrowest column that holds all of `values`.
fn into_column(values: Vec<Json>) -> Result<Column> {
    let all = |test: fn(&Json) -> bool| values.iter().all(test);
    let dtype = if all(|value| matches!(value, Json::Int(_))) {
        DType::Int64
    } else if all(|value| matches!(value, Json::Bool(_))) {
        DType::Bool
    } else if all(|value| matches!(value, Json::Int(_) | Json::Float(_))) {
        DType::Float64
    } else if all(|value| matches!(value, Json::Text(_))) {
        let text = |value| if let Json::Text(text) = value { text } else { String::new() };
        return Ok(Column::Text(values.into_iter().map(text).collect()));
    } else {
        return Ok(Column::Json(values));
    };
    let mut array = Array::zeros(dtype, &[values.len()])?;
    for (out, value) in array.bytes_mut().chunks_exact_mut(dtype.size()).zip(values) {
        let number = match value {
            Json::Int(number) => Number::Int(number.into()),
            Json::Float(number) => Number::Float(number),
            other => Number::Int((other == Json::Bool(true)).into()),
        };
        number.write(out, dtype).expect("the type was chosen to hold every value");
    }
    Ok(Column::Array(array))
}
