//! Tests the token exchanges whose hosts cannot be configured. A list of answers replaces the network.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use feedline_core::{Cancel, lock};
use reqsign_core::{Context, HttpSend};

use super::source::Source;
use super::{aws, context, google};
use crate::location::Scheme;
use crate::options::{Credentials, StorageOptions};
use crate::remote::settings::Environment;
use crate::runtime::block_on;

#[derive(Debug)]
struct Scripted {
    answers: &'static [&'static str],
    asked: Arc<Mutex<Vec<http::Request<Bytes>>>>,
}

impl HttpSend for Scripted {
    async fn http_send(&self, request: http::Request<Bytes>) -> reqsign_core::Result<http::Response<Bytes>> {
        let mut asked = lock(&self.asked);
        asked.push(request);
        Ok(http::Response::new(self.answers[asked.len() - 1].into()))
    }
}

fn obtain(source: Source, answers: &'static [&'static str]) -> (Credentials, Vec<http::Request<Bytes>>) {
    let asked = Arc::default();
    let network = Scripted { answers, asked: Arc::clone(&asked) };
    let context = Context::new().with_file_read(context::System).with_http_send(network);
    let keys = block_on(&Cancel::default(), source.obtain(&context)).unwrap().keys;
    (keys, std::mem::take(&mut *lock(&asked)))
}

#[test]
fn a_web_identity_goes_to_its_regions_own_sts() {
    const ANSWER: &str = "<R><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>key</AccessKeyId>\
        <Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></R>";
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "identity").unwrap();
    let environment = Environment::of(&[
        ("AWS_WEB_IDENTITY_TOKEN_FILE", token.path().to_str().unwrap()),
        ("AWS_ROLE_ARN", "arn:aws-cn:iam::123456789012:role/a"),
        ("AWS_ENDPOINT_URL", "https://s3.cn-north-1.amazonaws.com.cn"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        // Should the wrong source be chosen, it finds a closed port.
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:0"),
    ]);
    let options = StorageOptions { instance_credentials: true, ..StorageOptions::default() };
    for (region, url) in [
        ("cn-north-1", "https://sts.cn-north-1.amazonaws.com.cn/"),
        ("eu-west-1", "https://sts.eu-west-1.amazonaws.com/"),
    ] {
        let source = aws::Finder { options: &options, region, environment: &environment }.find(Scheme::S3);
        let (keys, asked) = obtain(source.unwrap().unwrap(), &[ANSWER]);
        assert_eq!((&keys.key[..], asked[0].uri().to_string()), ("key", url.into()));
    }
}

#[test]
fn an_impersonated_account_gets_its_token_with_the_users() {
    let url = "https://iam.invalid/v1/projects/-/serviceAccounts/a@b.invalid:generateAccessToken";
    let file = serde_json::json!({
        "type": "impersonated_service_account",
        "service_account_impersonation_url": url,
        "source_credentials": {"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "r"},
    });
    let answers = &[
        r#"{"access_token": "users", "expires_in": 3600}"#,
        r#"{"accessToken": "accounts", "expireTime": "2999-01-01T00:00:00Z"}"#,
    ];
    let (keys, asked) = obtain(google::token_exchange("file", file.to_string()).unwrap().unwrap(), answers);
    assert_eq!((&keys.token[..], asked[1].uri().to_string()), ("accounts", url.into()));
    assert_eq!(asked[1].headers()["authorization"], "Bearer users");
}
