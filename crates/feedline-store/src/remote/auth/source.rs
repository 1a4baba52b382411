//! What all sources of expiring credentials share: when to renew, and how to report a failure.

use std::time::{Duration, SystemTime};

use feedline_core::{Error, ErrorKind, Result};
use futures_util::future::{BoxFuture, FutureExt};
use object_store::RetryConfig;
use reqsign_core::Context;
use reqsign_core::time::Timestamp;

use crate::options::{Credentials, OPTIONS, switched_on};
use crate::redact::redact;

/// Credentials are renewed this long before they expire, or halfway through their lifetime if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

/// The advice for a source that needs a metadata address.
pub(super) fn opt_in_advice() -> String {
    format!("To allow that, pass {} in {OPTIONS}", switched_on("instance_credentials"))
}

/// Credentials, and when to ask for new ones.
pub(super) struct Temporary {
    pub keys: Credentials,
    pub renew_at: SystemTime,
}

impl Temporary {
    /// Credentials that are renewed before `expiry`. Without one, the source is asked every time.
    pub fn until(keys: Credentials, expiry: Option<Timestamp>) -> Self {
        let lifetime =
            expiry.and_then(|expiry| expiry.as_system_time().duration_since(SystemTime::now()).ok());
        Self::lasting(
            keys,
            lifetime.map_or(Duration::ZERO, |lifetime| lifetime - RENEWAL_MARGIN.min(lifetime / 2)),
        )
    }

    pub fn lasting(keys: Credentials, time: Duration) -> Self {
        Self { keys, renew_at: SystemTime::now() + time }
    }
}

pub(super) type Obtained = reqsign_core::Result<Option<Temporary>>;

/// One way to obtain credentials.
pub(super) struct Source {
    /// The source's name in messages.
    name: String,
    fetch: Box<dyn Fn(Context) -> BoxFuture<'static, Obtained> + Send + Sync>,
}

impl Source {
    pub fn new<F>(name: String, fetch: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Obtained> + Send + 'static,
    {
        Self { name, fetch: Box::new(move |context| fetch(context).boxed()) }
    }

    pub async fn obtain(&self, context: &Context) -> Result<Temporary> {
        let failed = |problem: &str| {
            let remedy =
                if problem.contains(&opt_in_advice()) { "" } else { ". Check it, or give other credentials" };
            ErrorKind::Access
                .error(format!("no credentials could be had from {}: {problem}{remedy}", self.name))
        };
        match (self.fetch)(context.clone()).await {
            Ok(found) => found.ok_or_else(|| failed("it gave none")),
            Err(error) => {
                let cause = std::error::Error::source(&error)
                    .and_then(|cause| cause.downcast_ref::<reqsign_core::Error>());
                let text = cause.map_or(error.to_string(), |cause| format!("{error}: {cause}"));
                // A server or a command may repeat what it was sent.
                let variables = context.env_vars();
                let secrets =
                    variables.iter().filter(|(name, _)| name.ends_with("SECRET") || name.ends_with("TOKEN"));
                Err(failed(&redact(&text, &secrets.map(|(_, value)| &value[..]).collect::<Vec<_>>())))
            }
        }
    }
}

pub(super) fn bearer(token: &str) -> Credentials {
    Credentials { token: token.into(), ..Credentials::default() }
}

pub(super) fn retries() -> RetryConfig {
    RetryConfig { max_retries: 3, ..RetryConfig::default() }
}

/// Wraps credentials from `object_store`. They need no expiry here, because the library caches and renews them.
pub(super) fn from_object_store(found: object_store::Result<Credentials>) -> Obtained {
    let keys = found.map_err(|error| reqsign_core::Error::unexpected(error.to_string()))?;
    Ok(Some(Temporary::until(keys, None)))
}

/// The error for a bad file or setting. It omits the library's message, which could quote a secret.
pub(super) fn unusable(name: &str) -> Error {
    ErrorKind::Access.error(format!("{name} cannot be used as credentials. Check it"))
}
