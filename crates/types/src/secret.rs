//! Bytes, and keeping those that are secret out of everything that is printed.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::holds_private_key;

/// Bytes that serialize as base64.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Blob(pub Vec<u8>);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        STANDARD.decode(String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

/// Bytes that never print. They do serialize, for the state file, which only root can read.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(Blob);

impl Secret {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(Blob(bytes.into()))
    }

    pub fn expose(&self) -> &[u8] {
        &self.0.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

/// Whether the value of a header or a variable with this name is taken for a secret.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["api", "auth", "cookie", "credential", "key", "pass", "secret", "session", "signature", "token"]
        .iter()
        .any(|word| name.contains(word))
}

/// For a program's environment, where `API_SERVER` and `TOKEN_FILE` are no secrets.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase().replace("api", "");
    let names_a_place = ["_dir", "_file", "_path"].iter().any(|ending| name.ends_with(ending));
    let is_abbreviated = ["_pwd", "_pat"].iter().any(|ending| name.ends_with(ending));
    ((names_a_secret(&name) || is_abbreviated) && !names_a_place && !value.is_empty())
        || value.to_ascii_lowercase().contains("authorization=")
        || (value.contains("://") && redact_url(value) != value)
        || holds_private_key(value.as_bytes())
}

/// For an argument such as `--token=VALUE`.
pub fn is_secret_argument(word: &str) -> bool {
    let (name, value) = word.split_once('=').unwrap_or(("", word));
    is_secret_variable(&name.replace('-', "_"), value)
}

/// A URL without its login and its query, where tokens and signatures travel. It need not be well formed.
pub fn redact_url(url: &str) -> String {
    let start = url.find("://").map_or(0, |at| at + "://".len());
    let (scheme, rest) = url.split_at(start);
    // A password may hold an unescaped `/` or `?`, so after a colon everything up to the last `@` goes.
    let login = rest.rfind('@').filter(|&at| {
        let authority = rest[..at].split(['/', '?', '#']).next().unwrap_or_default();
        let after_ipv6 = authority.strip_prefix('[').and_then(|rest| rest.split_once(']')).map(|(_, after)| after);
        let port = after_ipv6.unwrap_or(authority).split_once(':').map(|(_, port)| port);
        authority.len() == at || authority.contains('@') || port.is_some_and(|port| port.parse::<u16>().is_err())
    });
    // With an `@` on each side of a `?`, there is no telling the host from the password or the query.
    if login.and_then(|at| rest[..at].split_once('@')).is_some_and(|(_, after)| after.contains('?')) {
        return format!("{scheme}***");
    }
    let (login, rest) = login.map_or(("", rest), |at| ("***", &rest[at..]));
    match rest.split_once('?') {
        Some((address, _)) => format!("{scheme}{login}{address}?***"),
        None => format!("{scheme}{login}{rest}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_login_and_query() {
        for (url, shown) in [
            ("https://user:pw@host/a", "https://***@host/a"),
            ("user:pw@host", "***@host"),
            ("https://token@host", "https://***@host"),
            ("https://user:p/w?x@host/a?sig=1", "https://***@host/a?***"),
            ("https://user:p:0/w@host/a", "https://***@host/a"),
            ("https://user:pw@host/a?mail=a@b&sig=1", "https://***"),
            ("https://[::1]:5000/a@b", "https://[::1]:5000/a@b"),
            ("https://host:5000/a@b", "https://host:5000/a@b"),
            ("https://host/a#sha256=1", "https://host/a#sha256=1"),
        ] {
            assert_eq!(redact_url(url), shown);
        }
    }

    #[test]
    fn a_secret_does_not_print() {
        assert_eq!(format!("{:?}", Secret::new("hunter2")), "<secret>");
    }
}
