//! Gives `reqsign` its access to the network, files, commands and hashes. It does no I/O of its own.

use std::time::Duration;

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};
use reqwest::Url;
use ring::{digest, hmac};

use super::source::opt_in_advice;
use crate::options::StorageOptions;
use crate::redact::root_cause;
use crate::remote::connections;
use crate::remote::settings::Environment;

const TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1600)];
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// Makes the context. Reading files and running commands block, so it must be used on a thread of its own.
pub(super) fn context(options: &StorageOptions, environment: &Environment) -> Context {
    Context::new()
        .with_env(StaticEnv { home_dir: std::env::home_dir(), envs: environment.all() })
        .with_http_send(Network { options: options.clone(), environment: environment.clone() })
        .with_file_read(System)
        .with_command_execute(System)
        .with_crypto(System)
}

/// Sends `reqsign`'s requests with retries, and refuses metadata addresses unless the user has opted in.
struct Network {
    options: StorageOptions,
    environment: Environment,
}

/// Leaves out the environment, which holds secrets.
impl std::fmt::Debug for Network {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.options.fmt(out)
    }
}

/// Whether `url` is a cloud's instance metadata address, or the one that `environment` names.
fn is_metadata(url: &Url, environment: &Environment) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    let is_well_known = match host.parse::<std::net::IpAddr>().map(|address| address.to_canonical()) {
        // The two named addresses are Alibaba's and Volcengine's.
        Ok(std::net::IpAddr::V4(v4)) => {
            v4.is_link_local() || ["100.100.100.200", "100.96.0.96"].contains(&host)
        }
        Ok(std::net::IpAddr::V6(v6)) => matches!(v6.segments(), [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..]),
        Err(_) => ["metadata", "metadata.goog", "metadata.google.internal"].contains(&host),
    };
    let named = environment.get("AWS_EC2_METADATA_SERVICE_ENDPOINT").and_then(|text| Url::parse(&text).ok());
    is_well_known || named.is_some_and(|named| named.origin() == url.origin())
}

impl Network {
    async fn send_once(&self, url: &Url, request: &http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let is_tls = url.scheme() == "https";
        let mut options = self.options.clone();
        // Turning verification off for the store does not extend to other hosts. Plain HTTP is local, and needs no
        // proxy.
        (options.verify, options.proxy) = (None, options.proxy.filter(|_| is_tls));
        let client = connections::client(&options, false, is_tls, TIMEOUT, &self.environment)
            .map_err(|error| Error::config_invalid(error.to_string()))?;
        let origin = url.origin().ascii_serialization();
        let failed = |error: reqwest::Error| {
            Error::unexpected(format!("{origin} did not answer: {}", root_cause(&error.without_url())))
        };
        let sent = client.request(request.method().clone(), url.clone()).headers(request.headers().clone());
        let mut answer = sent.body(request.body().clone()).timeout(TIMEOUT).send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = answer.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
                return Err(Error::request_invalid(format!(
                    "{origin} answered with over {MAX_RESPONSE_BYTES} bytes"
                )));
            }
            body.extend_from_slice(&chunk);
        }
        let mut response = http::Response::new(body.into());
        (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
        Ok(response)
    }
}

impl HttpSend for Network {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let url = Url::parse(&request.uri().to_string())
            .map_err(|_| Error::config_invalid("an endpoint is not a URL"))?;
        if !self.options.instance_credentials && is_metadata(&url, &self.environment) {
            let advice = opt_in_advice();
            return Err(Error::config_invalid(format!("they come from a metadata address. {advice}")));
        }
        for pause in RETRY_PAUSES {
            match self.send_once(&url, &request).await {
                Ok(answer) if answer.status().is_server_error() || answer.status() == 429 => {}
                Err(error) if error.kind() == reqsign_core::ErrorKind::Unexpected => {}
                outcome => return outcome,
            }
            tokio::time::sleep(pause).await;
        }
        self.send_once(&url, &request).await
    }
}

#[derive(Debug)]
pub(super) struct System;

impl FileRead for System {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path)
            .map_err(|error| Error::config_invalid(format!("{path}: {error}")).with_source(error))
    }
}

impl CommandExecute for System {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let done = std::process::Command::new(program).args(arguments).output();
        let done =
            done.map_err(|error| Error::config_invalid(format!("{program} did not start: {error}")))?;
        Ok(CommandOutput {
            status: done.status.code().unwrap_or(-1),
            stdout: done.stdout,
            stderr: done.stderr,
        })
    }
}

fn sized<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N]> {
    Ok(hash.as_ref().try_into().expect("each algorithm has its size"))
}

impl CryptoProvider for System {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_addresses_are_known_in_each_spelling() {
        let is_metadata =
            |host| is_metadata(&format!("http://{host}/a").parse().unwrap(), &Environment::of(&[]));
        let hosts = [
            "169.254.169.254",
            "169.254.170.2:80",
            "0xa9fea9fe",
            "[fd00:ec2::254]",
            "Metadata.Google.Internal.",
        ];
        assert!(hosts.into_iter().all(is_metadata));
        assert!(!["127.0.0.1", "[::1]", "sts.googleapis.com"].into_iter().any(is_metadata));
    }
}
