//! MNIST's IDX files.

use std::io::Read;
use std::sync::Arc;

use feedline_core::{DType, Error, ErrorKind, Limit, Result};
use feedline_store::{Location, Object};

use super::Context;
use crate::content::{Content, Shape};
use crate::in_memory::of_columns;
use crate::names::LABEL;
use crate::shard::Shard;
use crate::values::Values;

fn dtype(code: u8) -> Option<DType> {
    use DType::{Float32, Float64, Int8, Int16, Int32, UInt8};
    [(8, UInt8), (9, Int8), (11, Int16), (12, Int32), (13, Float32), (14, Float64)]
        .into_iter()
        .find_map(|(known, dtype)| (known == code).then_some(dtype))
}

pub(super) fn has_magic(start: &[u8]) -> bool {
    matches!(start, [0, 0, code, 1..=8, ..] if dtype(*code).is_some())
}

/// `limit` bounds the numbers' bytes.
pub fn parse(mut stream: impl Read, limit: u64, place: &Location) -> Result<Values> {
    let bad = |problem: String| ErrorKind::Data.at(place, format!("{problem}. Download it again"));
    let failed = |error: std::io::Error| {
        error.downcast::<Error>().unwrap_or_else(|error| match error.kind() {
            std::io::ErrorKind::OutOfMemory => {
                ErrorKind::Data.at(place, "out of memory, since it is held whole. Allow more memory")
            }
            _ => bad(format!("it is cut or damaged ({error})")),
        })
    };
    let mut word = || {
        let mut bytes = [0; 4];
        stream.read_exact(&mut bytes).map(|()| bytes).map_err(failed)
    };
    let magic = word()?;
    let dtype =
        dtype(magic[2]).filter(|_| has_magic(&magic)).ok_or_else(|| bad("it is not an IDX file".into()))?;
    let axes = (0..magic[3]).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<Result<Vec<_>>>()?;
    let len =
        Shape::new(&axes).map_err(bad)?.bytes(dtype).filter(|&len| len as u64 <= limit).ok_or_else(|| {
            let over = Limit::INFLATED_BYTES.exceeded(limit);
            ErrorKind::Data.at(place, format!("its header gives the shape {axes:?}, whose size is {over}"))
        })?;
    let mut bytes = Vec::new();
    stream.take(len as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() != len || len == 0 {
        let found = if bytes.len() > len { "more".into() } else { bytes.len().to_string() };
        return Err(bad(format!(
            "its header gives the shape {axes:?}, which takes {len} bytes, but it has {found}"
        )));
    }
    bytes.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    bytes.shrink_to_fit();
    Values::numbers(Arc::new(bytes), dtype, &axes)
}

/// Where the labels of the images at `location` would be: gzipped or not.
pub(super) fn label_files(location: &Location) -> Vec<Location> {
    let name = String::from_utf8_lossy(location.name());
    let theirs =
        name.strip_suffix(".gz").unwrap_or(&name).replace("images", "labels").replace("idx3", "idx1");
    let both = [theirs.clone(), theirs + ".gz"].map(|name| location.folder().join(name.as_bytes()));
    if name.contains("images") { both.into() } else { Vec::new() }
}

pub(super) fn open(context: &Context, object: &Object) -> Result<Shard> {
    let read = |object: &Object| {
        context.stream(object, |stream| parse(stream, Limit::INFLATED_BYTES.get()?, &object.location))
    };
    let (images, place) = (read(object)?, &object.location);
    let name = match images.read(0, &mut Vec::new()) {
        Ok(Content::Array(cell)) if cell.shape.is_empty() => {
            return Err(ErrorKind::Argument
                .at(place, "it holds only labels. Name the file of images; its labels are found"));
        }
        Ok(Content::Array(cell)) if cell.is_picture() => "png",
        _ => "npy",
    };
    let found = context.store.find_all(&label_files(place), context.cancel)?.into_iter().flatten().next();
    let mut columns = vec![(name.to_owned(), images.clone())];
    if let Some(file) = &found {
        let labels = read(file)?;
        if labels.rows() != images.rows() {
            let problem = format!(
                "it has {} labels for the {} images of {place}. Download both again",
                labels.rows(),
                images.rows()
            );
            return Err(ErrorKind::Data.at(&file.location, problem));
        }
        columns.insert(0, (LABEL.into(), labels));
    }
    of_columns(place, "idx", Vec::new(), columns)
}
