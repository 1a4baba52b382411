//! Holds a bucket's credentials, and renews those that come from a provider.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use feedline_core::{Error, ErrorKind, Result, lock};

use super::provider;
use crate::location::Scheme;
use crate::options::{Credentials, CredentialsProvider, OPTIONS, StorageOptions, switched_on};
use crate::remote::route::Route;
use crate::remote::settings::{Environment, has_keys, key_variables};

/// A provider's credentials have no expiry. After this long it is called again in the background.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(60);

/// Trims the credentials, and checks that they are complete and can go into a header.
fn validate(credentials: Credentials, vendor: Scheme) -> Result<Arc<Credentials>> {
    let [key, secret, token] =
        [credentials.key, credentials.secret, credentials.token].map(|part| part.trim().to_owned());
    let is_token_only =
        secret.is_empty() && !token.is_empty() && matches!(vendor, Scheme::Gs | Scheme::Az | Scheme::Hf);
    if !key.chars().chain(token.chars()).all(|letter| letter.is_ascii_graphic()) {
        return Err(ErrorKind::Access
            .error("the access key or the token holds a space or an odd character. Copy it again"));
    } else if (key.is_empty() || secret.is_empty()) && !is_token_only {
        return Err(ErrorKind::Access.error("only one of the access key and the secret is set. Give both"));
    }
    Ok(Arc::new(Credentials { key, secret, token }))
}

pub(crate) enum Keyring {
    Anonymous,
    Fixed(Arc<Credentials>),
    Renewing(Arc<Renewing>),
}

/// A provider, and the credentials that it last returned.
pub(crate) struct Renewing {
    provider: CredentialsProvider,
    vendor: Scheme,
    /// The last valid credentials, and when the provider was last called.
    latest: Mutex<Option<(Arc<Credentials>, Instant)>>,
    /// The provider's last error and its time. The lock is held during a call, so that only one runs at a time.
    last_failure: tokio::sync::Mutex<Option<(Error, Instant)>>,
}

impl Renewing {
    /// Calls the provider on a new thread.
    ///
    /// In the runtime's own pool, providers that wait for the network could take every thread, and leave none to
    /// resolve their hosts' names.
    async fn call_provider(&self) -> Result<Credentials> {
        let (provider, runtime) = (self.provider.clone(), tokio::runtime::Handle::current());
        let (sender, answer) = tokio::sync::oneshot::channel();
        let started = std::thread::Builder::new().name("feedline-keys".into()).spawn(move || {
            let _entered = runtime.enter();
            let _ = sender.send(Error::catching(|| provider()));
        });
        started.map_err(|error| ErrorKind::Storage.error(format!("a thread did not start: {error}")))?;
        tokio::time::timeout(PROVIDER_TIMEOUT, answer).await.ok().and_then(Result::ok).unwrap_or_else(|| {
            Err(ErrorKind::Access
                .error("the source of the credentials gave no answer within a minute. Check it"))
        })
    }

    /// Calls the provider, unless another task replaced `stale`, or failed to, while this one waited for the lock.
    async fn renew(&self, stale: Option<&Arc<Credentials>>) -> Result<Arc<Credentials>> {
        let began = Instant::now();
        let mut failure = self.last_failure.lock().await;
        let latest = lock(&self.latest).as_ref().map(|(keys, _)| keys.clone());
        if let Some(newer) = latest.filter(|keys| !stale.is_some_and(|stale| Arc::ptr_eq(stale, keys))) {
            return Ok(newer);
        } else if let Some((error, _)) = failure.as_ref().filter(|(_, at)| *at >= began) {
            return Err(error.clone());
        }
        let answer = self.call_provider().await.and_then(|keys| validate(keys, self.vendor));
        match &answer {
            Ok(keys) => *lock(&self.latest) = Some((keys.clone(), Instant::now())),
            Err(error) => *failure = Some((error.clone(), Instant::now())),
        }
        answer
    }

    /// Returns the latest credentials. It waits for the provider only if there are none yet.
    async fn get(self: &Arc<Self>) -> Result<Arc<Credentials>> {
        let known = lock(&self.latest).as_mut().map(|(keys, asked)| {
            if asked.elapsed() > REFRESH_INTERVAL {
                *asked = Instant::now();
                let (this, stale) = (self.clone(), keys.clone());
                // If renewal fails, the old credentials serve for as long as the store accepts them.
                tokio::spawn(async move { this.renew(Some(&stale)).await.map(drop) });
            }
            keys.clone()
        });
        match known {
            Some(keys) => Ok(keys),
            None => self.renew(None).await,
        }
    }
}

impl Keyring {
    /// Chooses the credentials for `vendor` from the completed `options`.
    pub fn find(
        vendor: Scheme,
        options: &StorageOptions,
        route: &Route,
        environment: &Environment,
    ) -> Result<Self> {
        if options.anon || vendor.is_web() {
            return Ok(Self::Anonymous);
        }
        let provider = match options.credentials_provider.clone() {
            None if has_keys(vendor, options) => {
                let [key, secret, token] = [&options.key, &options.secret, &options.token]
                    .map(|part| part.clone().unwrap_or_default());
                return validate(Credentials { key, secret, token }, vendor).map(Self::Fixed);
            }
            None => provider::find(vendor, options, &route.region, environment)?,
            provider => provider,
        };
        let provider = provider.ok_or_else(|| {
            let role = match vendor {
                Scheme::Tos | Scheme::Obs => "\"credentials_provider\"".into(),
                _ => switched_on("instance_credentials"),
            };
            ErrorKind::Access.error(format!(
                "no credentials were found. Set {}, or pass \"key\" and \"secret\" in {OPTIONS}. For a public \
                 bucket pass {}, and for this machine's cloud role pass {role}",
                key_variables(vendor),
                switched_on("anon")
            ))
        })?;
        let (latest, last_failure) = Default::default();
        Ok(Self::Renewing(Arc::new(Renewing { provider, vendor, latest, last_failure })))
    }

    /// The token, if the credentials are fixed.
    pub fn fixed_token(&self) -> Option<String> {
        if let Self::Fixed(keys) = self { Some(keys.token.clone()) } else { None }
    }

    /// The credentials to sign with, or `None` for anonymous requests.
    pub async fn get(&self) -> Result<Option<Arc<Credentials>>> {
        Ok(Some(match self {
            Self::Anonymous => return Ok(None),
            Self::Fixed(keys) => keys.clone(),
            Self::Renewing(renewing) => renewing.get().await?,
        }))
    }

    /// Renews the credentials after the store has `refused` them. Returns whether the new ones differ.
    pub async fn has_newer(&self, refused: &Arc<Credentials>) -> Result<bool> {
        match self {
            Self::Renewing(renewing) => Ok(renewing.renew(Some(refused)).await? != *refused),
            _ => Ok(false),
        }
    }
}
