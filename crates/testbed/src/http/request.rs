//! A request as a handler sees it.

use std::collections::BTreeMap;

use rustls::pki_types::CertificateDer;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    /// The target as the client sent it: the path and the query or, to a proxy, the whole URL.
    pub target: String,
    pub path: String,
    pub query: String,
    /// The names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The name that a TLS client asked for.
    pub server_name: Option<String>,
    /// The chain that a TLS client presented, starting with its own certificate.
    pub client_certificates: Vec<CertificateDer<'static>>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// The `Host` header without its port.
    pub fn host(&self) -> &str {
        self.header("host").and_then(|host| host.split(':').next()).unwrap_or_default()
    }

    /// A parameter of the query, or of a form in the body.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = [&self.query, &self.body].into_iter().flat_map(|form| form_urlencoded::parse(form.as_bytes()));
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// Whether `text` is in the path or in the body.
    pub fn mentions(&self, text: &str) -> bool {
        self.path.contains(text) || self.body.contains(text)
    }
}
