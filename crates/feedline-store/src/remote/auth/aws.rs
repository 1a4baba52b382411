//! Finds AWS credentials when no keys are given: from a profile, a pod, a container or the instance.

use std::sync::Arc;
use std::time::Duration;

use feedline_core::{ErrorKind, Result, spelt};
use object_store::aws::{AmazonS3Builder, AwsCredentialProvider};
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, ECSCredentialProvider,
    ProcessCredentialProvider, SSOCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential};

use super::assume_role::{AssumeRole, Provider};
use super::source::{Source, Temporary, opt_in_advice, retries};
use crate::location::Scheme;
use crate::options::{Credentials, StorageOptions};
use crate::remote::settings::{Environment, Profile};

const SESSION_NAME: &str = "feedline";
/// Bounds a chain of `source_profile` settings, which may be circular.
const MAX_CHAINED_ROLES: usize = 8;

/// The keys of the profile with this name. They are read from its file on every request for them.
#[derive(Debug)]
struct ProfileKeys(String);

/// The instance's role, which `object_store` obtains.
#[derive(Debug)]
struct InstanceRole(AwsCredentialProvider);

fn without_expiry(Credentials { key, secret, token }: Credentials) -> Credential {
    let session_token = Some(token).filter(|token| !token.is_empty());
    Credential { access_key_id: key, secret_access_key: secret, session_token, expires_in: None }
}

impl ProvideCredential for ProfileKeys {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> reqsign_core::Result<Option<Credential>> {
        let profile = Profile::read(&self.0, &Environment::from(context.env_vars()));
        let profile = profile.map_err(|error| reqsign_core::Error::config_invalid(error.to_string()))?;
        Ok(profile.map(|profile| without_expiry(profile.keys())))
    }
}

impl ProvideCredential for InstanceRole {
    type Credential = Credential;

    async fn provide_credential(&self, _: &Context) -> reqsign_core::Result<Option<Credential>> {
        let found = self.0.get_credential().await;
        let keys = found.map_err(|error| reqsign_core::Error::unexpected(error.to_string()))?;
        let token = keys.token.clone().unwrap_or_default();
        Ok(Some(without_expiry(Credentials {
            key: keys.key_id.clone(),
            secret: keys.secret_key.clone(),
            token,
        })))
    }
}

pub(super) struct Finder<'a> {
    pub options: &'a StorageOptions,
    pub region: &'a str,
    pub environment: &'a Environment,
}

impl Finder<'_> {
    /// Chooses the source. Only S3 uses the default profile, whose keys must not be sent to another vendor.
    pub fn find(&self, vendor: Scheme) -> Result<Option<Source>> {
        let name = self.options.profile.as_deref().or((vendor == Scheme::S3).then_some("default"));
        let Some(name) = name else { return Ok(None) };
        let profile = Profile::read(name, self.environment)?.unwrap_or_default();
        let (description, provider) = match self.profile_provider(name, &profile, 0)? {
            Some(provider) => (format!("the profile {name:?}"), provider),
            None if vendor == Scheme::S3 && self.options.instance_credentials => {
                self.machine_provider(&profile)?
            }
            None => return Ok(None),
        };
        // Keys without an expiry are fetched again every few seconds. A command is too slow for that, so its keys last
        // an hour.
        let is_command = profile.get("credential_process").is_some() && !profile.has_keys();
        Ok(Some(Source::new(description, move |context| {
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

    /// The endpoint that is configured for `service`. A general endpoint on AWS itself can only be S3's, and is
    /// ignored.
    fn endpoint(&self, service: &str, profile: &Profile) -> Option<String> {
        let is_general = |url: &String| !url.contains(".amazonaws.com");
        (self.environment.get(&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase())))
            .or_else(|| self.environment.get("AWS_ENDPOINT_URL").filter(is_general))
            .or_else(|| profile.get(&format!("{service}.endpoint_url")))
            .or_else(|| profile.get("endpoint_url").filter(is_general))
    }

    fn sts_endpoint(&self, profile: &Profile) -> String {
        let ending = if self.region.starts_with("cn-") { ".cn" } else { "" };
        self.endpoint("sts", profile).unwrap_or(format!("https://sts.{}.amazonaws.com{ending}", self.region))
    }

    /// The provider that `profile` configures, if any. `depth` counts the `source_profile` settings that led to it.
    fn profile_provider(&self, name: &str, profile: &Profile, depth: usize) -> Result<Option<Provider>> {
        // As in the AWS tools, the chosen profile's role overrides its keys, while a source profile's keys override its
        // role.
        let role = profile.get("role_arn").filter(|_| depth == 0 || !profile.has_keys());
        Ok(Some(if let Some(arn) = role {
            self.role(name, profile, arn, depth)?
        } else if profile.has_keys() {
            Arc::new(ProfileKeys(name.into()))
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
            let provider = spelt("a callback", "a boto3.Session");
            return Err(wrong(&format!("needs an MFA code. Pass {provider} as credentials_provider")));
        } else if depth == MAX_CHAINED_ROLES {
            return Err(wrong("is part of a circle of source_profile settings. Mend ~/.aws/config"));
        }
        let source = match (profile.get("source_profile"), profile.get("credential_source").as_deref()) {
            (Some(source), None) => {
                let found = Profile::read(&source, self.environment)?.unwrap_or_default();
                let missing =
                    format!("has the source_profile {source:?}, which gives no credentials. Check its name");
                self.profile_provider(&source, &found, depth + 1)?.ok_or_else(|| wrong(&missing))?
            }
            (None, Some("Environment")) => Arc::new(reqsign_aws_v4::EnvCredentialProvider::new()),
            (None, Some("EcsContainer" | "Ec2InstanceMetadata")) if !self.options.instance_credentials => {
                return Err(wrong(&format!(
                    "takes its credentials from a metadata address. {}",
                    opt_in_advice()
                )));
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
            endpoint: self.sts_endpoint(profile),
            region: self.region.into(),
            parameters,
        }))
    }

    fn web_identity(&self, arn: String, file: String, session_name: String, profile: &Profile) -> Provider {
        let identity = AssumeRoleWithWebIdentityCredentialProvider::with_config(arn, file.into())
            .with_role_session_name(session_name)
            .with_sts_endpoint(self.sts_endpoint(profile));
        Arc::new(identity)
    }

    /// The machine's own source and its description: a web identity, else the container's role, else the instance's.
    ///
    /// The variables decide. A source that fails is an error, and never a reason to try the next.
    fn machine_provider(&self, profile: &Profile) -> Result<(String, Provider)> {
        let variable = |name| self.environment.get(name);
        Ok(if let Some(file) = variable("AWS_WEB_IDENTITY_TOKEN_FILE") {
            let missing =
                || ErrorKind::Access.error("AWS_WEB_IDENTITY_TOKEN_FILE is set. Set AWS_ROLE_ARN too");
            let session_name = variable("AWS_ROLE_SESSION_NAME").unwrap_or(SESSION_NAME.into());
            let arn = variable("AWS_ROLE_ARN").ok_or_else(missing)?;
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
        Ok(Arc::new(InstanceRole(builder.build().map_err(unusable)?.credentials().clone())))
    }
}
