//! Trying again: after a failure, and beside a request that lags.

use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use feedline_core::{ErrorKind, Result, lock};
use futures_util::future::{Either, select};
use tokio::time::{Instant, sleep, timeout_at};

use super::Bucket;
use super::environment::variables;
use super::failure::{Failure, Refusal};
use super::request::Pulse;
use super::route::Route;
use crate::traffic::Traffic;

/// How long to keep trying to connect to a store that has never answered.
const FIRST_CONTACT: Duration = Duration::from_secs(2);
/// The first pause between attempts and the longest, before jitter takes up to half off.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(3));
/// The same with `max_attempts`. Twenty attempts then take about 12 minutes, as tosfs's do.
const COUNTED_PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(80));
/// The most of a server's `Retry-After` that is waited out before asking again.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// Times that one request may be sent again at once, with other keys or by another route.
const MOST_CORRECTIONS: u32 = 4;
/// A request lags once it has been silent this many times as long as its like take in all, and at least so long.
const LAG_FACTOR: u32 = 6;
const LEAST_LAG: Duration = Duration::from_millis(500);
/// It also lags if it trickles on for this many times that.
const TRICKLE_FACTOR: u32 = 4;

/// The attempts at one request.
pub(super) struct Attempts<'a> {
    bucket: &'a Bucket,
    key: &'a str,
    /// The route as it was when the last attempt began.
    route: std::sync::Arc<Route>,
    /// When the first one failed, so that a long stall does not use up the time for the rest.
    began: Option<Instant>,
    count: u32,
    corrections: u32,
}

impl Bucket {
    pub(super) fn attempts<'a>(&'a self, key: &'a str) -> Attempts<'a> {
        Attempts { bucket: self, key, route: self.route(), began: None, count: 0, corrections: 0 }
    }

    pub(super) fn note_answer(&self) {
        self.answered.store(true, Ordering::Relaxed);
    }

    /// Runs `request`, which has no effect and gives about `len` bytes. If it lags, a second races it.
    pub(super) async fn hedged<T, F: Future<Output = Result<T>>>(
        &self,
        len: u64,
        request: impl Fn(Pulse) -> F,
    ) -> Result<T> {
        let (began, pulse) = (Instant::now(), Pulse::new());
        let size = ((len >> 16).checked_ilog2().map_or(0, |bits| 1 + bits as usize / 2)).min(4);
        let usual = lock(&self.usual_times)[size];
        // Whoever raises the time-out expects a slow store.
        let least = LEAST_LAG.max(self.timeout / 30);
        let lag = usual.map_or(2 * least, |usual| (usual * LAG_FACTOR).max(least));
        let mut first = pin!(request(pulse.clone()));
        let outcome = loop {
            if let Ok(outcome) = timeout_at(pulse.lags_from(lag, lag * TRICKLE_FACTOR), &mut first).await {
                break outcome;
            } else if pulse.lags_from(lag, lag * TRICKLE_FACTOR) <= Instant::now() {
                Traffic::note_retry();
                let second = Box::pin(request(Pulse::new()));
                let (Either::Left((outcome, _)) | Either::Right((outcome, _))) = select(first, second).await;
                break outcome;
            }
        };
        // A slow one counts for no more than the limit, so that few change little and many raise it.
        let (took, mut times) = (began.elapsed().min(lag), lock(&self.usual_times));
        times[size] = Some(times[size].map_or(took, |usual| (15 * usual + took) / 16));
        outcome
    }
}

impl Attempts<'_> {
    /// Whether `refusal` says to use another region or addressing, which then holds for the whole bucket.
    fn reroute(&mut self, refusal: &Refusal) -> bool {
        let wants_host = [
            "InvalidPathAccess",
            "VirtualHostDomainRequired",
            "PathStyleDomainForbidden",
            "SecondLevelDomainForbidden",
        ];
        let better = match &refusal.region {
            _ if wants_host.contains(&&refusal.code[..]) && self.route.endpoint.domain().is_some() => {
                Some(Route { is_virtual: true, ..Route::clone(&self.route) })
            }
            Some(region) if matches!(refusal.status, 301 | 302 | 307 | 308 | 400) => {
                self.route.in_region(region)
            }
            _ => None,
        };
        better
            .filter(|better| *better != *self.route)
            .map(|better| *lock(&self.bucket.route) = better.into())
            .is_some()
    }

    /// Waits before the next attempt, or gives the error if there is to be none.
    pub async fn pause_after(&mut self, failure: Failure, pulse: &Pulse) -> Result<()> {
        let (bucket, place) = (self.bucket, self.bucket.location(self.key));
        let placed = |error: feedline_core::Error| error.reworded(format!("{place}: {error}"));
        let (mut patience, mut asked_for) = (bucket.retry_for, Duration::ZERO);
        let summary = match failure {
            Failure::Final(error) => return Err(placed(error)),
            Failure::Unreached(cause) if !bucket.answered.load(Ordering::Relaxed) => {
                patience = patience.min(FIRST_CONTACT);
                cause
            }
            Failure::Unreached(cause) | Failure::Broken(cause) => cause,
            Failure::Refused(refusal, _) if refusal.may_pass() => {
                asked_for = refusal.retry_after.unwrap_or_default();
                refusal.summary
            }
            Failure::Refused(refusal, keys) => {
                self.corrections += 1;
                let keys = keys.filter(|_| matches!(refusal.status, 400 | 401 | 403));
                let corrected = match keys {
                    _ if self.corrections > MOST_CORRECTIONS => false,
                    _ if self.reroute(&refusal) => true,
                    Some(keys) => bucket.keyring.has_newer(&keys).await.map_err(placed)?,
                    None => false,
                };
                self.route = bucket.route();
                return if corrected { Ok(()) } else { Err(refusal.into_error(&place, &self.route)) };
            }
        };
        self.count += 1;
        let tried = self.began.get_or_insert_with(Instant::now).elapsed();
        let is_last = bucket.max_attempts.is_some_and(|most| self.count >= most);
        let Some(left) = patience.checked_sub(tried).filter(|left| !left.is_zero() && !is_last) else {
            let limit = if is_last { "max_attempts (tosfs's max_retry_num)" } else { "retry_for" };
            let setting = match variables(self.route.vendor)[0].split(' ').next() {
                Some(variable) if !variable.is_empty() => {
                    format!("endpoint_url in storage_options or {variable}")
                }
                _ => "the URL".into(),
            };
            return Err(ErrorKind::Unavailable.at(
                place,
                format!(
                    "{} could not be reached or kept failing ({summary}; tried for {:.0} s). Check {setting}, and \
                     the network. To sit out longer outages, raise {limit} in storage_options",
                    self.route.shown(),
                    tried.as_secs_f64()
                ),
            ));
        };
        // Jitter keeps many ranks from coming back at the same moment.
        let jitter = 0.5 + (RandomState::new().hash_one(0) % 512) as f64 / 1024.0;
        let (first, longest) = if bucket.max_attempts.is_some() { COUNTED_PAUSES } else { PAUSES };
        let pause = first.saturating_mul(1 << (self.count - 1).min(16)).min(longest).mul_f64(jitter);
        let pause = pause.saturating_add(asked_for.min(LONGEST_RETRY_AFTER)).min(left);
        // A store that has asked for a pause must not get a second request instead.
        pulse.restart_at(Instant::now() + pause);
        sleep(pause).await;
        Traffic::note_retry();
        Ok(())
    }
}
