//! The buffers of a batch's dense columns, whose rows several threads write at once.

use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use feedline_core::{Buffer, DType, Pool, Result};

/// Rows of one shape and type, in one buffer.
pub(crate) struct Stack {
    pub buffer: Buffer,
    start: NonNull<u8>,
    pub row_bytes: usize,
    /// The shape of one row.
    pub shape: Vec<usize>,
    pub dtype: DType,
    /// Names a sample of this shape, for the error when another shape turns up.
    pub example: String,
}

// SAFETY: `start` points into `buffer`, which this owns, and whose memory does not move with it.
unsafe impl Send for Stack {}
// SAFETY: the only way to write through a shared stack is `RowSlot::bytes`, and each row has one slot at a time.
unsafe impl Sync for Stack {}

impl Stack {
    pub fn new(
        pool: &Arc<Pool>,
        rows: usize,
        shape: &[usize],
        dtype: DType,
        example: String,
    ) -> Result<Self> {
        let row_bytes = dtype.bytes_for(shape);
        let mut buffer = pool.lend(row_bytes.saturating_mul(rows))?;
        let start = NonNull::from(&mut *buffer).cast();
        Ok(Self { buffer, start, row_bytes, shape: shape.into(), dtype, example })
    }

    pub fn fits(&self, shape: &[usize], dtype: DType) -> bool {
        (&self.shape[..], self.dtype) == (shape, dtype)
    }
}

/// A stack for each dense field of one batch.
pub(crate) struct Stacks {
    /// By field. The first row to be decoded sets the shape, although its sample may yet turn out bad.
    columns: Vec<OnceLock<Option<Stack>>>,
    rows: usize,
    pub pool: Arc<Pool>,
}

impl Stacks {
    pub fn new(fields: usize, rows: usize, pool: Arc<Pool>) -> Self {
        Self { columns: (0..fields).map(|_| OnceLock::new()).collect(), rows, pool }
    }

    /// The size of the buffers that have been taken so far.
    pub fn bytes(&self) -> usize {
        self.columns
            .iter()
            .filter_map(|stack| stack.get()?.as_ref())
            .map(|stack| stack.row_bytes * self.rows)
            .sum()
    }

    pub fn take(&mut self, field: usize) -> Option<Stack> {
        self.columns[field].take().flatten()
    }

    /// The right to write `row`. With a pool in `aside`, no stack is begun for it: without one, it is kept in that pool.
    ///
    /// # Safety
    /// No other slot for `row` may exist while this one does.
    pub unsafe fn slot<'a>(&'a self, row: usize, aside: Option<&'a Arc<Pool>>) -> RowSlot<'a> {
        assert!(row < self.rows);
        RowSlot { stacks: self, row, aside }
    }
}

/// The sole right to write one row of a batch.
pub(crate) struct RowSlot<'a> {
    stacks: &'a Stacks,
    row: usize,
    aside: Option<&'a Arc<Pool>>,
}

impl RowSlot<'_> {
    /// This row's bytes in the stack of `field`, if a value of this shape and type can go there now.
    pub fn bytes(
        &mut self,
        field: usize,
        shape: &[usize],
        dtype: DType,
        example: &dyn Fn() -> String,
    ) -> Option<&mut [u8]> {
        let Stacks { columns, rows, pool } = self.stacks;
        let stack = match self.aside {
            Some(_) => columns[field].get()?,
            None => columns[field].get_or_init(|| Stack::new(pool, *rows, shape, dtype, example()).ok()),
        };
        let Stack { start, row_bytes, .. } = stack.as_ref().filter(|stack| stack.fits(shape, dtype))?;
        // SAFETY: the buffer has `row_bytes` for each row, and this slot, which stays borrowed, is its row's only one.
        Some(unsafe { std::slice::from_raw_parts_mut(start.as_ptr().add(self.row * row_bytes), *row_bytes) })
    }

    pub fn batch_pool(&self) -> &Arc<Pool> {
        &self.stacks.pool
    }

    /// The pool for a value that cannot go into the batch now.
    pub fn spare_pool(&self) -> &Arc<Pool> {
        self.aside.unwrap_or(&self.stacks.pool)
    }
}
