//! `NO_PROXY`, read as Go's `httpproxy` package reads it: kOps writes the variable for Go, and containerd is Go too.

use std::net::IpAddr;

use ipnet::IpNet;
use reqwest::{Proxy, Url};

/// The hosts that are reached directly. Loopback always is.
#[derive(Clone)]
pub struct NoProxy(Vec<String>);

impl NoProxy {
    pub fn parse(list: &str) -> Self {
        Self(list.split(',').map(|entry| entry.trim().to_ascii_lowercase()).filter(|entry| !entry.is_empty()).collect())
    }

    /// Returns a proxy for the URLs of one scheme that this list does not cover, or None if `address` is not a URL.
    pub fn proxy(self, scheme: &'static str, address: String) -> Option<Proxy> {
        Proxy::all(&address).ok()?;
        Some(Proxy::custom(move |url| (url.scheme() == scheme && !self.covers(url)).then(|| address.clone())))
    }

    pub(crate) fn covers(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let address = host.parse::<IpAddr>().ok().map(|address| address.to_canonical());
        let is_covered_by = |entry: &String| {
            if let Ok(network) = entry.parse::<IpNet>() {
                return address.is_some_and(|address| network.contains(&address));
            }
            let (name, port) = split_port(entry);
            let is_host = match (name.parse::<IpAddr>(), address) {
                (Ok(listed), _) => Some(listed.to_canonical()) == address,
                (_, Some(_)) => false,
                (_, None) => is_in_domain(host, name),
            };
            entry == "*" || (is_host && port.is_none_or(|port| url.port_or_known_default() == Some(port)))
        };
        host == "localhost" || address.is_some_and(|address| address.is_loopback()) || self.0.iter().any(is_covered_by)
    }
}

fn split_port(entry: &str) -> (&str, Option<u16>) {
    let split = entry.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
    let (host, port) = split.and_then(|(host, port)| Some((host, Some(port.parse().ok()?)))).unwrap_or((entry, None));
    (host.trim_matches(['[', ']']), port)
}

/// `.domain` and `*.domain` cover its subdomains, and `domain` covers itself too.
fn is_in_domain(host: &str, entry: &str) -> bool {
    let domain = entry.strip_prefix("*.").or(entry.strip_prefix('.')).unwrap_or(entry);
    host == entry || host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_entry_covers_what_it_does_in_go() {
        for (list, direct, proxied) in [
            ("*.corp.test", "http://s3.corp.test", "http://corp.test"),
            (".corp.test", "http://a.b.corp.test:9000", "http://corp.test"),
            ("other.test, Corp.Test", "http://corp.test", "http://notcorp.test"),
            ("corp.test", "https://s3.corp.test", "https://corp.test.example"),
            ("s3.corp.test:9000", "http://s3.corp.test:9000", "http://s3.corp.test:9001"),
            ("*.corp.test:443", "https://s3.corp.test", "http://s3.corp.test"),
            ("192.0.2.1:9000", "http://192.0.2.1:9000", "http://192.0.2.1"),
            ("192.0.2.7/24", "http://192.0.2.200:1", "http://192.0.3.1"),
            ("2001:db8::1", "http://[2001:db8:0::1]:1", "http://[2001:db8::2]"),
            ("[2001:db8::1]:9000", "http://[2001:db8::1]:9000", "http://[2001:db8::1]"),
            ("2.1,,", "http://127.0.0.9", "http://192.0.2.1"),
            ("", "http://localhost:1", "http://corp.test"),
        ] {
            let covers = |url: &str| NoProxy::parse(list).covers(&url.parse().unwrap());
            assert_eq!((covers(direct), covers(proxied)), (true, false), "{list}");
        }
        for url in ["http://corp.test", "http://192.0.2.1"] {
            assert!(NoProxy::parse("a.test,*").covers(&url.parse().unwrap()), "{url}");
        }
    }
}
