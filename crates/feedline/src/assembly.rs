//! A batch while several threads fill its rows.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex, OnceLock};

use feedline_core::{Array, Buffer, Column, DType, Error, ErrorKind, Json, Pool, RawSample, Result, lock};
use feedline_order::Draw;

use crate::batch::{Batch, Origin, Skipped};
use crate::field::Field;

/// One field of one sample.
pub(crate) enum Value {
    /// It has been written into the batch already.
    Written,
    /// An image or an array that has yet to be moved into the batch.
    Aside(Box<Stack>),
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
    pub warning: Option<String>,
}

/// Images or arrays of one shape and type, in one buffer.
pub(crate) struct Stack {
    buffer: Buffer,
    start: NonNull<u8>,
    row_bytes: usize,
    shape: Vec<usize>,
    dtype: DType,
    /// Names a value of this shape, for the error when another shape turns up.
    described: String,
}

// SAFETY: `start` points into `buffer`, which this owns, and whose memory does not move with it.
unsafe impl Send for Stack {}
// SAFETY: the only way to write through a shared stack is `row`, whose callers keep to a row of their own.
unsafe impl Sync for Stack {}

impl Stack {
    fn new(pool: &Arc<Pool>, rows: usize, shape: &[usize], dtype: DType, described: String) -> Result<Self> {
        let row_bytes = shape.iter().fold(dtype.size(), |bytes, &axis| bytes.saturating_mul(axis));
        let mut buffer = pool.lend(row_bytes.saturating_mul(rows))?;
        let start = NonNull::from(&mut *buffer).cast();
        Ok(Self { buffer, start, row_bytes, shape: shape.into(), dtype, described })
    }

    fn takes(&self, shape: &[usize], dtype: DType) -> bool {
        (&self.shape[..], self.dtype) == (shape, dtype)
    }

    /// # Safety
    /// The stack has that row, and nothing else refers to its bytes while the result lives.
    #[expect(clippy::mut_from_ref, reason = "threads write different rows at once")]
    unsafe fn row(&self, row: usize) -> &mut [u8] {
        // SAFETY: the buffer has `row_bytes` for each row, and the caller vouches for the rest.
        unsafe {
            std::slice::from_raw_parts_mut(self.start.as_ptr().add(row * self.row_bytes), self.row_bytes)
        }
    }
}

pub(crate) struct Assembly {
    /// For each field. The first value to be decoded sets the shape, though its sample may yet turn out bad.
    stacks: Vec<OnceLock<Option<Stack>>>,
    rows: Vec<Mutex<Option<Result<FilledRow>>>>,
    pool: Arc<Pool>,
    /// Rows that were finished before the batch was to have a buffer.
    early: Mutex<Vec<usize>>,
}

/// The sole right to write one row. It exists only while that row's lock is held.
pub(crate) struct Slot<'a> {
    assembly: &'a Assembly,
    row: usize,
    /// Set if the row is to be put aside, in memory from this pool.
    aside: Option<&'a Arc<Pool>>,
}

impl Slot<'_> {
    /// Has `fill` write this row of column `at`. `described` names the value and its shape, for a message.
    ///
    /// A value of another shape than the column's is put aside, since it is no error if either sample is skipped.
    pub fn write(
        &mut self,
        at: usize,
        shape: &[usize],
        dtype: DType,
        described: &dyn Fn() -> String,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Value> {
        if let Some(out) = self.place(at, shape, dtype, described) {
            return fill(out).map(|()| Value::Written);
        }
        let mut single = Stack::new(self.aside.unwrap_or(&self.assembly.pool), 1, shape, dtype, described())?;
        fill(&mut single.buffer).map(|()| Value::Aside(Box::new(single)))
    }

    /// This row's bytes in the batch, if a value of that shape can go there now.
    fn place(
        &mut self,
        at: usize,
        shape: &[usize],
        dtype: DType,
        described: &dyn Fn() -> String,
    ) -> Option<&mut [u8]> {
        let Assembly { stacks, rows, pool, .. } = self.assembly;
        let column = self.aside.is_none().then(|| &stacks[at])?;
        let stack = column.get_or_init(|| Stack::new(pool, rows.len(), shape, dtype, described()).ok());
        // SAFETY: the stack has a row for each of the batch's, and this slot, which stays borrowed, owns this one.
        stack.as_ref().filter(|stack| stack.takes(shape, dtype)).map(|stack| unsafe { stack.row(self.row) })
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
            .filter_map(|stack| stack.get()?.as_ref())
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
        if aside.is_some() {
            lock(&self.early).push(row);
        }
    }

    /// Moves the rows that were finished early into their places.
    pub fn gather_early(&self) {
        let rows = std::mem::take(&mut *lock(&self.early));
        for row in rows {
            let (mut outcome, mut slot) = (lock(&self.rows[row]), Slot { assembly: self, row, aside: None });
            for (at, value) in outcome.iter_mut().flatten().flat_map(|row| &mut row.values).enumerate() {
                if let Value::Aside(single) = value
                    && let Some(out) =
                        slot.place(at, &single.shape, single.dtype, &|| single.described.clone())
                {
                    out.copy_from_slice(&single.buffer);
                    *value = Value::Written;
                }
            }
        }
    }

    /// The batch, or the error of its first bad row.
    pub fn finish(self, fields: &[Field], epoch: u64, step: u64) -> Result<Batch> {
        let outcomes = self.rows.iter().map(|row| lock(row).take().expect("every row has been filled"));
        let mut rows = outcomes.collect::<Result<Vec<_>>>()?;
        let count = rows.len();
        let (mut columns, mut mismatch) = (Vec::with_capacity(fields.len()), None);
        for (at, (field, stack)) in fields.iter().zip(self.stacks).enumerate() {
            let values = rows.iter_mut().map(|row| std::mem::replace(&mut row.values[at], Value::Written));
            let bytes = |value| if let Value::Bytes(bytes) = value { Some(bytes) } else { None };
            let text = |value| if let Value::Text(text) = value { Some(text) } else { None };
            let json = |value| if let Value::Json(json) = value { Some(json) } else { None };
            let raw = |value| if let Value::Raw(raw) = value { Some(*raw) } else { None };
            columns.push(match field {
                Field::Image { .. } | Field::Array { .. } => {
                    let (column, error) =
                        stacked(field, stack.into_inner().flatten(), count, values, &self.pool)?;
                    mismatch = mismatch.or(error);
                    column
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
        let mut warnings: Vec<_> = rows.iter_mut().filter_map(|row| row.warning.take()).collect();
        warnings.dedup();
        let skipped = rows.into_iter().filter_map(|row| Some(*row.skipped?)).collect();
        Ok(Batch { columns, epoch, step, origins, skipped, warnings, mismatch })
    }
}

/// Completes `stack`, which holds the values that are written, with those that were put aside.
///
/// Values of different shapes stay apart, and come with the error that says so.
fn stacked(
    field: &Field,
    stack: Option<Stack>,
    count: usize,
    values: impl Iterator<Item = Value>,
    pool: &Arc<Pool>,
) -> Result<(Column, Option<Error>)> {
    let aside = |(row, value)| if let Value::Aside(single) = value { Some((row, single)) } else { None };
    let aside: Vec<_> = values.enumerate().filter_map(aside).collect();
    let mut stack = match (stack, aside.first()) {
        (Some(stack), _) if aside.len() < count => stack,
        // Any stack was begun by a sample that was then skipped.
        (_, Some((_, first))) => Stack::new(pool, count, &first.shape, first.dtype, first.described.clone())?,
        _ => unreachable!("each row is written or put aside"),
    };
    if let Some((_, odd)) = aside.iter().find(|(_, single)| !stack.takes(&single.shape, single.dtype)) {
        let (error, mut aside) = (mismatch(field, &stack, odd), aside.into_iter().peekable());
        let rows = (0..count).map(|row| match aside.next_if(|(at, _)| *at == row) {
            Some((_, single)) => Ok(Array::from_buffer(single.buffer, single.dtype, single.shape)),
            None => {
                let mut buffer = Buffer::new(stack.row_bytes)?;
                buffer.copy_from_slice(&stack.buffer[row * stack.row_bytes..][..stack.row_bytes]);
                Ok(Array::from_buffer(buffer, stack.dtype, stack.shape.clone()))
            }
        });
        return Ok((Column::Unstacked(rows.collect::<Result<_>>()?), Some(error)));
    }
    for (row, single) in aside {
        stack.buffer[row * stack.row_bytes..][..stack.row_bytes].copy_from_slice(&single.buffer);
    }
    let Stack { buffer, shape, dtype, .. } = stack;
    Ok((Column::Array(Array::from_buffer(buffer, dtype, [&[count], &shape[..]].concat())), None))
}

fn mismatch(field: &Field, one: &Stack, other: &Stack) -> Error {
    let (rule, remedy) = match field {
        Field::Image { .. } => (
            "images of a batch must have one size",
            "Add Resize((height, width)), CenterCrop or RandomResizedCrop to the transforms",
        ),
        _ => ("arrays of a batch must have one shape and type", "Give Array a length= to pad to, or a dtype"),
    };
    ErrorKind::Argument.error(format!("the {rule}, but {} and {}. {remedy}", one.described, other.described))
}

fn numbers(dtype: DType, count: usize, values: impl Iterator<Item = Value>) -> Result<Column> {
    let mut buffer = Buffer::new(count * dtype.size())?;
    for (out, value) in buffer.chunks_exact_mut(dtype.size()).zip(values) {
        if let Value::Number(bytes) = value {
            out.copy_from_slice(&bytes[..dtype.size()]);
        }
    }
    Ok(Column::Array(Array::from_buffer(buffer, dtype, vec![count])))
}
