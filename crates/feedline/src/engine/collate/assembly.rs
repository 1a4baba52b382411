//! A batch while several threads fill its rows.

use std::sync::{Arc, Mutex, Weak};

use feedline_core::{Pool, Result, lock};
use feedline_order::Draw;
use smallvec::SmallVec;

use super::columns::Collator;
use crate::batch::{Batch, Origin, Skipped};
use crate::fields::output::Row;
use crate::fields::set::FieldSet;
use crate::fields::stack::{RowSlot, Stacks};

/// One sample's value for each field.
pub(crate) struct DecodedRow {
    /// A few fit in place, since an allocation is a twentieth of what a tiny sample costs.
    pub values: SmallVec<[Row; 3]>,
    pub origin: Origin,
    /// The bad sample that this one substitutes for, if any.
    pub skipped: Option<Box<(Draw, Skipped)>>,
    pub warning: Option<String>,
}

pub(crate) struct Assembly {
    stacks: Stacks,
    /// A row's slot in the stacks exists only while its lock here is held.
    rows: Vec<Mutex<Option<Result<DecodedRow>>>>,
    /// The rows that were decoded before the batch was allowed a buffer.
    early: Mutex<Vec<usize>>,
}

impl Assembly {
    pub fn new(fields: &FieldSet, rows: usize, pool: Arc<Pool>) -> Self {
        Self {
            stacks: Stacks::new(fields.len(), rows, pool),
            rows: (0..rows).map(|_| Mutex::new(None)).collect(),
            early: Mutex::default(),
        }
    }

    /// The size of the dense columns, which is 0 until a row has been written into them.
    pub fn bytes(&self) -> usize {
        self.stacks.bytes()
    }

    /// Has `decode` fill `row`. With a pool in `early`, the row is kept in that, and the batch takes no buffer yet.
    pub fn fill(
        &self,
        row: usize,
        early: Option<&Arc<Pool>>,
        decode: impl FnOnce(&mut RowSlot) -> Result<DecodedRow>,
    ) {
        let mut outcome = lock(&self.rows[row]);
        // SAFETY: the row's lock is held until the slot is gone.
        *outcome = Some(decode(&mut unsafe { self.stacks.slot(row, early) }));
        if early.is_some() {
            lock(&self.early).push(row);
        }
    }

    /// Moves the early rows into the batch's buffers.
    pub fn move_early_rows(&self) {
        let rows = std::mem::take(&mut *lock(&self.early));
        for row in rows {
            let mut outcome = lock(&self.rows[row]);
            // SAFETY: the row's lock is held until the slot is gone.
            let mut slot = unsafe { self.stacks.slot(row, None) };
            for (field, value) in outcome.iter_mut().flatten().flat_map(|row| &mut row.values).enumerate() {
                if let Row::Aside(single) = value
                    && let Some(out) =
                        slot.bytes(field, &single.shape, single.dtype, &|| single.example.clone())
                {
                    out.copy_from_slice(&single.buffer);
                    *value = Row::Stacked;
                }
            }
        }
    }

    /// The batch, or the error of its first bad row. Every row must have been filled.
    pub fn collate(mut self, fields: &FieldSet, epoch: u64, step: u64) -> Result<Batch> {
        let mut rows = Vec::with_capacity(self.rows.len());
        for row in self.rows {
            rows.push(row.into_inner().ok().flatten().expect("every row has been filled")?);
        }
        let (mut columns, mut mismatch) = (Vec::with_capacity(fields.len()), None);
        for (at, codec) in fields.codecs.iter().enumerate() {
            let stack = self.stacks.take(at);
            let collator =
                Collator { codec: &**codec, stack, pool: &self.stacks.pool, mismatch: &mut mismatch };
            let values = rows.iter_mut().map(|row| std::mem::replace(&mut row.values[at], Row::Pending));
            columns.push(collator.collate(values)?);
        }
        let origins = rows.iter().map(|row| row.origin).collect();
        let mut warnings: Vec<_> = rows.iter_mut().filter_map(|row| row.warning.take()).collect();
        warnings.dedup();
        let skipped = rows.into_iter().filter_map(|row| Some(*row.skipped?)).collect();
        Ok(Batch {
            columns,
            epoch,
            step,
            seed: 0,
            origins,
            part_origins: None,
            skipped,
            warnings,
            mismatch,
            spares: Weak::new(),
        })
    }
}
