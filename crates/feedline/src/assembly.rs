//! A batch while several threads fill its rows.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex, OnceLock};

use feedline_image::Picture;
use feedline_order::Draw;
use feedline_store::{ErrorKind, Result};

use crate::batch::Origin;
use crate::buffer::{Buffer, Pool};
use crate::{Array, Batch, Column, DType, Field, RawSample, Skipped, lock};

/// One field of one sample.
pub(crate) enum Value {
    /// It has been written into the batch already.
    Image,
    Int(i128),
    Bytes(Vec<u8>),
    Raw(RawSample),
}

pub(crate) struct FilledRow {
    pub values: Vec<Value>,
    pub origin: Origin,
    pub skipped: Option<(Draw, Skipped)>,
}

/// One field's images. The first to be decoded sets the shape.
struct Images {
    buffer: Buffer,
    start: NonNull<u8>,
    row_bytes: usize,
    shape: [usize; 3],
    /// For the error when another size turns up.
    first: String,
}

// SAFETY: `start` points into `buffer`, which this owns. `Slot::write` is the only use of it.
unsafe impl Send for Images {}
// SAFETY: as above; `Slot::write` gives each thread a row of its own.
unsafe impl Sync for Images {}

pub(crate) struct Assembly {
    images: Vec<OnceLock<Result<Images>>>,
    rows: Vec<Mutex<Option<Result<FilledRow>>>>,
    pool: Arc<Pool>,
}

/// The sole right to write one row.
pub(crate) struct Slot<'a> {
    assembly: &'a Assembly,
    row: usize,
}

impl Slot<'_> {
    pub fn write(
        &mut self,
        field: usize,
        picture: &Picture,
        dtype: DType,
        name: &dyn Fn() -> String,
    ) -> Result<()> {
        let described = || format!("{} is {}x{}", name(), picture.size().0, picture.size().1);
        let images = self.assembly.images[field].get_or_init(|| {
            let row_bytes = picture.shape().iter().product::<usize>() * dtype.size();
            let mut buffer = self.assembly.pool.lend(row_bytes.saturating_mul(self.assembly.rows.len()))?;
            let start = NonNull::from(&mut *buffer).cast();
            Ok(Images { buffer, start, row_bytes, shape: picture.shape(), first: described() })
        });
        let images = images.as_ref().map_err(Clone::clone)?;
        if images.shape != picture.shape() {
            return Err(ErrorKind::Argument.error(format!(
                "the images of a batch must have one size, but {} and {}. \
                 Add Resize((height, width)), CenterCrop or RandomResizedCrop to the transforms",
                images.first,
                described()
            )));
        }
        // SAFETY: the buffer has `row_bytes` for each row, and its memory does not move with it. A slot
        // exists only while its row's lock is held, so no other thread refers to these bytes.
        picture.write(unsafe {
            std::slice::from_raw_parts_mut(
                images.start.as_ptr().add(self.row * images.row_bytes),
                images.row_bytes,
            )
        });
        Ok(())
    }
}

impl Assembly {
    pub fn new(fields: usize, rows: usize, pool: Arc<Pool>) -> Self {
        Self {
            images: (0..fields).map(|_| OnceLock::new()).collect(),
            rows: (0..rows).map(|_| Mutex::new(None)).collect(),
            pool,
        }
    }

    pub fn fill(&self, row: usize, decode: impl FnOnce(&mut Slot) -> Result<FilledRow>) {
        let mut outcome = lock(&self.rows[row]);
        *outcome = Some(decode(&mut Slot { assembly: self, row }));
    }

    /// The batch, or the error of its first bad row.
    pub fn finish(self, fields: &[Field], epoch: u64, step: u64) -> Result<Batch> {
        let outcomes = self.rows.iter().map(|row| lock(row).take().expect("every row has been filled"));
        let mut rows = outcomes.collect::<Result<Vec<_>>>()?;
        let count = rows.len();
        let mut columns = Vec::with_capacity(fields.len());
        for (at, (field, images)) in fields.iter().zip(self.images).enumerate() {
            let values = rows.iter_mut().map(|row| std::mem::replace(&mut row.values[at], Value::Image));
            let bytes = |value| if let Value::Bytes(bytes) = value { Some(bytes) } else { None };
            columns.push(match field {
                Field::Image { pipeline, .. } => {
                    let Images { buffer, shape, .. } =
                        images.into_inner().expect("a row has been written")?;
                    Column::Array(Array {
                        buffer,
                        dtype: image_dtype(pipeline),
                        shape: [&[count], &shape[..]].concat(),
                    })
                }
                Field::Int { dtype, .. } => integers(*dtype, count, values)?,
                Field::Valid => integers(DType::Bool, count, values)?,
                Field::Bytes { .. } => Column::Bytes(values.filter_map(bytes).collect()),
                Field::Key => Column::Keys(values.filter_map(bytes).collect()),
                Field::Raw => Column::Raw(
                    values
                        .filter_map(|value| if let Value::Raw(raw) = value { Some(raw) } else { None })
                        .collect(),
                ),
            });
        }
        let origins = rows.iter().map(|row| row.origin).collect();
        Ok(Batch {
            columns,
            epoch,
            step,
            origins,
            skipped: rows.into_iter().filter_map(|row| row.skipped).collect(),
        })
    }
}

pub(crate) fn image_dtype(pipeline: &feedline_image::Pipeline) -> DType {
    if pipeline.is_float() { DType::Float32 } else { DType::UInt8 }
}

fn integers(dtype: DType, count: usize, values: impl Iterator<Item = Value>) -> Result<Column> {
    const { assert!(cfg!(target_endian = "little"), "numbers are narrowed by keeping their first bytes") };
    let mut buffer = Buffer::new(count * dtype.size())?;
    for (out, value) in buffer.chunks_exact_mut(dtype.size()).zip(values) {
        if let Value::Int(number) = value {
            out.copy_from_slice(&number.to_le_bytes()[..dtype.size()]);
        }
    }
    Ok(Column::Array(Array { buffer, dtype, shape: vec![count] }))
}
