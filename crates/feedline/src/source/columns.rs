//! Samples that lie in memory, and those that a caller's own object gives.

use std::ops::Deref;
use std::sync::Arc;

use feedline_store::{ErrorKind, Location, Result};

use crate::DType;
use crate::content::{Cell, Content, Shape, npy};
use crate::leb::put_bytes;
use crate::record::Digest;
use crate::shard::{Body, Name, Shard};

/// Rows whose content goes into a dataset's identity.
const HASHED_ROWS: u64 = 64;

pub type Memory = Arc<dyn Deref<Target = [u8]> + Send + Sync>;

/// One member of every sample.
#[derive(Clone)]
pub struct Values(Kind);

#[derive(Clone)]
enum Kind {
    Numbers { memory: Memory, start: usize, stride: usize, len: usize, rows: u64, dtype: DType, shape: Shape },
    Files(Arc<[Vec<u8>]>),
}

impl Values {
    /// A little-endian array in C order, whose first axis is the samples.
    pub fn numbers(memory: Memory, dtype: DType, axes: &[usize]) -> Result<Self> {
        let wrong = |problem: String| ErrorKind::Argument.at("an array", problem);
        let (&rows, axes) =
            axes.split_first().ok_or_else(|| wrong("it has no axis for the samples".into()))?;
        let shape = Shape::new(axes).map_err(wrong)?;
        let len = shape.bytes(dtype).filter(|len| len.checked_mul(rows) == Some(memory.len()));
        let stride = len.ok_or_else(|| wrong("its size does not fit its shape".into()))?;
        Ok(Self::strided(memory, 0, stride, rows as u64, dtype, shape))
    }

    /// Each row as a file would hold it: an encoded image, text, an npy array and so on.
    pub fn files(rows: Vec<Vec<u8>>) -> Self {
        Self(Kind::Files(rows.into()))
    }

    /// The caller has made sure that `memory` holds them all.
    pub(super) fn strided(
        memory: Memory,
        start: usize,
        stride: usize,
        rows: u64,
        dtype: DType,
        shape: Shape,
    ) -> Self {
        Self(Kind::Numbers {
            memory,
            start,
            stride,
            len: shape.bytes(dtype).unwrap_or(0),
            rows,
            dtype,
            shape,
        })
    }

    pub(crate) fn rows(&self) -> u64 {
        match &self.0 {
            Kind::Numbers { rows, .. } => *rows,
            Kind::Files(rows) => rows.len() as u64,
        }
    }

    pub(crate) fn size(&self, row: u64) -> u64 {
        match &self.0 {
            Kind::Numbers { len, .. } => *len as u64,
            Kind::Files(rows) => rows[row as usize].len() as u64,
        }
    }

    pub(crate) fn get(&self, row: u64) -> Content<'_> {
        match &self.0 {
            Kind::Numbers { memory, start, stride, len, dtype, shape, .. } => Content::Cell(Cell {
                bytes: &memory[start + row as usize * stride..][..*len],
                dtype: *dtype,
                shape: *shape,
            }),
            Kind::Files(rows) => Content::Bytes(&rows[row as usize]),
        }
    }

    fn are_pictures(&self) -> bool {
        self.rows() > 0
            && match self.get(0) {
                Content::Cell(cell) => cell.is_picture(),
                Content::Bytes(bytes) => {
                    feedline_image::is_image(bytes)
                        || npy::parse(bytes, &mut Vec::new()).is_ok_and(|cell| cell.is_picture())
                }
            }
    }
}

/// Samples that the caller's own code gives, one at a time.
///
/// It is called only on a thread that has asked for a batch or a sample, and never on the engine's own.
pub trait Sequence: Send + Sync {
    fn samples(&self) -> u64;

    /// The members of one sample, each of one row. An error of kind `Data` marks a bad sample.
    fn item(&self, index: u64) -> Result<Vec<(String, Values)>>;
}

/// Stands where a URL would.
pub(crate) fn place(name: &str) -> Location {
    Location::Local(name.into())
}

pub(crate) fn of_sequence(sequence: Arc<dyn Sequence>) -> Shard {
    let samples = sequence.samples();
    let digest = Digest::of(&samples.to_le_bytes());
    Shard { samples, digest, ..Shard::new(&place("<sequence>"), "sequence", Body::Sequence(sequence)) }
}

/// Without its identity, which one sample of a sequence does not need.
pub(crate) fn of_item(
    location: &Location,
    kind: &'static str,
    columns: Vec<(String, Values)>,
) -> Result<Shard> {
    let wrong = |problem: String| Err(ErrorKind::Argument.at(location, problem));
    let samples = columns.first().map_or(0, |(_, values)| values.rows());
    let mut names: Vec<Name> = Vec::new();
    for (given, values) in &columns {
        let text = given.to_lowercase();
        if names.iter().any(|name| name.text == text) {
            return wrong(format!("it has two columns called {text:?}, since case is ignored. Rename one"));
        }
        if values.rows() != samples {
            let (first, rows) = (&columns[0].0, values.rows());
            return wrong(format!(
                "{first:?} has {samples} rows, but {given:?} has {rows}. Give each a row for every sample"
            ));
        }
        names.push(Name { is_image: text == "image" || values.are_pictures(), text, hidden: false });
    }
    let body = Body::Columns(columns.into_iter().map(|(_, values)| values).collect());
    Ok(Shard { samples, names, ..Shard::new(location, kind, body) })
}

pub(crate) fn of_columns(
    location: &Location,
    kind: &'static str,
    columns: Vec<(String, Values)>,
) -> Result<Shard> {
    let shard = of_item(location, kind, columns.clone())?;
    let (samples, mut identity, mut bytes) = (shard.samples, shard.samples.to_le_bytes().to_vec(), 0);
    for (name, values) in &columns {
        bytes += match &values.0 {
            Kind::Numbers { len, .. } => *len as u64 * samples,
            Kind::Files(rows) => rows.iter().map(|row| row.len() as u64).sum(),
        };
        put_bytes(&mut identity, name.as_bytes());
        for probe in 0..samples.min(HASHED_ROWS) {
            let (Content::Bytes(bytes) | Content::Cell(Cell { bytes, .. })) =
                values.get(probe * samples / samples.min(HASHED_ROWS));
            identity.extend(Digest::of(bytes).sum.to_le_bytes());
        }
    }
    Ok(Shard { bytes, digest: Digest::of(&identity), ..shard })
}
