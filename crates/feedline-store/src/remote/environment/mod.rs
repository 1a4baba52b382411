//! Filling the gaps in the options from each vendor's variables, and from `~/.aws`.

pub(super) mod profile;

use std::collections::HashMap;
use std::sync::Arc;

use feedline_core::{ErrorKind, Result};

use crate::location::Scheme;
use crate::options::StorageOptions;

pub(super) use self::profile::Profile;

/// The variables that set a store's endpoint, region, key, secret and token. Spaces separate alternatives.
pub(super) fn variables(scheme: Scheme) -> [&'static str; 5] {
    match scheme {
        Scheme::S3 => [
            "AWS_ENDPOINT_URL AWS_ENDPOINT_URL_S3",
            "AWS_DEFAULT_REGION AWS_REGION",
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
            "AWS_SESSION_TOKEN",
        ],
        Scheme::Tos => {
            ["TOS_ENDPOINT", "TOS_REGION", "TOS_ACCESS_KEY", "TOS_SECRET_KEY", "TOS_SECURITY_TOKEN"]
        }
        Scheme::Obs => {
            ["OBS_ENDPOINT", "OBS_REGION", "OBS_ACCESS_KEY_ID", "OBS_SECRET_ACCESS_KEY", "OBS_SECURITY_TOKEN"]
        }
        Scheme::Gs => ["STORAGE_EMULATOR_HOST", "", "", "", "GOOGLE_OAUTH_ACCESS_TOKEN"],
        Scheme::Az => [
            "AZURE_STORAGE_ENDPOINT",
            "",
            "AZURE_STORAGE_ACCOUNT AZURE_STORAGE_ACCOUNT_NAME",
            "AZURE_STORAGE_KEY AZURE_STORAGE_ACCOUNT_KEY",
            "AZURE_STORAGE_SAS_TOKEN",
        ],
        Scheme::Http | Scheme::Https => [""; 5],
    }
}

/// The variables as they were at one moment, so that a store stays the same one if they change.
#[derive(Clone)]
pub(crate) struct Environment(Arc<HashMap<String, String>>);

impl From<HashMap<String, String>> for Environment {
    fn from(variables: HashMap<String, String>) -> Self {
        Self(Arc::new(variables))
    }
}

impl Environment {
    pub fn now() -> Self {
        let pairs = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self(Arc::new(pairs.filter(|(_, value)| !value.trim().is_empty()).collect()))
    }

    #[cfg(test)]
    pub(super) fn of(pairs: &[(&str, &str)]) -> Self {
        Self(Arc::new(pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()))
    }

    pub(super) fn all(&self) -> HashMap<String, String> {
        HashMap::clone(&self.0)
    }

    /// The last of `names` that is set.
    pub(super) fn get(&self, names: &str) -> Option<String> {
        names.rsplit(' ').find_map(|name| self.0.get(name)).cloned()
    }

    /// Whose rules hold for `scheme`, and `options` with its gaps filled. Keys come as a set or not at all.
    pub(super) fn complete(
        &self,
        scheme: Scheme,
        options: &StorageOptions,
    ) -> Result<(Scheme, StorageOptions)> {
        let mut all = options.clone();
        all.instance_credentials |=
            self.get("FEEDLINE_INSTANCE_CREDENTIALS").is_some_and(|value| value == "1");
        all.ca_bundle = all.ca_bundle.or_else(|| self.get("AWS_CA_BUNDLE"));
        // ModelArts jobs write s3:// and mean OBS.
        let is_obs_set =
            self.get("OBS_ENDPOINT").or(self.get("S3_ENDPOINT").and(self.get("OBS_ACCESS_KEY_ID")));
        let vendor = match scheme {
            Scheme::S3 if is_obs_set.is_some() && !self.means_aws(options) => Scheme::Obs,
            _ => scheme,
        };
        let has_keys = |all: &StorageOptions| match vendor {
            _ if all.credentials_provider.is_some() || all.anon || all.secret.is_some() => true,
            Scheme::Gs | Scheme::Az => all.token.is_some(),
            _ => all.key.is_some(),
        };
        if vendor == Scheme::Az {
            let inherited =
                self.get("AZURE_STORAGE_CONNECTION_STRING").filter(|_| !has_keys(&all) && all.key.is_none());
            all.connection_string.take().or(inherited).inspect(|text| with_connection_string(&mut all, text));
        }
        let [endpoint, region, key, secret, token] = variables(vendor).map(|names| self.get(names));
        let emulator = |host: String| {
            if vendor == Scheme::Gs && !host.contains("://") { format!("http://{host}") } else { host }
        };
        if !has_keys(&all) && all.profile.is_none() {
            (all.key, all.secret, all.token) = (all.key.or(key), secret, all.token.or(token));
        } else if vendor == Scheme::Az {
            all.key = all.key.or(key);
        }

        // Another vendor must not be sent the keys of the default profile.
        all.profile = all.profile.or_else(|| self.get("AWS_PROFILE").filter(|_| vendor == Scheme::S3));
        if vendor == Scheme::S3 || all.profile.is_some() {
            let name = all.profile.clone().unwrap_or("default".into());
            let profile = Profile::read(&name, self)?;
            if profile.is_none() && all.profile.is_some() && !has_keys(&all) {
                return Err(ErrorKind::Access
                    .error(format!("there is no profile {name:?} in ~/.aws. Check its name")));
            }
            let profile = profile.unwrap_or_default();
            all.endpoint_url = all.endpoint_url.or(profile.endpoint("s3"));
            all.region = all.region.or(profile.get("region"));
        }
        // A profile that is named in the options comes before the variables, and any other after them.
        let first = |given: &Option<String>, so_far: Option<String>, variable: Option<String>| match options
            .profile
            .is_some()
            || vendor == Scheme::Az
        {
            true => so_far.or(variable),
            false => given.clone().or(variable).or(so_far),
        };
        all.endpoint_url = first(&options.endpoint_url, all.endpoint_url, endpoint.map(emulator));
        all.region = first(&options.region, all.region, region);
        if vendor == Scheme::Obs && all.endpoint_url.is_none() && all.region.is_none() {
            self.with_moxing_endpoint(&mut all);
        }
        Ok((vendor, all))
    }

    /// The variables by which TensorFlow, and after it ModelArts' MoXing, name an endpoint. Many programs have an
    /// `S3_ENDPOINT` of their own, so it is taken only for OBS, which has no endpoint by default.
    fn with_moxing_endpoint(&self, all: &mut StorageOptions) {
        let Some(host) = self.get("S3_ENDPOINT") else { return };
        let is_off = |name| self.get(name).is_some_and(|value| value.trim() == "0");
        let is_plain = is_off("S3_USE_HTTPS") && !host.contains("://");
        all.endpoint_url = Some(if is_plain { format!("http://{}", host.trim()) } else { host });
        all.verify = all.verify.or(is_off("S3_VERIFY_SSL").then_some(false));
    }

    fn means_aws(&self, options: &StorageOptions) -> bool {
        let [endpoint, _, key, ..] = variables(Scheme::S3);
        let given = options.endpoint_url.is_some()
            || options.profile.is_some()
            || options.key.is_some()
            || options.anon;
        given || [endpoint, key, "AWS_PROFILE"].into_iter().any(|names| self.get(names).is_some())
    }
}

fn with_connection_string(all: &mut StorageOptions, text: &str) {
    let value = |wanted: &str| {
        let mut pairs = text.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.to_owned())
    };
    let protocol = value("DefaultEndpointsProtocol").unwrap_or("https".into());
    let usual = value("AccountName")
        .zip(value("EndpointSuffix"))
        .map(|(account, suffix)| format!("{protocol}://{account}.blob.{suffix}"));
    all.endpoint_url = all.endpoint_url.take().or(value("BlobEndpoint")).or(usual);
    [all.key, all.secret, all.token] = ["AccountName", "AccountKey", "SharedAccessSignature"].map(value);
}
