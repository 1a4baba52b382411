//! HTTP clients, which hold the open connections. A process shares them among its stores.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use feedline_core::{Error, ErrorKind, Result, lock};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Proxy};

use super::environment::Environment;
use crate::options::StorageOptions;
use crate::process::PerProcess;

/// What the libraries read for themselves when a client is made.
const VARIABLES: &str = "SSL_CERT_FILE SSL_CERT_DIR HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy";
/// Less than the 20 seconds after which S3 closes an idle connection.
const IDLE: Duration = Duration::from_secs(15);

/// Not every system knows that `bucket.localhost` is this machine.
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

/// `is_web` allows redirects. A store that is reached without TLS is spared the loading of certificates.
pub(super) fn client(
    options: &StorageOptions,
    is_web: bool,
    is_tls: bool,
    connect: Duration,
    environment: &Environment,
) -> Result<Client> {
    static CLIENTS: PerProcess<Mutex<HashMap<String, Client>>> = PerProcess::new();
    let variables: Vec<_> = VARIABLES.split(' ').map(|name| environment.get(name)).collect();
    let key = format!(
        "{:?}",
        (&options.proxy, options.verify, &options.ca_bundle, is_web, is_tls, connect, variables)
    );
    let mut clients = lock(CLIENTS.get_or(Mutex::default));
    if let Some(client) = clients.get(&key) {
        return Ok(client.clone());
    }
    // It fails only if the program has chosen a provider already, which is as good.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // Over HTTP/2 all requests would share one connection, and its bandwidth.
    let mut builder = Client::builder()
        .http1_only()
        .user_agent(concat!("feedline/", env!("CARGO_PKG_VERSION")))
        .redirect(if is_web { Policy::default() } else { Policy::none() })
        .referer(false)
        .dns_resolver(Resolver)
        .connect_timeout(connect)
        .pool_idle_timeout(IDLE)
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
        builder = builder.tls_certs_merge(
            bundle.ok_or_else(|| ErrorKind::Argument.at(place, "it is not a PEM file. Check it"))?,
        );
    }
    let client = builder.build().map_err(|error| {
        ErrorKind::Argument.error(format!(
            "no client could be made ({}). Check storage_options",
            super::failure::root_cause(&error)
        ))
    })?;
    Ok(clients.entry(key).or_insert(client).clone())
}
