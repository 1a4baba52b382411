//! Obtains Azure's tokens, for a service principal, a workload identity or a managed identity.

use std::time::Duration;

use feedline_core::Result;
use object_store::azure::{AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder};
use reqsign_core::{Context, Error};
use reqwest::Url;

use super::source::{Obtained, Source, Temporary, bearer, from_object_store, retries, unusable};
use crate::options::{Credentials, StorageOptions};
use crate::remote::settings::Environment;

const SETTINGS: [(&str, Key); 6] = [
    ("AZURE_CLIENT_ID", Key::ClientId),
    ("AZURE_CLIENT_SECRET", Key::ClientSecret),
    ("AZURE_TENANT_ID", Key::AuthorityId),
    ("AZURE_AUTHORITY_HOST", Key::AuthorityHost),
    ("AZURE_FEDERATED_TOKEN_FILE", Key::FederatedTokenFile),
    ("IDENTITY_ENDPOINT", Key::MsiEndpoint),
];
const SOURCE_NAME: &str = "the identity in the AZURE_ variables";
const RESOURCE: &str = "https://storage.azure.com";

pub(super) fn find(options: &StorageOptions, environment: &Environment) -> Result<Option<Source>> {
    let is_set = |name| environment.get(name).is_some();
    let kind = match (is_set("AZURE_CLIENT_ID") && is_set("AZURE_TENANT_ID"), options.instance_credentials) {
        (true, _) if is_set("AZURE_CLIENT_SECRET") => "client_secret",
        (true, _) if is_set("AZURE_FEDERATED_TOKEN_FILE") => "workload_identity",
        (_, true) if is_set("MSI_ENDPOINT") && !is_set("IDENTITY_ENDPOINT") => {
            return Ok(Some(Source::new("MSI_ENDPOINT".into(), ask_msi_endpoint)));
        }
        (_, true) => "managed_identity",
        _ => return Ok(None),
    };
    let set = SETTINGS.into_iter().filter_map(|(name, key)| Some((key, environment.get(name)?)));
    let builder = MicrosoftAzureBuilder::new().with_account("none").with_container_name("none");
    let builder = builder.with_credential_type(kind).with_allow_http(true).with_retry(retries());
    let built = set.fold(builder, |builder, (key, value)| builder.with_config(key, value)).build();
    let provider = built.map_err(|_| unusable(SOURCE_NAME))?.credentials().clone();
    Ok(Some(Source::new(SOURCE_NAME.into(), move |_| {
        let provider = provider.clone();
        async move {
            from_object_store(provider.get_credential().await.map(|token| match &*token {
                AzureCredential::BearerToken(token) => bearer(token),
                _ => Credentials::default(),
            }))
        }
    })))
}

/// Gets the managed identity's token in Azure Machine Learning, which sets `MSI_SECRET`, or in Cloud Shell.
///
/// Neither `object_store` nor `reqsign` speaks these two protocols.
async fn ask_msi_endpoint(context: Context) -> Obtained {
    let endpoint = context.env_var("MSI_ENDPOINT").and_then(|text| Url::parse(&text).ok());
    let mut url = endpoint.ok_or_else(|| Error::config_invalid("it is not a URL"))?;
    let request = match context.env_var("MSI_SECRET") {
        Some(secret) => {
            let client = context.env_var("AZURE_CLIENT_ID").or(context.env_var("DEFAULT_IDENTITY_CLIENT_ID"));
            url.query_pairs_mut()
                .extend_pairs([("api-version", "2017-09-01"), ("resource", RESOURCE)])
                .extend_pairs(client.map(|id| ("clientid", id)));
            http::Request::get(url.as_str()).header("secret", secret).body(Default::default())
        }
        None => http::Request::post(url.as_str())
            .header("metadata", "true")
            .header("content-type", "application/x-www-form-urlencoded")
            .body(format!("resource={RESOURCE}").into()),
    };
    let response =
        context.http_send(request.map_err(|_| Error::config_invalid("MSI_SECRET is not valid"))?).await?;
    if !response.status().is_success() {
        return Err(Error::permission_denied(format!("it answered {}", response.status())));
    }
    let content: serde_json::Value = serde_json::from_slice(response.body()).unwrap_or_default();
    // The two services write the expiry differently. Both cache their token, so it is simply fetched every minute.
    Ok(content["access_token"]
        .as_str()
        .map(|token| Temporary::lasting(bearer(token), Duration::from_secs(60))))
}
