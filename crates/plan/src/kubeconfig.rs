//! The rules for a kubeconfig, which are the same for one in a config and for one that a node reads.
//!
//! The cause of each error continues a sentence that starts with the kubeconfig's name. None quotes the document.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::MultiGzDecoder;
use nodeup_types::Invalid;
use serde_json::{Value, json};

/// How the base64 of anything gzipped starts.
const PACKED: &[u8] = b"H4sI";
const LARGEST_UNPACKED: u64 = 1 << 20;
const K0S_CONTROLLER: &str = "controller-bootstrap";
const PLUGIN_VERSIONS: [&str; 2] = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];

/// One context of a kubeconfig, with the entries that it names.
pub struct KubeContext {
    pub cluster_name: Value,
    pub cluster: Value,
    pub user: Value,
}

impl KubeContext {
    /// The current context of a node's kubeconfig. k0s' join token is such a kubeconfig, gzipped and in base64.
    pub fn of_node(text: &[u8]) -> Result<Self, Invalid> {
        let is_packed = text.trim_ascii().starts_with(PACKED);
        let document = if is_packed { Self::document(&unpack(text)?)? } else { Self::document(text)? };
        if is_packed && document["users"][0]["name"] == K0S_CONTROLLER {
            let remedy = "make one with `k0s token create --role=worker`";
            return Err(Invalid::new("is k0s' join token for a controller", remedy));
        }
        let context = Self::select(&document, None)?;
        if context.cluster["insecure-skip-tls-verify"] == true {
            return Err(Invalid::new("sets insecure-skip-tls-verify", "give the cluster's CA in its place"));
        }
        Ok(context)
    }

    pub fn document(text: &[u8]) -> Result<Value, Invalid> {
        serde_saphyr::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text))
            .map_err(|_| Invalid::new("is not valid YAML", "check it with `kubectl config view`"))
    }

    /// Selects the named context, or the current one if `context` is None.
    pub fn select(document: &Value, context: Option<&str>) -> Result<Self, Invalid> {
        if document["clusters"].as_array().is_none_or(Vec::is_empty) {
            let remedy = "give a whole kubeconfig; in a config, write a path as {file: PATH}";
            return Err(Invalid::new("has no clusters", remedy));
        }
        let name = context.map_or(document["current-context"].clone(), Value::from);
        let context = match (entry(document, "contexts", "context", &name), context) {
            (None, Some(name)) => {
                return Err(Invalid::new(format!("has no context {name}"), "see `kubectl config get-contexts`"));
            }
            (found, _) => found.unwrap_or_default(),
        };
        let cluster = entry(document, "clusters", "cluster", &context["cluster"]);
        let cluster = cluster.ok_or_else(|| Invalid::new("has no current cluster", "set its current-context"))?;
        if !Self::setting(&cluster, "server").is_some_and(|server| server.starts_with("https://")) {
            return Err(Invalid::new("has no https server", "write server: https://HOST:PORT"));
        }
        let is_proxy = |url: &str| ["http://", "https://", "socks5://"].iter().any(|scheme| url.starts_with(scheme));
        if !Self::setting(&cluster, "proxy-url").is_none_or(is_proxy) {
            let cause = "has a proxy-url that is no http, https or socks5 URL";
            return Err(Invalid::new(cause, "write http://HOST:PORT"));
        }
        let user = entry(document, "users", "user", &context["user"]).unwrap_or_else(|| json!({}));
        Ok(Self { cluster_name: context["cluster"].clone(), cluster, user })
    }

    /// A field of a cluster or a user. An empty string counts as unset.
    pub fn setting<'a>(section: &'a Value, key: &str) -> Option<&'a str> {
        section[key].as_str().filter(|text| !text.is_empty())
    }

    /// Whether a user has this field, as a path or as data.
    fn has(user: &Value, key: &str) -> bool {
        Self::setting(user, key).or(Self::setting(user, &format!("{key}-data"))).is_some()
    }

    pub fn has_certificate(user: &Value) -> bool {
        Self::has(user, "client-certificate")
    }

    /// Checks a user that the kubelet is to log in as.
    pub fn check_kubelets_user(user: &Value) -> Result<(), Invalid> {
        let plugin = &user["exec"];
        let version = plugin["apiVersion"].as_str().unwrap_or_default();
        let (cause, remedy) = match Self::setting(plugin, "interactiveMode") {
            _ if Self::has_certificate(user) != Self::has(user, "client-key") => {
                ("has only one of a client certificate and its key", "give both")
            }
            _ if Self::has_certificate(user) || Self::has(user, "token") || Self::has(user, "tokenFile") => {
                return Ok(());
            }
            _ if Self::setting(plugin, "command").is_none() => {
                ("has no credential for the kubelet", "give its user a client certificate, a token or an exec plugin")
            }
            _ if !PLUGIN_VERSIONS.contains(&version) => {
                ("has an exec plugin of no known apiVersion", "write client.authentication.k8s.io/v1")
            }
            Some("Never" | "IfAvailable") => return Ok(()),
            None if version == PLUGIN_VERSIONS[1] => return Ok(()),
            _ => ("has an exec plugin that may need a terminal", "give it `interactiveMode: Never`"),
        };
        Err(Invalid::new(cause, remedy))
    }
}

fn unpack(token: &[u8]) -> Result<Vec<u8>, Invalid> {
    let damaged = |cause| Invalid::new(cause, "copy all that `k0s token create --role=worker` prints");
    let cut_short = || damaged("is a join token that is damaged or cut short");
    let compact: Vec<u8> = token.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let (packed, mut text) = (STANDARD.decode(compact).map_err(|_| cut_short())?, Vec::new());
    MultiGzDecoder::new(&*packed).take(LARGEST_UNPACKED + 1).read_to_end(&mut text).map_err(|_| cut_short())?;
    if text.len() as u64 > LARGEST_UNPACKED {
        return Err(damaged("is a join token that unpacks to more than the limit of 1 MiB"));
    }
    Ok(text)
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
