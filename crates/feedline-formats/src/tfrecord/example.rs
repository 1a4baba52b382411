//! Reads the features of an `Example`, which is also a `SequenceExample` with only a context.

use feedline_core::leb128::take;
use feedline_core::{DType, memory};

use super::protobuf::{MALFORMED, Value, each_field, each_part};
use crate::rowwise::Cell;

/// The fields of a `Feature`, of which it has one.
pub(super) const BYTES_LIST: u64 = 1;
const FLOAT_LIST: u64 = 2;
pub(super) const INT64_LIST: u64 = 3;

/// A named `Feature`, or a `FeatureList` that has one for each step of a sequence.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub name: &'a [u8],
    pub is_sequence: bool,
    message: &'a [u8],
}

/// Calls `visit` with each entry of `example`. Where a name comes twice, the later one counts.
pub(super) fn each_entry<'a>(
    example: &'a [u8],
    mut visit: impl FnMut(Entry<'a>) -> Result<(), String>,
) -> Result<(), String> {
    each_part(example, |map_number, map| match map_number {
        1 | 2 => each_first(map, |pair| {
            let mut entry = Entry { name: &[], is_sequence: map_number == 2, message: &[] };
            each_part(pair, |number, part| {
                match number {
                    1 => entry.name = part,
                    2 => entry.message = part,
                    _ => {}
                }
                Ok(())
            })?;
            visit(entry)
        }),
        _ => Ok(()),
    })
}

/// Calls `visit` with each value of field 1, which is the only field of a map, a `FeatureList` and a `BytesList`.
fn each_first<'a>(
    message: &'a [u8],
    mut visit: impl FnMut(&'a [u8]) -> Result<(), String>,
) -> Result<(), String> {
    each_part(message, |number, part| if number == 1 { visit(part) } else { Ok(()) })
}

/// The kind of list that `feature` holds, which is 0 if it has none, and that list.
fn list_of(feature: &[u8]) -> Result<(u64, &[u8]), String> {
    let mut found = (0, &feature[..0]);
    each_part(feature, |number, list| {
        found = if (BYTES_LIST..=INT64_LIST).contains(&number) { (number, list) } else { found };
        Ok(())
    })?;
    Ok(found)
}

impl<'a> Entry<'a> {
    /// The kind of a feature's list, and whether that holds several byte strings. It reads no numbers.
    pub fn outline(&self) -> Result<(u64, bool), String> {
        let (kind, list) = if self.is_sequence { (0, self.message) } else { list_of(self.message)? };
        let mut count = 0;
        if kind == BYTES_LIST {
            each_first(list, |_| {
                count += 1;
                Ok(())
            })?;
        }
        Ok((kind, count > 1))
    }

    /// The steps of a sequence make one array, if they are numbers of one type and length.
    pub fn cell(&self) -> Result<Cell<'a>, String> {
        if !self.is_sequence {
            return feature_cell(self.message);
        }
        let steps = cells(self.message, feature_cell)?;
        let Some(&Cell::Array(_, dtype, shape)) = steps.first() else { return Ok(Cell::List(steps)) };
        let mut all = Vec::new();
        for step in &steps {
            match step {
                Cell::Array(bytes, other, axes) if (*other, axes[0]) == (dtype, shape[0]) && axes[0] > 0 => {
                    memory::reserve(&mut all, bytes.len())?;
                    all.extend_from_slice(bytes);
                }
                _ => return Ok(Cell::List(steps)),
            }
        }
        Cell::array(all, dtype, &[steps.len(), shape[0]])
    }
}

fn cells<'a>(
    list: &'a [u8],
    cell: impl Fn(&'a [u8]) -> Result<Cell<'a>, String>,
) -> Result<Vec<Cell<'a>>, String> {
    let mut cells = Vec::new();
    each_first(list, |item| {
        memory::reserve(&mut cells, 1)?;
        cells.push(cell(item)?);
        Ok(())
    })?;
    Ok(cells)
}

fn feature_cell(feature: &[u8]) -> Result<Cell<'_>, String> {
    let (kind, list) = list_of(feature)?;
    let dtype = match kind {
        FLOAT_LIST => DType::Float32,
        INT64_LIST => DType::Int64,
        _ => return cells(list, |bytes| Ok(Cell::Bytes(bytes))).map(Cell::List),
    };
    let mut numbers = Vec::new();
    let mut push = |bytes: &[u8]| memory::reserve(&mut numbers, bytes.len()).map(|()| numbers.extend(bytes));
    // A writer may pack the numbers into one field, or give each its own.
    each_field(list, |number, value| match (number, kind, value) {
        (1, FLOAT_LIST, Value::Fixed32(floats) | Value::Delimited(floats)) => push(floats),
        (1, INT64_LIST, Value::Varint(bits)) => push(&bits.to_le_bytes()),
        (1, INT64_LIST, Value::Delimited(mut packed)) => {
            while !packed.is_empty() {
                push(&take(&mut packed).ok_or(MALFORMED)?.to_le_bytes())?;
            }
            Ok(())
        }
        _ => Ok(()),
    })?;
    let count = numbers.len() / dtype.size();
    Cell::array(numbers, dtype, &[count])
}

#[cfg(test)]
mod tests {
    use feedline_core::Json;
    use feedline_core::leb128::{put, put_bytes};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn part(number: u64, content: &[u8]) -> Vec<u8> {
        let mut out = vec![(number << 3 | 2) as u8];
        put_bytes(&mut out, content);
        out
    }

    fn int_feature(numbers: &[i64], is_packed: bool) -> Vec<u8> {
        let mut list = Vec::new();
        for &number in numbers {
            list.extend((!is_packed).then_some(1 << 3));
            put(&mut list, number as u64);
        }
        part(INT64_LIST, &if is_packed { part(1, &list) } else { list })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_sequence_comes_back_whether_packed_or_ragged(
            steps in prop::collection::vec(prop::collection::vec(any::<i64>(), 0..3), 0..4),
            is_packed: bool,
        ) {
            let list: Vec<_> = steps.iter().flat_map(|step| part(1, &int_feature(step, is_packed))).collect();
            let example = part(2, &part(1, &[part(2, &list), part(1, b"name")].concat()));
            let mut found = Vec::new();
            each_entry(&example, |entry| {
                found.push((entry.name, entry.is_sequence, entry.cell()?.into_value()?));
                Ok(())
            }).unwrap();
            let lists = steps.iter().map(|step| Json::List(step.iter().copied().map(Json::Int).collect()));
            prop_assert_eq!(found, [(&b"name"[..], true, Json::List(lists.collect()))]);
            prop_assert!((1..example.len()).all(|len| each_entry(&example[..len], |_| Ok(())).is_err()));
        }
    }
}
