//! Tells which files and variables hold a credential for certain, and so are kept private on the node.
//!
//! A value that only looks like a credential is masked where it is shown, but its file keeps its mode, since a wrong
//! guess would lock out the file's reader.

use super::named::find_named;
use super::names::names_a_secret;
use super::url::redact_url;

/// Whether a file has a private key in PEM, in OpenPGP's armour, or encoded as in a kubeconfig.
pub fn holds_private_key(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let is_encoded = |rest: &str| rest.trim_start_matches([':', ' ', '"', '\'']).starts_with("LS0tLS1CRUdJTi");
    let is_key = |rest: &str| {
        // Headers may come before the body.
        let start = &rest.as_bytes()[..rest.len().min(500)];
        let mut runs = start.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
        rest.split('-').next().is_some_and(|label| label.contains("PRIVATE KEY"))
            && runs.any(|run| run.len() >= 40 && run.iter().any(u8::is_ascii_uppercase))
    };
    text.split("client-key-data").skip(1).any(is_encoded) || text.split("-----BEGIN ").skip(1).any(is_key)
}

/// Whether a file has a private key, or a login in the format of Docker, containerd, a kubeconfig, netrc or AWS.
pub fn holds_credential(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let has = |words: &str| text.contains(words);
    let has_key = |key: &str| has(&format!("{key}:")) || has(&format!("\"{key}\""));
    let starts_entry =
        |line: &str| line.starts_with("machine ") || line.starts_with("default login ") || line == "default";
    let is_netrc = text.lines().any(starts_entry) && has("login ") && has("password ");
    // systemd-networkd, whose section is `[WireGuard]`, does not read its files as root.
    let sets_key = |line: &str| line.trim_start().starts_with("PrivateKey") && !find_named(line).is_empty();
    let is_wireguard = text.lines().any(sets_key) && !has("[WireGuard]");
    let is_kubeconfig = ["clusters", "users", "user"].into_iter().all(has_key);
    let is_for_logins = has("\"auths\"") || is_kubeconfig || has("aws_secret_access_key");
    // containerd has a login beneath `registry.configs` or `registry.auths`, and a `hosts.toml` has one in a header.
    let sets = |names: &[&str]| {
        let pairs =
            text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(|line| line.split(['{', ',']));
        pairs.filter_map(|pair| pair.split_once('=')).any(|(key, value)| {
            let key = key.trim().rsplit('.').next().unwrap_or_default().trim_matches(['"', '\'']);
            names.iter().any(|name| key.eq_ignore_ascii_case(name)) && value.contains(char::is_alphanumeric)
        })
    };
    let is_for_containerd = has("registry.configs") || has("registry.auths");
    let has_registry_login = (is_for_containerd && sets(&["auth", "password", "identitytoken"]))
        || ((has("header]") || has("headers]")) && sets(&["authorization"]));
    holds_private_key(bytes)
        || has_registry_login
        || is_netrc
        || is_wireguard
        || (is_for_logins && !find_named(&text).is_empty())
}

/// Whether an environment variable holds a secret. `API_SERVER` and `TOKEN_FILE` do not.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase().replace("api", "");
    let names_a_place = ["_dir", "_file", "_path"].iter().any(|ending| name.ends_with(ending));
    let is_abbreviated = ["_pwd", "_pat"].iter().any(|ending| name.ends_with(ending));
    ((names_a_secret(&name) || is_abbreviated) && !names_a_place && !value.is_empty())
        || ["authorization=", "authorization:"].iter().any(|header| value.to_ascii_lowercase().contains(header))
        || ((value.contains("://") || name.ends_with("_proxy")) && redact_url(value) != value)
        || holds_private_key(value.as_bytes())
}

/// Whether an argument holds a secret, as `--token=VALUE` does.
pub fn is_secret_argument(word: &str) -> bool {
    let (name, value) = word.split_once('=').unwrap_or(("", word));
    is_secret_variable(&name.replace('-', "_"), value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_for_logins_holds_a_credential_only_with_a_login_in_it() {
        for (text, holds) in [
            (r#"{"auths":{"r.test":{"auth":"bWU6enE3"}}}"#, true),
            (r#"{"auths":{},"credsStore":"ecr-login"}"#, false),
            ("clusters: []\ncontexts: []\nusers:\n- user:\n    token: zq7zq7zq7", true),
            ("clusters: []\ncontexts: []\nusers:\n- user:\n    tokenFile: /etc/token", false),
            ("machine h.test\n  login me\n  password secret\n", true),
            ("[default]\naws_secret_access_key = zq7/zq7zq7", true),
            ("password = zq7zq7zq7", false),
            ("clusters: [a]\ncontexts: [b]\ntoken: ServiceAccount", false),
            ("alias a='k config get-contexts'\nalias b='k config get-clusters'\nTOKEN=zq7zq7", false),
            (r#"patterns: ["-----BEGIN RSA PRIVATE KEY-----"]"#, false),
            ("aws_secret_access_key = /zq7zq7/K7MDENG", true),
            (r#"{"auths":{"r.test":{"password":"-zq7zq7"}}}"#, true),
            ("[Interface]\nPrivateKey = /q7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7z=", true),
            ("[WireGuard]\nPrivateKey = zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7z=", false),
            ("default login me password secret", true),
            ("[plugins.cri.registry.configs.'r.test'.auth]\nauth = 'bWU6enE3'", true),
            ("[plugins.cri.registry.configs]\n'r.test'.auth = {username = 'me', password = 'zq7'}", true),
            ("[plugins.cri.registry.configs.'r.test'.auth]\nauth = ''\n# password = 'zq7'", false),
            ("[host.'https://r.test'.header]\nAuthorization = 'Basic bWU6enE3'", true),
        ] {
            assert_eq!(holds_credential(text.as_bytes()), holds, "{text}");
        }
    }
}
