//! Where AWS credentials come from when no keys are given: a profile, a pod, a container or the instance.

use std::sync::Arc;
use std::time::Duration;

use feedline_core::{ErrorKind, Result};
use object_store::aws::{AmazonS3Builder, AwsCredentialProvider};
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, ECSCredentialProvider,
    ProcessCredentialProvider, SSOCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, ProvideCredentialDyn};

use super::assume::AssumeRole;
use super::{OPT_IN, Source, Temporary, retries};
use crate::location::Scheme;
use crate::options::{Credentials, StorageOptions};
use crate::remote::environment::{Environment, Profile};

const SESSION_NAME: &str = "feedline";
/// Bounds a chain of `source_profile`s, which may also be a circle.
const MOST_ROLES: usize = 8;

pub(super) type Provider = Arc<dyn ProvideCredentialDyn<Credential = Credential>>;

/// The profile's own keys, read each time that they are asked for.
#[derive(Debug)]
struct Keys(String);

/// The instance's role, which `object_store` obtains.
#[derive(Debug)]
struct Instance(AwsCredentialProvider);

fn lasting(Credentials { key, secret, token }: Credentials) -> Credential {
    let session_token = Some(token).filter(|token| !token.is_empty());
    Credential { access_key_id: key, secret_access_key: secret, session_token, expires_in: None }
}

impl ProvideCredential for Keys {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> reqsign_core::Result<Option<Credential>> {
        let profile = Profile::read(&self.0, &Environment::from(context.env_vars()));
        let profile = profile.map_err(|error| reqsign_core::Error::config_invalid(error.to_string()))?;
        Ok(profile.map(|profile| lasting(profile.keys())))
    }
}

impl ProvideCredential for Instance {
    type Credential = Credential;

    async fn provide_credential(&self, _: &Context) -> reqsign_core::Result<Option<Credential>> {
        let found = self.0.get_credential().await;
        let keys = found.map_err(|error| reqsign_core::Error::unexpected(error.to_string()))?;
        let token = keys.token.clone().unwrap_or_default();
        Ok(Some(lasting(Credentials { key: keys.key_id.clone(), secret: keys.secret_key.clone(), token })))
    }
}

pub(super) struct Finder<'a> {
    pub options: &'a StorageOptions,
    pub region: &'a str,
    pub environment: &'a Environment,
}

impl Finder<'_> {
    /// `vendor` is whose variables were read. Another vendor must not be sent the keys of the default profile.
    pub fn find(&self, vendor: Scheme) -> Result<Option<Source>> {
        let name = self.options.profile.as_deref().or((vendor == Scheme::S3).then_some("default"));
        let Some(name) = name else { return Ok(None) };
        let profile = Profile::read(name, self.environment)?.unwrap_or_default();
        let (what, provider) = match self.of_profile(name, &profile, 0)? {
            Some(provider) => (format!("the profile {name:?}"), provider),
            None if vendor == Scheme::S3 && self.options.instance_credentials => self.of_machine(&profile)?,
            None => return Ok(None),
        };
        // Keys without an expiry are asked for again and again, which only a command is too slow for.
        let is_command = profile.get("credential_process").is_some() && !profile.has_keys();
        Ok(Some(Source::new(what, move |context| {
            let provider = provider.clone();
            async move {
                let keys = provider.provide_credential(&context).await?;
                Ok(keys.map(|Credential { access_key_id, secret_access_key, session_token, expires_in }| {
                    let token = session_token.unwrap_or_default();
                    let keys = Credentials { key: access_key_id, secret: secret_access_key, token };
                    match expires_in {
                        None if is_command => Temporary::lasting(keys, Duration::from_secs(3600)),
                        expiry => Temporary::until(keys, expiry),
                    }
                }))
            }
        })))
    }

    /// The endpoint that is set for `service`. A general one on AWS itself can only be S3's, and is passed over.
    fn endpoint(&self, service: &str, profile: &Profile) -> Option<String> {
        let is_general = |url: &String| !url.contains(".amazonaws.com");
        (self.environment.get(&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase())))
            .or_else(|| self.environment.get("AWS_ENDPOINT_URL").filter(is_general))
            .or_else(|| profile.get(&format!("{service}.endpoint_url")))
            .or_else(|| profile.get("endpoint_url").filter(is_general))
    }

    fn sts(&self, profile: &Profile) -> String {
        let ending = if self.region.starts_with("cn-") { ".cn" } else { "" };
        self.endpoint("sts", profile).unwrap_or(format!("https://sts.{}.amazonaws.com{ending}", self.region))
    }

    fn of_profile(&self, name: &str, profile: &Profile, depth: usize) -> Result<Option<Provider>> {
        // As in the AWS tools, a role comes before the keys of the chosen profile, but not before a source's.
        let role = profile.get("role_arn").filter(|_| depth == 0 || !profile.has_keys());
        Ok(Some(if let Some(arn) = role {
            self.role(name, profile, arn, depth)?
        } else if profile.has_keys() {
            Arc::new(Keys(name.into()))
        } else if profile.get("sso_session").or(profile.get("sso_start_url")).is_some() {
            let endpoint = self.endpoint("sso", profile);
            let url = endpoint.map(|url| format!("{}/federation/credentials", url.trim_end_matches('/')));
            let sso = SSOCredentialProvider::new().with_profile(name);
            Arc::new(url.into_iter().fold(sso, SSOCredentialProvider::with_endpoint))
        } else if let Some(command) = profile.get("credential_process") {
            Arc::new(ProcessCredentialProvider::new().with_command(command))
        } else {
            return Ok(None);
        }))
    }

    fn role(&self, name: &str, profile: &Profile, arn: String, depth: usize) -> Result<Provider> {
        let wrong = |problem: &str| ErrorKind::Access.error(format!("the profile {name:?} {problem}"));
        let session_name = profile.get("role_session_name").unwrap_or(SESSION_NAME.into());
        if let Some(file) = profile.get("web_identity_token_file") {
            return Ok(self.web_identity(arn, file, session_name, profile));
        } else if profile.get("mfa_serial").is_some() {
            return Err(wrong("needs an MFA code. Pass a boto3.Session as credentials_provider"));
        } else if depth == MOST_ROLES {
            return Err(wrong("is part of a circle of source_profile settings. Mend ~/.aws/config"));
        }
        let source = match (profile.get("source_profile"), profile.get("credential_source").as_deref()) {
            (Some(source), None) => {
                let found = Profile::read(&source, self.environment)?.unwrap_or_default();
                let lacking =
                    format!("has the source_profile {source:?}, which gives no credentials. Check its name");
                self.of_profile(&source, &found, depth + 1)?.ok_or_else(|| wrong(&lacking))?
            }
            (None, Some("Environment")) => Arc::new(reqsign_aws_v4::EnvCredentialProvider::new()),
            (None, Some("EcsContainer" | "Ec2InstanceMetadata")) if !self.options.instance_credentials => {
                return Err(wrong(&format!("takes its credentials from a metadata address. {OPT_IN}")));
            }
            (None, Some("EcsContainer")) => self
                .container()
                .ok_or_else(|| wrong("is for a container. Set AWS_CONTAINER_CREDENTIALS_FULL_URI"))?,
            (None, Some("Ec2InstanceMetadata")) => self.instance()?,
            _ => {
                return Err(wrong(
                    "has a role_arn. Give it either a source_profile or a known credential_source",
                ));
            }
        };
        let parameters = [
            ("RoleArn", Some(arn)),
            ("RoleSessionName", Some(session_name)),
            ("ExternalId", profile.get("external_id")),
            ("DurationSeconds", profile.get("duration_seconds")),
        ];
        let parameters = parameters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        Ok(Arc::new(AssumeRole {
            source,
            endpoint: self.sts(profile),
            region: self.region.into(),
            parameters,
        }))
    }

    fn web_identity(&self, arn: String, file: String, session_name: String, profile: &Profile) -> Provider {
        let identity = AssumeRoleWithWebIdentityCredentialProvider::with_config(arn, file.into())
            .with_role_session_name(session_name)
            .with_sts_endpoint(self.sts(profile));
        Arc::new(identity)
    }

    /// The first that the variables show. One that fails is an error, and never a reason to try the next.
    fn of_machine(&self, profile: &Profile) -> Result<(String, Provider)> {
        let variable = |name| self.environment.get(name);
        Ok(if let Some(file) = variable("AWS_WEB_IDENTITY_TOKEN_FILE") {
            let lacking =
                || ErrorKind::Access.error("AWS_WEB_IDENTITY_TOKEN_FILE is set. Set AWS_ROLE_ARN too");
            let session_name = variable("AWS_ROLE_SESSION_NAME").unwrap_or(SESSION_NAME.into());
            let arn = variable("AWS_ROLE_ARN").ok_or_else(lacking)?;
            ("the web identity".into(), self.web_identity(arn, file, session_name, profile))
        } else if let Some(container) = self.container() {
            ("the container's role".into(), container)
        } else {
            ("the instance's role".into(), self.instance()?)
        })
    }

    fn container(&self) -> Option<Provider> {
        let (variable, container) = (|name| self.environment.get(name), ECSCredentialProvider::new());
        let container = match variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
            Some(path) => container.with_relative_uri(path),
            None => container.with_endpoint(variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")?),
        };
        let file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
        Some(Arc::new(file.into_iter().fold(container, ECSCredentialProvider::with_auth_token_file)))
    }

    fn instance(&self) -> Result<Provider> {
        let mut builder = AmazonS3Builder::new().with_bucket_name("none").with_retry(retries());
        if let Some(endpoint) = self.environment.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
            builder = builder.with_metadata_endpoint(endpoint.trim_end_matches('/'));
        }
        let unusable =
            |_| ErrorKind::Access.error("the instance's role cannot be used. Check the AWS_ variables");
        Ok(Arc::new(Instance(builder.build().map_err(unusable)?.credentials().clone())))
    }
}
