//! The current context of a kubeconfig. No error here quotes the document.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_plan::KubeContext;
use nodeup_types::{Invalid, NodePath, Secret};
use serde_json::{Value, json};

use crate::{Credential, Endpoint, Error, Keypair, Plugin};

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
        Self::of(KubeContext::of_node(text), origin)
    }

    pub(crate) fn of(context: Result<KubeContext, Invalid>, origin: &str) -> Result<Self, Error> {
        let KubeContext { cluster_name, cluster, user } = context.map_err(|invalid| malformed(origin, &invalid))?;
        Ok(Self { cluster_name, cluster, user })
    }

    /// Resolves the relative paths in a kubeconfig that was read from `path`.
    pub fn located_at(self, path: &NodePath) -> Self {
        let mut both = resolve_paths(json!({"cluster": self.cluster, "user": self.user}), Path::new(path.as_str()));
        Self { cluster: both["cluster"].take(), user: both["user"].take(), ..self }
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

    /// Returns `Anonymous` if the user has neither a certificate nor a token. See also [`Self::plugin`].
    pub fn credential(&self, read: ReadFile<'_>) -> Credential {
        if let Some((certificate, key)) = self.client_certificate(read).zip(self.client_key(read)) {
            return Credential::Certificate(Secret::new([certificate, key].join(&b'\n')));
        }
        let token = setting(&self.user, "token").map(|token| token.as_bytes().to_vec());
        let token = token.or_else(|| read(setting(&self.user, "tokenFile")?));
        token.map_or(Credential::Anonymous, |token| Credential::Token(Secret::new(token.trim_ascii())))
    }

    pub fn plugin(&self, read: ReadFile<'_>) -> Option<Plugin> {
        let settings = self.user.get("exec").filter(|plugin| plugin.is_object())?;
        Some(Plugin::new(settings.clone(), &self.endpoint(), self.ca(read)))
    }

    pub fn has_certificate(&self) -> bool {
        KubeContext::has_certificate(&self.user)
    }

    /// Checks that the kubelet can log in as its user. `origin` names it in the error.
    pub fn check_kubelets_user(&self, origin: &str) -> Result<(), Invalid> {
        let named = |it: Invalid| Invalid::new(format!("the kubeconfig in {origin} {}", it.cause), it.remedy);
        KubeContext::check_kubelets_user(&self.user).map_err(named)
    }

    /// The same cluster, with a user whose certificate and key are both in this file.
    pub fn with_certificate_at(&self, path: &NodePath) -> Self {
        Self { user: json!({"client-certificate": path, "client-key": path}), ..self.clone() }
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

pub(crate) fn malformed(origin: &str, invalid: &Invalid) -> Error {
    Error::Malformed(format!("the kubeconfig in {origin} {invalid}"))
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

fn setting<'a>(section: &'a Value, key: &str) -> Option<&'a str> {
    KubeContext::setting(section, key)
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
        assert_eq!(
            error.to_string(),
            "the kubeconfig in a test is not valid YAML; check it with `kubectl config view`"
        );
    }
}
