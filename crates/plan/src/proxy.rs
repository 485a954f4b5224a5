//! A forward proxy, and the private CAs that often come with one.

use nodeup_types::{Invalid, NodePath, UNIT_DIRECTORY, has_only};
use serde::{Deserialize, Serialize};

use crate::Source;

/// What nodeup itself needs to know of the proxy. Services get it through files of the plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    pub url: Source,
    pub for_downloads: bool,
    pub for_packages: bool,
}

impl Proxy {
    /// Loopback and the clouds' metadata services. Not every program reads a network, so addresses are listed too.
    pub const NEVER_FOR: [&str; 10] = [
        "localhost",
        "127.0.0.1",
        "127.0.0.0/8",
        "::1",
        "169.254.169.254",
        "169.254.42.42",
        "169.254.0.0/16",
        "fd00:ec2::254",
        "fd00:42::42",
        "metadata.google.internal",
    ];
    /// The variables for the services that use the proxy.
    pub const ENVIRONMENT: &str = "/etc/nodeup/proxy.env";

    /// The drop-in that gives a service [`Self::ENVIRONMENT`].
    pub fn drop_in(service: &str) -> NodePath {
        NodePath::fixed(UNIT_DIRECTORY).join(format!("{service}.d/80-nodeup-proxy.conf"))
    }

    /// The entry of `NO_PROXY` for a URL.
    pub fn exclusion_for(url: &str) -> Option<&str> {
        let authority = url.split_once("://")?.1.split('/').next()?;
        let ipv6 = authority.strip_prefix('[').and_then(|rest| rest.split(']').next());
        let is_plain = |host: &&str| has_only(host, "-._:");
        ipv6.or(authority.split(':').next()).filter(is_plain)
    }

    /// The text of [`Self::ENVIRONMENT`] with one more exclusion.
    pub fn excluding(environment: &str, host: &str) -> String {
        let extend = |line: &str| {
            let (name, list) = line.strip_suffix('"')?.split_once("=\"")?;
            let lacks_it = name.eq_ignore_ascii_case("no_proxy") && !list.split(',').any(|entry| entry == host);
            lacks_it.then(|| format!("{name}=\"{list},{host}\""))
        };
        environment.lines().map(|line| extend(line).unwrap_or_else(|| line.into()) + "\n").collect()
    }
}

/// A proxy's address, which may hold a login. It has no character that needs an escape between double quotes.
pub struct ProxyUrl(String);

impl ProxyUrl {
    /// Space around it, as files and commands add, is dropped. The error quotes nothing.
    pub fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        let url = str::from_utf8(bytes.trim_ascii()).unwrap_or_default().trim_end_matches('/');
        let authority = url.strip_prefix("http://").or(url.strip_prefix("https://")).unwrap_or_default();
        let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, "80"));
        let is_ipv6 = |host: &str| host.strip_prefix('[')?.strip_suffix(']')?.parse::<std::net::Ipv6Addr>().ok();
        if host.is_empty() || !(has_only(host, "-._") || is_ipv6(host).is_some()) || port.parse::<u16>().is_err() {
            return Err(Invalid::new("this is not a proxy's URL", "write http://HOST:PORT or https://HOST:PORT"));
        }
        if !has_only(login, "-._~:%!*+=,&();") {
            let remedy = "write it as a percent escape, such as %24 for `$`";
            return Err(Invalid::new("the proxy's login has a character that programs read differently", remedy));
        }
        Ok(Self(url.into()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn has_login(&self) -> bool {
        self.0.contains('@')
    }

    /// In both cases, since programs disagree on which they read.
    pub fn variables(&self, no_proxy: &[String]) -> Vec<(String, String)> {
        let direct: Vec<_> = Proxy::NEVER_FOR.into_iter().chain(no_proxy.iter().map(String::as_str)).collect();
        let variables = [("HTTP_PROXY", &self.0), ("HTTPS_PROXY", &self.0), ("NO_PROXY", &direct.join(","))];
        let both =
            |(name, value): (&str, &String)| [(name.into(), value.clone()), (name.to_lowercase(), value.clone())];
        variables.into_iter().flat_map(both).collect()
    }

    /// For `EnvironmentFile=`.
    pub fn environment_file(&self, no_proxy: &[String]) -> String {
        self.variables(no_proxy).iter().map(|(name, value)| format!("{name}=\"{value}\"\n")).collect()
    }
}

/// Where the distributions keep the roots that they trust, as one file.
pub const OS_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

/// For what goes into the OS's trust store, where anyone can read it.
pub fn check_trusted_ca(pem: &[u8]) -> Result<(), Invalid> {
    let pem = String::from_utf8_lossy(pem);
    if pem.contains("PRIVATE KEY-----") {
        Err(Invalid::new("a CA to trust holds a private key", "give only the certificate"))
    } else if !pem.contains("-----BEGIN CERTIFICATE-----") || !pem.contains("-----END CERTIFICATE-----") {
        Err(Invalid::new("a CA to trust is not a certificate", "give it in PEM"))
    } else {
        Ok(())
    }
}

/// Go finds a marker only at the start of a line. A byte order mark hides one, and so does joining two files of which
/// the first has no final line break.
pub fn mend_pem(pem: &[u8]) -> Vec<u8> {
    let Ok(text) = str::from_utf8(pem) else { return pem.to_vec() };
    let text = text.replace('\u{feff}', "").replace("----------BEGIN ", "-----\n-----BEGIN ");
    let line = |line: &str| if line.trim_start().starts_with("-----") { line.trim_start() } else { line }.to_owned();
    text.split_inclusive('\n').map(line).collect::<String>().into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxys_url_is_a_scheme_a_host_and_perhaps_a_login_and_a_port() {
        for url in ["http://proxy", "https://u:p%24@proxy.test:3128", "http://[fd00::1]", "http://[fd00::1]:8080"] {
            assert_eq!(ProxyUrl::parse(format!("{url}/\n").as_bytes()).unwrap().expose(), url);
        }
        for url in
            ["", "proxy:3128", "socks5://proxy", "http://proxy/a.pac", "http://a:b", "http://u:$x@p", "http://p\"\nA=b"]
        {
            assert!(ProxyUrl::parse(url.as_bytes()).is_err(), "{url}");
        }
    }
}
