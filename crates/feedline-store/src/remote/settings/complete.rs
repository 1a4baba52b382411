//! Fills the gaps in the storage options from each vendor's variables and from `~/.aws`.

use feedline_core::{ErrorKind, Result};

use super::environment::Environment;
use super::hub;
use super::profile::Profile;
use super::variables::Variables;
use crate::location::Scheme;
use crate::options::StorageOptions;

/// Returns the vendor that `scheme` stands for, and the `given` options with their gaps filled.
///
/// A secret and its key always come from the same place.
pub(crate) fn complete(
    scheme: Scheme,
    given: &StorageOptions,
    environment: &Environment,
) -> Result<(Scheme, StorageOptions)> {
    if scheme == Scheme::Hf {
        return Ok((scheme, hub::complete(given, environment)?));
    }
    let vendor = if scheme == Scheme::S3 && s3_means_obs(given, environment) { Scheme::Obs } else { scheme };
    let variables = Variables::of(vendor);
    let has_credentials =
        |all: &StorageOptions| all.credentials_provider.is_some() || all.anon || has_keys(vendor, all);

    let mut all = given.clone();
    all.instance_credentials |= environment.get("FEEDLINE_INSTANCE_CREDENTIALS").as_deref() == Some("1");
    all.ca_bundle = all.ca_bundle.or_else(|| environment.get("AWS_CA_BUNDLE"));
    if vendor == Scheme::Az {
        let names_no_account = !has_credentials(&all) && all.key.is_none();
        let inherited = environment.get("AZURE_STORAGE_CONNECTION_STRING").filter(|_| names_no_account);
        if let Some(text) = all.connection_string.take().or(inherited) {
            apply_connection_string(&mut all, &text);
        }
    }
    if !has_credentials(&all) && all.profile.is_none() {
        all.key = all.key.or(environment.first_of(variables.key));
        all.secret = environment.first_of(variables.secret);
        all.token = all.token.or(environment.first_of(variables.token));
    } else if vendor == Scheme::Az {
        // Azure's key is the account's name, which any kind of credentials needs.
        all.key = all.key.or(environment.first_of(variables.key));
    }

    // Another vendor must not be sent the keys of the default profile.
    all.profile = all.profile.or_else(|| environment.get("AWS_PROFILE").filter(|_| vendor == Scheme::S3));
    if vendor == Scheme::S3 || all.profile.is_some() {
        let name = all.profile.clone().unwrap_or("default".into());
        let profile = Profile::read(&name, environment)?;
        if profile.is_none() && all.profile.is_some() && !has_credentials(&all) {
            return Err(
                ErrorKind::Access.error(format!("there is no profile {name:?} in ~/.aws. Check its name"))
            );
        }
        let profile = profile.unwrap_or_default();
        all.endpoint_url = all.endpoint_url.or(profile.endpoint("s3"));
        all.region = all.region.or(profile.get("region"));
    }

    // A connection string, or a profile that the options name, overrides the variables. Any other profile yields.
    let variables_yield = given.profile.is_some() || vendor == Scheme::Az;
    let choose = |given: &Option<String>, so_far: Option<String>, variable: Option<String>| {
        if variables_yield { so_far.or(variable) } else { given.clone().or(variable).or(so_far) }
    };
    // Google's emulator is named by its host alone.
    let endpoint = environment.first_of(variables.endpoint).map(|host| {
        if vendor == Scheme::Gs && !host.contains("://") { format!("http://{host}") } else { host }
    });
    all.endpoint_url = choose(&given.endpoint_url, all.endpoint_url, endpoint);
    all.region = choose(&given.region, all.region, environment.first_of(variables.region));
    if vendor == Scheme::Obs && all.endpoint_url.is_none() && all.region.is_none() {
        apply_moxing_endpoint(&mut all, environment);
    }
    Ok((vendor, all))
}

/// Whether `options` hold any part of `vendor`'s fixed credentials.
pub(crate) fn has_keys(vendor: Scheme, options: &StorageOptions) -> bool {
    let other_part =
        if matches!(vendor, Scheme::Gs | Scheme::Az | Scheme::Hf) { &options.token } else { &options.key };
    options.secret.is_some() || other_part.is_some()
}

/// Whether OBS is configured and AWS is not, as in ModelArts jobs, which write `s3://` for OBS.
fn s3_means_obs(given: &StorageOptions, environment: &Environment) -> bool {
    let is_set = |name: &str| environment.get(name).is_some();
    let has_obs = is_set("OBS_ENDPOINT") || (is_set("S3_ENDPOINT") && is_set("OBS_ACCESS_KEY_ID"));
    let aws = Variables::of(Scheme::S3);
    let has_aws = environment.first_of(&[aws.endpoint, aws.key, &["AWS_PROFILE"]].concat()).is_some();
    let has_options =
        given.endpoint_url.is_some() || given.profile.is_some() || given.key.is_some() || given.anon;
    has_obs && !has_aws && !has_options
}

/// Applies the variables by which TensorFlow and ModelArts' MoXing name an endpoint.
///
/// Many programs have an `S3_ENDPOINT` of their own, so it is used only for OBS, which has no default endpoint.
fn apply_moxing_endpoint(all: &mut StorageOptions, environment: &Environment) {
    let Some(host) = environment.get("S3_ENDPOINT") else { return };
    let is_off = |name| environment.get(name).is_some_and(|value| value.trim() == "0");
    let is_plain = is_off("S3_USE_HTTPS") && !host.contains("://");
    all.endpoint_url = Some(if is_plain { format!("http://{}", host.trim()) } else { host });
    all.verify = all.verify.or(is_off("S3_VERIFY_SSL").then_some(false));
}

/// Takes the endpoint and the credentials from an Azure connection string.
fn apply_connection_string(all: &mut StorageOptions, text: &str) {
    let value = |wanted: &str| {
        let mut pairs = text.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.to_owned())
    };
    let protocol = value("DefaultEndpointsProtocol").unwrap_or("https".into());
    let by_suffix = value("AccountName")
        .zip(value("EndpointSuffix"))
        .map(|(account, suffix)| format!("{protocol}://{account}.blob.{suffix}"));
    all.endpoint_url = all.endpoint_url.take().or(value("BlobEndpoint")).or(by_suffix);
    [all.key, all.secret, all.token] = ["AccountName", "AccountKey", "SharedAccessSignature"].map(value);
}
