//! Finds the Hugging Face Hub's endpoint and token where `huggingface_hub` keeps them.

use std::io::ErrorKind::NotFound;
use std::path::PathBuf;

use feedline_core::{Error, Result};

use super::environment::Environment;
use super::variables::Variables;
use crate::location::Scheme;
use crate::options::StorageOptions;

/// Returns the `given` options with the Hub's endpoint and token. With no token, they are anonymous.
pub(super) fn complete(given: &StorageOptions, environment: &Environment) -> Result<StorageOptions> {
    let (mut all, variables) = (given.clone(), Variables::of(Scheme::Hf));
    // One set of options serves both sides of a copy. A bucket's session token must not go to the Hub, nor the Hub's
    // token to a bucket's endpoint.
    let bucket_keys = [all.key.take(), all.secret.take(), all.profile.take(), all.connection_string.take()];
    if all.credentials_provider.take().is_some() || bucket_keys.iter().any(Option::is_some) {
        (all.endpoint_url, all.token) = (None, None);
    }
    all.endpoint_url = all.endpoint_url.or(environment.first_of(variables.endpoint));
    all.token = all.token.or(environment.first_of(variables.token));
    if all.token.is_none() && !all.anon {
        all.token = saved_token(environment)?;
    }
    all.anon |= all.token.is_none();
    all.ca_bundle = all.ca_bundle.or(environment.get("AWS_CA_BUNDLE"));
    Ok(all)
}

/// Reads the token that `hf auth login` saved.
fn saved_token(environment: &Environment) -> Result<Option<String>> {
    let within = |name, path: &str| Some(PathBuf::from(environment.get(name)?).join(path));
    let path = (environment.get("HF_TOKEN_PATH").map(PathBuf::from))
        .or_else(|| within("HF_HOME", "token"))
        .or_else(|| within("XDG_CACHE_HOME", "huggingface/token"))
        .or_else(|| within("HOME", ".cache/huggingface/token"));
    let Some(path) = path else { return Ok(None) };
    let in_home = path.strip_prefix("~").ok().and_then(|rest| within("HOME", rest.to_str()?));
    match std::fs::read_to_string(in_home.as_ref().unwrap_or(&path)) {
        Ok(text) => Ok(Some(text).filter(|text| !text.trim().is_empty())),
        Err(error) if error.kind() == NotFound => Ok(None),
        Err(error) => Err(Error::io(format!("the token file {}", path.display()), &error)),
    }
}
