//! The name of a setting, as a native config would have it.

use std::collections::BTreeMap;
use std::fmt;

use nodeup_types::redact_url;
use serde_json::Value;

use crate::containerd::dotted;

pub(super) type Values = BTreeMap<Key, Value>;

/// The keys that lead to a value, such as `kubelet`, `config` and `maxPods`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Vec<String>);

impl Key {
    pub fn new(names: &[&str]) -> Self {
        Self(names.iter().map(|&name| name.into()).collect())
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    /// Whether it is the key that is written as `prefix`, or lies beneath that. Quotes do not count.
    pub fn is_within(&self, prefix: &str) -> bool {
        let [key, prefix] = [&self.to_string(), prefix].map(|text| text.replace(['"', '\''], ""));
        key.strip_prefix(&prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// A name may be a URL with a password, which is left out.
impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<String> = self.0.iter().map(|name| redact_url(name)).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let is_toml = names.starts_with(&["containerd", "config"]);
        formatter.write_str(&if is_toml { dotted(&names) } else { names.join(".") })
    }
}
