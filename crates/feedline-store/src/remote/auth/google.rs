//! Obtains Google's tokens, from a credentials file or from the machine's own service account.

use feedline_core::{ErrorKind, Result, spelt};
use object_store::gcp::GoogleCloudStorageBuilder;
use reqsign_core::ProvideCredential;
use reqsign_google::StaticCredentialProvider;

use super::source::{Source, Temporary, bearer, from_object_store, retries, unusable};
use crate::options::StorageOptions;
use crate::remote::settings::Environment;

pub(super) fn find(options: &StorageOptions, environment: &Environment) -> Result<Option<Source>> {
    let default_file =
        std::env::home_dir().map(|home| home.join(".config/gcloud/application_default_credentials.json"));
    let default_file =
        default_file.filter(|path| path.is_file()).map(|path| path.to_string_lossy().into_owned());
    let mut builder = GoogleCloudStorageBuilder::new().with_bucket_name("none").with_retry(retries());
    let name = match environment.get("GOOGLE_APPLICATION_CREDENTIALS").or(default_file) {
        Some(file) => {
            let text = std::fs::read_to_string(&file).map_err(|_| unusable(&file))?;
            if let Some(source) = token_exchange(&file, text)? {
                return Ok(Some(source));
            }
            builder = builder.with_application_credentials(&file);
            file
        }
        None if options.instance_credentials => "the machine's service account".into(),
        None => return Ok(None),
    };
    let provider = builder.build().map_err(|_| unusable(&name))?.credentials().clone();
    Ok(Some(Source::new(name, move |_| {
        let provider = provider.clone();
        async move { from_object_store(provider.get_credential().await.map(|token| bearer(&token.bearer))) }
    })))
}

/// The source for a credentials file that exchanges one token for another, which `object_store` cannot do.
///
/// `text` is the content of `file`. Returns `None` for the kinds that `object_store` handles.
pub(super) fn token_exchange(file: &str, text: String) -> Result<Option<Source>> {
    let content: serde_json::Value = serde_json::from_str(&text).map_err(|_| unusable(file))?;
    match (content["type"].as_str(), content["source_credentials"]["type"].as_str()) {
        (Some("external_account"), _) | (Some("impersonated_service_account"), Some("authorized_user")) => {}
        (Some("impersonated_service_account" | "external_account_authorized_user"), _) => {
            let token = spelt("a token", "google-auth's token");
            let remedy = format!("Pass a credentials_provider that gives {token}");
            return Err(
                ErrorKind::Access.at(file, format!("this kind of credentials is not supported. {remedy}"))
            );
        }
        _ => return Ok(None),
    }
    Ok(Some(Source::new(file.into(), move |context| {
        let provider = StaticCredentialProvider::new(text.clone());
        async move {
            let token = provider.provide_credential(&context).await?.and_then(|found| found.token);
            Ok(token.map(|token| Temporary::until(bearer(&token.access_token), token.expires_at)))
        }
    })))
}
