//! Google's tokens: from a file of credentials, or from the machine's own service account.

use feedline_core::{ErrorKind, Result};
use object_store::gcp::GoogleCloudStorageBuilder;
use reqsign_core::ProvideCredential;
use reqsign_google::StaticCredentialProvider;

use super::{Source, Temporary, bearer, from_library, retries, unusable};
use crate::options::StorageOptions;
use crate::remote::environment::Environment;

pub(super) fn find(options: &StorageOptions, environment: &Environment) -> Result<Option<Source>> {
    let usual =
        std::env::home_dir().map(|home| home.join(".config/gcloud/application_default_credentials.json"));
    let usual = usual.filter(|path| path.is_file()).map(|path| path.to_string_lossy().into_owned());
    let mut builder = GoogleCloudStorageBuilder::new().with_bucket_name("none").with_retry(retries());
    let what = match environment.get("GOOGLE_APPLICATION_CREDENTIALS").or(usual) {
        Some(file) => {
            let text = std::fs::read_to_string(&file).map_err(|_| unusable(&file))?;
            if let Some(source) = exchanged(&file, text)? {
                return Ok(Some(source));
            }
            builder = builder.with_application_credentials(&file);
            file
        }
        None if options.instance_credentials => "the machine's service account".into(),
        None => return Ok(None),
    };
    let provider = builder.build().map_err(|_| unusable(&what))?.credentials().clone();
    Ok(Some(Source::new(what, move |_| {
        let provider = provider.clone();
        async move { from_library(provider.get_credential().await.map(|token| bearer(&token.bearer))) }
    })))
}

/// The kinds that exchange one token for another, which `object_store` lacks. `text` is the content of `file`.
pub(super) fn exchanged(file: &str, text: String) -> Result<Option<Source>> {
    let content: serde_json::Value = serde_json::from_str(&text).map_err(|_| unusable(file))?;
    match (content["type"].as_str(), content["source_credentials"]["type"].as_str()) {
        (Some("external_account"), _) | (Some("impersonated_service_account"), Some("authorized_user")) => {}
        (Some("impersonated_service_account" | "external_account_authorized_user"), _) => {
            let remedy = "Pass a credentials_provider that gives google-auth's token";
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
