//! The binary batches of CIFAR-10 and CIFAR-100: one or two bytes of label, and then three planes of 32x32.

use std::sync::Arc;

use feedline_core::path::split_ending;
use feedline_core::{DType, ErrorKind, Result};
use feedline_store::Object;

use super::Context;
use crate::content::Shape;
use crate::in_memory::of_columns;
use crate::names::LABEL;
use crate::shard::Shard;
use crate::values::{Memory, Values};

const PIXELS: usize = 3 * 32 * 32;

/// The members that a row's first bytes hold, the number of classes of each, and the file that names the last's.
type Edition = (&'static [(&'static str, u8)], &'static str);
const EDITIONS: [Edition; 2] =
    [(&[(LABEL, 10)], "batches.meta.txt"), (&[("coarse", 20), (LABEL, 100)], "fine_label_names.txt")];

pub(super) fn open(context: &Context, object: &Object) -> Result<Shard> {
    let (bytes, place) = (context.read(object)?, &object.location);
    let fits = |(labels, _): &&Edition| {
        let sound = |row: &[u8]| labels.iter().zip(row).all(|((_, classes), label)| label < classes);
        let stride = labels.len() + PIXELS;
        !bytes.is_empty() && bytes.len().is_multiple_of(stride) && bytes.chunks(stride).all(sound)
    };
    let Some(&(labels, names_file)) = EDITIONS.iter().find(fits) else {
        let problem = format!(
            "its {} bytes are not rows of CIFAR-10 (3,073 bytes each) or CIFAR-100 (3,074). Download the binary version again",
            bytes.len()
        );
        return Err(ErrorKind::Data.at(place, problem));
    };

    let (stride, memory): (_, Memory) = (labels.len() + PIXELS, Arc::new(bytes));
    let column = |name: &str, start: usize, axes: &[usize]| {
        let (rows, shape) = ((memory.len() / stride) as u64, Shape::new(axes).unwrap_or_default());
        (name.to_owned(), Values::strided(memory.clone(), start, stride, rows, DType::UInt8, shape))
    };
    let mut columns: Vec<_> =
        labels.iter().enumerate().rev().map(|(at, (name, _))| column(name, at, &[])).collect();
    columns.push(column("png", labels.len(), &[3, 32, 32]));
    // CIFAR comes in several files, whose rows must not share their keys.
    let key_prefix = [split_ending(place.name()).0, b"/"].concat();
    let mut shard = of_columns(place, "cifar", key_prefix, columns)?;
    if let [Some(names)] =
        &context.store.find_all(&[place.folder().join(names_file.as_bytes())], context.cancel)?[..]
    {
        let bytes = context.read(names)?;
        // A hundred names take about a kilobyte.
        let text = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(1 << 16)]).0;
        shard.classes = text.lines().map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect();
    }
    Ok(shard)
}
