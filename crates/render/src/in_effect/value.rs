//! Which values mean the same, and which may not be shown.

use nodeup_types::{
    GoDuration, ends_like_a_secret, is_secret_argument, is_secret_variable, mask_credentials, names_a_secret,
    redact_url,
};
use serde_json::Value;

use super::key::Key;

pub(super) fn mean_the_same(key: &Key, one: &Value, other: &Value) -> bool {
    let texts = [one, other].map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    match key.names()[..] {
        _ if one.is_null() || other.is_null() => one == other,
        // A config refers to these, so only their presence can be compared.
        ["containerd", "registries", _, "auth" | "ca" | "client" | "headers", ..] | ["cluster", "kubeconfig", _] => {
            true
        }
        ["kubelet", "config", "containerRuntimeEndpoint" | "imageServiceEndpoint"] => {
            socket_path(&texts[0]) == socket_path(&texts[1])
        }
        _ => {
            let [one, other] = texts.each_ref().map(|text| text.parse::<GoDuration>().ok());
            texts[0] == texts[1] || (one.is_some() && one == other)
        }
    }
}

/// `/var/run` is a link to `/run`.
pub(super) fn socket_path(endpoint: &str) -> String {
    endpoint.trim_start_matches("unix://").replacen("/var/run/", "/run/", 1)
}

pub fn may_be_secret(key: &Key, value: &Value) -> bool {
    let names = key.names();
    let (name, has_login) = (names.last().copied().unwrap_or_default(), names.iter().any(|it| redact_url(it) != *it));
    match (&names[..], value) {
        _ if has_login => true,
        (["kubelet", "config", "staticPodURLHeader", ..] | ["kubelet", "flags", "manifest-url-header"], _) => true,
        (["containerd", "registries", _, "auth" | "headers", ..], _) => true,
        (["cluster", "kubeconfig", "extensions" | "proxy-url"], _) => true,
        (["containerd", "config", .., "headers", header], _) if names_a_secret(header) => true,
        (_, Value::Array(items)) => items.iter().any(|item| may_be_secret(key, item)),
        (_, Value::Object(fields)) => {
            fields.iter().any(|(name, value)| may_be_secret(&Key::new(&[name.as_str()]), value))
        }
        ([_, "environment", name], Value::String(text)) if is_secret_variable(name, text) => true,
        (_, Value::String(text)) => {
            let is_key_file = name.ends_with("key") && text.starts_with('/');
            (ends_like_a_secret(name) && !is_key_file)
                || text.split_whitespace().any(is_secret_argument)
                || mask_credentials(text).is_some()
        }
        _ => false,
    }
}
