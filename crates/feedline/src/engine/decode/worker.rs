//! The loop of a decode thread.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use feedline_core::Result;
use feedline_core::metrics::Track;

use super::sample::Decoder;
use super::substitute::substitute;
use crate::batch::Batch;
use crate::engine::job::Job;
use crate::engine::queue::Step;

/// How many rows ahead a preloaded sample is brought into the processor's cache.
const PREFETCHED_ROWS: usize = 2;

/// Runs decode thread `number` until the pass ends. It takes shared locks for each batch, and never for a sample.
pub(crate) fn run(job: &Job, number: usize) -> Result<()> {
    let enqueue = |request| job.queue.push_request(request);
    let mut decoder = Decoder::new(&job.read, &job.cancel);
    decoder.enqueue = Some(&enqueue);
    decoder.preloads = &job.preloads;
    while let Some((step, early)) = job.queue.join() {
        let (began, step_number) = (Instant::now(), step.number);
        let filled = fill_rows(job, &mut decoder, &step, early);
        if step.count_filled(filled) {
            job.read.files.check_unchanged()?;
        }
        // Each thread records its work before it leaves, so that the stats cover every batch that is handed out.
        record(job, &mut decoder, number, step_number, began);
        if let Some(step) = job.queue.leave(step) {
            let (began, batch) = (Instant::now(), collate(job, step));
            job.resources.counters.trace.record(
                Track::Decoder(number),
                "collate",
                [began, Instant::now()],
                ("step", step_number),
            );
            job.resources.counters.add(|stats| stats.decode_seconds += began.elapsed().as_secs_f64());
            job.queue.deliver(step_number, batch);
        }
    }
    Ok(())
}

/// Decodes the `early` rows of `step`, or else claims and decodes rows until none is left. Returns their number.
fn fill_rows(job: &Job, decoder: &mut Decoder, step: &Step, mut early: Option<Range<usize>>) -> usize {
    let (early_pool, mut filled) = (early.is_some().then_some(&job.early_pool), 0);
    let claims =
        std::iter::from_fn(|| if early_pool.is_some() { early.take() } else { step.claim(job.threads) });
    let prefetch = |row: usize| {
        let draw = step.rows[row].0.draw;
        job.preloads[draw.source].as_ref().inspect(|preload| preload.prefetch(draw.sample));
    };
    for claim in claims.take_while(|_| !job.queue.is_stopped()) {
        let mut ahead = claim.clone();
        ahead.by_ref().take(PREFETCHED_ROWS).for_each(prefetch);
        for row in claim.take_while(|_| !job.queue.is_stopped()) {
            ahead.by_ref().take(1).for_each(prefetch);
            let (origin, fetched) = &step.rows[row];
            step.assembly.fill(row, early_pool, |slot| {
                let decoded = decoder.decode(&job.data, *origin, fetched.as_deref(), slot);
                decoded.or_else(|error| substitute(job, decoder, step.number, *origin, error, slot))
            });
            filled += 1;
        }
    }
    if early_pool.is_none() {
        step.assembly.move_early_rows();
    }
    filled
}

/// The batch stage: joins the rows into columns, and applies the batch transforms.
fn collate(job: &Job, step: Step) -> Result<Batch> {
    let mut batch = step.assembly.collate(job.data.fields(), job.start.epoch, step.number)?;
    (batch.spares, batch.seed) = (Arc::downgrade(&job.read.spares), job.order.step_seed(step.number));
    batch.part_origins.clone_from(&job.origins);
    if batch.mismatch.is_none() {
        job.batch_transforms.iter().try_for_each(|transform| transform.apply(&mut batch))?;
    }
    Ok(batch)
}

/// Adds the work that thread `number` did on `step` since it `began` to the stats and the trace.
fn record(job: &Job, decoder: &mut Decoder, number: usize, step: u64, began: Instant) {
    let (ended, counters) = (Instant::now(), &job.resources.counters);
    let (waited, reads) = decoder.reader.end_rows();
    counters.add(|stats| {
        stats.decode_seconds += (ended - began).saturating_sub(waited).as_secs_f64();
        stats.read_seconds += waited.as_secs_f64();
        reads.add_to(stats);
    });
    // The waits of a batch are drawn as one, at its start.
    let middle = ended.min(began + waited);
    counters.trace.record(Track::Decoder(number), "read", [began, middle], ("step", step));
    counters.trace.record(Track::Decoder(number), "decode", [middle, ended], ("step", step));
}
