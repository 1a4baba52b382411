//! How to reach an object store.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What is left unset comes from the usual AWS variables and then from `~/.aws`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StorageOptions {
    #[serde(alias = "endpoint")]
    pub endpoint_url: Option<String>,
    #[serde(alias = "region_name")]
    pub region: Option<String>,
    #[serde(alias = "aws_access_key_id")]
    pub key: Option<String>,
    #[serde(alias = "aws_secret_access_key")]
    pub secret: Option<String>,
    #[serde(alias = "aws_session_token", alias = "session_token")]
    pub token: Option<String>,
    /// A profile in `~/.aws`.
    pub profile: Option<String>,
    /// Send requests unsigned.
    pub anon: bool,
    /// With no keys, ask for the role of the machine, container or pod.
    pub instance_credentials: bool,
    /// Seconds that a request may go without a byte. The default is 15.
    pub timeout: Option<f64>,
    /// Seconds to keep retrying a store that has answered before. The default is 30.
    pub retry_for: Option<f64>,
}

/// Leaves the secrets out.
impl fmt::Debug for StorageOptions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = out.debug_struct("StorageOptions");
        fields.field("endpoint_url", &self.endpoint_url).field("region", &self.region).finish_non_exhaustive()
    }
}
