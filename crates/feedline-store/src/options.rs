//! The settings and credentials with which an object store is reached.

use std::fmt;
use std::sync::Arc;

use feedline_core::{Result, spelt};
use serde::{Deserialize, Serialize};

/// Displays as the name by which the caller's language knows [`StorageOptions`], for use in messages.
pub(crate) const OPTIONS: OptionsName = OptionsName;

pub(crate) struct OptionsName;

impl fmt::Display for OptionsName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(spelt("`StorageOptions`", "storage_options"))
    }
}

/// The advice to switch the option `name` on, in the caller's language.
pub(crate) fn switched_on(name: &str) -> String {
    spelt(format!("`{name}: true`"), format!("\"{name}\": True"))
}

/// How to reach an object store.
///
/// Unset options come from the store's usual environment variables, and for S3 then from `~/.aws`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StorageOptions {
    #[serde(alias = "endpoint")]
    pub endpoint_url: Option<String>,
    #[serde(alias = "region_name")]
    pub region: Option<String>,
    /// The access key, or for Azure the account's name.
    #[serde(alias = "aws_access_key_id", alias = "access_key_id", alias = "account_name")]
    pub key: Option<String>,
    /// The secret key, or for Azure the account's key.
    #[serde(alias = "aws_secret_access_key", alias = "secret_access_key", alias = "account_key")]
    pub secret: Option<String>,
    /// A session token. For Google and the Hugging Face Hub it is a bearer token, and for Azure that or a shared access signature.
    #[serde(
        alias = "aws_session_token",
        alias = "session_token",
        alias = "security_token",
        alias = "sas_token"
    )]
    pub token: Option<String>,
    /// A callback that supplies the key, secret and token. It is called again every few seconds, and whenever the store
    /// refuses them.
    #[serde(skip)]
    pub credentials_provider: Option<CredentialsProvider>,
    /// A profile in `~/.aws`.
    pub profile: Option<String>,
    /// An Azure connection string.
    pub connection_string: Option<String>,
    /// Send requests unsigned.
    pub anon: bool,
    /// If no keys are given, use the cloud role of the machine, container or pod.
    pub instance_credentials: bool,
    /// `path`, `virtual` or `auto`.
    pub addressing_style: Option<String>,
    /// The URL of an HTTP proxy. By default `HTTPS_PROXY` and the related variables apply.
    pub proxy: Option<String>,
    /// Whether to verify the server's certificate. The default is true.
    pub verify: Option<bool>,
    /// A PEM file of additional certificate authorities to trust.
    pub ca_bundle: Option<String>,
    /// Seconds that a request may go without a byte. The default is 15.
    pub timeout: Option<f64>,
    /// Seconds that making a connection may take. The default is 5.
    pub connect_timeout: Option<f64>,
    /// Seconds to keep retrying a store that has answered before. The default is 30.
    pub retry_for: Option<f64>,
    /// Give up after this many attempts at a request. The pauses between them are then longer, as in tosfs.
    pub max_attempts: Option<u32>,
    /// Bytes in each of an upload's first 5,000 parts. The default is 8 MiB.
    pub part_size: Option<u64>,
    /// Send an MD5 with every upload, for the store to check.
    pub checksums: bool,
    /// Accept the charges of a requester-pays bucket.
    pub requester_pays: bool,
    /// The Google project that pays for a requester-pays bucket.
    pub billing_project: Option<String>,
}

/// Omits the secrets, and also the endpoint, which may contain a password.
impl fmt::Debug for StorageOptions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("StorageOptions").field("region", &self.region).finish_non_exhaustive()
    }
}

/// A key, secret and token, with the same meanings as in [`StorageOptions`]. Unused ones are empty.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    pub key: String,
    pub secret: String,
    pub token: String,
}

/// A callback that returns current credentials. It runs on a thread of its own, so it may block.
pub type CredentialsProvider = Arc<dyn Fn() -> Result<Credentials> + Send + Sync>;
