//! A timeline of a loader's threads, in the JSON of Chrome's tracer, which Perfetto opens.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Instant;

use serde_json::{Value, json};

use crate::parallel::lock;

/// Later spans are left out, so that a trace that is forgotten stays under 20 MB of memory.
const MOST_SPANS: usize = 250_000;

/// A row of the timeline.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    Consumer,
    Planner,
    Decoder(usize),
    /// All requests, whose spans overlap.
    Fetches,
}

impl Track {
    fn id(self) -> usize {
        match self {
            Self::Consumer => 1,
            Self::Planner => 2,
            Self::Fetches => 3,
            Self::Decoder(number) => 4 + number,
        }
    }

    fn name(self) -> String {
        match self {
            Self::Consumer => "consumer".into(),
            Self::Planner => "planner".into(),
            Self::Fetches => "fetches".into(),
            Self::Decoder(number) => format!("decoder {number}"),
        }
    }
}

#[derive(Clone)]
struct Span {
    track: Track,
    name: &'static str,
    times: [Instant; 2],
    detail: (&'static str, u64),
}

/// The recorded spans, or `None` if no trace was asked for.
#[derive(Default)]
pub struct Trace(Option<Mutex<Vec<Span>>>);

impl Trace {
    pub fn new(records: bool) -> Self {
        Self(records.then(Mutex::default))
    }

    /// Adds a span from the first of `times` to the second. `detail` is a named number to show with it.
    pub fn record(&self, track: Track, name: &'static str, times: [Instant; 2], detail: (&'static str, u64)) {
        if let Some(mut spans) = self.0.as_ref().map(lock).filter(|spans| spans.len() < MOST_SPANS) {
            spans.push(Span { track, name, times, detail });
        }
    }

    pub fn to_json(&self) -> Option<String> {
        let (spans, pid) = (lock(self.0.as_ref()?).clone(), std::process::id());
        let origin = spans.iter().map(|span| span.times[0]).min().unwrap_or_else(Instant::now);
        let tracks: BTreeSet<_> = spans.iter().map(|span| span.track).collect();
        let names = tracks.into_iter().map(|track| {
            json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": track.id(), "args": { "name": track.name() } })
        });
        let events = spans.iter().enumerate().flat_map(|(id, Span { track, name, times, detail })| {
            let [start, end] = times.map(|time| (time - origin).as_micros() as u64);
            let event = |phase: &str, at: u64, (key, value): (&str, u64)| {
                json!({ "ph": phase, "name": name, "cat": "feedline", "pid": pid, "tid": track.id(), "ts": at, key: value, "args": { detail.0: detail.1 } })
            };
            match track {
                Track::Fetches => vec![event("b", start, ("id", id as u64)), event("e", end, ("id", id as u64))],
                _ => vec![event("X", start, ("dur", end - start))],
            }
        });
        let lines: Vec<_> = names.chain(events).map(|event: Value| event.to_string()).collect();
        Some(format!("{{\"traceEvents\":[\n{}\n]}}\n", lines.join(",\n")))
    }
}
