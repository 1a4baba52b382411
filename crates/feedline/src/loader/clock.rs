//! Measures how the consumer thread divides its time.

use std::time::Instant;

use feedline_core::metrics::{Counters, Track};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    Waiting,
    /// The user's `map` and `decode` functions, and sequences.
    Functions,
    /// Turning a batch into the framework's objects.
    Handover,
    /// The user's own loop.
    Consuming,
}

pub(super) struct Clock {
    since: Instant,
    doing: Activity,
    /// The step that is waited for, or was handed out last.
    pub step: u64,
}

impl Clock {
    pub fn start(step: u64) -> Self {
        Self { since: Instant::now(), doing: Activity::Waiting, step }
    }

    /// Adds the time of the current activity to the stats, and begins `next`.
    pub fn switch(&mut self, next: Activity, counters: &Counters) {
        let now = Instant::now();
        let (began, done) =
            (std::mem::replace(&mut self.since, now), std::mem::replace(&mut self.doing, next));
        let mut name = "";
        counters.add(|stats| {
            let total;
            (name, total) = match done {
                Activity::Waiting => ("wait", &mut stats.wait_seconds),
                Activity::Functions => ("your functions", &mut stats.function_seconds),
                Activity::Handover => ("hand over", &mut stats.handover_seconds),
                Activity::Consuming => ("your loop", &mut stats.consumer_seconds),
            };
            *total += (now - began).as_secs_f64();
        });
        counters.trace.record(Track::Consumer, name, [began, now], ("step", self.step));
        self.step += u64::from(done == Activity::Consuming && next != Activity::Consuming);
    }
}
