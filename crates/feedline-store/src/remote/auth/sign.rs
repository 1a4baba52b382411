//! Signs a request in the way that its vendor and its kind of credentials call for.

use feedline_core::{ErrorKind, Result};
use http::HeaderValue;
use http::header::AUTHORIZATION;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential, split_sas};
use object_store::client::HttpRequest;

use crate::location::Scheme;
use crate::options::Credentials;
use crate::remote::route::Route;

/// Signs `request`. `digest` is the body's SHA-256; without one, the body is unsigned and TLS protects it.
pub(crate) fn sign(
    Credentials { key, secret, token }: &Credentials,
    route: &Route,
    request: &mut HttpRequest,
    has_body: bool,
    digest: Option<&[u8]>,
) -> Result<()> {
    let invalid = |what: &str| ErrorKind::Access.error(format!("the {what} is not valid. Copy it again"));
    if route.vendor == Scheme::Az {
        let credential = if !secret.is_empty() {
            AzureCredential::AccessKey(AzureAccessKey::try_new(secret).map_err(|_| invalid("account key"))?)
        } else if token.contains("sig=") {
            AzureCredential::SASToken(split_sas(token).map_err(|_| invalid("SAS token"))?)
        } else {
            AzureCredential::BearerToken(token.clone())
        };
        AzureAuthorizer::new(&credential, key).try_authorize(request).map_err(|_| invalid("account key"))
    } else if secret.is_empty() {
        let bearer = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| invalid("token"))?;
        request.headers_mut().insert(AUTHORIZATION, bearer);
        Ok(())
    } else {
        let token = Some(token.clone()).filter(|token| !token.is_empty());
        let credential = AwsCredential { key_id: key.clone(), secret_key: secret.clone(), token };
        let signer = AwsAuthorizer::new(&credential, "s3", &route.region)
            .with_sign_payload(!has_body || digest.is_some());
        signer.try_authorize(request, digest).map_err(|_| invalid("secret"))
    }
}
