//! Calls STS's `AssumeRole`, posted as a form as the AWS tools do.
//!
//! `reqsign`'s own provider sends a GET, which MinIO refuses, and hides why its source gave no credentials.

use std::sync::Arc;

use reqsign_aws_v4::{Credential, RequestSigner};
use reqsign_core::{Context, Error, ProvideCredential, ProvideCredentialDyn, Result, SignRequest};
use serde::Deserialize;

use crate::redact::redact;

/// Any source of AWS credentials.
pub(super) type Provider = Arc<dyn ProvideCredentialDyn<Credential = Credential>>;

#[derive(Debug)]
pub(super) struct AssumeRole {
    /// Supplies the credentials that sign the request.
    pub source: Provider,
    pub endpoint: String,
    pub region: String,
    /// The request's parameters, such as `RoleArn`.
    pub parameters: Vec<(&'static str, String)>,
}

#[derive(Deserialize)]
struct AssumeRoleResponse {
    #[serde(rename = "AssumeRoleResult")]
    result: Granted,
}

#[derive(Deserialize)]
struct Granted {
    #[serde(rename = "Credentials")]
    keys: Keys,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Keys {
    access_key_id: String,
    secret_access_key: String,
    session_token: String,
    expiration: String,
}

impl ProvideCredential for AssumeRole {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let Some(source) = self.source.provide_credential(context).await? else { return Ok(None) };
        let form = form_urlencoded::Serializer::new(String::from("Action=AssumeRole&Version=2011-06-15"))
            .extend_pairs(&self.parameters)
            .finish();
        let hash = reqsign_core::hash::hex_sha256(context.crypto_provider()?, form.as_bytes())?;
        let request = http::Request::post(format!("{}/", self.endpoint.trim_end_matches('/')))
            .header("content-type", "application/x-www-form-urlencoded")
            .header("x-amz-content-sha256", hash)
            .body(());
        let mut head =
            request.map_err(|_| Error::config_invalid("STS's endpoint is not a URL"))?.into_parts().0;
        RequestSigner::new("sts", &self.region).sign_request(context, &mut head, Some(&source), None).await?;
        let response = context.http_send_as_string(http::Request::from_parts(head, form.into())).await?;
        if !response.status().is_success() {
            let keys = [&source.secret_access_key[..], source.session_token.as_deref().unwrap_or_default()];
            let refusal =
                response.body().split_once("<Error>").map_or(&response.body()[..], |(_, error)| error);
            let refusal = redact(refusal, &keys);
            return Err(Error::permission_denied(format!("STS answered {}: {refusal}", response.status())));
        }
        // The library's message could quote a key.
        let AssumeRoleResponse { result: Granted { keys } } = quick_xml::de::from_str(response.body())
            .map_err(|_| Error::unexpected("STS's answer holds no keys"))?;
        Ok(Some(Credential {
            expires_in: Some(keys.expiration.parse()?),
            access_key_id: keys.access_key_id,
            secret_access_key: keys.secret_access_key,
            session_token: Some(keys.session_token),
        }))
    }
}
