//! Tokens that `object_store` obtains and renews: for service accounts, and for the machine's own role.
//!
//! With no keys its builders would ask the instance metadata address, so they are used only on request.

use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Aws, AwsCredentialProvider};
use object_store::azure::{
    AzureConfigKey as Azure, AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder,
};
use object_store::gcp::{GcpCredentialProvider, GoogleCloudStorageBuilder};

use super::environment::Environment;
use crate::{Credentials, ErrorKind, Result, Scheme, StorageOptions, printable};

pub(super) enum Role {
    Aws(AwsCredentialProvider),
    Google(GcpCredentialProvider),
    Azure(AzureCredentialProvider),
}

const AWS_SETTINGS: [(&str, Aws); 7] = [
    ("AWS_WEB_IDENTITY_TOKEN_FILE", Aws::WebIdentityTokenFile),
    ("AWS_ROLE_ARN", Aws::RoleArn),
    ("AWS_ROLE_SESSION_NAME", Aws::RoleSessionName),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", Aws::ContainerCredentialsRelativeUri),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", Aws::ContainerCredentialsFullUri),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", Aws::ContainerAuthorizationTokenFile),
    ("AWS_EC2_METADATA_SERVICE_ENDPOINT", Aws::MetadataEndpoint),
];
const AZURE_SETTINGS: [(&str, Azure); 6] = [
    ("AZURE_CLIENT_ID", Azure::ClientId),
    ("AZURE_CLIENT_SECRET", Azure::ClientSecret),
    ("AZURE_TENANT_ID", Azure::AuthorityId),
    ("AZURE_AUTHORITY_HOST", Azure::AuthorityHost),
    ("AZURE_FEDERATED_TOKEN_FILE", Azure::FederatedTokenFile),
    ("IDENTITY_ENDPOINT", Azure::MsiEndpoint),
];

impl Role {
    pub fn find(
        vendor: Scheme,
        options: &StorageOptions,
        region: &str,
        environment: &Environment,
    ) -> Result<Option<Self>> {
        let retry = RetryConfig { max_retries: 3, ..RetryConfig::default() };
        let is_set = |names| environment.get(names).is_some();
        // The library's own message could quote the file.
        let unusable =
            |what: &str| ErrorKind::Access.error(format!("{what} cannot be used as credentials. Check it"));
        Ok(Some(match vendor {
            Scheme::S3 if options.instance_credentials => {
                let set =
                    AWS_SETTINGS.into_iter().filter_map(|(name, key)| Some((key, environment.get(name)?)));
                let builder =
                    AmazonS3Builder::new().with_bucket_name("none").with_region(region).with_retry(retry);
                let built = set
                    .fold(builder, |builder, (key, value)| {
                        builder.with_config(key, value.trim_end_matches('/'))
                    })
                    .build();
                Self::Aws(
                    built.map_err(|_| unusable("the role in the AWS_ variables"))?.credentials().clone(),
                )
            }
            Scheme::Gs => {
                let usual = std::env::home_dir()
                    .map(|home| home.join(".config/gcloud/application_default_credentials.json"));
                let usual =
                    usual.filter(|path| path.is_file()).map(|path| path.to_string_lossy().into_owned());
                let mut builder = GoogleCloudStorageBuilder::new().with_bucket_name("none").with_retry(retry);
                let file = environment.get("GOOGLE_APPLICATION_CREDENTIALS").or(usual);
                match &file {
                    Some(file) => builder = builder.with_application_credentials(file),
                    None if options.instance_credentials => {}
                    None => return Ok(None),
                }
                Self::Google(
                    builder
                        .build()
                        .map_err(|_| unusable(file.as_deref().unwrap_or("the role")))?
                        .credentials()
                        .clone(),
                )
            }
            Scheme::Az => {
                let kind = match (
                    is_set("AZURE_CLIENT_ID") && is_set("AZURE_TENANT_ID"),
                    options.instance_credentials,
                ) {
                    (true, _) if is_set("AZURE_CLIENT_SECRET") => "client_secret",
                    (true, _) if is_set("AZURE_FEDERATED_TOKEN_FILE") => "workload_identity",
                    (_, true) => "managed_identity",
                    _ => return Ok(None),
                };
                let set =
                    AZURE_SETTINGS.into_iter().filter_map(|(name, key)| Some((key, environment.get(name)?)));
                let builder = MicrosoftAzureBuilder::new().with_account("none").with_container_name("none");
                let builder = builder.with_credential_type(kind).with_allow_http(true).with_retry(retry);
                let built =
                    set.fold(builder, |builder, (key, value)| builder.with_config(key, value)).build();
                Self::Azure(
                    built
                        .map_err(|_| unusable("the identity in the AZURE_ variables"))?
                        .credentials()
                        .clone(),
                )
            }
            _ => return Ok(None),
        }))
    }

    pub async fn credentials(&self) -> Result<Credentials> {
        let bearer = |token: &str| Credentials { token: token.into(), ..Credentials::default() };
        let found = match self {
            Self::Aws(role) => role.get_credential().await.map(|keys| Credentials {
                key: keys.key_id.clone(),
                secret: keys.secret_key.clone(),
                token: keys.token.clone().unwrap_or_default(),
            }),
            Self::Google(role) => role.get_credential().await.map(|token| bearer(&token.bearer)),
            Self::Azure(role) => role.get_credential().await.map(|token| match &*token {
                AzureCredential::BearerToken(token) => bearer(token),
                _ => Credentials::default(),
            }),
        };
        found.map_err(|error| {
            // The library quotes its request, whose query may hold an identity's token.
            let text = error.to_string();
            let words: Vec<_> = text.split_whitespace().take(40).map(crate::without_secrets).collect();
            ErrorKind::Access.error(format!(
                "no token could be had ({}). Check the role or the account",
                printable(words.join(" "))
            ))
        })
    }
}
