//! Makes the HTTP clients that hold open connections. A process shares them among its stores.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use feedline_core::{Error, ErrorKind, PerProcess, Result};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Proxy};

use super::settings::Environment;
use crate::options::{OPTIONS, StorageOptions};
use crate::redact::root_cause;

/// The variables that reqwest and rustls read when a client is made. A change to them calls for a new client.
const VARIABLES: &str = "SSL_CERT_FILE SSL_CERT_DIR HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy";
/// Less than the 20 seconds after which S3 closes an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// Resolves `bucket.localhost` to this machine, which not every system does, and other names as usual.
struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            Ok(match name.as_str().ends_with(".localhost") {
                true => Box::new(std::iter::once(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))) as Addrs,
                false => Box::new(tokio::net::lookup_host((name.as_str().to_owned(), 0)).await?),
            })
        })
    }
}

/// Returns the shared client for these settings.
///
/// Only a web server's redirects are followed. No certificates are loaded for a store that is reached without TLS.
pub(super) fn client(
    options: &StorageOptions,
    is_web: bool,
    is_tls: bool,
    connect_timeout: Duration,
    environment: &Environment,
) -> Result<Client> {
    static CLIENTS: PerProcess<Mutex<HashMap<String, Client>>> = PerProcess::new();
    let variables: Vec<_> = VARIABLES.split(' ').map(|name| environment.get(name)).collect();
    let settings = (&options.proxy, options.verify, &options.ca_bundle, is_web, is_tls, connect_timeout);
    let key = format!("{settings:?} {variables:?}");
    let mut clients = CLIENTS.lock();
    if let Some(client) = clients.get(&key) {
        return Ok(client.clone());
    }
    // This fails only if the program has installed a provider already, which serves as well.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // Over HTTP/2 all requests would share one connection, and its bandwidth.
    let mut builder = Client::builder()
        .http1_only()
        .user_agent(concat!("feedline/", env!("CARGO_PKG_VERSION")))
        .redirect(if is_web { Policy::default() } else { Policy::none() })
        .referer(false)
        .dns_resolver(Resolver)
        .connect_timeout(connect_timeout)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .tls_danger_accept_invalid_certs(options.verify == Some(false));
    if let Some(proxy) = &options.proxy {
        let wrong = |_| ErrorKind::Argument.error("the proxy is not a URL. Write it like http://host:3128");
        builder = builder.proxy(Proxy::all(proxy).map_err(wrong)?);
    }
    if !is_tls && !is_web {
        builder = builder.tls_certs_only([]);
    } else if let Some(path) = &options.ca_bundle {
        let place = format!("the CA bundle {path}");
        let pem = std::fs::read(path).map_err(|error| Error::io(&place, &error))?;
        let bundle = Certificate::from_pem_bundle(&pem).ok().filter(|bundle| !bundle.is_empty());
        let bundle = bundle.ok_or_else(|| ErrorKind::Argument.at(place, "it is not a PEM file. Check it"))?;
        builder = builder.tls_certs_merge(bundle);
    }
    let client = builder.build().map_err(|error| {
        ErrorKind::Argument
            .error(format!("no client could be made ({}). Check {OPTIONS}", root_cause(&error)))
    })?;
    Ok(clients.entry(key).or_insert(client).clone())
}
