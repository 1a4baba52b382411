//! A loader's totals, and the advice that follows from them.

use serde::Serialize;

use crate::spelling::spelt;

/// Totals for one loader in this process.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Batches handed out, and their rows.
    pub batches: u64,
    pub samples: u64,
    pub skipped: u64,
    /// The time of the passes, which is the sum of the four after it.
    pub seconds: f64,
    /// The consumer's thread: waiting for batches, running the user's functions, handing over, and in its own loop.
    pub wait_seconds: f64,
    pub function_seconds: f64,
    pub handover_seconds: f64,
    pub consumer_seconds: f64,
    pub samples_per_second: f64,
    /// The number of decode threads, and the time that all of them together spent decoding and waiting for storage.
    pub threads: usize,
    pub decode_seconds: f64,
    pub read_seconds: f64,
    /// Time spent on walking the order and starting fetches.
    pub plan_seconds: f64,
    /// Ranges read from storage, and their bytes.
    pub reads: u64,
    pub bytes_read: u64,
    /// Requests sent for those ranges, and how many of them repeated a request that failed or was slow.
    pub requests: u64,
    pub retries: u64,
    /// Reads that the cache served whole, and all bytes that came from it. Neither counts under `reads` or `bytes_read`.
    pub cache_hits: u64,
    pub bytes_from_cache: u64,
    /// Pictures that came from the image cache, and so were not decoded.
    pub image_cache_hits: u64,
    /// Bytes that went to disk because of the memory limit.
    pub bytes_spilled: u64,
    /// None until a batch has been handed out.
    pub bottleneck: Option<Bottleneck>,
    /// One sentence that names the bottleneck, and the setting to change.
    pub advice: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Bottleneck {
    Storage,
    Decoding,
    Functions,
    Handover,
    Consumer,
}

/// A loader that takes less of the loop's time than this keeps up.
const NEGLIGIBLE: f64 = 0.1;

impl Stats {
    /// Fills in the rate, the bottleneck and the advice.
    pub(super) fn with_advice(mut self, threads: usize, has_spare_cores: bool) -> Self {
        self.seconds =
            self.wait_seconds + self.function_seconds + self.handover_seconds + self.consumer_seconds;
        self.threads = threads;
        if self.batches == 0 || self.seconds == 0.0 {
            return Self { advice: "No batch has been handed out yet.".into(), ..self };
        }
        let (bottleneck, seconds) = self.slowest();
        let share = format!("{:.0}%", 100.0 * seconds / self.seconds);
        let waits = format!("the loop waits {share} of the time");
        let advice = match bottleneck {
            Bottleneck::Consumer => {
                format!(
                    "The consumer is the bottleneck: your loop takes {share} of the time, so no loader setting will help."
                )
            }
            Bottleneck::Functions => format!(
                "Your function is the bottleneck: map, decode or a sequence takes {share} of the time, so {}use native \
                 fields and transforms in its place.",
                spelt("", "set workers to run it in more processes, or ")
            ),
            Bottleneck::Handover => {
                format!(
                    "The hand-over is the bottleneck: the samples are so light that it takes {share} of the time, so raise batch_size."
                )
            }
            Bottleneck::Decoding if has_spare_cores => {
                format!("Decoding is the bottleneck: {waits}, so raise threads from {threads}.")
            }
            Bottleneck::Decoding => format!(
                "Decoding is the bottleneck: {waits} with {} on every core, so add cores, or decode less \
                 with {} or image_cache.",
                spelt(format!("{threads} threads"), format!("threads={threads}")),
                spelt("`draft`", "draft=True")
            ),
            Bottleneck::Storage if self.requests == 0 => {
                format!(
                    "Storage is the bottleneck: {waits}, so raise threads from {threads} to read more at once, or use a faster disk."
                )
            }
            Bottleneck::Storage if 10 * self.retries > self.requests => format!(
                "Storage is the bottleneck: {waits} and {} of {} requests were repeats, so check the store, or set cache \
                 on the dataset.",
                self.retries, self.requests
            ),
            Bottleneck::Storage => {
                format!(
                    "Storage is the bottleneck: {waits}, so set cache on the dataset, or raise prefetch to fetch further ahead."
                )
            }
        };
        Self {
            samples_per_second: self.samples as f64 / self.seconds,
            bottleneck: Some(bottleneck),
            advice,
            ..self
        }
    }

    /// The bottleneck, and how many seconds of the consumer's thread it accounts for.
    fn slowest(&self) -> (Bottleneck, f64) {
        if self.consumer_seconds >= (1.0 - NEGLIGIBLE) * self.seconds {
            return (Bottleneck::Consumer, self.consumer_seconds);
        }
        // If the decode threads were mostly idle while the loop waited, it was not waiting for them.
        let were_idle = 2.0 * (self.decode_seconds + self.read_seconds) < self.wait_seconds;
        let (waited, handover) = if were_idle {
            (0.0, self.wait_seconds + self.handover_seconds)
        } else {
            (self.wait_seconds, self.handover_seconds)
        };
        let waited_for =
            if self.read_seconds > self.decode_seconds { Bottleneck::Storage } else { Bottleneck::Decoding };
        let causes = [(Bottleneck::Functions, self.function_seconds), (Bottleneck::Handover, handover)];
        causes
            .into_iter()
            .fold((waited_for, waited), |most, other| if other.1 > most.1 { other } else { most })
    }
}
