//! How to reach an object store.

use std::fmt;
use std::sync::Arc;

use feedline_core::Result;
use serde::{Deserialize, Serialize};

/// What is left unset comes from the store's usual variables, and for S3 then from `~/.aws`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StorageOptions {
    #[serde(alias = "endpoint")]
    pub endpoint_url: Option<String>,
    #[serde(alias = "region_name")]
    pub region: Option<String>,
    /// For Azure, the account's name.
    #[serde(alias = "aws_access_key_id", alias = "access_key_id", alias = "account_name")]
    pub key: Option<String>,
    #[serde(alias = "aws_secret_access_key", alias = "secret_access_key", alias = "account_key")]
    pub secret: Option<String>,
    /// A session token; for Azure a shared access signature; or else a bearer token.
    #[serde(
        alias = "aws_session_token",
        alias = "session_token",
        alias = "security_token",
        alias = "sas_token"
    )]
    pub token: Option<String>,
    /// Gives the three above, and is asked again every few seconds and whenever they are refused.
    #[serde(skip)]
    pub credentials_provider: Option<CredentialsProvider>,
    /// A profile in `~/.aws`.
    pub profile: Option<String>,
    /// Azure's.
    pub connection_string: Option<String>,
    /// Send requests unsigned.
    pub anon: bool,
    /// With no keys, ask for the role of the machine, container or pod.
    pub instance_credentials: bool,
    /// `path`, `virtual` or `auto`.
    pub addressing_style: Option<String>,
    /// The URL of an HTTP proxy. By default `HTTPS_PROXY` and its kin hold.
    pub proxy: Option<String>,
    /// Whether to check the server's certificate. The default is to.
    pub verify: Option<bool>,
    /// A PEM file of further authorities to trust.
    pub ca_bundle: Option<String>,
    /// Seconds that a request may go without a byte. The default is 15.
    pub timeout: Option<f64>,
    /// Seconds that making a connection may take. The default is 5.
    pub connect_timeout: Option<f64>,
    /// Seconds to keep retrying a store that has answered before. The default is 30.
    pub retry_for: Option<f64>,
    /// Gives up after this many attempts at a request, with longer pauses, as tosfs does.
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

/// Leaves the secrets out, and the endpoint, which may hold a password.
impl fmt::Debug for StorageOptions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("StorageOptions").field("region", &self.region).finish_non_exhaustive()
    }
}

/// As the like-named [`StorageOptions`]. What does not apply is empty.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    pub key: String,
    pub secret: String,
    pub token: String,
}

/// It may block: it is called on a thread of its own.
pub type CredentialsProvider = Arc<dyn Fn() -> Result<Credentials> + Send + Sync>;
