//! The address of an API server, with the TLS name and the proxy that are used to reach it.

use std::net::{IpAddr, SocketAddr};

use nodeup_fetch::Tls;
use nodeup_types::{Secret, redact_url};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{ClientBuilder, Proxy, Url};

use crate::{Error, Hosts};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoint {
    /// A URL without a trailing slash.
    pub server: String,
    /// The name in the server's certificate, if that is not the host of the URL.
    pub tls_server_name: Option<String>,
    /// The URL is secret because it may hold a login.
    pub proxy_url: Option<Secret>,
}

impl Endpoint {
    pub fn at(server: &str) -> Self {
        Self { server: server.trim_end_matches('/').into(), ..Self::default() }
    }

    /// Sets a client up to reach the server, and returns the base URL for its requests.
    /// `may_be_proxied` says that the builder may bring a proxy of its own.
    pub(crate) fn route(
        &self,
        mut builder: ClientBuilder,
        tls: Tls<'_>,
        hosts: &Hosts,
        may_be_proxied: bool,
    ) -> Result<(ClientBuilder, String), Error> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::Malformed(format!("cannot connect to the API server {}: {cause}", redact_url(&self.server)))
        };
        let mut url = Url::parse(&self.server).map_err(|error| unusable(&error))?;
        let tls = Tls { server_name: self.tls_server_name.as_deref(), ..tls };
        builder = tls.apply(builder).map_err(|error| unusable(&error))?;
        if let Some(proxy) = &self.proxy_url {
            let proxy = Proxy::all(&*String::from_utf8_lossy(proxy.expose()));
            builder = builder.proxy(proxy.map_err(|_| unusable(&"its proxy-url is no URL; write http://HOST:PORT"))?);
        }
        let mut resolver = Resolver { hosts: hosts.clone(), real_host: None };
        // A load balancer may pick its backend by the name that a client asks for, which is always the URL's host.
        // A proxy has to be told the real address, so through one the name counts only for the certificate.
        if let Some(name) = tls.server_name.filter(|name| name.parse::<IpAddr>().is_err())
            && !may_be_proxied
            && self.proxy_url.is_none()
        {
            resolver.real_host = url.host_str().map(|host| host.trim_matches(['[', ']']).to_owned());
            url.set_host(Some(name)).map_err(|error| unusable(&error))?;
        }
        Ok((builder.dns_resolver(resolver), url.as_str().trim_end_matches('/').to_owned()))
    }
}

struct Resolver {
    hosts: Hosts,
    /// The host that is looked up in place of any other.
    real_host: Option<String>,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let host = self.real_host.clone().unwrap_or_else(|| name.as_str().to_owned());
        let known = self.hosts.get(&host).cloned().unwrap_or_default();
        Box::pin(async move {
            let mut addresses: Vec<_> = known.into_iter().map(|address| SocketAddr::new(address, 0)).collect();
            if addresses.is_empty() {
                addresses.extend(tokio::net::lookup_host((host, 0)).await?);
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
