//! The addresses of kops-controller: resolving one, and sending one request to it.

use std::cell::Cell;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use nodeup_fetch::{Tls, describe, read_body};
use nodeup_types::redact_url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use reqwest::{Client, StatusCode, Url};

use super::error::Fault;
use crate::{CaBundle, Error, Hosts, client};

/// What kOps puts in DNS until the control plane is up.
const PLACEHOLDERS: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(203, 0, 113, 123)), IpAddr::V6(Ipv6Addr::new(0xfd00, 0xdead, 0xadd, 0, 0, 0, 0, 0))];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The controller asks the cloud and calls the node back before it answers.
const MIN_TIMEOUT: Duration = Duration::from_secs(15);
/// On bare metal it also builds the whole cluster's model again for each request.
const MAX_TIMEOUT: Duration = Duration::from_secs(60);

/// Where kops-controller is, and how it is verified.
#[derive(Clone, Debug)]
pub struct ControllerSettings {
    pub cluster_name: String,
    /// Base URLs, any of which will do.
    pub servers: Vec<String>,
    /// The name in the servers' certificate, if that is not the host of each URL.
    pub tls_server_name: Option<String>,
    /// The PEM bundle of the cluster's CA. Nothing else is trusted.
    pub ca: String,
    pub hosts: Hosts,
    /// How long one call keeps trying.
    pub time_limit: Duration,
}

pub(super) struct Route {
    host: String,
    port: u16,
    /// It is None if the host has to be looked up in DNS.
    address: Option<IpAddr>,
    /// Its host is the name that the server's certificate must have.
    url: Url,
    timeout: Duration,
    attempts: Cell<usize>,
}

impl Route {
    /// Returns a route for each server, or for each address if the config gives the server's name several.
    pub(super) fn all(settings: &ControllerSettings) -> Result<Vec<Self>, Error> {
        let (mut routes, timeout) = (Vec::new(), settings.time_limit.clamp(MIN_TIMEOUT, MAX_TIMEOUT));
        for server in &settings.servers {
            let unusable = |what: &str| {
                Error::Malformed(format!("kops-controller's address {} {what}; mend the config", redact_url(server)))
            };
            let url = Url::parse(server).ok().filter(|url| url.scheme() == "https");
            let mut url = url.ok_or_else(|| unusable("is not an https URL"))?;
            let host = url.host_str().unwrap_or_default().to_owned();
            let port = url.port_or_known_default().unwrap_or_default();
            url.set_path(&format!("{}/bootstrap", url.path().trim_end_matches('/')));
            if let Some(name) = settings.tls_server_name.as_deref().filter(|name| !name.is_empty()) {
                url.set_host(Some(name)).map_err(|_| unusable("has a tlsServerName that is no host name"))?;
            }
            let addresses = match (host.trim_matches(['[', ']']).parse(), settings.hosts.get(&host)) {
                (Ok(address), _) => vec![Some(address)],
                (_, Some(addresses)) if !addresses.is_empty() => addresses.iter().copied().map(Some).collect(),
                _ => vec![None],
            };
            let route =
                |address| Self { host: host.clone(), port, address, url: url.clone(), timeout, attempts: Cell::new(0) };
            routes.extend(addresses.into_iter().map(route));
        }
        Ok(routes)
    }

    /// Resolves the host anew, and returns a client that connects to its addresses.
    pub(super) async fn client(&self, ca: &CaBundle) -> Result<Client, Fault> {
        let mut addresses: Vec<SocketAddr> = match self.address {
            Some(address) => vec![(address, self.port).into()],
            None => {
                let found = tokio::net::lookup_host((self.host.as_str(), self.port)).await;
                found.map_err(|_| Fault::NotPublished("its name does not resolve"))?.collect()
            }
        };
        addresses.retain(|address| !PLACEHOLDERS.contains(&address.ip()));
        // One address that accepts and never answers must not be the first every time.
        let first = self.attempts.replace(self.attempts.get() + 1).checked_rem(addresses.len());
        addresses.rotate_left(first.ok_or(Fault::NotPublished("its name still has kOps' placeholder address"))?);

        let builder = Tls { roots: ca.pem(), ..Tls::default() }.apply(client::direct());
        let builder = builder.map_err(|error| Fault::Unusable(error.to_string()))?;
        let builder = builder.resolve_to_addrs(self.url.host_str().unwrap_or_default(), &addresses);
        let client = builder.connect_timeout(CONNECT_TIMEOUT).timeout(self.timeout).build();
        client.map_err(|error| Fault::Unusable(describe(error)))
    }

    pub(super) async fn post(
        &self,
        client: &Client,
        token: &str,
        body: String,
    ) -> Result<(StatusCode, Vec<u8>), Fault> {
        let request = client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        let response = request.header(AUTHORIZATION, token).body(body).send().await?;
        Ok((response.status(), read_body(response, client::MAX_RESPONSE_SIZE).await?.ok_or(Fault::BadResponse)?))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)?;
        match self.address.map(|address| address.to_string()) {
            Some(address) if !self.host.contains(&address) => write!(formatter, " ({address})"),
            _ => Ok(()),
        }
    }
}
