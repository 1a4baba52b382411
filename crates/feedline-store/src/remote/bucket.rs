//! The client of one bucket: its settings, and what it has learnt about the server.
//!
//! The modules `send`, `retry`, `list`, `stat`, `read` and `write` add the requests to it.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use feedline_core::{ErrorKind, Result, lock};

use super::auth::Keyring;
use super::connections;
use super::downloads::FullDownloads;
use super::hub::Hub;
use super::route::Route;
use super::settings::{self, Environment};
use crate::location::{Location, Origin, Scheme};
use crate::options::{OPTIONS, StorageOptions};
use crate::warning::OnceWarning;

/// Stores refuse a smaller part, unless it is the last.
const MIN_PART: u64 = 5 << 20;
pub(crate) const MAX_PART: u64 = 4000 << 20;
pub(crate) const DEFAULT_PART: u64 = 8 << 20;

/// A client for one bucket, container, web server or repository on the Hub.
pub(crate) struct Bucket {
    pub(super) origin: Origin,
    /// The server's URL before any redirection to another region.
    pub endpoint: String,
    pub part_size: u64,
    pub warning: OnceWarning,
    pub hub: Option<Hub>,
    pub(super) route: Mutex<Arc<Route>>,
    pub(super) keyring: Keyring,
    pub(super) client: reqwest::Client,
    pub(super) timeout: Duration,
    pub(super) retry_for: Duration,
    pub(super) max_attempts: Option<u32>,
    /// The header that accepts the charges of a requester-pays bucket.
    pub(super) payer_header: Option<(&'static str, String)>,
    /// Texts that no error may show, in addition to the credentials.
    pub(super) secrets: Vec<String>,
    /// Until the store has answered once, a failure is more likely a wrong address than an outage.
    pub(super) has_answered: AtomicBool,
    /// Set once the store is known to lack `ListObjectsV2`.
    pub(super) lists_by_marker: AtomicBool,
    /// Set once the store is known to list only whole folders, one level at a time.
    pub(super) lists_by_folder: AtomicBool,
    /// Set if uploads carry an MD5, because the user or the store has asked for one.
    pub(super) sends_md5: AtomicBool,
    /// Set for Google, which decompresses a gzipped object and ignores Range unless gzip is accepted.
    pub(super) accepts_gzip: AtomicBool,
    /// A moving average of the duration of requests, for each of five classes of size.
    pub(super) typical_durations: Mutex<[Option<Duration>; 5]>,
    pub(super) full_downloads: FullDownloads,
}

/// Validates the option `name`. Only `retry_for` may be zero.
fn seconds(name: &str, value: Option<f64>, default: f64) -> Result<Duration> {
    let value = value.unwrap_or(default);
    let valid = Duration::try_from_secs_f64(value.min(1e8))
        .ok()
        .filter(|time| name == "retry_for" || !time.is_zero());
    valid.ok_or_else(|| {
        ErrorKind::Argument
            .error(format!("{name} in {OPTIONS} must be a positive number of seconds, not {value}"))
    })
}

fn payer_header(
    vendor: Scheme,
    options: &StorageOptions,
    environment: &Environment,
) -> Result<Option<(&'static str, String)>> {
    let by_variable = || environment.get("AWS_REQUEST_PAYER").is_some_and(|payer| payer == "requester");
    match (vendor, &options.billing_project) {
        (Scheme::Gs, Some(project)) => Ok(Some(("x-goog-user-project", project.clone()))),
        (Scheme::Gs, None) if options.requester_pays => Err(ErrorKind::Argument
            .error(format!("Google needs to know which project pays. Set \"billing_project\" in {OPTIONS}"))),
        (Scheme::S3 | Scheme::Tos | Scheme::Obs, _) if options.requester_pays || by_variable() => {
            Ok(Some(("x-amz-request-payer", "requester".into())))
        }
        _ => Ok(None),
    }
}

/// Collects a web URL's query, and the logins of the URL and the proxy in each form that a server could echo.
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
    /// Completes `options` from the environment and makes the client. No request is sent.
    pub fn connect(
        origin: &Origin,
        options: &StorageOptions,
        environment: &Environment,
        cache_folder: &Path,
    ) -> Result<Self> {
        let (vendor, options) = settings::complete(origin.scheme, options, environment)?;
        let route = Route::find(origin, vendor, &options)?;
        let timeout = seconds("timeout", options.timeout, 15.0)?;
        let connect = seconds("connect_timeout", options.connect_timeout, 5.0)?.min(timeout);
        // A mirror of the Hub that has no TLS may redirect to a host that has.
        let is_tls = route.endpoint.scheme() == "https" || vendor == Scheme::Hf;
        let default_retry_for = if options.max_attempts.is_some() { f64::INFINITY } else { 30.0 };
        let client = connections::client(&options, vendor.is_web(), is_tls, connect, environment)?;
        let keyring = Keyring::find(vendor, &options, &route, environment)?;
        let hub = || Hub::new(origin, client.clone(), route.endpoint.clone(), keyring.fixed_token(), timeout);
        Ok(Self {
            hub: (vendor == Scheme::Hf).then(hub).transpose()?,
            client,
            keyring,
            origin: origin.clone(),
            endpoint: route.endpoint_text().into(),
            part_size: options.part_size.unwrap_or(DEFAULT_PART).clamp(MIN_PART, MAX_PART),
            timeout,
            retry_for: seconds("retry_for", options.retry_for, default_retry_for)?,
            max_attempts: options.max_attempts,
            payer_header: payer_header(route.vendor, &options, environment)?,
            secrets: secrets(origin, &options),
            has_answered: false.into(),
            // OBS's parallel file systems lack `ListObjectsV2`.
            lists_by_marker: (route.vendor == Scheme::Obs).into(),
            lists_by_folder: false.into(),
            sends_md5: options.checksums.into(),
            accepts_gzip: (route.vendor == Scheme::Gs).into(),
            warning: Default::default(),
            route: Mutex::new(Arc::new(route)),
            typical_durations: Mutex::default(),
            full_downloads: FullDownloads::new(cache_folder.into()),
        })
    }

    pub(super) fn route(&self) -> Arc<Route> {
        lock(&self.route).clone()
    }

    /// Whether the store may have real directories, which remain when they are emptied.
    pub fn may_be_hierarchical(&self) -> bool {
        matches!(self.route().vendor, Scheme::Tos | Scheme::Obs | Scheme::Az)
    }

    pub(super) fn is_azure(&self) -> bool {
        self.route().vendor == Scheme::Az
    }

    /// Whether all the parts of an upload but the last must be of one size.
    pub fn wants_equal_parts(&self) -> bool {
        self.route().is_within(&[".r2.cloudflarestorage.com"])
    }

    pub fn location(&self, key: &str) -> Location {
        Location::Remote { origin: self.origin.clone(), key: key.to_owned() }
    }
}
