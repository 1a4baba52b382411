//! Credentials that have to be obtained and renewed: from profiles, service accounts and the machine's own role.
//!
//! The libraries' default chains end at an instance metadata address, so none is used. Exactly one source is
//! chosen from the settings, and one that needs such an address only if `instance_credentials` is set.

mod assume;
mod aws;
mod azure;
mod context;
mod google;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use feedline_core::{Error, ErrorKind, Result, lock};
use futures_util::future::{BoxFuture, FutureExt};
use object_store::RetryConfig;
use reqsign_core::Context;
use reqsign_core::time::Timestamp;

use super::environment::Environment;
use super::redact::redact;
use crate::location::Scheme;
use crate::options::{Credentials, CredentialsProvider, StorageOptions};

const OPT_IN: &str = "To allow that, pass \"instance_credentials\": True in storage_options";
/// Credentials are renewed so long before they expire, or halfway through a life that is shorter than twice this.
const MARGIN: Duration = Duration::from_secs(300);

/// Credentials, and when to ask for new ones.
struct Temporary {
    keys: Credentials,
    renew_at: SystemTime,
}

impl Temporary {
    /// With no `expiry`, the source is asked each time.
    fn until(keys: Credentials, expiry: Option<Timestamp>) -> Self {
        let life = expiry.and_then(|expiry| expiry.as_system_time().duration_since(SystemTime::now()).ok());
        Self::lasting(keys, life.map_or(Duration::ZERO, |life| life - MARGIN.min(life / 2)))
    }

    fn lasting(keys: Credentials, time: Duration) -> Self {
        Self { keys, renew_at: SystemTime::now() + time }
    }
}

type Answer = reqsign_core::Result<Option<Temporary>>;

/// One way to obtain credentials.
struct Source {
    /// Its name in messages.
    what: String,
    ask: Box<dyn Fn(Context) -> BoxFuture<'static, Answer> + Send + Sync>,
}

impl Source {
    fn new<F>(what: String, ask: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        Self { what, ask: Box::new(move |context| ask(context).boxed()) }
    }

    async fn obtain(&self, context: &Context) -> Result<Temporary> {
        let failed = |problem: &str| {
            let remedy = if problem.contains(OPT_IN) { "" } else { ". Check it, or give other credentials" };
            ErrorKind::Access
                .error(format!("no credentials could be had from {}: {problem}{remedy}", self.what))
        };
        match (self.ask)(context.clone()).await {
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

fn bearer(token: &str) -> Credentials {
    Credentials { token: token.into(), ..Credentials::default() }
}

fn retries() -> RetryConfig {
    RetryConfig { max_retries: 3, ..RetryConfig::default() }
}

/// `object_store` keeps what it has obtained until that is due to expire.
fn from_library(found: object_store::Result<Credentials>) -> Answer {
    let keys = found.map_err(|error| reqsign_core::Error::unexpected(error.to_string()))?;
    Ok(Some(Temporary::until(keys, None)))
}

/// The libraries' own messages could quote the file.
fn unusable(what: &str) -> Error {
    ErrorKind::Access.error(format!("{what} cannot be used as credentials. Check it"))
}

/// The source that the settings choose, if any, as a provider. `vendor` is whose variables were read.
pub(super) fn find(
    vendor: Scheme,
    options: &StorageOptions,
    region: &str,
    environment: &Environment,
) -> Result<Option<CredentialsProvider>> {
    let source = match ((aws::Finder { options, region, environment }).find(vendor)?, vendor) {
        (None, Scheme::Gs) => google::find(options, environment)?,
        (None, Scheme::Az) => azure::find(options, environment)?,
        (source, _) => source,
    };
    let Some(source) = source else { return Ok(None) };
    let (context, kept) = (context::context(options, environment), Mutex::new(None::<Temporary>));
    Ok(Some(Arc::new(move || {
        if let Some(fresh) = lock(&kept).as_ref().filter(|kept| SystemTime::now() < kept.renew_at) {
            return Ok(fresh.keys.clone());
        }
        // A provider is called on a thread of its own, which has entered the I/O runtime.
        let obtained = tokio::runtime::Handle::current().block_on(source.obtain(&context))?;
        Ok(lock(&kept).insert(obtained).keys.clone())
    })))
}
