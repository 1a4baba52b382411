//! The decode threads, and what becomes of a bad sample.

use std::sync::atomic::Ordering;
use std::time::Instant;

use feedline_core::metrics::Track;
use feedline_core::{Error, ErrorKind, Result};

use super::job::Job;
use super::options::OnError;
use crate::assembly::{FilledRow, Slot};
use crate::batch::{Origin, Skipped};
use crate::fetch::Fetched;
use crate::sample::Decoder;

/// Fillers to try for one slot. If half the data is bad, all of them are with odds of 1 in 4 billion.
const FILLER_ATTEMPTS: u64 = 32;

/// Shared locks are taken once each time that this thread joins a batch, and not for each sample.
pub(super) fn run(job: &Job, number: usize) -> Result<()> {
    let ask = |request| job.queue.ask(request);
    let mut decoder = job.decoder(&job.cancel);
    decoder.ask = Some(&ask);
    while let Some((step, mut early)) = job.queue.join() {
        let (began, mut filled) = (Instant::now(), 0);
        let aside = early.is_some().then_some(&job.early);
        for row in std::iter::from_fn(|| if aside.is_some() { early.take() } else { step.claim(job.threads) })
            .flatten()
        {
            job.cancel.check()?;
            let (origin, fetched) = &step.rows[row];
            step.assembly.fill_in(row, aside, |slot| {
                fill(job, &mut decoder, step.number, *origin, fetched.as_deref(), slot)
            });
            filled += 1;
        }
        if aside.is_none() {
            step.assembly.gather_early();
        }
        let (ended, counters) = (Instant::now(), &job.warm.counters);
        let (waited, reads) =
            (std::mem::take(&mut decoder.reader.waited), std::mem::take(&mut decoder.reader.direct));
        counters.add(|stats| {
            stats.decode_seconds += (ended - began).saturating_sub(waited).as_secs_f64();
            stats.read_seconds += waited.as_secs_f64();
            stats.image_cache_hits += std::mem::take(&mut decoder.image_hits);
            reads.add_to(stats);
        });
        // The waits of a batch are drawn as one, at its start.
        let middle = ended.min(began + waited);
        counters.trace.record(Track::Decoder(number), "read", [began, middle], ("step", step.number));
        counters.trace.record(Track::Decoder(number), "decode", [middle, ended], ("step", step.number));
        if filled > 0 && step.filled.fetch_add(filled, Ordering::SeqCst) + filled == step.rows.len() {
            job.files.settle()?;
        }
        job.queue.leave(step);
    }
    Ok(())
}

fn fill(
    job: &Job,
    decoder: &mut Decoder,
    step: u64,
    origin: Origin,
    fetched: Option<&Fetched>,
    slot: &mut Slot,
) -> Result<FilledRow> {
    let decoded = decoder.decode(&job.data.parts[origin.draw.source], origin, fetched, slot);
    decoded.or_else(|error| replace(job, decoder, step, origin, error, slot))
}

fn is_about_the_sample(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Data | ErrorKind::MissingField)
}

/// Fills the slot in place of `bad`, which failed with `error`, if the loader allows that.
///
/// A bad filler is passed over without a word: it is reported in its own place in the epoch.
pub(super) fn replace(
    job: &Job,
    decoder: &mut Decoder,
    step: u64,
    bad: Origin,
    error: Error,
    slot: &mut Slot,
) -> Result<FilledRow> {
    if !is_about_the_sample(&error) {
        return Err(error);
    }
    if bad.attempt.is_none() && job.on_error == OnError::Raise {
        return Err(error.reworded(format!("{error}. Pass on_error=\"skip\" to go on without it")));
    }
    let skipped = bad.attempt.is_none().then(|| {
        let (url, key) = job.data.name_of(bad.draw);
        let key = String::from_utf8_lossy(&key).into_owned();
        Box::new((bad.draw, Skipped { url, key, error: error.to_string(), epoch: job.start.epoch, step }))
    });
    for attempt in bad.attempt.map_or(0, |failed| failed + 1)..FILLER_ATTEMPTS {
        let origin = Origin {
            slot: bad.slot,
            draw: job.order.filler(step, bad.slot, attempt),
            attempt: Some(attempt),
        };
        match decoder.decode(&job.data.parts[origin.draw.source], origin, None, slot) {
            Ok(row) => return Ok(FilledRow { skipped, ..row }),
            Err(other) if !is_about_the_sample(&other) => return Err(other),
            Err(_) => {}
        }
    }
    Err(error.reworded(format!(
        "{error}. None of {FILLER_ATTEMPTS} other samples could stand in for it either, so check the fields and the data"
    )))
}
