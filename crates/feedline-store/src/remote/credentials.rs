//! Keeping credentials fresh, and signing requests with them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use feedline_core::{Error, ErrorKind, Result, lock};
use http::HeaderValue;
use http::header::AUTHORIZATION;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential, split_sas};
use object_store::client::HttpRequest;

use super::environment::{Environment, variables};
use super::roles;
use super::route::Route;
use crate::location::Scheme;
use crate::options::{Credentials, CredentialsProvider, StorageOptions};

/// A provider's answer has no expiry, so after this long it is asked again, while the old one is still used.
const FRESH_FOR: Duration = Duration::from_secs(5);
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(60);

impl Credentials {
    fn of(options: &StorageOptions) -> Self {
        let [key, secret, token] =
            [&options.key, &options.secret, &options.token].map(|part| part.clone().unwrap_or_default());
        Self { key, secret, token }
    }

    fn checked(self, vendor: Scheme) -> Result<Arc<Self>> {
        let [key, secret, token] = [self.key, self.secret, self.token].map(|part| part.trim().to_owned());
        let by_token = secret.is_empty() && !token.is_empty() && matches!(vendor, Scheme::Gs | Scheme::Az);
        if !key.chars().chain(token.chars()).all(|letter| letter.is_ascii_graphic()) {
            return Err(ErrorKind::Access
                .error("the access key or the token holds a space or an odd character. Copy it again"));
        } else if (key.is_empty() || secret.is_empty()) && !by_token {
            return Err(
                ErrorKind::Access.error("only one of the access key and the secret is set. Give both")
            );
        }
        Ok(Arc::new(Self { key, secret, token }))
    }

    /// `digest` is the body's SHA-256. Without it, a body is left to TLS to guard.
    pub(super) fn sign(
        &self,
        route: &Route,
        request: &mut HttpRequest,
        has_body: bool,
        digest: Option<&[u8]>,
    ) -> Result<()> {
        let unusable =
            |what: &str| ErrorKind::Access.error(format!("the {what} is not valid. Copy it again"));
        let Self { key, secret, token } = self;
        if route.vendor == Scheme::Az {
            let credential = match secret.is_empty() {
                false => AzureCredential::AccessKey(
                    AzureAccessKey::try_new(secret).map_err(|_| unusable("account key"))?,
                ),
                true if token.contains("sig=") => {
                    AzureCredential::SASToken(split_sas(token).map_err(|_| unusable("SAS token"))?)
                }
                true => AzureCredential::BearerToken(token.clone()),
            };
            AzureAuthorizer::new(&credential, key).try_authorize(request).map_err(|_| unusable("account key"))
        } else if secret.is_empty() {
            let bearer = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| unusable("token"))?;
            request.headers_mut().insert(AUTHORIZATION, bearer);
            Ok(())
        } else {
            let token = Some(token.clone()).filter(|token| !token.is_empty());
            let credential = AwsCredential { key_id: key.clone(), secret_key: secret.clone(), token };
            let signer = AwsAuthorizer::new(&credential, "s3", &route.region)
                .with_sign_payload(!has_body || digest.is_some());
            signer.try_authorize(request, digest).map_err(|_| unusable("secret"))
        }
    }
}

pub(super) enum Keyring {
    Anonymous,
    Fixed(Arc<Credentials>),
    Provided(Arc<Provided>),
}

pub(super) struct Provided {
    provider: CredentialsProvider,
    vendor: Scheme,
    /// The last good answer, and when the provider was last asked.
    latest: Mutex<Option<(Arc<Credentials>, Instant)>>,
    /// Held while it is being asked, with its last failure and the time of that.
    asking: tokio::sync::Mutex<Option<(Error, Instant)>>,
}

impl Provided {
    /// Calls the provider on a new thread. In the runtime's own pool, providers that wait for the network could take
    /// every thread, and leave none to resolve their hosts' names.
    async fn ask(&self) -> Result<Credentials> {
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

    /// Asks, unless somebody else has since `stale` was handed out.
    async fn renew(&self, stale: Option<&Arc<Credentials>>) -> Result<Arc<Credentials>> {
        let began = Instant::now();
        let mut failure = self.asking.lock().await;
        let latest = lock(&self.latest).as_ref().map(|(keys, _)| keys.clone());
        if let Some(newer) = latest.filter(|keys| !stale.is_some_and(|stale| Arc::ptr_eq(stale, keys))) {
            return Ok(newer);
        } else if let Some((error, _)) = failure.as_ref().filter(|(_, at)| *at >= began) {
            return Err(error.clone());
        }
        let answer = self.ask().await.and_then(|keys| keys.checked(self.vendor));
        match &answer {
            Ok(keys) => *lock(&self.latest) = Some((keys.clone(), Instant::now())),
            Err(error) => *failure = Some((error.clone(), Instant::now())),
        }
        answer
    }

    async fn get(self: &Arc<Self>) -> Result<Arc<Credentials>> {
        let known = lock(&self.latest).as_mut().map(|(keys, asked)| {
            if asked.elapsed() > FRESH_FOR {
                *asked = Instant::now();
                let (this, stale) = (self.clone(), keys.clone());
                // If it fails, the old ones serve for as long as the store takes them.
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
    /// `vendor` is whose variables were read.
    pub fn find(
        vendor: Scheme,
        options: &StorageOptions,
        route: &Route,
        environment: &Environment,
    ) -> Result<Self> {
        let given = options.secret.is_some()
            || if matches!(vendor, Scheme::Gs | Scheme::Az) {
                options.token.is_some()
            } else {
                options.key.is_some()
            };
        if options.anon || vendor.is_web() {
            return Ok(Self::Anonymous);
        }
        let provider = match options.credentials_provider.clone() {
            None if given => return Credentials::of(options).checked(vendor).map(Self::Fixed),
            None => roles::find(vendor, options, &route.region, environment)?,
            provider => provider,
        };
        let provider = provider.ok_or_else(|| {
            let role = match vendor {
                Scheme::Tos | Scheme::Obs => "\"credentials_provider\"",
                _ => "\"instance_credentials\": True",
            };
            ErrorKind::Access.error(format!(
                "no credentials were found. Set {}, or pass \"key\" and \"secret\" in storage_options. For a public \
                 bucket pass \"anon\": True, and for this machine's cloud role pass {role}",
                key_variables(vendor)
            ))
        })?;
        let (latest, asking) = Default::default();
        Ok(Self::Provided(Arc::new(Provided { provider, vendor, latest, asking })))
    }

    pub async fn get(&self) -> Result<Option<Arc<Credentials>>> {
        Ok(Some(match self {
            Self::Anonymous => return Ok(None),
            Self::Fixed(keys) => keys.clone(),
            Self::Provided(provided) => provided.get().await?,
        }))
    }

    /// Whether there are others to try than `refused`.
    pub async fn has_newer(&self, refused: &Arc<Credentials>) -> Result<bool> {
        match self {
            Self::Provided(provided) => Ok(provided.renew(Some(refused)).await? != *refused),
            _ => Ok(false),
        }
    }
}

/// Where `vendor`'s keys are usually set, for messages.
pub(super) fn key_variables(vendor: Scheme) -> String {
    let [_, _, key, secret, _] = variables(vendor).map(|names| names.rsplit(' ').next().unwrap_or_default());
    match vendor {
        Scheme::Gs => "GOOGLE_APPLICATION_CREDENTIALS".into(),
        Scheme::S3 => format!("{key} and {secret} or a profile in ~/.aws"),
        _ => format!("{key} and {secret}"),
    }
}
