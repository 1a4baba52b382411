//! Replaces a bad sample with another, so that every rank keeps the same number of steps and rows.

use feedline_core::{Error, ErrorKind, Result, spelt};

use super::sample::Decoder;
use crate::batch::{Origin, Skipped};
use crate::engine::collate::DecodedRow;
use crate::engine::job::Job;
use crate::fields::stack::RowSlot;

/// Substitutes to try for one row. If half the data is bad, all of them fail with odds of 1 in 4 billion.
const ATTEMPTS: u64 = 32;

fn is_about_the_sample(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Data | ErrorKind::MissingField)
}

/// Fills `slot` in place of the sample `bad`, which failed with `error`, if the loader allows that.
///
/// A substitute that is bad itself is passed over silently, since it is reported at its own position in the epoch.
pub(crate) fn substitute(
    job: &Job,
    decoder: &mut Decoder,
    step: u64,
    bad: Origin,
    error: Error,
    slot: &mut RowSlot,
) -> Result<DecodedRow> {
    if !is_about_the_sample(&error) {
        return Err(error);
    }
    if bad.attempt.is_none() && !job.skips_bad_samples {
        let remedy = spelt("Set `on_error` to `OnError::Skip`", "Pass on_error=\"skip\"");
        return Err(error.reworded(format!("{error}. {remedy} to go on without it")));
    }
    let skipped = bad.attempt.is_none().then(|| {
        let (url, key) = job.data.url_and_key(bad.draw);
        let key = String::from_utf8_lossy(&key).into_owned();
        Box::new((bad.draw, Skipped { url, key, error: error.to_string(), epoch: job.start.epoch, step }))
    });
    for attempt in bad.attempt.map_or(0, |failed| failed + 1)..ATTEMPTS {
        let draw = job.order.substitute(step, bad.slot, attempt);
        match decoder.decode(&job.data, Origin { slot: bad.slot, draw, attempt: Some(attempt) }, None, slot) {
            Ok(row) => return Ok(DecodedRow { skipped, ..row }),
            Err(other) if !is_about_the_sample(&other) => return Err(other),
            Err(_) => {}
        }
    }
    Err(error.reworded(format!(
        "{error}. None of {ATTEMPTS} other samples could stand in for it either, so check the fields and the data"
    )))
}
