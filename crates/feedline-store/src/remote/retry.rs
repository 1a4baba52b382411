//! Repeats requests: after a failure, and alongside a request that lags.

use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use feedline_core::{Error, ErrorKind, Result, lock};
use futures_util::future::{Either, select};
use http::Method;
use tokio::time::{Instant, sleep, timeout_at};

use super::activity::Activity;
use super::bucket::Bucket;
use super::failure::{Failure, Refusal};
use super::route::Route;
use super::send::{Reply, Request};
use super::settings::Variables;
use crate::options::OPTIONS;
use crate::traffic::Traffic;

/// How long to keep trying to connect to a store that has never answered.
const FIRST_CONTACT_LIMIT: Duration = Duration::from_secs(2);
/// The first and the longest pause between attempts. Jitter takes up to half off each.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(3));
/// The pauses when `max_attempts` is set. Twenty attempts then take about 12 minutes, as in tosfs.
const COUNTED_PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(80));
/// A longer `Retry-After` is cut to this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// How often one request waits for the Hub's rate limit to start afresh.
const MAX_RATE_LIMIT_WAITS: u32 = 4;
/// How often one request may be resent at once, with new credentials or by another route.
const MAX_CORRECTIONS: u32 = 4;
/// A request lags once it has been silent for this many times the typical duration, and for at least `MIN_LAG`.
const LAG_FACTOR: u32 = 6;
const MIN_LAG: Duration = Duration::from_millis(500);
/// A request that keeps trickling lags after this many times the allowed silence.
const TRICKLE_FACTOR: u32 = 4;

/// The retry state of one request.
pub(super) struct Attempts<'a> {
    bucket: &'a Bucket,
    key: &'a str,
    /// The route as it was when the last attempt began.
    route: Arc<Route>,
    /// When the first attempt failed. Counting from then keeps a long stall from using up the time for retries.
    first_failure: Option<Instant>,
    failures: u32,
    corrections: u32,
    rate_limit_waits: u32,
}

impl Bucket {
    pub(super) fn attempts<'a>(&'a self, key: &'a str) -> Attempts<'a> {
        Attempts {
            bucket: self,
            key,
            route: self.route(),
            first_failure: None,
            failures: 0,
            corrections: 0,
            rate_limit_waits: 0,
        }
    }

    /// Sends `request` until `parse` accepts the reply, or the retries run out.
    ///
    /// `parse` returns `None` for a reply that is cut or garbled. Requests that change nothing are also hedged.
    pub(super) async fn call<T>(
        &self,
        request: &Request<'_>,
        parse: impl Fn(Reply) -> Option<T>,
    ) -> Result<T> {
        let parse = &parse;
        let retrying = |activity: Activity| async move {
            let mut attempts = self.attempts(request.key);
            let garbled = || Failure::Broken("its answer is not what such a store gives".into());
            loop {
                let failure = match self.send_and_read(request, &activity).await.map(parse) {
                    Ok(Some(value)) => return Ok(value),
                    Ok(None) => garbled(),
                    Err(failure) => failure,
                };
                attempts.pause_after(failure, &activity).await?;
            }
        };
        match request.method {
            Method::GET | Method::HEAD => self.hedged(0, retrying).await,
            _ => retrying(Activity::new()).await,
        }
    }

    /// Like [`Self::call`], for a request whose reply is not needed.
    pub(super) async fn execute(&self, request: Request<'_>) -> Result<()> {
        self.call(&request, |_| Some(())).await
    }

    /// Runs `request`, which changes nothing and returns about `len` bytes. If it lags, a second one races it.
    pub(super) async fn hedged<T, F: Future<Output = Result<T>>>(
        &self,
        len: u64,
        request: impl Fn(Activity) -> F,
    ) -> Result<T> {
        let (began, activity) = (Instant::now(), Activity::new());
        // The classes begin at 0, 64 KiB, 256 KiB, 1 MiB and 4 MiB.
        let size_class = ((len >> 16).checked_ilog2().map_or(0, |bits| 1 + bits as usize / 2)).min(4);
        let typical = lock(&self.typical_durations)[size_class];
        // A user who raises the timeout expects a slow store.
        let min_lag = MIN_LAG.max(self.timeout / 30);
        let lag = typical.map_or(2 * min_lag, |typical| (typical * LAG_FACTOR).max(min_lag));
        let mut first = pin!(request(activity.clone()));
        let outcome = loop {
            if let Ok(outcome) = timeout_at(activity.deadline(lag, lag * TRICKLE_FACTOR), &mut first).await {
                break outcome;
            } else if activity.deadline(lag, lag * TRICKLE_FACTOR) <= Instant::now() {
                Traffic::count_retry();
                let second = Box::pin(request(Activity::new()));
                let (Either::Left((outcome, _)) | Either::Right((outcome, _))) = select(first, second).await;
                break outcome;
            }
        };
        // A slow request counts as no slower than `lag`, so that a few barely move the average and many raise it.
        let (took, mut times) = (began.elapsed().min(lag), lock(&self.typical_durations));
        times[size_class] = Some(times[size_class].map_or(took, |typical| (15 * typical + took) / 16));
        outcome
    }
}

impl Attempts<'_> {
    /// Switches the bucket to the region or addressing that `refusal` asks for. Returns whether the route changed.
    fn reroute(&mut self, refusal: &Refusal) -> bool {
        let virtual_host_codes = [
            "InvalidPathAccess",
            "VirtualHostDomainRequired",
            "PathStyleDomainForbidden",
            "SecondLevelDomainForbidden",
        ];
        let better = match &refusal.region {
            _ if virtual_host_codes.contains(&&refusal.code[..])
                && self.route.endpoint.domain().is_some() =>
            {
                Some(Route { is_virtual: true, ..Route::clone(&self.route) })
            }
            Some(region) if matches!(refusal.status, 301 | 302 | 307 | 308 | 400) => {
                self.route.in_region(region)
            }
            _ => None,
        };
        let Some(better) = better.filter(|better| *better != *self.route) else { return false };
        *lock(&self.bucket.route) = better.into();
        true
    }

    /// Waits until the Hub's rate limit starts afresh. That is no outage, so it does not count towards `retry_for`.
    async fn wait_for_rate_limit(&mut self, reset: Duration, activity: &Activity) -> Result<()> {
        let place = self.bucket.location(self.key);
        let remedy = "A token in HF_TOKEN raises the limit, and fewer, larger files need fewer requests";
        self.rate_limit_waits += 1;
        if self.rate_limit_waits > MAX_RATE_LIMIT_WAITS {
            let problem =
                format!("the Hub's rate limit is still used up after {MAX_RATE_LIMIT_WAITS} waits. {remedy}");
            return Err(ErrorKind::Unavailable.at(place, problem));
        }
        // The header's seconds are rounded.
        let pause = reset.min(MAX_RETRY_AFTER) + Duration::from_secs(1);
        let seconds = pause.as_secs();
        self.bucket
            .warning
            .set(|| format!("{place}: the Hub's rate limit held it up for {seconds} s. {remedy}"));
        self.first_failure = None;
        activity.restart_at(Instant::now() + pause);
        sleep(pause).await;
        Traffic::count_retry();
        Ok(())
    }

    /// Waits before the next attempt, or returns the final error if there is to be none.
    pub async fn pause_after(&mut self, failure: Failure, activity: &Activity) -> Result<()> {
        let (bucket, place) = (self.bucket, self.bucket.location(self.key));
        let with_place = |error: Error| error.reworded(format!("{place}: {error}"));
        let (mut time_limit, mut retry_after) = (bucket.retry_for, Duration::ZERO);
        let summary = match failure {
            Failure::Final(error) => return Err(with_place(error)),
            Failure::Unreached(cause) if !bucket.has_answered.load(Ordering::Relaxed) => {
                time_limit = time_limit.min(FIRST_CONTACT_LIMIT);
                cause
            }
            Failure::Unreached(cause) | Failure::Broken(cause) => cause,
            Failure::Refused(refusal, _) if refusal.is_transient() => {
                if let Some(reset) = refusal.rate_limit_reset {
                    return self.wait_for_rate_limit(reset, activity).await;
                }
                retry_after = refusal.retry_after.unwrap_or_default();
                refusal.summary
            }
            Failure::Refused(refusal, credentials) => {
                self.corrections += 1;
                let credentials = credentials.filter(|_| matches!(refusal.status, 400 | 401 | 403));
                let corrected = match credentials {
                    _ if self.corrections > MAX_CORRECTIONS => false,
                    _ if self.reroute(&refusal) => true,
                    Some(credentials) => bucket.keyring.has_newer(&credentials).await.map_err(with_place)?,
                    None => false,
                };
                self.route = bucket.route();
                return if corrected { Ok(()) } else { Err(refusal.into_error(&place, &self.route)) };
            }
        };
        self.failures += 1;
        let tried = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        let is_last = bucket.max_attempts.is_some_and(|max| self.failures >= max);
        let Some(left) = time_limit.checked_sub(tried).filter(|left| !left.is_zero() && !is_last) else {
            let limit = if is_last { "max_attempts (tosfs's max_retry_num)" } else { "retry_for" };
            let setting = match Variables::of(self.route.vendor).endpoint.last() {
                Some(variable) => format!("endpoint_url in {OPTIONS} or {variable}"),
                None => "the URL".into(),
            };
            return Err(ErrorKind::Unavailable.at(
                place,
                format!(
                    "{} could not be reached or kept failing ({summary}; tried for {:.0} s). Check {setting}, and \
                     the network. To sit out longer outages, raise {limit} in {OPTIONS}",
                    self.route.endpoint_text(),
                    tried.as_secs_f64()
                ),
            ));
        };
        // Jitter keeps many ranks from coming back at the same moment.
        let jitter = 0.5 + (RandomState::new().hash_one(0) % 512) as f64 / 1024.0;
        let (first, longest) = if bucket.max_attempts.is_some() { COUNTED_PAUSES } else { PAUSES };
        let pause = first.saturating_mul(1 << (self.failures - 1).min(16)).min(longest).mul_f64(jitter);
        let pause = pause.saturating_add(retry_after.min(MAX_RETRY_AFTER)).min(left);
        // The pause must not count as silence, or a hedged request would go to a store that has asked for a pause.
        activity.restart_at(Instant::now() + pause);
        sleep(pause).await;
        Traffic::count_retry();
        Ok(())
    }
}
