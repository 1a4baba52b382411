//! Object stores and web servers.
//!
//! `object_store` signs the requests and obtains tokens. The requests themselves are made here, since its
//! clients hide Retry-After, lose folder markers, cannot list with V1, and fail on a key with two slashes.

mod connections;
mod credentials;
mod environment;
mod failure;
mod list;
mod read;
mod request;
mod retry;
mod roles;
mod route;
mod spool;
mod write;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::HeaderMap;

use self::credentials::Keyring;
pub(crate) use self::environment::Environment;
pub(crate) use self::read::{REQUEST_BYTES, copy_chunks};
use self::route::Route;
pub(crate) use self::write::Multipart;
use crate::{ErrorKind, Location, Origin, Result, StorageOptions, lock};

/// The stores take no smaller part but the last.
const SMALLEST_PART: u64 = 5 << 20;
pub(crate) const LARGEST_PART: u64 = 4000 << 20;
pub(crate) const USUAL_PART: u64 = 8 << 20;

/// A client for one bucket, container or web server.
pub(crate) struct Bucket {
    origin: Origin,
    /// The server, as it was first addressed.
    pub endpoint: String,
    pub part_size: u64,
    route: Mutex<Arc<Route>>,
    keyring: Keyring,
    client: reqwest::Client,
    timeout: Duration,
    retry_for: Duration,
    /// Until the store has answered once, a failure is more likely a wrong address than an outage.
    answered: AtomicBool,
    /// Set once it is known to lack the second version of listing.
    lists_by_marker: AtomicBool,
    /// What requests of each size have taken lately.
    usual_times: Mutex<[Option<Duration>; 5]>,
    spool: spool::Spool,
}

fn seconds(name: &str, value: Option<f64>, default: f64) -> Result<Duration> {
    let value = value.unwrap_or(default);
    let sound = Duration::try_from_secs_f64(value.min(1e8))
        .ok()
        .filter(|time| name == "retry_for" || !time.is_zero());
    sound.ok_or_else(|| {
        ErrorKind::Argument
            .error(format!("{name} in storage_options must be a positive number of seconds, not {value}"))
    })
}

impl Bucket {
    pub fn connect(origin: &Origin, options: &StorageOptions, environment: &Environment) -> Result<Self> {
        let (vendor, options) = environment.complete(origin.scheme, options)?;
        let route = Route::find(origin, vendor, &options)?;
        let timeout = seconds("timeout", options.timeout, 15.0)?;
        let connect = seconds("connect_timeout", options.connect_timeout, 5.0)?.min(timeout);
        let is_tls = route.endpoint.scheme() == "https";
        Ok(Self {
            client: connections::client(&options, vendor.is_web(), is_tls, connect, environment)?,
            keyring: Keyring::find(vendor, &options, &route, environment)?,
            origin: origin.clone(),
            endpoint: route.shown().into(),
            part_size: options.part_size.unwrap_or(USUAL_PART).clamp(SMALLEST_PART, LARGEST_PART),
            timeout,
            retry_for: seconds("retry_for", options.retry_for, 30.0)?,
            answered: false.into(),
            // OBS's parallel file systems have only the first.
            lists_by_marker: (route.vendor == crate::Scheme::Obs).into(),
            route: Mutex::new(Arc::new(route)),
            usual_times: Mutex::default(),
            spool: spool::Spool::default(),
        })
    }

    fn route(&self) -> Arc<Route> {
        lock(&self.route).clone()
    }

    pub fn location(&self, key: &str) -> Location {
        Location::Remote { origin: self.origin.clone(), key: key.to_owned() }
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Takes HTTP's dates and ISO 8601's.
fn seconds_since_1970(date: &str) -> Option<u64> {
    let time =
        chrono::DateTime::parse_from_rfc3339(date).or_else(|_| chrono::DateTime::parse_from_rfc2822(date));
    time.ok()?.timestamp().try_into().ok()
}

/// Servers differ in whether a listing quotes its ETags.
fn version(e_tag: &str) -> String {
    e_tag.trim_matches('"').to_owned()
}
