//! Reads a batch of CIFAR's Python version, which is a pickled dict, and the names of its classes.

use std::sync::Arc;

use feedline_core::{DType, Error, ErrorKind, Result};
use feedline_store::Object;

use super::pickle::{Pickle, Value};
use crate::context::Context;
use crate::names::LABEL;
use crate::values::{Memory, Values};

pub(super) const IMAGE_BYTES: usize = 3 * 32 * 32;

type Columns = Vec<(String, Values)>;

fn bad(object: &Object, problem: &str) -> Error {
    ErrorKind::Data.at(&object.location, format!("it is no pickle of CIFAR: {problem}. Download it again"))
}

/// The columns of the batch in `bytes`, and the names of its classes.
pub(super) fn read_batch(context: &Context, object: &Object, bytes: &[u8]) -> Result<(Columns, Vec<String>)> {
    let pickle = Pickle::read(bytes).map_err(|problem| bad(object, &problem))?;
    let pixels = pickle.get("data").and_then(|array| pickle.array_bytes(array));
    let pixels = pixels.filter(|pixels| !pixels.is_empty() && pixels.len().is_multiple_of(IMAGE_BYTES));
    let pixels = pixels.ok_or_else(|| bad(object, "it has no uint8 array of 32x32 pictures"))?;
    let rows = pixels.len() / IMAGE_BYTES;

    let is_hundred = pickle.get("fine_labels").is_some();
    let labels: &[_] = if is_hundred {
        &[(LABEL, "fine_labels"), ("coarse", "coarse_labels")]
    } else {
        &[(LABEL, "labels")]
    };
    let view = |bytes: Vec<u8>, axes: &[usize], strides: &[isize]| {
        Values::view(Arc::new(bytes) as Memory, 0, DType::UInt8, axes, strides, false)
    };
    let mut columns = Vec::new();
    for &(name, key) in labels {
        let byte =
            |value: &Value| if let Value::Int(number) = value { u8::try_from(*number).ok() } else { None };
        let numbers =
            pickle.get(key).and_then(|list| pickle.items(list).map(byte).collect::<Option<Vec<_>>>());
        let numbers = numbers.filter(|numbers| numbers.len() == rows);
        let numbers = numbers.ok_or_else(|| bad(object, &format!("it has no list of {rows} {key}")))?;
        columns.push((name.into(), view(numbers, &[rows], &[1])?));
    }
    columns.push(("png".into(), view(pixels, &[rows, 3, 32, 32], &[IMAGE_BYTES as isize, 32 * 32, 32, 1])?));
    let (file, key) = if is_hundred { ("meta", "fine_label_names") } else { ("batches.meta", "label_names") };
    Ok((columns, class_names(context, object, file, key)?))
}

/// The names under `key` in the pickle called `file` beside `batch`. There are none if the file is missing.
fn class_names(context: &Context, batch: &Object, file: &str, key: &str) -> Result<Vec<String>> {
    let found = context.store.find_all(&[batch.location.folder().join(file.as_bytes())], context.cancel)?;
    let [Some(file)] = &found[..] else { return Ok(Vec::new()) };
    let bytes = context.read(file)?;
    let pickle = Pickle::read(&bytes).map_err(|problem| bad(file, &problem))?;
    let name = |value: &Value| pickle.bytes(value).map(|name| String::from_utf8_lossy(&name).into_owned());
    let names = pickle.get(key).and_then(|list| pickle.items(list).take(256).map(name).collect());
    names.ok_or_else(|| bad(file, &format!("it has no list of {key}")))
}
