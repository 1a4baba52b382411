//! A batch while several threads fill its rows.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex, OnceLock};

use feedline_order::Draw;
use feedline_store::{ErrorKind, Result};

use crate::batch::Origin;
use crate::buffer::{Buffer, Pool};
use crate::{Array, Batch, Column, DType, Field, Json, RawSample, Skipped, lock};

/// One field of one sample.
pub(crate) enum Value {
    /// It has been written into the batch already.
    Written,
    /// As many of these bytes as the field's type has.
    Number([u8; 8]),
    Bytes(Vec<u8>),
    Text(String),
    Json(Json),
    Raw(Box<RawSample>),
}

pub(crate) struct FilledRow {
    pub values: Vec<Value>,
    pub origin: Origin,
    pub skipped: Option<Box<(Draw, Skipped)>>,
}

/// One field's images or arrays. The first to be decoded sets the shape.
struct Stack {
    buffer: Buffer,
    start: NonNull<u8>,
    row_bytes: usize,
    shape: Vec<usize>,
    dtype: DType,
    /// For the error when another shape turns up.
    first: String,
}

// SAFETY: `start` points into `buffer`, which this owns. `Slot::write` is the only use of it.
unsafe impl Send for Stack {}
// SAFETY: as above; `Slot::write` gives each thread a row of its own.
unsafe impl Sync for Stack {}

/// An image or an array that was decoded before its batch was to have a buffer.
struct Early {
    row: usize,
    at: usize,
    is_image: bool,
    shape: Vec<usize>,
    dtype: DType,
    described: String,
    bytes: Buffer,
}

pub(crate) struct Assembly {
    stacks: Vec<OnceLock<Result<Stack>>>,
    rows: Vec<Mutex<Option<Result<FilledRow>>>>,
    pool: Arc<Pool>,
    early: Mutex<Vec<Early>>,
}

/// The sole right to write one row.
pub(crate) struct Slot<'a> {
    assembly: &'a Assembly,
    row: usize,
    /// Set if the row is to be put aside, in memory from this pool.
    aside: Option<&'a Arc<Pool>>,
}

impl Slot<'_> {
    /// Has `fill` write this row of column `at`. `described` names the value and its shape, for a message.
    pub fn write(
        &mut self,
        at: usize,
        is_image: bool,
        shape: &[usize],
        dtype: DType,
        described: &dyn Fn() -> String,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let row_bytes = shape.iter().fold(dtype.size(), |bytes, &axis| bytes.saturating_mul(axis));
        if let Some(pool) = self.aside {
            let (row, mut bytes) = (self.row, pool.lend(row_bytes)?);
            fill(&mut bytes)?;
            let early =
                Early { row, at, is_image, shape: shape.into(), dtype, described: described(), bytes };
            lock(&self.assembly.early).push(early);
            return Ok(());
        }
        let stack = self.assembly.stacks[at].get_or_init(|| {
            let mut buffer = self.assembly.pool.lend(row_bytes.saturating_mul(self.assembly.rows.len()))?;
            let start = NonNull::from(&mut *buffer).cast();
            Ok(Stack { buffer, start, row_bytes, shape: shape.into(), dtype, first: described() })
        });
        let stack = stack.as_ref().map_err(Clone::clone)?;
        if (&stack.shape[..], stack.dtype) != (shape, dtype) {
            let (rule, remedy) = match is_image {
                true => (
                    "images of a batch must have one size",
                    "Add Resize((height, width)), CenterCrop or RandomResizedCrop to the transforms",
                ),
                false => (
                    "arrays of a batch must have one shape and type",
                    "Give Array a length= to pad to, or a dtype",
                ),
            };
            return Err(ErrorKind::Argument.error(format!(
                "the {rule}, but {} and {}. {remedy}",
                stack.first,
                described()
            )));
        }
        // SAFETY: the buffer has `row_bytes` for each row, and its memory does not move with it. A slot
        // exists only while its row's lock is held, so no other thread refers to these bytes.
        fill(unsafe {
            std::slice::from_raw_parts_mut(
                stack.start.as_ptr().add(self.row * stack.row_bytes),
                stack.row_bytes,
            )
        })
    }
}

impl Assembly {
    pub fn new(fields: usize, rows: usize, pool: Arc<Pool>) -> Self {
        Self {
            stacks: (0..fields).map(|_| OnceLock::new()).collect(),
            rows: (0..rows).map(|_| Mutex::new(None)).collect(),
            pool,
            early: Mutex::default(),
        }
    }

    /// What its images and arrays take, once a row has been written.
    pub fn bytes(&self) -> usize {
        self.stacks
            .iter()
            .filter_map(|stack| stack.get()?.as_ref().ok())
            .map(|stack| stack.row_bytes * self.rows.len())
            .sum()
    }

    pub fn fill(&self, row: usize, decode: impl FnOnce(&mut Slot) -> Result<FilledRow>) {
        self.fill_in(row, None, decode);
    }

    /// With `aside`, the row is kept in memory from that pool, and does not make the batch take a buffer.
    pub fn fill_in(
        &self,
        row: usize,
        aside: Option<&Arc<Pool>>,
        decode: impl FnOnce(&mut Slot) -> Result<FilledRow>,
    ) {
        let mut outcome = lock(&self.rows[row]);
        *outcome = Some(decode(&mut Slot { assembly: self, row, aside }));
    }

    /// Moves the rows that were put aside into their places.
    pub fn gather_early(&self) {
        let all = std::mem::take(&mut *lock(&self.early));
        for Early { row, at, is_image, shape, dtype, described, bytes } in all {
            let (mut outcome, mut slot) = (lock(&self.rows[row]), Slot { assembly: self, row, aside: None });
            let moved = slot.write(at, is_image, &shape, dtype, &|| described.clone(), |out| {
                out.copy_from_slice(&bytes);
                Ok(())
            });
            if let Err(error) = moved {
                *outcome = Some(Err(error));
            }
        }
    }

    /// The batch, or the error of its first bad row.
    pub fn finish(self, fields: &[Field], epoch: u64, step: u64) -> Result<Batch> {
        self.gather_early();
        let outcomes = self.rows.iter().map(|row| lock(row).take().expect("every row has been filled"));
        let mut rows = outcomes.collect::<Result<Vec<_>>>()?;
        let count = rows.len();
        let mut columns = Vec::with_capacity(fields.len());
        for (at, (field, stack)) in fields.iter().zip(self.stacks).enumerate() {
            let values = rows.iter_mut().map(|row| std::mem::replace(&mut row.values[at], Value::Written));
            let bytes = |value| if let Value::Bytes(bytes) = value { Some(bytes) } else { None };
            let text = |value| if let Value::Text(text) = value { Some(text) } else { None };
            let json = |value| if let Value::Json(json) = value { Some(json) } else { None };
            let raw = |value| if let Value::Raw(raw) = value { Some(*raw) } else { None };
            columns.push(match field {
                Field::Image { .. } | Field::Array { .. } => {
                    let Stack { buffer, shape, dtype, .. } =
                        stack.into_inner().expect("a row has been written")?;
                    Column::Array(Array { buffer, dtype, shape: [&[count], &shape[..]].concat() })
                }
                Field::Int { dtype, .. } | Field::Float { dtype, .. } => numbers(*dtype, count, values)?,
                Field::Valid => numbers(DType::Bool, count, values)?,
                Field::Bytes { .. } => Column::Bytes(values.filter_map(bytes).collect()),
                Field::Key => Column::Keys(values.filter_map(bytes).collect()),
                Field::Text { .. } => Column::Text(values.filter_map(text).collect()),
                Field::Json { .. } => Column::Json(values.filter_map(json).collect()),
                Field::Raw => Column::Raw(values.filter_map(raw).collect()),
            });
        }
        let origins = rows.iter().map(|row| row.origin).collect();
        let skipped = rows.into_iter().filter_map(|row| Some(*row.skipped?)).collect();
        Ok(Batch { columns, epoch, step, origins, skipped })
    }
}

fn numbers(dtype: DType, count: usize, values: impl Iterator<Item = Value>) -> Result<Column> {
    let mut buffer = Buffer::new(count * dtype.size())?;
    for (out, value) in buffer.chunks_exact_mut(dtype.size()).zip(values) {
        if let Value::Number(bytes) = value {
            out.copy_from_slice(&bytes[..dtype.size()]);
        }
    }
    Ok(Column::Array(Array { buffer, dtype, shape: vec![count] }))
}
