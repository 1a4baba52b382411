//! Object stores and web servers.
//!
//! `object_store` signs the requests and obtains tokens. The requests themselves are made here, since its
//! clients hide Retry-After, lose folder markers, cannot list with V1, and fail on a key with two slashes.

mod connections;
mod credentials;
mod describe;
mod environment;
mod failure;
mod list;
#[cfg(feature = "probes")]
pub mod probes;
mod read;
mod redact;
mod request;
mod retry;
mod roles;
mod route;
mod spool;
mod write;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use feedline_core::{ErrorKind, Result, lock};
use http::HeaderMap;

use crate::location::{Location, Origin, Scheme};
use crate::options::StorageOptions;
use crate::remote::credentials::Keyring;
use crate::remote::route::Route;

pub(crate) use self::describe::Provenance;
pub(crate) use self::environment::Environment;
pub(crate) use self::read::{REQUEST_BYTES, copy_chunks};
pub(crate) use self::redact::secret_value_in;
pub(crate) use self::write::{Metadata, Multipart};

/// The stores take no smaller part but the last.
const SMALLEST_PART: u64 = 5 << 20;
pub(crate) const LARGEST_PART: u64 = 4000 << 20;
pub(crate) const USUAL_PART: u64 = 8 << 20;
/// Far more than any store holds in one object. A larger size is a garbled answer.
const LARGEST_OBJECT: u64 = 1 << 50;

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
    max_attempts: Option<u32>,
    /// The header that accepts the charges of a requester-pays bucket.
    payer: Option<(&'static str, String)>,
    /// What no error may show, apart from the keys.
    secrets: Vec<String>,
    /// Until the store has answered once, a failure is more likely a wrong address than an outage.
    answered: AtomicBool,
    /// Set once it is known to lack the second version of listing.
    lists_by_marker: AtomicBool,
    /// Set once it is known to list only whole folders, one level at a time.
    lists_by_folder: AtomicBool,
    /// Set if uploads are to carry an MD5: on request, or once the store has asked for one.
    sends_md5: AtomicBool,
    /// Set for Google, which decompresses a gzipped object and ignores Range unless gzip is accepted.
    accepts_gzip: AtomicBool,
    /// The first thing that its user should know of, and whether that has been reported.
    warning: (OnceLock<String>, AtomicBool),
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

fn payer(
    vendor: Scheme,
    options: &StorageOptions,
    environment: &Environment,
) -> Result<Option<(&'static str, String)>> {
    let by_variable = || environment.get("AWS_REQUEST_PAYER").is_some_and(|payer| payer == "requester");
    match (vendor, &options.billing_project) {
        (Scheme::Gs, Some(project)) => Ok(Some(("x-goog-user-project", project.clone()))),
        (Scheme::Gs, None) if options.requester_pays => Err(ErrorKind::Argument
            .error("Google needs to know which project pays. Set \"billing_project\" in storage_options")),
        (Scheme::S3 | Scheme::Tos | Scheme::Obs, _) if options.requester_pays || by_variable() => {
            Ok(Some(("x-amz-request-payer", "requester".into())))
        }
        _ => Ok(None),
    }
}

/// A web URL's query, and its login and the proxy's in each form that a server sees.
fn secrets(origin: &Origin, options: &StorageOptions) -> Vec<String> {
    let proxy = options.proxy.as_deref().and_then(|url| url.rsplit("://").next()?.rsplit_once('@'));
    let mut secrets = vec![origin.query.clone()];
    for login in [origin.login.strip_suffix('@'), proxy.map(|(login, _)| login)].into_iter().flatten() {
        // A name with no password is a token.
        secrets.push(login.split_once(':').map_or(login, |(_, password)| password).into());
        secrets.push(BASE64_STANDARD.encode(percent_encoding::percent_decode_str(login).collect::<Vec<_>>()));
    }
    secrets
}

impl Bucket {
    pub fn connect(
        origin: &Origin,
        options: &StorageOptions,
        environment: &Environment,
        cache_folder: &Path,
    ) -> Result<Self> {
        let (vendor, options) = environment.complete(origin.scheme, options)?;
        let route = Route::find(origin, vendor, &options)?;
        let timeout = seconds("timeout", options.timeout, 15.0)?;
        let connect = seconds("connect_timeout", options.connect_timeout, 5.0)?.min(timeout);
        let is_tls = route.endpoint.scheme() == "https";
        let usual_retry_for = if options.max_attempts.is_some() { f64::INFINITY } else { 30.0 };
        Ok(Self {
            client: connections::client(&options, vendor.is_web(), is_tls, connect, environment)?,
            keyring: Keyring::find(vendor, &options, &route, environment)?,
            origin: origin.clone(),
            endpoint: route.shown().into(),
            part_size: options.part_size.unwrap_or(USUAL_PART).clamp(SMALLEST_PART, LARGEST_PART),
            timeout,
            retry_for: seconds("retry_for", options.retry_for, usual_retry_for)?,
            max_attempts: options.max_attempts,
            payer: payer(route.vendor, &options, environment)?,
            secrets: secrets(origin, &options),
            answered: false.into(),
            // OBS's parallel file systems have only the first.
            lists_by_marker: (route.vendor == Scheme::Obs).into(),
            lists_by_folder: false.into(),
            sends_md5: options.checksums.into(),
            accepts_gzip: (route.vendor == Scheme::Gs).into(),
            warning: Default::default(),
            route: Mutex::new(Arc::new(route)),
            usual_times: Mutex::default(),
            spool: spool::Spool::new(cache_folder.into()),
        })
    }

    fn route(&self) -> Arc<Route> {
        lock(&self.route).clone()
    }

    pub fn take_warning(&self) -> Option<String> {
        self.warning.0.get().filter(|_| !self.warning.1.swap(true, Ordering::Relaxed)).cloned()
    }

    /// Whether the store may have real directories, which outlast what is in them.
    pub fn may_be_hierarchical(&self) -> bool {
        matches!(self.route().vendor, Scheme::Tos | Scheme::Obs | Scheme::Az)
    }

    /// Whether all the parts of an upload but the last must be of one size.
    pub fn wants_equal_parts(&self) -> bool {
        self.route().is_within(&[".r2.cloudflarestorage.com"])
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
