//! Finding the endpoint and the credentials, and making a client of them.

use std::path::PathBuf;
use std::time::Duration;

use ini::Ini;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{Certificate, ClientOptions, RetryConfig};

use super::Bucket;
use crate::{Error, ErrorKind, Result, StorageOptions};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// `options` with its gaps filled from the environment. Keys are taken as a set or not at all.
pub(crate) fn with_environment(options: &StorageOptions) -> StorageOptions {
    let mut all = options.clone();
    all.endpoint_url =
        all.endpoint_url.or_else(|| variable("AWS_ENDPOINT_URL_S3").or_else(|| variable("AWS_ENDPOINT_URL")));
    all.region = all.region.or_else(|| variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")));
    if all.key.is_none() && all.secret.is_none() && all.profile.is_none() {
        (all.key, all.secret) = (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"));
        all.token = all.token.or_else(|| variable("AWS_SESSION_TOKEN"));
    }
    all.profile = all.profile.or_else(|| variable("AWS_PROFILE"));
    all.instance_credentials |= variable("FEEDLINE_INSTANCE_CREDENTIALS").is_some_and(|value| value == "1");
    all
}

/// Fills what is still missing from the profile in `~/.aws/credentials` and `~/.aws/config`.
fn with_profile(mut options: StorageOptions) -> Result<StorageOptions> {
    let name = options.profile.as_deref().unwrap_or("default");
    let mut found = false;
    for (path_variable, file) in
        [("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")]
    {
        let path = variable(path_variable)
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".aws").join(file)));
        let Some((path, bytes)) = path.and_then(|path| std::fs::read(&path).ok().map(|bytes| (path, bytes)))
        else {
            continue;
        };
        let ini = Ini::load_from_str_noescape(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| {
            ErrorKind::Argument.error(format!(
                "{} is not valid at line {}. Mend it",
                path.display(),
                error.line
            ))
        })?;
        let Some(section) = ini.section(Some(format!("profile {name}"))).or_else(|| ini.section(Some(name)))
        else {
            continue;
        };
        found = true;
        // The AWS tools ignore the case of a setting's name.
        let value = |key: &str| {
            let mut set =
                section.iter().filter(|(name, value)| name.eq_ignore_ascii_case(key) && !value.is_empty());
            set.next().map(|(_, value)| value.to_owned())
        };
        options.endpoint_url = options.endpoint_url.or_else(|| value("endpoint_url"));
        options.region = options.region.or_else(|| value("region"));
        if options.key.is_none() && options.secret.is_none() {
            (options.key, options.secret) = (value("aws_access_key_id"), value("aws_secret_access_key"));
            options.token = value("aws_session_token");
        }
    }
    if options.profile.is_some() && !found && options.key.is_none() && !options.anon {
        return Err(
            ErrorKind::Access.error(format!("there is no profile {name:?} in ~/.aws. Check its name"))
        );
    }
    Ok(options)
}

fn seconds(name: &str, value: Option<f64>, default: f64) -> Result<Duration> {
    let value = value.unwrap_or(default);
    let sound =
        Duration::try_from_secs_f64(value.min(1e9)).ok().filter(|time| name != "timeout" || !time.is_zero());
    sound.ok_or_else(|| {
        ErrorKind::Argument
            .error(format!("{name} in storage_options must be a positive number of seconds, not {value}"))
    })
}

/// With no keys, object_store would ask the instance metadata address. That must be asked for.
fn with_credentials(builder: AmazonS3Builder, options: &StorageOptions) -> Result<AmazonS3Builder> {
    match (&options.key, &options.secret) {
        _ if options.anon => {
            Ok(builder.with_access_key_id("").with_secret_access_key("").with_skip_signature(true))
        }
        (Some(key), Some(secret)) => {
            let [key, secret, token] = [key, secret, options.token.as_deref().unwrap_or("")].map(str::trim);
            if !key.chars().chain(token.chars()).all(|letter| letter.is_ascii_graphic()) {
                return Err(ErrorKind::Access
                    .error("the access key or the token holds a space or an odd character. Copy it again"));
            }
            let builder = builder.with_access_key_id(key).with_secret_access_key(secret);
            Ok(if token.is_empty() { builder } else { builder.with_token(token) })
        }
        (None, None) if options.instance_credentials => {
            let settings = [
                ("AWS_WEB_IDENTITY_TOKEN_FILE", AmazonS3ConfigKey::WebIdentityTokenFile),
                ("AWS_ROLE_ARN", AmazonS3ConfigKey::RoleArn),
                ("AWS_ROLE_SESSION_NAME", AmazonS3ConfigKey::RoleSessionName),
                (
                    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                    AmazonS3ConfigKey::ContainerCredentialsRelativeUri,
                ),
                ("AWS_CONTAINER_CREDENTIALS_FULL_URI", AmazonS3ConfigKey::ContainerCredentialsFullUri),
                (
                    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
                    AmazonS3ConfigKey::ContainerAuthorizationTokenFile,
                ),
                ("AWS_EC2_METADATA_SERVICE_ENDPOINT", AmazonS3ConfigKey::MetadataEndpoint),
            ];
            let set = settings.into_iter().filter_map(|(name, key)| Some((key, variable(name)?)));
            Ok(set
                .fold(builder, |builder, (key, value)| builder.with_config(key, value.trim_end_matches('/'))))
        }
        (None, None) => Err(ErrorKind::Access.error(
            "no credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, add them to \
             ~/.aws/credentials, or pass \"key\" and \"secret\" in storage_options. For a public bucket pass \
             \"anon\": True, and for this machine's cloud role pass \"instance_credentials\": True",
        )),
        _ => Err(ErrorKind::Access.error("only one of the access key and the secret is set. Give both")),
    }
}

pub(super) struct Settings {
    builder: AmazonS3Builder,
    http: ClientOptions,
    pub timeout: Duration,
}

impl Settings {
    /// A client that gives up on a request after `silence` without a byte of its answer.
    pub fn client(&self, silence: Duration) -> Result<AmazonS3> {
        let built =
            self.builder.clone().with_client_options(self.http.clone().with_read_timeout(silence)).build();
        built.map_err(|error| {
            ErrorKind::Argument.error(format!("no client could be made ({error}). Check storage_options"))
        })
    }
}

impl Bucket {
    pub fn connect(name: &str, options: &StorageOptions) -> Result<Self> {
        // It fails only if the program has chosen a provider already, which is as good.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no cmake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let options = with_profile(options.clone())?;
        let region = options.region.as_deref().unwrap_or("us-east-1").trim();
        if !region.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter)) {
            return Err(
                ErrorKind::Argument.error(format!("{region:?} is not a region. Write it like us-east-1"))
            );
        }
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_region(region)
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });

        let endpoint = match options.endpoint_url.as_deref().map(str::trim) {
            None => {
                // A name with a dot would not match the certificate of its virtual host.
                builder = builder.with_virtual_hosted_style_request(!name.contains('.'));
                format!("https://s3.{region}.amazonaws.com")
            }
            Some(given) => {
                let url = reqwest::Url::parse(&if given.contains("://") {
                    given.into()
                } else {
                    format!("https://{given}")
                });
                let url =
                    url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                        ErrorKind::Argument.error(format!(
                            "the endpoint {given:?} is not a URL. Write it like http://host:9000"
                        ))
                    })?;
                builder = builder.with_endpoint(url.as_str());
                url.as_str().trim_end_matches('/').to_owned()
            }
        };

        let plain = endpoint.starts_with("http://");
        let timeout = seconds("timeout", options.timeout, 15.0)?;
        let mut http = ClientOptions::new()
            .with_allow_http(plain)
            .with_no_system_certificates(plain && !options.instance_credentials)
            .with_timeout_disabled()
            .with_connect_timeout(CONNECT_TIMEOUT.min(timeout));
        if let Some(path) = variable("AWS_CA_BUNDLE").filter(|_| !plain) {
            let pem =
                std::fs::read(&path).map_err(|error| Error::io(format!("AWS_CA_BUNDLE={path}"), &error))?;
            let bundle = Certificate::from_pem_bundle(&pem).map_err(|_| {
                ErrorKind::Argument.error(format!("AWS_CA_BUNDLE={path} is not a PEM file. Check it"))
            })?;
            http = bundle.into_iter().fold(http, ClientOptions::with_root_certificate);
        }

        let settings = Settings { builder: with_credentials(builder, &options)?, http, timeout };
        Ok(Self {
            name: name.to_owned(),
            endpoint,
            client: settings.client(timeout)?,
            uploader: Default::default(),
            settings,
            retry_for: seconds("retry_for", options.retry_for, 30.0)?,
            answered: Default::default(),
        })
    }
}
