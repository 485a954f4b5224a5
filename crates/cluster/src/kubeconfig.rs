//! The current context of a kubeconfig. No error here quotes the document.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_types::{NodePath, Secret};
use serde_json::{Value, json};

use crate::{Credential, Endpoint, Error, Keypair};

/// What the kubelet calls the cluster in a kubeconfig that it writes.
const KUBELETS_CLUSTER: &str = "default-cluster";
/// The fields that hold paths. Such a path is relative to the kubeconfig that has it.
const PATHS: [&str; 5] = [
    "/cluster/certificate-authority",
    "/user/client-certificate",
    "/user/client-key",
    "/user/exec/command",
    "/user/tokenFile",
];

/// Reads a file that a kubeconfig names.
pub(crate) type ReadFile<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

#[derive(Clone)]
pub struct Kubeconfig {
    cluster_name: Value,
    cluster: Value,
    user: Value,
}

impl Kubeconfig {
    /// Parses a node's kubeconfig, which may not skip TLS verification. `origin` names it in errors.
    pub fn parse(text: &[u8], origin: &str) -> Result<Self, Error> {
        let kubeconfig = Self::select(&document(text, origin)?, None, origin)?;
        if kubeconfig.skips_verify() {
            return Err(malformed(origin, "sets insecure-skip-tls-verify; give the cluster's CA in its place"));
        }
        Ok(kubeconfig)
    }

    /// Resolves the relative paths in a kubeconfig that was read from `path`.
    pub fn located_at(self, path: &NodePath) -> Self {
        let mut both = resolve_paths(json!({"cluster": self.cluster, "user": self.user}), Path::new(path.as_str()));
        Self { cluster: both["cluster"].take(), user: both["user"].take(), ..self }
    }

    /// Selects the named context, or the current one if `context` is None.
    pub(crate) fn select(document: &Value, context: Option<&str>, origin: &str) -> Result<Self, Error> {
        let malformed = |cause: &str| malformed(origin, cause);
        let name = context.map_or(document["current-context"].clone(), Value::from);
        let context = match (entry(document, "contexts", "context", &name), context) {
            (None, Some(name)) => {
                return Err(malformed(&format!("has no context {name}; see `kubectl config get-contexts`")));
            }
            (found, _) => found.unwrap_or_default(),
        };
        let cluster = entry(document, "clusters", "cluster", &context["cluster"]);
        let cluster = cluster.ok_or_else(|| malformed("has no current cluster; set its current-context"))?;
        if !cluster["server"].as_str().is_some_and(|server| server.starts_with("https://")) {
            return Err(malformed("has no https server"));
        }
        let schemes = ["http://", "https://", "socks5://"];
        if setting(&cluster, "proxy-url").is_some_and(|url| !schemes.iter().any(|scheme| url.starts_with(scheme))) {
            return Err(malformed("has a proxy-url that is no http, https or socks5 URL; write http://HOST:PORT"));
        }
        let user = entry(document, "users", "user", &context["user"]).unwrap_or_else(|| json!({}));
        Ok(Self { cluster_name: context["cluster"].clone(), cluster, user })
    }

    pub fn with_token(server: &str, token: &str) -> Self {
        Self { cluster_name: Value::Null, cluster: json!({"server": server}), user: json!({"token": token}) }
    }

    pub fn server(&self) -> &str {
        self.cluster["server"].as_str().unwrap_or_default().trim_end_matches('/')
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint {
            server: self.server().into(),
            tls_server_name: setting(&self.cluster, "tls-server-name").map(str::to_owned),
            proxy_url: setting(&self.cluster, "proxy-url").map(Secret::new),
        }
    }

    pub(crate) fn skips_verify(&self) -> bool {
        self.cluster["insecure-skip-tls-verify"] == true
    }

    /// The file that holds the CA, unless the CA is embedded.
    pub fn ca_file(&self) -> Option<&str> {
        let is_embedded = setting(&self.cluster, "certificate-authority-data").is_some();
        if is_embedded { None } else { setting(&self.cluster, "certificate-authority") }
    }

    /// The files that the credential may be read from.
    pub fn credential_files(&self) -> impl Iterator<Item = &str> {
        ["client-certificate", "client-key", "tokenFile"].into_iter().filter_map(|key| setting(&self.user, key))
    }

    pub fn ca(&self, read: ReadFile<'_>) -> Option<Vec<u8>> {
        data(&self.cluster, "certificate-authority", read)
    }

    pub fn client_certificate(&self, read: ReadFile<'_>) -> Option<Vec<u8>> {
        data(&self.user, "client-certificate", read)
    }

    pub fn client_key(&self, read: ReadFile<'_>) -> Option<Vec<u8>> {
        data(&self.user, "client-key", read)
    }

    /// Returns `Anonymous` for a kind of credential that only the kubelet can use, such as an exec plugin.
    pub fn credential(&self, read: ReadFile<'_>) -> Credential {
        if let Some((certificate, key)) = self.client_certificate(read).zip(self.client_key(read)) {
            return Credential::Certificate(Secret::new([certificate, key].join(&b'\n')));
        }
        let token = setting(&self.user, "token").map(|token| token.as_bytes().to_vec());
        let token = token.or_else(|| read(setting(&self.user, "tokenFile")?));
        token.map_or(Credential::Anonymous, |token| Credential::Token(Secret::new(token.trim_ascii())))
    }

    /// Returns the settings of the user's exec credential plugin.
    pub fn plugin(&self) -> Option<&Value> {
        self.user.get("exec").filter(|plugin| plugin.is_object())
    }

    /// The kubelet writes its own kubeconfig from the bootstrap one, and leaves out the server's name and the proxy.
    /// This returns what it should have written, if that differs.
    pub fn completed_from(&self, bootstrap: &Self) -> Option<Self> {
        let is_lacking = self.cluster_name == KUBELETS_CLUSTER
            && self.server() == bootstrap.server()
            && self.endpoint() == Endpoint::at(self.server())
            && self.endpoint() != bootstrap.endpoint();
        is_lacking.then(|| Self { cluster: with_endpoint(self.cluster.clone(), &bootstrap.endpoint()), ..self.clone() })
    }

    pub fn points_at(&self, endpoint: &Endpoint, ca_file: &NodePath) -> bool {
        let ca = (&self.cluster["certificate-authority"], &self.cluster["certificate-authority-data"]);
        self.endpoint() == *endpoint && *ca.0 == ca_file.as_str() && ca.1.is_null()
    }

    /// Renders a kubeconfig with this user, for another server and CA. The kubelet copies the CA's path into its own,
    /// so one file holds the CA for both.
    pub fn text_for(&self, endpoint: &Endpoint, ca_file: &NodePath) -> String {
        text(&with_endpoint(json!({"certificate-authority": ca_file}), endpoint), "kubelet", &self.user)
    }

    /// Renders a kubeconfig that names no file, so that it also works when it is mounted into a pod.
    pub fn text_embedding(server: &str, ca: &str, name: &str, keypair: &Keypair) -> String {
        let user = json!({
            "client-certificate-data": STANDARD.encode(keypair.certificate_pem()),
            "client-key-data": STANDARD.encode(keypair.key.pem()),
        });
        text(&json!({"server": server, "certificate-authority-data": STANDARD.encode(ca)}), name, &user)
    }
}

pub(crate) fn document(text: &[u8], origin: &str) -> Result<Value, Error> {
    serde_saphyr::from_slice(text).map_err(|_| malformed(origin, "is not valid YAML"))
}

fn malformed(origin: &str, cause: &str) -> Error {
    Error::Malformed(format!("the kubeconfig in {origin} {cause}"))
}

fn text(cluster: &Value, name: &str, user: &Value) -> String {
    let document = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": "cluster", "user": name}}],
        "current-context": name,
    });
    serde_saphyr::to_string(&document).unwrap_or_else(|_| document.to_string())
}

/// The entry of a list with this name or, if no name is given, its only entry.
fn entry(document: &Value, list: &str, field: &str, name: &Value) -> Option<Value> {
    let entries = document[list].as_array()?;
    let found = match (name.as_str(), &entries[..]) {
        (None | Some(""), [only]) => only,
        (None | Some(""), _) => return None,
        (Some(name), _) => entries.iter().find(|entry| entry["name"] == name)?,
    };
    Some(found[field].clone()).filter(Value::is_object)
}

/// An empty string counts as unset.
fn setting<'a>(section: &'a Value, key: &str) -> Option<&'a str> {
    section[key].as_str().filter(|text| !text.is_empty())
}

fn with_endpoint(mut cluster: Value, endpoint: &Endpoint) -> Value {
    cluster["server"] = endpoint.server.as_str().into();
    if let Some(name) = &endpoint.tls_server_name {
        cluster["tls-server-name"] = name.as_str().into();
    }
    if let Some(url) = &endpoint.proxy_url {
        cluster["proxy-url"] = String::from_utf8_lossy(url.expose()).into();
    }
    cluster
}

/// Resolves the relative paths in a cluster or user entry against the directory of `file`.
pub(crate) fn resolve_paths(mut entry: Value, file: &Path) -> Value {
    for key in PATHS {
        // A command without a slash is looked for in PATH.
        let is_path = |text: &&str| !text.is_empty() && (text.contains('/') || !key.ends_with("command"));
        if let Some(path) = entry.pointer_mut(key)
            && let Some(relative) = path.as_str().filter(is_path)
        {
            *path = file.with_file_name(relative.trim_start_matches("./")).to_string_lossy().into();
        }
    }
    entry
}

fn data(section: &Value, key: &str, read: ReadFile<'_>) -> Option<Vec<u8>> {
    match setting(section, &format!("{key}-data")) {
        Some(encoded) => STANDARD.decode(encoded.split_whitespace().collect::<String>()).ok(),
        None => read(setting(section, key)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_CLUSTERS: &str = "
        current-context: b
        contexts: [{name: a, context: {cluster: a, user: a}}, {name: b, context: {cluster: b, user: b}}]
        clusters:
          - {name: a, cluster: {server: 'https://a'}}
          - {name: b, cluster: {server: 'https://b/', certificate-authority-data: Y2E=}}
        users: [{name: a, user: {token: one}}, {name: b, user: {tokenFile: /token}}]";

    #[test]
    fn the_current_context_decides() {
        let config = Kubeconfig::parse(TWO_CLUSTERS.as_bytes(), "a test").unwrap();
        let read = |path: &str| (path == "/token").then(|| b"two\n".to_vec());
        assert_eq!((config.server(), config.ca(&read)), ("https://b", Some(b"ca".to_vec())));
        assert!(matches!(config.credential(&read), Credential::Token(token) if token.expose() == b"two"));
    }

    #[test]
    fn a_rewritten_kubeconfig_points_at_the_new_server_with_the_same_user() {
        let (config, ca) = (Kubeconfig::parse(TWO_CLUSTERS.as_bytes(), "a test").unwrap(), NodePath::fixed("/ca.crt"));
        assert!(!config.points_at(&Endpoint::at("https://b"), &ca));
        let named = Endpoint { tls_server_name: Some("front".into()), ..Endpoint::at("https://c") };
        let rewritten = Kubeconfig::parse(config.text_for(&named, &ca).as_bytes(), "a test").unwrap();
        assert!(rewritten.points_at(&named, &ca) && !rewritten.points_at(&Endpoint::at("https://c"), &ca));
        assert_eq!(rewritten.user, config.user);
    }

    #[test]
    fn only_what_the_kubelet_wrote_is_completed_from_the_bootstrap_kubeconfig() {
        let parse = |name: &str, cluster: &str| {
            let text = format!(
                "{{clusters: [{{name: {name}, cluster: {{{cluster}}}}}], contexts: [{{context: {{cluster: {name}}}}}]}}"
            );
            Kubeconfig::parse(text.as_bytes(), "a test").unwrap()
        };
        let bootstrap = parse("cluster", "server: 'https://a', tls-server-name: front, proxy-url: 'http://p'");
        let completed = |name, cluster| parse(name, cluster).completed_from(&bootstrap).map(|it| it.endpoint());
        assert_eq!(completed("default-cluster", "server: 'https://a'"), Some(bootstrap.endpoint()));
        assert_eq!(completed("default-cluster", "server: 'https://b'"), None);
        assert_eq!(completed("cluster", "server: 'https://a'"), None);
    }

    #[test]
    fn an_error_does_not_quote_the_document() {
        let error = Kubeconfig::parse(b"token: hunter2\n  broken: [", "a test").err().unwrap();
        assert_eq!(error.to_string(), "the kubeconfig in a test is not valid YAML");
    }
}
